"""Which reports a question reads: a whole level of the hierarchy, or the best that fit a budget."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from graphrag_assets.errors import UsageError
from graphrag_assets.evidence.records import Record, report_record
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.reader import Reader, Rows, Scores, best, standardised

_USUAL_LEVEL = 2
"""The level at which the GraphRAG paper answers."""
_RELEVANT_SHARE = 0.6
"""Of the budget, for the reports that match the question."""
_BROAD_SHARE = 0.3
"""Of what those leave, for the largest reports in full. The rest is for more of them in brief."""
_WORTH_READING = 0.4
"""The relevance from which a report matches the question."""
_CONSIDERED = 2000
"""No budget has room for more reports than this."""


def partition(reader: Reader, level: int | None) -> Rows:
    """The reports on the communities at a level, and on the leaves above it."""
    reports = reader.reports
    deepest = max(reports["level"])
    levels = sorted({min(n, deepest) for n in reader.snapshot.settings.report_levels or range(deepest + 1)})
    if level is None:
        level = min(levels, key=lambda known: abs(known - _USUAL_LEVEL))
    elif min(level, deepest) not in levels:
        raise UsageError(f"Level {level} has no reports. The levels that do: {', '.join(map(str, levels))}.")
    level = min(level, deepest)
    at_level = (pl.col("level") == level) | ((pl.col("level") < level) & pl.col("is_leaf"))
    return reports.filter(at_level)["row"].to_numpy().astype(np.int64)


def relevance(question: Question, reader: Reader) -> Scores:
    """From 0 to 1 for each report. All zero if the question has no subject, as in "What are the themes?"."""
    if not (subject := question.subject):
        return np.zeros(reader.report_terms.count)
    stems = [other for key in subject for other in question.related.get(key, ()) if other in question.stems]
    lexical = reader.report_terms.scores([*subject, *stems])
    lexical /= lexical.max(initial=1e-9)
    similarity = reader.similarities("report", question.vector)
    dense = np.maximum(standardised(similarity), 0)
    return np.where(similarity == 0, lexical, (lexical + dense / dense.max(initial=1e-9)) / 2)


def by_breadth(reader: Reader, rows: Rows, relevant: Scores) -> Rows:
    """The largest first, so each community ahead of its parts. Relevance and rating tilt the order."""
    rank, rating = (reader.reports[column].to_numpy()[rows] for column in ("rank", "rating"))
    # A part repeats some of its whole, so the top of the hierarchy is spread out before it is deepened.
    depth = reader.reports["level"].to_numpy()[rows]
    return rows[best(rank * (0.5 + relevant[rows]) * (5 + rating) * 0.5**depth, _CONSIDERED)]


def choose(question: Question, reader: Reader, rows: Rows, budget: int) -> dict[int, Record]:
    """The most relevant reports whole; then, to cover the corpus, the largest: some whole, more in brief."""
    relevant = relevance(question, reader)
    chosen: dict[int, Record] = {}
    spent = 0

    def take(candidates: Iterable[int], limit: float, brief: bool) -> None:
        nonlocal spent
        for row in candidates:
            if row not in chosen or not brief:
                record = report_record(row, reader, brief)
                more = record.tokens - (chosen[row].tokens if row in chosen else 0)
                if spent + more > limit and chosen:
                    return
                chosen[row], spent = record, spent + more

    nearest = rows[best(relevant[rows], _CONSIDERED)]
    broadest = by_breadth(reader, rows, relevant).tolist()
    take(nearest[relevant[nearest] >= _WORTH_READING].tolist(), budget * _RELEVANT_SHARE, brief=False)
    take(broadest, spent + (budget - spent) * _BROAD_SHARE, brief=False)
    take(broadest, budget, brief=True)
    take(broadest, budget, brief=False)
    return chosen


def coverage(reader: Reader, read: Iterable[int], candidates: int) -> dict[str, float]:
    """`text_share` is the share of text units that mention a member of a community whose report was read."""
    rows = list(read)
    members = reader.reports["entity_ids"].gather(rows).explode().drop_nulls().unique()
    units = np.unique(reader.entity_units.gather(reader.entity_rows(members))[1])
    share = len(units) / max(len(reader.unit_documents), 1)
    return {"reports_read": len(rows), "reports": candidates, "text_share": round(share, 3)}
