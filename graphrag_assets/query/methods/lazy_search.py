"""Lazy search: a model picks the relevant sentences, groups them into points, and writes from those.

It needs no model at indexing time, and pays for each question.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import BaseModel, Field

from graphrag_assets.errors import BudgetReached, fix
from graphrag_assets.evidence.pointers import Records
from graphrag_assets.evidence.quotes import Quote, Quoter
from graphrag_assets.evidence.records import (
    Evidence,
    Record,
    fill,
    in_batches,
    listed,
    passage_record,
    point_record,
)
from graphrag_assets.evidence.rendering import NOTHING_FOUND, Excerpt, Item, Listing, Similar, Statement
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import Prose, Task
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.methods.extractive import best_excerpts, best_themes, checked, sentence_priors
from graphrag_assets.query.methods.lazy_exploration import Explorer, concepts_in, rank_passages
from graphrag_assets.query.methods.points import sized
from graphrag_assets.query.methods.similar_sentences import similar_groups
from graphrag_assets.query.search import Brief, Result, Search, in_parallel
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.ranking import rank
from graphrag_assets.retrieval.reader import Mask
from graphrag_assets.retrieval.signals import Signals
from graphrag_assets.tables import content_id

_MAIN_CONCEPTS = 10
"""So many stand in for the subject of a question that has none."""
_COMPARED = 200
"""The passages that are read with no model, unless the user sets a relevance budget."""
_COMPARED_CHARACTERS = 300_000
"""The most that they may hold, since an index built with a model has long passages."""
_EXCERPT_SHARE = 0.18
"""Under a relevance budget, the excerpts that are grouped may hold this share of the tokens tested."""
_MOST_POINTS = 20
_POINT_TOKENS = 100
"""What one point takes of a reply."""
_PASSES = 3
"""Points from several calls may be the same, so they are grouped again, up to so many times in all."""
_EXAMPLES = 6
"""The most sentences of a point that the writer is shown."""


class Group(BaseModel):
    text: Text = ""
    records: Records = Field([])


class Groups(Salvageable):
    points: list[Group] = Field(json_schema_extra={"maxItems": _MOST_POINTS})


GROUP = Task("lazy_points", Groups, cap=_MOST_POINTS * _POINT_TOKENS)
WRITE = Task("lazy_answer", Prose, cap=3000)


@dataclass(frozen=True, eq=False)
class SharedPoint:
    quotes: list[Quote]
    """Only those that the model chose for it."""
    statement: str = ""
    """Empty until the model has grouped it."""


async def lazy_search(search: Search) -> Result:
    reader = search.reader
    inside = np.ones(len(reader.unit_documents), bool) if search.allowed is None else search.allowed
    _cover(search, inside, (), ())
    if not inside.any():
        return Listing(NOTHING_FOUND, extractive=not search.has_model)
    question = search.question
    if not question.subject:
        if (
            not search.has_model
            and search.allowed is None
            and not question.hints.masks
            and reader.reports.height
        ):
            return best_themes(search, np.arange(reader.reports.height))
        named = np.flatnonzero(np.all([inside, *question.hints.masks], axis=0))
        if concepts := concepts_in(named, reader, _MAIN_CONCEPTS):
            [question] = await search.read([", ".join(concepts)])
            question = replace(question, hints=search.question.hints)
    brief = await _by_model(search, question, inside) if search.has_model else None
    return brief or _by_similarity(search, question, inside)


def _by_similarity(search: Search, question: Question, inside: Mask) -> Listing:
    reader, scorer = search.reader, search.scorer
    if question.hints.order and search.question.subject:
        # What changes over time is the very thing that the documents do not have in common.
        listing = best_excerpts(search, rank(question, reader, 20, search.allowed))
        quoted = {item.quote.unit for item in listing.items if isinstance(item, Excerpt)}
        _cover(search, inside, quoted, quoted)
        return listing
    ranking = rank_passages(question, reader, inside, search.relevance_budget or _COMPARED)
    lengths = reader.units["text"].gather(ranking.units).str.len_chars().to_numpy()
    units = ranking.units[
        (np.cumsum(lengths) - lengths < _COMPARED_CHARACTERS) | bool(search.relevance_budget)
    ]
    wanted = scorer.question(question)
    priors = sentence_priors(search, units.tolist(), ranking.scores, 1.0)
    groups = similar_groups(scorer, wanted, priors)
    quoted = {match.quote.unit for group in groups for match in group}
    extent = _cover(search, inside, units.tolist(), quoted)
    items = (Similar([m.quote for m in group]) if group[1:] else Excerpt(group[0].quote) for group in groups)
    content = f"the best sentences, with similar ones together. Lazy search compared {extent}"
    listing = checked(
        search, [*scorer.rank(wanted, priors, 5), *(group[0] for group in groups)], content, items
    )
    if listing.items:
        search.context += [passage_record(unit, scorer.quoter) for unit in sorted(quoted)]
    else:
        _cover(search, inside, units.tolist(), ())
    return listing


async def _by_model(search: Search, question: Question, inside: Mask) -> Brief | None:
    """None if the model could test nothing."""
    explorer = Explorer(search, inside)
    await explorer.explore(question)
    test = explorer.test
    if test.stopped and not test.read:
        raise test.stopped
    if test.errors and not test.read:
        search.warn(f"The model could test no passage, so similarity stands in for it: {test.errors[0]}.")
        return None
    if test.errors:
        unread = len(test.sent - test.read)
        search.warn(f"{unread:,} of {len(test.sent):,} passages went untested: {test.errors[0]}.")
    if test.stopped or explorer.is_short_of_money:
        search.warn(
            f"The tests stopped after {counted(len(test.read), 'passage')}, to keep within the question's "
            "budget. " + fix("Raise {max_tokens} or {max_cost} to read more.")
        )
    if test.strayed:
        search.warn_of_bad_pointers()
    if test.overflowed:
        search.limit_context(test.tokens)
    chosen = [choice.quote for choice in sorted(test.choices, key=lambda each: (each.turn, each.place))]
    # Of passages with the same text the model read one, and its choice holds for all.
    copies_of = Signals(question, search.reader, search.allowed).copies_of
    points = [
        SharedPoint(
            [quote, *(quote._replace(unit=unit) for unit in copies_of(quote.unit) if unit not in test.read)]
        )
        for quote in chosen
    ]
    points = await _points(search, points, max(search.notes_tokens, int(_EXCERPT_SHARE * explorer.spent)))
    extent = _cover(search, inside, test.read, test.relevant)
    return Brief(
        sized(WRITE, search),
        partial(_records, points, search.scorer.quoter),
        partial(_listing, points, search),
        outlasts_budget=True,
        closing=f"\n\n*The model read {extent}, and found {len(test.relevant):,} of them relevant.*",
    )


async def _points(search: Search, points: list[SharedPoint], tokens: int) -> list[SharedPoint]:
    """The chosen sentences as the model groups them. `tokens` is how much of them it may read."""
    quoter = search.scorer.quoter
    kept = len(fill((_summary(point, quoter) for point in points), tokens))
    if kept < len(points):
        search.warn(
            f"The {len(points) - kept:,} least useful of {len(points):,} relevant excerpts were left out. "
            + fix("A higher {relevance_budget} makes room for more.")
        )
    points = points[:kept]
    for _ in range(_PASSES):
        try:
            grouped, calls = await _grouped(search, points, search.notes_tokens)
        except BudgetReached:
            search.warn("The question's budget was reached, so some excerpts are not grouped.")
            break
        points, has_shrunk = grouped, len(grouped) < len(points)
        if calls <= 1 or not has_shrunk:
            break
    return points


async def _grouped(
    search: Search, points: Sequence[SharedPoint], tokens: int
) -> tuple[list[SharedPoint], int]:
    """With the number of calls that it took. Where a call fails, its points stay as they were."""
    most = min(_MOST_POINTS, max(5, search.context_tokens // (2 * _POINT_TOKENS)))
    task = replace(GROUP, cap=most * _POINT_TOKENS)
    batches = in_batches([_summary(point, search.scorer.quoter) for point in points], tokens)
    replies = await in_parallel(
        search.client.ask(task, **search.values, most_points=most, records=listed(batch)) for batch in batches
    )
    grouped, rest = list[SharedPoint](), iter(points)
    for batch, reply in zip(batches, replies, strict=True):
        own = [next(rest) for _ in batch]
        if not isinstance(reply, JobFailed):
            search.warn_of_skipped(reply)
            drawn = (point for group in reply.points for point in _drawn(search, group, batch, own))
            grouped += list(dict.fromkeys(drawn)) or own
        elif search.shrink(reply, batch):
            grouped += (await _grouped(search, own, search.context_tokens))[0]
        else:
            search.warn(f"Some excerpts are not grouped: {reply}.")
            grouped += own
    return grouped, len(batches)


def _drawn(search: Search, group: Group, batch: list[Record], own: list[SharedPoint]) -> list[SharedPoint]:
    """The model's point, and apart from it each record that gives other figures."""
    cited = [own[number - 1] for number in dict.fromkeys(group.records) if 0 < number <= len(own)]
    if len(cited) < len(set(group.records)):
        search.warn_of_bad_pointers()
    if search.is_echo(group.text, GROUP, batch):
        search.warn("Dropped points of the model's that repeat its prompt's example.")
        return []
    # A weak model lists numbers at random.
    related = [point for point in cited if not search.scorer.is_unrelated(group.text, point.quotes)]
    if not related or not group.text:
        search.warn("Dropped points of the model's that no record supports.")
        return []
    # Another figure matters where it would add a document to the count of those that give the point's own.
    scorer, documents = search.scorer, search.reader.unit_documents
    sure = {
        documents[q.unit] for p in related if scorer.shares_a_figure(group.text, p.quotes) for q in p.quotes
    }
    apart = [
        point
        for point in related
        if sure
        and documents[point.quotes[0].unit] not in sure
        and scorer.has_other_figures(group.text, point.quotes)
    ]
    quotes = dict.fromkeys(quote for point in related if point not in apart for quote in point.quotes)
    return [SharedPoint(list(quotes), one_line(group.text)), *apart]


