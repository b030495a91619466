"""Which column of a table, or key of a record, holds each part of a fact."""

import re
from collections.abc import Sequence
from functools import lru_cache

_SOURCES = ("subject", "head", "source", "from", "src", "start", "subj", "entity1", "node1", "s", "h")
_TARGETS = (
    "object",
    "tail",
    "target",
    "to",
    "dst",
    "end",
    "obj",
    "entity2",
    "node2",
    "o",
    "t",
    "destination",
)
_END_SUFFIXES = ("name", "", "label", "entity", "node", "id")


def _forms(ends: Sequence[str], *suffixes: str) -> list[str]:
    return [end + suffix for end in ends for suffix in suffixes]


# Each role's usual names, best first. A column goes to the first role that wants it.
_USUAL_NAMES: dict[str, Sequence[str]] = {
    "triples": ("triples", "triplets", "extractedtriples", "relationships", "relations", "edges", "links"),
    "entities": ("entities", "extractedentities", "nodes"),
    "source": _forms(_SOURCES, *_END_SUFFIXES),
    "target": _forms(_TARGETS, *_END_SUFFIXES),
    "relation": (
        *("relation", "predicate", "relationship", "relationtype", "relationshiptype", "edgetype", "reltype"),
        *("relationname", "rel", "pred", "property", "edgelabel", "label", "edge", "type", "interaction"),
        *("verb", "p", "r"),
    ),
    "source type": _forms(_SOURCES, "type", "entitytype", "category"),
    "target type": _forms(_TARGETS, "type", "entitytype", "category"),
    "description": ("description", "desc", "relationshipdescription", "summary", "comment", "notes", "note"),
    "weight": ("weight", "strength", "count", "score", "confidence"),
    # Beside `subject` and `object`, `source` says where the fact is from.
    "document id": (
        *("documentid", "docid", "document", "doc", "sourcedocument", "sourcedoc", "passageid", "chunkid"),
        *("sourceid", "source"),
    ),
    "passage": ("passage", "text", "sourcetext", "sourcepassage", "evidence", "sentence", "quote", "content"),
    "title": ("title", "documenttitle", "doctitle"),
    "name": ("name", "entity", "entityname"),
    "type": ("type", "entitytype", "category"),
    "id": ("id", "idx"),
}


@lru_cache(maxsize=256)
def roles_of(header: tuple[str, ...]) -> dict[str, int]:
    """The position of each role that the header has."""
    free: dict[str, int] = {}
    for position, cell in enumerate(header):
        free.setdefault(plain(cell), position)
    roles: dict[str, int] = {}
    # Two names that belong together come first: beside `source` and `target`, `subject` is a topic.
    for pair in zip(_USUAL_NAMES["source"], _USUAL_NAMES["target"], strict=False):
        if not roles and free.keys() >= set(pair):
            roles = {"source": free.pop(pair[0]), "target": free.pop(pair[1])}
    for role, names in _USUAL_NAMES.items():
        if role not in roles and (name := next((name for name in names if name in free), None)):
            roles[role] = free.pop(name)
    return roles


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name[:200]).casefold()


def holds_facts(header: Sequence[str]) -> bool:
    roles = roles_of(tuple(header)).keys()
    return roles >= {"source", "target"} or bool(roles & {"triples", "entities"})


def find_header(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The header's position among a table's first rows, and the number of roles that it fills."""
    for position, row in enumerate(rows):
        if roles_of(tuple(row)).keys() >= {"source", "target"}:
            return position, len(roles_of(tuple(row)))
    return next(position for position, row in enumerate(rows) if "".join(row).strip()), 0


def why_no_facts(header: Sequence[str]) -> str:
    found = ", ".join(" ".join(cell[:40].split()) for cell in header[:20] if cell.strip()) or "none"
    return (
        f"There are no source and target columns (found: {found}). "
        "Name them source, relation and target, or subject, predicate and object."
    )
