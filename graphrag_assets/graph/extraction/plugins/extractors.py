"""The `name_extractor` setting. Only a build may load what it names: a store can come from anyone."""

import pkgutil
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from operator import index
from typing import Any

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.graph.extraction.local.names import Name
from graphrag_assets.graph.extraction.plugins.huggingface import TokenClassifier
from graphrag_assets.settings import LAST_BUILD, Settings
from graphrag_assets.text.sentences import one_line

Extractor = Callable[[list[str]], Iterable[Iterable[tuple[int, int, str | None]]]]
"""For each text, the start, the end and the type of each of its names."""
_HUGGING_FACE = "huggingface:"
# A worker takes several shards at once, and few models can be called from two threads.
_ONE_AT_A_TIME = threading.Lock()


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
    else:
        _load(setting)


def extracted_names(setting: str, texts: Sequence[str]) -> list[list[Name]]:
    """For each text, its names in order. Of two that overlap, the longer is kept."""
    with _ONE_AT_A_TIME:
        extractor = _load(setting)
        try:
            found = [list(spans) for spans in extractor(list(texts))]
        except Exception as error:
            raise GraphRAGError(f"The name extractor {setting} failed: {_cause(error)}.") from error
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