def _summary(point: SharedPoint, quoter: Quoter) -> Record:
    """A point in a line, for the model to group."""
    [first, *_] = point.quotes
    words = " … ".join(one_line(quoter.text(quote)) for quote in quoter.with_lead(first))
    text = f"Excerpt from {quoter.source(first)}:\n{words}"
    text = f"{_heading(point, quoter)}\n{point.statement}" if point.statement else text
    return Record("excerpt", content_id(text), text, Evidence(point.quotes))


def _heading(point: SharedPoint, quoter: Quoter) -> str:
    """The count is the database's: the documents of the sentences that the model chose."""
    dates = sorted({quoter.place(quote).date or "" for quote in point.quotes})
    span = f", {' to '.join(dict.fromkeys([dates[0], dates[-1]]))}" if all(dates) else ""
    return f"Point made in {counted(len(_documents(point, quoter)), 'document')}{span}:"


def _documents(point: SharedPoint, quoter: Quoter) -> list[Quote]:
    """The first quote of each document."""
    firsts: dict[str, Quote] = {}
    for quote in point.quotes:
        firsts.setdefault(quoter.document(quote.unit)["id"], quote)
    return list(firsts.values())


def _records(points: Sequence[SharedPoint], quoter: Quoter, tokens: int) -> list[Record]:
    """Every point that fits, over as many of its sentences as there is room for."""

    def record(point: SharedPoint, examples: int) -> Record:
        shown = list(dict.fromkeys([*_documents(point, quoter), *point.quotes]))[:examples]
        text = f"{_heading(point, quoter)} {point.statement}"
        made = point_record(text, shown, Evidence(point.quotes), quoter)
        return replace(made, kind="shared point", shared=point.statement)

    for examples in range(_EXAMPLES, 0, -1):
        if len(records := fill((record(point, examples) for point in points), tokens)) == len(points):
            break
    return records


def _listing(points: Sequence[SharedPoint], search: Search) -> Listing:
    quoter, points = search.scorer.quoter, points[:_MOST_POINTS]
    search.context += [_summary(point, quoter) for point in points]
    items: list[Item] = [
        Statement(p.statement, p.quotes) if p.statement else Excerpt(p.quotes[0]) for p in points
    ]
    opening = "*The points that the model found, which it could not join into an answer.*"
    return Listing(opening, items, extractive=not any(point.statement for point in points))


def _cover(search: Search, inside: Mask, read: Collection[int], relevant: Collection[int]) -> str:
    """Record how much was read, and give it in words."""
    documents = search.reader.unit_documents
    passages, total = int(inside.sum()), len(np.unique(documents[inside]))
    touched = len(np.unique(documents[list(read)]))
    search.coverage = {
        "reports_read": 0,
        "reports": search.reader.reports.height,
        "text_share": round(len(read) / max(passages, 1), 3),
        "passages_read": len(read),
        "passages_relevant": len(relevant),
        "passages": passages,
        "documents_read": touched,
        "documents": total,
    }
    kind = "passage" if search.allowed is None else "allowed passage"
    return f"{len(read):,} of {counted(passages, kind)}, in {touched:,} of {counted(total, 'document')}"
