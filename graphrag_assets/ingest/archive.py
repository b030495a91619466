"""Files made of parts, each unpacked when it is asked for.

Office Open XML, OpenDocument and EPUB are zipped. Office 97 and Outlook use compound files.
"""

import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import unquote

import olefile
from lxml import etree

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.problems import ENCRYPTED, Unreadable
from graphrag_assets.ingest.strict_office import with_usual_namespaces
from graphrag_assets.ingest.structure.dates import FILE_CREATED

# libxml2's own limit.
MAX_XML_DEPTH = 256

_NAMESPACES = {
    "w": "wordprocessingml/2006/main",
    "m": "officeDocument/2006/math",
    "r": "officeDocument/2006/relationships",
}
# Each file that python-docx or python-pptx makes has the properties of its template.
_TEMPLATE_TITLES = ("Word Document", "PowerPoint Presentation")
_TEMPLATE_DATES = ("2013-12-23T23:15", "2013-01-27T09:14")


class Link(NamedTuple):
    kind: str
    """The last word of the relationship's type, such as `footnotes`."""
    part: str


class Archive:
    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self._zipped = zipped
        self._parts = {part.filename.replace("\\", "/").lower(): part for part in zipped.infolist()}
        self._unpacked = 0
        self.links = cache(self._links)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._parts

    def read(self, name: str) -> bytes:
        if (part := self._parts.get(name.lower())) is None:
            raise ValueError(f"it lacks the part {name}")
        if part.flag_bits & 1:
            raise Unreadable(ENCRYPTED)
        # No format allows the other methods, and zipfile unpacks them without a bound.
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"the part {name} is not deflated")
        # Each reading counts, because a small file can show one part a million times.
        self._unpacked += part.file_size
        limits.check_size(self._unpacked, limits.MAX_MARKUP_BYTES, "The file's XML unpacks to")
        with self._zipped.open(part) as stream:
            return stream.read(part.file_size)

    def xml(self, name: str) -> Any:
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        try:
            root = etree.fromstring(with_usual_namespaces(self.read(name)), parser)
        except etree.XMLSyntaxError as error:
            if error.code != etree.ErrorTypes.ERR_RESOURCE_LIMIT:
                raise
            raise Unreadable(
                f"The file's XML is over a limit: it nests more than {MAX_XML_DEPTH} deep, "
                "has a text of over 10 MB, or expands entities."
            ) from None
        if (doctype := root.getroottree().docinfo.internalDTD) is not None and doctype.entities():
            raise Unreadable("The file's XML declares entities, which are not expanded. Save it again.")
        return root

    def linked(self, source: str, kind: str) -> list[str]:
        """The parts of one kind that an Office part links to. The source "" is the file itself."""
        return [link.part for link in self.links(source).values() if link.kind == kind]

    def main_part(self, root_name: str) -> tuple[str, Any]:
        for name in self.linked("", "officeDocument"):
            if local_name(root := self.xml(name)) == root_name:
                return name, root
        raise ValueError(f"it holds no {root_name}")

    def office_properties(self) -> tuple[str, dict[str, str]]:
        for name in self.linked("", "core-properties"):
            given = {local_name(entry): entry.text or "" for entry in self.xml(name)}
            return properties(given | {"author": given.get("creator", "")})
        return "", {}

    def _links(self, source: str) -> dict[str, Link]:
        folder, name = posixpath.split(source)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return {
            entry.get("Id"): Link(
                entry.get("Type", "").rpartition("/")[2], resolved(source, entry.get("Target"))
            )
            for entry in (self.xml(listing) if listing in self else ())
            if entry.get("TargetMode") != "External"
        }


@contextmanager
def open_archive(file: InputFile) -> Iterator[Archive]:
    limits.check_office_archive(file.location, limits.MAX_MARKUP_BYTES)
    with zipfile.ZipFile(file.location) as zipped:
        yield Archive(zipped)


def open_compound(data: bytes) -> Any:
    compound = olefile.OleFileIO(BytesIO(data))
    streams = [one for one in compound.direntries if one and one.entry_type == olefile.STGTY_STREAM]
    if sum(stream.size for stream in streams) > len(data):
        raise Unreadable("The file is damaged or cut off: its parts are larger than it is.")
    return compound


def resolved(source: str, address: str | None) -> str:
    """The part that an address in the part `source` names."""
    path = posixpath.join("/", posixpath.dirname(source), unquote(address or ""))
    return posixpath.normpath(path).lstrip("/")


def properties(given: dict[str, str]) -> tuple[str, dict[str, str]]:
    """An office file's title and metadata, from its title, author, subject, keywords and time `created`."""
    kept = {name: text for name in ("author", "subject", "keywords") if (text := given.get(name, "").strip())}
    if (created := given.get("created", "").strip()) and not created.startswith(_TEMPLATE_DATES):
        kept[FILE_CREATED] = created[:10]
    title = given.get("title", "")
    return "" if title in _TEMPLATE_TITLES else title, kept


def local_name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Any, name: str, default: str = "") -> str:
    """An attribute in any namespace."""
    pairs = () if element is None else element.items()
    return next((str(text) for key, text in pairs if key.rpartition("}")[2] == name), default)


def number(text: str | None, default: int) -> int:
    return int(text) if text and text.isdecimal() else default


@cache
def qn(name: str) -> str:
    """The qualified name for a name such as `w:p`."""
    prefix, _, local = name.partition(":")
    return f"{{http://schemas.openxmlformats.org/{_NAMESPACES[prefix]}}}{local}"
