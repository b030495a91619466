"""Putting one question to each of some documents, for as long as the budget lasts."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from graphrag_assets.errors import BudgetReached
from graphrag_assets.fields.reader import PROMPT, FieldReader, Results
from graphrag_assets.fields.values import Reading
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.methods.agent.allowance import Allowance
from graphrag_assets.query.methods.agent.scope import Scope
from graphrag_assets.query.search import Search, in_parallel
from graphrag_assets.retrieval.reader import Mask, Rows
from graphrag_assets.settings import DocumentField

_FIELD = "answer"
_AT_ONCE = 16
"""So many documents are read together, and then the budget is looked at again."""
_LEAST_TOKENS = 2000
"""Of a long document. Less misses too many clauses, so a scan then leaves documents out instead."""
_NUMBERED = 1.2
"""Numbering a text's sentences makes it about so much longer."""
_REPLY_TOKENS = 60
"""A usual reply, for planning. The budget holds the cap."""
_GAP = "\n\n[…]\n\n"


@dataclass(frozen=True)
class Scanned:
    readings: dict[int, Reading]
    """By the document's row, the likeliest first."""
    tokens_lacking: int
    """About how many more it would take to read the rest."""


class Scan:
    def __init__(self, search: Search, scope: Scope, allowance: Allowance, units: Mask) -> None:
        """It reads only these text units."""
        self._search, self._scope, self._allowance, self._units = search, scope, allowance, units
        self._reader = FieldReader(search.client)

    async def run(self, rows: Rows, field: DocumentField) -> Scanned:
        client, reader = self._search.client, self._search.reader
        rows = self._likeliest_first(rows, field.description)
        weights = reader.units["n_tokens"].to_numpy() * self._units * _NUMBERED
        lengths = np.bincount(reader.unit_documents, weights, reader.documents.height)[rows]
        task = Task(PROMPT, Results, 4 * _REPLY_TOKENS)
        empty = client.prompts.render(PROMPT, {"text": "", "fields": field.description})
        fixed = client.request(task, empty).prompt_tokens + _REPLY_TOKENS

        def usual(tokens: int) -> int:
            return int((np.minimum(lengths, tokens) + fixed).sum())

        tokens = self._search.notes_tokens
        while tokens > _LEAST_TOKENS and not self._allowance.fits_before_answer(self._usage(usual(tokens))):
            tokens = max(tokens * 3 // 4, _LEAST_TOKENS)
        sizes, bare = np.minimum(lengths, tokens), self._allowance.most(task, empty)
        readings: dict[int, Reading] = {}
        # Other questions may use up a shared budget meanwhile.
        with suppress(BudgetReached):
            while True:
                waiting = slice(len(readings), len(readings) + _AT_ONCE)
                # Our count of tokens may be as far off as `bare` allows for.
                totals = accumulate(bare + self._usage(size * _NUMBERED) for size in sizes[waiting])
                if not (count := sum(map(self._allowance.fits_before_answer, totals))):
                    break
                wave = rows[waiting][:count].tolist()
                await in_parallel(self._read(row, field, tokens, readings) for row in wave)
        is_read = np.isin(rows, list(readings))
        return Scanned(
            {row: readings[row] for row in rows[is_read].tolist()}, int((sizes + fixed)[~is_read].sum())
        )

    def _usage(self, tokens: float) -> Usage:
        client = self._search.client
        return client.prices.usage(client.settings.model or "", int(tokens), 0)

    def _likeliest_first(self, rows: Rows, question: str) -> Rows:
        reader = self._search.reader
        best = np.zeros(reader.documents.height)
        np.maximum.at(best, reader.unit_documents, reader.unit_terms.scores(terms(question)) * self._units)
        return rows[np.argsort(-best[rows], kind="stable")]

    async def _read(self, row: int, field: DocumentField, tokens: int, readings: dict[int, Reading]) -> None:
        reader = self._search.reader
        document_id = reader.documents["id"][row]
        text, runs = reader.document_text(document_id), list[tuple[int, int]]()
        for start, end in map(self._scope.span, self._scope.passages(document_id, within=self._units)):
            adjoins = runs and not text[runs[-1][1] : start].strip()
            runs.append((runs.pop()[0] if adjoins else start, end))
        shown = _GAP.join(text[start:end] for start, end in runs)
        reading = (await self._reader.read(shown, {_FIELD: field}, tokens))[_FIELD]
        values = [
            value._replace(start_char=_offset(value.start_char, runs), end_char=_offset(value.end_char, runs))
            for value in reading.values
        ]
        readings[row] = reading.model_copy(update={"values": values})


def _offset(position: int, runs: Sequence[tuple[int, int]]) -> int:
    """From a place in the joined runs of a document, to that place in the document."""
    starts = [*accumulate((end - start + len(_GAP) for start, end in runs[:-1]), initial=0)]
    run = bisect_right(starts, position) - 1
    return runs[run][0] + position - starts[run]
