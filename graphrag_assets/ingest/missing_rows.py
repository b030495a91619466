"""Which of a table's missing documents a broken row surely is. One that only resembles it was deleted."""

import json
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import islice
from typing import NamedTuple

import polars as pl
from rapidfuzz.distance import Prefix

from graphrag_assets.ingest.problems import Problem

_KEY = re.compile(r'"[^"]{1,100}"\s*:')
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[nrt]")
_WORD = re.compile(r"\w+")
_CELL_START = re.compile(r'^|[,;\t|"]+')
_SENTENCE_END = re.compile(r"[.!?…。！？؟।]\W{0,3}$")
_MOST_CELLS, _NEIGHBOURS, _SHORTEST_OPENING, _ADDED_WORDS = 200, 4, 20, 0.1


class _Row(NamedTuple):
    wording: str
    id: str
    other_cells: str
    is_complete: bool
    """Its text is whole sentences, so that words after it do not make it another text."""


class MissingRows:
    def __init__(self, documents: pl.DataFrame) -> None:
        self._rows: list[_Row] = []
        self._by_own_id: dict[str, list[str]] = defaultdict(list)
        for row in documents.iter_rows(named=True):
            own = row["id"].removeprefix(f"{row['path']}#")
            # Only an id that its path qualifies may be qualified by a sheet too.
            for form in {own, own.split("#", 1)[-1] if own != row["id"] else own}:
                self._by_own_id[form].append(row["id"])
            wording, others = _wording(row["text"]), f"{own} {row['title']} {row['metadata']}"
            ends = _SENTENCE_END.search(row["text"].rstrip()[-4:])
            self._rows.append(
                _Row(wording, row["id"], others, bool(ends) and len(wording) >= _SHORTEST_OPENING)
            )
        self._rows.sort()

    def find(self, problem: Problem) -> str | None:
        """By the row's id if that can be read, else by its words."""
        if problem.document_id is None:
            return self._by_words(problem.remains)
        named = self._by_own_id.get(problem.document_id, [])
        if len(named) == 1:
            return named[0]
        # Sheets may share an id, and a stray cell may stand where the id was looked for.
        found = self._by_words(problem.remains)
        cells = {cell.strip() for cell in _CELL_START.split(problem.remains)}
        return found if any(found in self._by_own_id.get(cell, ()) for cell in cells) else None

    def _by_words(self, remains: str) -> str | None:
        whole: dict[_Row, int] = {}
        cut_short: set[_Row] = set()
        for cell in islice(_CELL_START.finditer(remains), _MOST_CELLS):
            onwards = _wording(remains[cell.end() :])
            place = bisect_left(self._rows, (onwards,))
            for row in self._rows[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]:
                shared = Prefix.similarity(row.wording, onwards)
                is_whole = shared == len(row.wording) > 0
                if is_whole or shared == len(onwards) >= _SHORTEST_OPENING:
                    rest = f"{_wording(remains[: cell.end()])} {onwards[shared:]}"
                    added = (Counter(rest.split()) - Counter(_wording(row.other_cells).split())).total()
                    stands_alone = row.is_complete and not onwards[shared : shared + 1].strip()
                    if is_whole and (stands_alone or added <= _ADDED_WORDS * len(row.wording.split())):
                        whole[row] = added
                    elif not added:
                        cut_short.add(row)
        if whole:
            return min(whole, key=whole.__getitem__).id
        return cut_short.pop().id if len(cut_short) == 1 else None


def _wording(text: str) -> str:
    """The words alone, the same whether they are quoted for CSV, escaped for JSON or neither."""
    text = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), _KEY.sub(" ", text))
    return " ".join(_WORD.findall(text))
