"""What each graph reader gives: facts, the passages that they come from, and problems."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from graphrag_assets.ingest.problems import Problem
from graphrag_assets.ingest.rows import as_text
from graphrag_assets.ingest.storable import storable_text, storable_title

LONGEST_NAME = 1000
# With three digits after it, the comma may as well mark thousands.
_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(?!\d{3}$)\d+")
MADE_UP_ID = re.compile(r"\d+|[\da-f-]{16,}")
"""A number, a hash or a UUID."""
_NO_VALUE = ("", "na", "n/a", "nan", "null", "none")


@dataclass(frozen=True, eq=False)
class Origin:
    """Where facts come from: a document, a passage, or a passage of a document."""

    document_id: str = ""
    text: str = ""
    title: str = ""
    metadata: Mapping[str, object] = field(default_factory=dict)


class Fact(NamedTuple):
    """An entity, or a relationship if it has a target."""

    name: str
    target: str | None = None
    type: str = ""
    description: str = ""
    weight: float | None = None
    name_type: str = ""
    target_type: str = ""
    origin: Origin | None = None
    span: tuple[int, int] | None = None
    """The part of the origin's text that states it. None: all of it."""


class Node(NamedTuple):
    """An entity that the graph knows by an id."""

    id: str
    fact: Fact
    line: int


class Edge(NamedTuple):
    """A relationship whose two ends must be the ids of nodes."""

    fact: Fact
    line: int


Item = Fact | Node | Edge | Origin | Problem
"""An origin stands alone where it is a document even if it has no facts."""


class Malformed(Exception):
    """One row, triple, node or edge is refused. The message is the reason that the user sees."""


def text_of(value: object, role: str) -> str:
    if (text := as_text(value)) is None:
        raise Malformed(f"The {role} is a nested value, not a string.")
    return storable_text(text).strip()


def line_of(value: object, role: str) -> str:
    if isinstance(value, list):
        value = ", ".join(text_of(part, role) for part in value)
    return storable_title(text_of(value, role))


def name_of(value: object, role: str) -> str:
    if isinstance(value, list):
        raise Malformed(f"The {role} is a list, not a name.")
    if not (name := line_of(value, role)):
        raise Malformed(f"The {role} is empty.")
    if len(name) > LONGEST_NAME:
        raise Malformed(f"The {role} has over {LONGEST_NAME:,} characters, which is too long for a name.")
    return name


def weight_of(value: object) -> float | None:
    if (text := text_of(value, "weight")).lower() in _NO_VALUE:
        return None
    try:
        weight = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        weight = math.nan
    if not 0 < weight < math.inf:
        raise Malformed(f"The weight {text[:40]!r} is not a number above 0, such as 2 or 0.5.")
    return weight
