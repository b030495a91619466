"""Where a text unit stands in its document. An older store's rows lack these columns, or hold nulls."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from graphrag_assets.nlp.blocks import Block, blocks

__all__ = ["SECTION_SEPARATOR", "Block", "Place", "Turn", "blocks", "context_of", "place_at", "turns"]

SECTION_SEPARATOR = " > "
Unit = Mapping[str, Any]
"""A row of `text_units`."""


class Place(NamedTuple):
    date: str | None
    speaker: str | None
    section: str | None
    page: int | None


class Turn(NamedTuple):
    start: int
    end: int
    speaker: str | None


def place_at(unit: Unit, offset: int) -> Place:
    """At an offset in the document."""
    here = unit
    for change in unit.get("outline") or ():
        if change["start_char"] > offset:
            break
        here = change
    return Place(unit.get("date"), here.get("speaker"), here.get("section"), here.get("page"))


def turns(unit: Unit) -> list[Turn]:
    """The whole unit, divided where the speaker changes, by offsets in the document.

    A turn begins with its label, such as `ANA:`, unless it began in an earlier unit.
    """
    found = []
    start, speaker = unit["start_char"], unit.get("speaker")
    for change in unit.get("outline") or ():
        if change["speaker"] != speaker:
            found.append(Turn(start, change["start_char"], speaker))
            start, speaker = change["start_char"], change["speaker"]
    return [*found, Turn(start, unit["start_char"] + len(unit["text"]), speaker)]


def context_of(unit: Unit, *, title: bool = True) -> str:
    """Labelled lines that say what the unit's own text may not. Empty if nothing is known.

    The page is left out, because an edit far away would change it, and with it each prompt and vector.
    """
    # A top heading that is the title would be said twice.
    section = f"{unit.get('section') or ''}{SECTION_SEPARATOR}"
    section = section.removeprefix(f"{unit.get('title')}{SECTION_SEPARATOR}").removesuffix(SECTION_SEPARATOR)
    lines = {
        "Title": unit.get("title") if title else None,
        "Date": unit.get("date"),
        "Section": section,
        "Speaker at the start": unit.get("speaker"),
        "Table header": unit.get("table_header"),
    }
    return "\n".join(f"{label}: {value}" for label, value in lines.items() if value)
