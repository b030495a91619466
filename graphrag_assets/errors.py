"""Errors that a user can act on, and the fixes that errors, warnings and failures carry.

A fix names options in braces, and each surface spells them in its own way:

    raise UsageError(f"{path} is not UTF-8. " + fix("Pass {encoding}."))
    warn("The quota is used up. " + fix("Have it raised, or pass {batch=False}."))

    command line    Pass --encoding.         ... or pass --no-batch.
    Python          Pass `encoding=...`.     ... or pass `batch=False`.
    Dagster         Pass `encoding`.         ... or pass `batch: false`.
    HTTP and MCP    The sentence is left out, since a request has no such field.

Join a message with `+` or `joined`, and keep users' text outside `fix`. `str(error)` and pickling keep the
fixes. An f-string does not: it keeps only the command line's wording.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from string import Formatter
from types import MappingProxyType
from typing import Any, NamedTuple, Self

EXIT_WITH_GAPS = 3
"""No error: the run published, and `failures` has rows."""
FLAGS = frozenset(
    (
        *("allow_gaps", "allow_removals", "batch", "claims", "collection", "concurrency", "context_tokens"),
        *("date_column", "embedding_model", "encoding", "entity_types", "exclude", "exhaustive", "graph"),
        *("id_column", "include", "level", "max_cost", "max_steps", "max_tokens", "method", "model"),
        *("ray_address", "recluster", "refresh", "relevance_budget", "requests_per_minute", "retry_failed"),
        *("snapshot", "store", "style", "text_column", "title_column", "tokens_per_minute", "wait", "where"),
    )
)
"""The options that have a flag of their own. The command line takes any other after `--set`."""
_STORED = "message_parts"


class GraphRAGError(Exception):
    """The work failed, and the published index is as it was."""

    exit_code = 1
    details: Mapping[str, object] = MappingProxyType({})
    """What `--json` gives beside the message."""


class UsageError(GraphRAGError):
    """An argument or a setting is wrong."""

    exit_code = 2


class NotFound(UsageError):
    """The index holds no such thing as `noun`, which is "entity" or "document", for example."""

    def __init__(self, message: str, noun: str = "item") -> None:
        super().__init__(message)
        self.noun = noun


class CollectionBusy(GraphRAGError):
    """Another run holds the collection's lock."""


class StoreDamaged(GraphRAGError):
    """A file of one collection is lost or cannot be read."""


class BudgetReached(GraphRAGError):
    """The next call could pass the budget. Every reply so far is kept."""

    exit_code = 4


class BatchesWaiting(GraphRAGError):
    """Batches are with the provider, and the run was not to wait for them. The next run carries on."""

    exit_code = 5


class Option(NamedTuple):
    """A setting or an argument that a fix names."""

    name: str
    value: str | bool | None
    """None if the user must choose the value, and "" to unset it."""


Surface = Callable[[Option], str | None]
"""Spells an option as the reader would give it. None means that the reader cannot give it."""


def as_flag(option: Option) -> str:
    name, value = option
    flag = name.replace("_", "-")
    if option == ("model", "") or (value is False and name in FLAGS):
        return f"--no-{flag}"
    if name not in FLAGS or value == "":
        return as_assignment(option)
    return f"--{flag} {value}" if isinstance(value, str) else f"--{flag}"


def as_assignment(option: Option) -> str:
    name, value = option
    written = str(value).lower() if isinstance(value, bool) else value
    return f"--set {name}={'VALUE' if written is None else written}"


def as_keyword(option: Option) -> str:
    return f"`{option.name}={'...' if option.value is None else repr(option.value)}`"


def as_field_of(fields: Container[str]) -> Surface:
    """For a request in JSON that has these fields."""

    def as_field(option: Option) -> str | None:
        name, value = option
        written = str(value).lower() if isinstance(value, bool) else f'"{value}"'
        return None if name not in fields else f"`{name}`" if value is None else f"`{name}: {written}`"

    return as_field


class Message(str):
    """A string that remembers its fixes. In `parts`, plain text and the templates of fixes take turns."""

    parts: tuple[str, ...]

    def __new__(cls, parts: Sequence[str], text: str | None = None) -> Self:
        message = super().__new__(cls, _written(parts, as_flag) if text is None else text)
        message.parts = tuple(parts)
        return message

    def __getnewargs__(self) -> Any:
        return self.parts, "".join(self)

    def __str__(self) -> str:
        return self

    def __add__(self, other: str) -> str:
        return _concatenated(self, other)

    def __radd__(self, other: str) -> str:
        return _concatenated(other, self)


def fix(template: str) -> str:
    """Words of ours that name options: `{model}`, `{method=global}`, `{batch=False}`, or `{model=}` to unset.

    A reader who cannot give one of the options gets none of the words. So make each choice a fix of its own.
    """
    return Message(("", template, ""))


def worded(message: str, surface: Surface) -> str:
    """The message for the readers of one surface. It keeps its fixes, so it can be worded again."""
    if not isinstance(message, Message):
        return message
    return Message(message.parts, _written(message.parts, surface))


@contextmanager
def errors_worded(surface: Surface) -> Iterator[None]:
    try:
        yield
    except GraphRAGError as error:
        error.args = (worded(str(error), surface),)
        raise


def joined(separator: str, messages: Iterable[str]) -> str:
    """Like `separator.join`, which would drop the fixes."""
    first, *others = [*messages] or [""]
    return reduce(lambda text, message: text + separator + message, others, first)


def parts_of(message: str) -> tuple[str, ...]:
    return message.parts if isinstance(message, Message) else (message,)


def with_fixes(messages: Iterable[object]) -> list[str]:
    """Those that carry a fix, each once."""
    return sorted({message for message in messages if isinstance(message, Message)})


def to_stored(value: Any) -> Any:
    """Plain data for JSON, which would otherwise keep only the wording of each message in it."""
    if isinstance(value, Message):
        return {_STORED: list(value.parts)}
    if isinstance(value, list):
        return list(map(to_stored, value))
    return {key: to_stored(inner) for key, inner in value.items()} if isinstance(value, dict) else value


def from_stored(value: Any) -> Any:
    """The message that a value of JSON stands for, or else that value. It suits `object_hook`."""
    is_message = isinstance(value, dict) and isinstance(value.get(_STORED), list)
    return Message(value[_STORED]) if is_message else value


def _concatenated(first: str, second: str) -> Message:
    *before, left = parts_of(first)
    right, *after = parts_of(second)
    return Message((*before, left + right, *after))


def _written(parts: Sequence[str], surface: Surface) -> str:
    text = parts[0]
    for template, following in zip(parts[1::2], parts[2::2], strict=True):
        words = _filled(template, surface)
        text = (text.rstrip() if words is None else text + words) + following
    return text


def _filled(template: str, surface: Surface) -> str | None:
    text = ""
    for words, field, _, _ in Formatter().parse(template):
        spelt = surface(_option(field)) if field else ""
        if spelt is None:
            return None
        text += words + spelt
    return text


def _option(field: str) -> Option:
    name, sign, value = field.partition("=")
    return Option(name, {"True": True, "False": False}.get(value, value) if sign else None)
