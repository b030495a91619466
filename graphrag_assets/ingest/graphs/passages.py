"""The `facts` column: a JSON list of a document's passages, each with the mentions that it supports."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

Row = Mapping[str, Any]
"""A fact, with `is_described` and `target_is_described`: whether the graph describes that end anywhere.

`is_distinct` and `target_is_distinct` say whether that end is a node with an id of its own.
"""
Passage = dict[str, Any]
"""`facts`, with `start_char` and `end_char`, or with a `quote` that has yet to be found in its document.

It has `is_extra` if its document is the user's own, and so is extracted too.
"""
_RELATED = "related to"
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDS_SENTENCE = (".", "!", "?", "。")


def line_for(fact: Row) -> str:
    """The row as a reader would say it: "Ada Moss founded Orla Mill." """
    if fact["target"] is None:
        line = f"{fact['name']} ({fact['type']})" if fact["type"] else fact["name"]
    else:
        line = f"{fact['name']} {_in_words(fact['type']) or f'is {_RELATED}'} {fact['target']}"
    return f"{line}{'' if line.endswith(_ENDS_SENTENCE) else '.'} {fact['description']}".rstrip()


def mentions_of(facts: Iterable[Row]) -> list[dict[str, Any]]:
    """One passage's facts as mentions: each name once, and then the relationships."""
    types: dict[str, str] = {}
    own: dict[str, dict[str, None]] = {}
    borrowed: dict[str, str] = {}
    distinct: set[str] = set()
    relationships = []
    for fact in facts:
        name, target, description = fact["name"], fact["target"], fact["description"]
        ends = (name, fact["is_distinct"]), (target, fact["target_is_distinct"])
        distinct.update(end for end, is_distinct in ends if is_distinct)
        if target is None:
            types[name] = fact["type"] or types.get(name, "")
            if description:
                own.setdefault(name, {})[description] = None
            continue
        description = description or line_for(fact)
        row = {"name": name, "target": target, "type": fact["type"] or _RELATED, "description": description}
        relationships.append(row | ({"weight": fact["weight"]} if fact["weight"] else {}))
        for end, kind, is_described in (
            (name, fact["name_type"], fact["is_described"]),
            (target, fact["target_type"], fact["target_is_described"]),
        ):
            types[end] = types.get(end) or kind
            # What the user wrote of an entity is not to be crowded out by its relationships.
            if not is_described:
                borrowed.setdefault(end, description)
    entities = [
        {
            "name": name,
            "type": kind.lower() or "other",
            "description": " ".join(own.get(name, ())) or borrowed.get(name, ""),
        }
        # Resolution never merges two entities that have a weight.
        | ({"weight": 1.0} if name in distinct else {})
        for name, kind in types.items()
    ]
    return entities + relationships


def as_json(passages: list[Passage]) -> str:
    return json.dumps(passages, ensure_ascii=False, separators=(",", ":"))


def located(facts: str, text: str) -> str:
    """With offsets in place of quotes. Facts whose quote is not in the text cite the whole document."""
    return as_json(
        [
            dict(zip(("start_char", "end_char"), _find(passage["quote"], text), strict=True))
            | {key: value for key, value in passage.items() if key != "quote"}
            for passage in json.loads(facts)
        ]
    )


def _find(quote: str, text: str) -> tuple[int, int]:
    if quote and (start := text.find(quote)) >= 0:
        return start, start + len(quote)
    # Lines may have been wrapped otherwise.
    found = re.search(r"\s+".join(map(re.escape, quote.split())), text) if quote else None
    return found.span() if found else (0, len(text))


def _in_words(relation: str) -> str:
    """`WORKS_AT` and `worksAt` as "works at", so that a question's words find them."""
    if " " in relation:
        return relation
    return " ".join(_HUMP.sub(" ", relation).replace("_", " ").lower().split())
