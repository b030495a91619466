"""Strict Open XML, which for a reader differs from the usual kind only in its namespaces."""

import io
import re
import zipfile
from typing import BinaryIO

_STRICT = re.compile(rb"""(?<=["'])http://purl\.oclc\.org/ooxml/(\w+)/""")


def with_usual_namespaces(markup: bytes) -> bytes:
    if b"//purl.oclc.org/" not in markup:  # Far quicker than the pattern
        return markup
    return _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", markup)


def as_transitional(stream: BinaryIO) -> BinaryIO:
    """The .xlsx file itself, or if it is strict, a copy that the libraries can open."""
    with zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
        if "_rels/.rels" not in names or not _STRICT.search(archive.read("_rels/.rels")):
            return stream
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as target:
            for name in dict.fromkeys(names):
                markup = archive.read(name) if name.endswith((".xml", ".rels")) else b""
                target.writestr(name, with_usual_namespaces(markup))
    return copy
