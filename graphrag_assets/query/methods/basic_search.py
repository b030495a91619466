"""Basic search: an answer from the passages that best match the question, without the graph."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from graphrag_assets.evidence.records import Record, fill, passage_record
from graphrag_assets.evidence.scorer import Scorer
from graphrag_assets.llm.task import Prose, Task
from graphrag_assets.query.methods.extractive import best_excerpts
from graphrag_assets.query.results import other_documents
from graphrag_assets.query.search import Brief, Result, Search
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.ranking import Hit, rank_plainly

ANSWER = Task("answer", Prose, cap=2000)
_PASSAGES = 10
_COPIES_NAMED = 3
"""Of the other documents that hold the same passage."""
_SMALLEST_PASSAGE = 150
"""In tokens. Less than this is little more than a passage's heading."""
_USUAL_PASSAGE = 400
"""In tokens. An aspect gets a second passage only if both can be this long."""


async def basic_search(search: Search) -> Result:
    hits = rank_plainly(search.question, search.reader, _PASSAGES, search.allowed)
    excerpts = partial(best_excerpts, search, hits)
    if not search.has_model:
        return excerpts()
    return Brief(ANSWER, partial(passage_records, hits, search.question, search.scorer), excerpts)


def passage_records(hits: Sequence[Hit], question: Question, scorer: Scorer, tokens: int) -> list[Record]:
    """The first that fit. For a question on several things they are cut, so that each thing has room."""
    firsts = list({hit.aspect: hit for hit in reversed(hits) if hit.aspect}.values())
    if len(firsts) < 2:
        return fill((_record(hit, scorer) for hit in hits), tokens)
    firsts.sort(key=hits.index)
    most = min(len(firsts), max(2, tokens // _SMALLEST_PASSAGE))
    # Spread out, since of too many periods the first and the last matter most.
    firsts = [firsts[round(place)] for place in np.linspace(0, len(firsts) - 1, most)]
    each = min(tokens // most, max(_USUAL_PASSAGE, tokens // (2 * most)))
    ordered = dict.fromkeys([*firsts, *hits])
    return fill((_best_part(hit, question, scorer, each) for hit in ordered), tokens)


def _record(hit: Hit, scorer: Scorer, start: int = 0) -> Record:
    copies = other_documents(hit, scorer.quoter.reader)
    more = f" and {len(copies) - _COPIES_NAMED} more" if len(copies) > _COPIES_NAMED else ""
    notes = [f"Also in: {', '.join(copies[:_COPIES_NAMED])}{more}"] if copies else []
    return passage_record(hit.unit, scorer.quoter, notes, start)


def _best_part(hit: Hit, question: Question, scorer: Scorer, tokens: int) -> Record:
    """From a little before its best sentence, if it is too long to show whole."""
    record = _record(hit, scorer)
    if record.tokens > tokens:
        characters = len(scorer.quoter.row(hit.unit)["text"]) * tokens // record.tokens
        record = _record(hit, scorer, scorer.best_part(scorer.question(question), hit.unit, characters).start)
    return record.clipped(tokens)
