"""What each graph reader gives: facts, the passages that they come from, and problems.

The ids of nodes become names here, since every later stage knows an entity by its name.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.parsing import storable_text, storable_title
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.records import as_text
from graphrag_assets.nlp.normalise import name_key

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


def node_names(nodes: Sequence[Node], apart: bool) -> dict[str, str]:
    """By id. To keep namesakes `apart`, each gets a qualifier: "Mercury (planet)", "John Smith (n7)"."""
    first = {node.id: node.fact for node in reversed(nodes)}
    names = {node_id: fact.name for node_id, fact in first.items()}
    if not apart:
        return names
    namesakes: dict[str, list[str]] = defaultdict(list)
    # An id that is the name is only a spelling.
    for node_id in sorted(node_id for node_id, name in names.items() if node_id != name):
        namesakes[name_key(names[node_id])].append(node_id)
    spelt = {name_key(name) for node_id, name in names.items() if node_id == name}
    taken = {*namesakes, *spelt}
    for key, ids in namesakes.items():
        if len(ids) == 1 and key not in spelt:
            continue
        types = {name_key(first[node_id].type) for node_id in ids} - {""}
        for node_id in ids:
            qualifier = first[node_id].type.lower() if len(types) == len(ids) > 1 else node_id
            name, number = f"{names[node_id]} ({qualifier})", 1
            while name_key(name) in taken:
                number += 1
                name = f"{names[node_id]} ({qualifier}, {number})"
            taken.add(name_key(name))
            names[node_id] = name
    return names


def named_facts(
    nodes: Sequence[Node], edges: Sequence[Edge], names: dict[str, str], file: InputFile
) -> Iterator[Fact | Problem]:
    first: dict[str, str] = {}
    for node in nodes:
        if first.setdefault(node.id, node.fact.name) == node.fact.name:
            yield node.fact._replace(name=names[node.id])
        else:
            yield file.problem(node.line, f"The node id {node.id[:80]!r} is repeated.")
    for fact, line in edges:
        ends = {"source": fact.name, "target": fact.target or ""}
        if lost := next((end for end, node_id in ends.items() if node_id not in names), None):
            yield file.problem(line, f"The edge's {lost}, {ends[lost][:80]!r}, is not the id of a node.")
        else:
            yield fact._replace(name=names[ends["source"]], target=names[ends["target"]])


def refuse_unnamed_ends(facts: pl.DataFrame) -> None:
    """A table of edges whose nodes are in another file would be published as "0 founded 1"."""
    pairs, listed = facts.drop_nulls("target"), facts.filter(pl.col("target").is_null())["name"]
    ends = pl.concat([pairs["name"], pairs["target"]])
    is_id = ends.str.contains(f"^(?:{MADE_UP_ID.pattern})$") & ~ends.is_in(listed.implode())
    if ends.len() and is_id.all():
        raise Unreadable(
            f"Its relationships join ids, such as {ends[0]!r}, and nothing in it names them. Export the "
            "nodes in the same file, or write names in place of the ids. If these are the names, call "
            "their columns source_name and target_name."
        )
