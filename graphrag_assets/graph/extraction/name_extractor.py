"""The `name_extractor` setting. Only a build may load what it names: a store can come from anyone."""

import ast
import marshal
import pkgutil
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from operator import index
from pathlib import Path
from typing import Any

import regex

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.nlp.extraction.finder import Name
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

Labelled = tuple[int, int, str]
"""The start and end of a token or a word, with its label, such as `B-PER`."""
# In tokens. Most models are trained on single sentences, and lose their way far into a longer window.
_LONGEST_WINDOW = 128
_TYPES = {"per": "person", "org": "organization", "loc": "place", "location": "place", "gpe": "place"}
_UNTYPED = ("misc", "")
# Models that are trained on OntoNotes tag these too.
_NO_NAMES = ("o", "cardinal", "date", "money", "ordinal", "percent", "quantity", "time")
_TAG = regex.compile(r"(?:(?P<place>[BIESLU])[-_]|(?P<place>[BI])$)?(?P<kind>.*)")
# In a script without spaces, a name may begin or end at any character.
_MID_WORD = regex.compile(r"(?V1)[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}]]{2}")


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


class TokenClassifier:
    def __init__(self, model: str) -> None:
        """From the hub or a folder. Code that comes with a model is never run."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        self._model, loaded = transformers.AutoModelForTokenClassification.from_pretrained(
            model, trust_remote_code=False, output_loading_info=True
        )
        if loaded["missing_keys"]:
            raise ValueError("the model is not trained for token classification")
        self._window = min(self._tokenizer.model_max_length, _LONGEST_WINDOW)

    def __call__(self, texts: list[str]) -> list[list[tuple[int, int, str | None]]]:
        return [spans_from(text, self._labelled(text)) for text in texts]

    def _labelled(self, text: str) -> list[Labelled]:
        """A long text is read in windows that overlap. Each token is judged where it has the most context."""
        import torch

        windows = self._tokenizer(
            text,
            truncation=True,
            max_length=self._window,
            stride=self._window // 4,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        best: dict[tuple[int, int], tuple[int, str]] = {}
        for ids, offsets in zip(windows["input_ids"], windows["offset_mapping"], strict=True):
            # One window at a time, so that a text's names do not depend on its neighbours' padding.
            with torch.inference_mode():
                labels = self._model(input_ids=torch.tensor([ids])).logits[0].argmax(-1).tolist()
            for position, ((start, end), label) in enumerate(zip(offsets, labels, strict=True)):
                margin = min(position, len(ids) - 1 - position)
                if text[start:end].strip() and margin > best.get((start, end), (-1,))[0]:
                    best[start, end] = margin, self._model.config.id2label[label]
        return [(start, end, label) for (start, end), (_, label) in sorted(best.items())]


def spans_from(text: str, tokens: Iterable[Labelled]) -> list[tuple[int, int, str | None]]:
    """Names from labels in the IO, BIO, BIOES or BILOU scheme."""
    spans: list[Labelled] = []
    open_kind = None
    for start, end, label in _words(text, tokens):
        place, kind = _TAG.match(label).group("place", "kind")
        kind = kind.lower()
        # A model sees no line breaks, so it may run a heading into the next paragraph.
        if kind == open_kind and place not in ("B", "S", "U") and text.count("\n", spans[-1][1], start) < 2:
            spans[-1] = spans[-1][0], end, kind
        else:
            spans.append((start, end, kind))
        open_kind = None if place in ("E", "L", "S", "U") else kind
    return [
        (start, end, None if kind in _UNTYPED else _TYPES.get(kind, kind))
        for start, end, kind in spans
        if kind not in _NO_NAMES
    ]


def _words(text: str, tokens: Iterable[Labelled]) -> Iterator[Labelled]:
    """A word has the label of its first piece, which is the only one that training looks at."""
    word = None
    for start, end, label in tokens:
        if word and (start < word[1] or (start == word[1] and _MID_WORD.match(text, start - 1))):
            word = word[0], max(end, word[1]), word[2]
            continue
        if word:
            yield word
        word = start, end, label
    if word:
        yield word
