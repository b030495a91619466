"""A hash of the code that a function runs: its own source, and the modules and data files behind it."""

import importlib.metadata
import inspect
import pkgutil
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from graphrag_assets.store.files import file_digest
from graphrag_assets.tables import content_id

_ROOT, _PACKAGE = Path(__file__).parents[1], __name__.partition(".")[0]
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
# A module that is loaded by a computed name may be any of its package's, as with the file readers.
_LOADED = re.compile(rf'import_module\(\s*f"{_PACKAGE}\.([\w.]+)\.{{')
# These carry a stage's work, and have no say in its result. Settings and replies are hashed as values.
_PLUMBING = re.compile(
    rf"{_PACKAGE}(\.(errors|(cluster|context|settings|store)\b.*|llm\b(?!.replies.echoes).*))?$"
)
# The libraries whose releases change results, by the name under which each is imported.
_LIBRARIES = {
    "Stemmer": "pystemmer",
    "chardet": "chardet",
    "docx": "python-docx",
    "igraph": "igraph",
    "leidenalg": "leidenalg",
    "markdown_it": "markdown-it-py",
    "openpyxl": "openpyxl",
    "pypdf": "pypdf",
    "pypdfium2": "pypdfium2",
    "rapidfuzz": "rapidfuzz",
    "selectolax": "selectolax",
}


@cache
def fingerprint(function: Callable[..., object]) -> str:
    used = (function.__globals__.get(name) for name in function.__code__.co_names)
    pending = [module.__name__ for value in used if value and (module := inspect.getmodule(value))]
    digests: dict[str, str] = {}
    while pending:
        if (name := pending.pop()) not in digests and not _PLUMBING.match(name):
            digests[name], imported = _module(name)
            pending += imported
    return content_id(inspect.getsource(function), sorted(item for item in digests.items() if item[1]))


@cache
def _module(name: str) -> tuple[str, list[str]]:
    """Its digest, with the data files that it names, and what it imports. Empty if it does not count."""
    top, *inner = name.split(".")
    if top != _PACKAGE:
        if inner:
            return "", [top]
        return importlib.metadata.version(_LIBRARIES[top]) if top in _LIBRARIES else "", []
    place = _ROOT.joinpath(*inner)
    path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    if not path.is_file():
        return "", []
    source = path.read_text("utf-8")
    data = [
        file_digest(file)
        for file in sorted(path.parent.glob("*.*"))
        if file.suffix != ".py" and (file.stem == path.stem or file.name in source)
    ]
    imported = []
    for module, names, plain in _IMPORT.findall(source):
        imported += [plain] if plain else [module, *(f"{module}.{n}" for n in re.findall(r"\w+", names))]
    for package in _LOADED.findall(source):
        members = pkgutil.iter_modules([str(_ROOT.joinpath(*package.split(".")))])
        imported += [f"{_PACKAGE}.{package}.{member.name}" for member in members]
    return content_id(source, data), imported
