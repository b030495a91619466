"""Gives each document an id that is unique in its collection and owes nothing to the order of rows."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphrag_assets.ingest.problems import Problem
from graphrag_assets.tables import content_id


class Entry(NamedTuple):
    """A row of `documents`, and its place in the file. An empty id is yet to be made."""

    id: str
    title: str
    text: str
    metadata: str
    path: str
    line: int | None
    sheet: str | None


def identify(entries: Sequence[Entry]) -> tuple[list[Entry], list[Problem]]:
    named, problems = _without_repeats([entry for entry in entries if entry.id])
    named += _by_content([entry for entry in entries if not entry.id])
    uses = Counter(entry.id for entry in named)
    taken = set(uses)
    for position, entry in enumerate(named):
        # A whole file's id is its path already.
        if uses[entry.id] > 1 and entry.line is not None:
            qualified = "#".join(filter(None, (entry.path, entry.sheet, entry.id)))
            while qualified in taken:
                qualified = f"{entry.path}#{qualified}"
            taken.add(qualified)
            named[position] = entry._replace(id=qualified)
    return named, problems


def _without_repeats(entries: Sequence[Entry]) -> tuple[list[Entry], list[Problem]]:
    kept: dict[tuple[str, str | None, str], Entry] = {}
    problems = []
    for entry in entries:
        first = kept.setdefault((entry.path, entry.sheet, entry.id), entry)
        if first is not entry:
            place = f"line {first.line}" + (f" of sheet {entry.sheet!r}" if entry.sheet else "")
            reason = f"The id {entry.id!r} is repeated from {place}. Change one, or pass --id-column."
            problems.append(Problem(entry.path, entry.line, entry.id, reason))
    return list(kept.values()), problems


def _by_content(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Metadata stays out of the hash, so that a new column or a renumbering changes no id."""
    twins: Counter[str] = Counter()
    for entry in sorted(entries, key=lambda entry: (entry.metadata, entry.title, entry.text)):
        name = f"{entry.path}#{content_id(_wording(entry.title), _wording(entry.text))}"
        twins[name] += 1
        yield entry._replace(id=name if twins[name] == 1 else f"{name}-{twins[name]}")


def _wording(text: str) -> str:
    """What stays the same when another program saves the table."""
    return " ".join(unicodedata.normalize("NFC", text).split())
