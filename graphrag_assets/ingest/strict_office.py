"""Strict Open XML, which for a reader differs from the usual kind only in its namespaces."""

import io
import re
import zipfile
from typing import BinaryIO

_STRICT = re.compile(rb"""(?<=["'])http://purl\.oclc\.org/ooxml/(\w+)/""")


def as_transitional(stream: BinaryIO) -> BinaryIO:
    """The .docx or .xlsx file itself, or if it is strict, a copy that the libraries can open."""
    with zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
        if "_rels/.rels" not in names or not _STRICT.search(archive.read("_rels/.rels")):
            return stream
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as target:
            for name in dict.fromkeys(names):
                markup = archive.read(name) if name.endswith((".xml", ".rels")) else b""
                target.writestr(name, _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", markup))
    return copy
