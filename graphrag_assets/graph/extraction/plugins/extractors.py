"""The `name_extractor` setting. Only a build may load what it names: a store can come from anyone."""

import ast
import marshal
import pkgutil
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from operator import index
from pathlib import Path
from typing import Any

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.graph.extraction.local.names import Name
from graphrag_assets.graph.extraction.plugins.huggingface import TokenClassifier
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.settings import LAST_BUILD, Settings
from graphrag_assets.store.files import file_digest
from graphrag_assets.tables import content_id

Extractor = Callable[[list[str]], Iterable[Iterable[tuple[int, int, str | None]]]]
"""For each text, the start, the end and the type of each of its names."""
_HUGGING_FACE = "huggingface:"
# A worker takes several shards at once, and few models can be called from two threads.
_ONE_AT_A_TIME = threading.Lock()
_LIBRARIES = {Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")}
_DIGESTS: dict[str, str] = {}
"""By setting: a hash of the extractor as this process last loaded it."""


def check_extractor(settings: Settings) -> None:
    """Refuse, before the build starts, an extractor that cannot or must not be loaded."""
    if settings.model or not (setting := settings.name_extractor):
        return
    if setting.startswith(_HUGGING_FACE):
        if not (find_spec("torch") and find_spec("transformers")):
            raise UsageError(f"name_extractor = {setting!r} needs `pip install 'graphrag-assets[ner]'`.")
    elif settings.origin_of("name_extractor") == LAST_BUILD:
        raise UsageError(
            f"The last build used name_extractor = {setting!r}. Code is not run just because a store names "
            "it. If you trust it, set it in graphrag.toml or for this run. Set it to '' to use the rules."
        )
    modules = {} if setting.startswith(_HUGGING_FACE) else _modules_behind(setting)
    if _DIGESTS.get(setting) not in (None, _digest(setting, modules)):
        # A process that builds twice must not take the old code's names for the new code's.
        for name in modules:
            sys.modules.pop(name, None)
        _load.cache_clear()
    if not setting.startswith(_HUGGING_FACE):
        _load(setting)
    _DIGESTS[setting] = _digest(setting, modules)


def extractor_digest(setting: str) -> str | None:
    """A hash of its code or model, once `check_extractor` has accepted it."""
    return _DIGESTS.get(setting)


def extracted_names(setting: str, texts: Sequence[str]) -> list[list[Name]]:
    """For each text, its names in order. Of two that overlap, the longer is kept."""
    with _ONE_AT_A_TIME:
        extractor = _load(setting)
        try:
            found = [list(spans) for spans in extractor(list(texts))]
        except Exception as error:
            raise GraphRAGError(f"The name extractor {setting} failed ({_cause(error)}).") from error
    if len(found) != len(texts):
        raise GraphRAGError(
            f"The name extractor {setting} gave {len(found):,} results for {len(texts):,} texts. "
            "It must give one list of spans for each text."
        )
    return [_names(setting, text, spans) for text, spans in zip(texts, found, strict=True)]


@cache
def _load(setting: str) -> Extractor:
    try:
        if setting.startswith(_HUGGING_FACE):
            return TokenClassifier(setting.removeprefix(_HUGGING_FACE))
        extractor: Extractor = pkgutil.resolve_name(setting)
    except Exception as error:
        raise UsageError(
            f"Cannot load name_extractor = {setting!r}: {_cause(error)}. It takes `huggingface:MODEL`, or "
            "`module:function` for a module that is installed or on PYTHONPATH, on every node."
        ) from None
    if not callable(extractor):
        raise UsageError(f"name_extractor = {setting!r} is not a function. It takes `module:function`.")
    return extractor


def _digest(setting: str, modules: dict[str, Path]) -> str:
    if setting.startswith(_HUGGING_FACE):
        folder = Path(setting.removeprefix(_HUGGING_FACE))
        # Weights are too large to read at every run.
        files = sorted(folder.glob("*.*")) if folder.is_absolute() else []
        return content_id([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
    if modules:
        return content_id(sorted(map(file_digest, modules.values())))
    # It is in the running script or notebook, where it may have been defined again.
    _load.cache_clear()
    code = getattr(_load(setting), "__code__", None)
    return content_id(marshal.dumps(code and code.replace(co_filename="", co_firstlineno=1), 2))


def _modules_behind(setting: str) -> dict[str, Path]:
    """The extractor's module and what that imports, but for other libraries. None of them is run."""
    first = setting.partition(":")[0] if ":" in setting else setting.rpartition(".")[0]
    found, waiting = dict[str, Path](), [first]
    while waiting:
        package = (name := waiting.pop()).partition(".")[0]
        if name in found or package in ("__main__", "graphrag_assets") or not (spec := _spec(name)):
            continue
        path = Path(spec.origin or "")
        is_library = package != first.partition(".")[0] and not _LIBRARIES.isdisjoint(path.parents)
        if is_library or not path.is_file():
            continue
        found[name] = path
        # Loading it says what is wrong with it.
        with suppress(SyntaxError, ValueError, ImportError):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    waiting += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom):
                    origin = resolve_name("." * node.level + (node.module or ""), spec.parent)
                    waiting += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    return found


def _spec(name: str) -> ModuleSpec | None:
    """As `find_spec`, which would import the packages above a module."""
    with suppress(ImportError, ValueError, KeyError):
        if "." not in name:
            return find_spec(name)
        if (parent := _spec(name.rpartition(".")[0])) and parent.submodule_search_locations:
            return PathFinder.find_spec(name, list(parent.submodule_search_locations))
    return None


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {one_line(str(error))[:300].rstrip('.')}"


def _names(setting: str, text: str, spans: Iterable[Any]) -> list[Name]:
    names, taken = [], set[int]()
    given = [_name(setting, text, span) for span in spans]
    for name in sorted(given, key=lambda name: (name.start - name.end, name.start)):
        if any(map(str.isalnum, name.text)) and taken.isdisjoint(range(name.start, name.end)):
            taken.update(range(name.start, name.end))
            names.append(name)
    return sorted(names, key=lambda name: name.start)


def _name(setting: str, text: str, span: Any) -> Name:
    try:
        first, last, kind = span
        start, end = index(first), index(last)
        is_sound = 0 <= start < end <= len(text) and isinstance(kind, str | None)
    except (TypeError, ValueError):
        is_sound = False
    if not is_sound:
        raise GraphRAGError(
            f"The name extractor {setting} gave {span!r:.100} for a text of {len(text):,} characters. "
            "A span is (start, end, type), with offsets in characters and a type that is a string or None."
        )
    written = text[start:end]
    start += len(written) - len(written.lstrip())
    return Name(one_line(written), start, start + len(written.strip()), one_line(kind or "").lower() or None)
