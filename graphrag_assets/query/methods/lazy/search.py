"""Lazy search from end to end, and what it says of how much it read."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from graphrag_assets.query.citations.markdown import plain
from graphrag_assets.query.context import NOT_FOUND, QueryContext
from graphrag_assets.query.methods.extracts import list_themes
from graphrag_assets.query.methods.lazy.candidates import concepts_in, has_subject, in_scope
from graphrag_assets.query.methods.lazy.exploring import Explorer
from graphrag_assets.query.methods.lazy.model_points import model_points
from graphrag_assets.query.methods.lazy.similar_points import similar_points
from graphrag_assets.query.methods.lazy.writing import counted, list_points, write_answer
from graphrag_assets.query.methods.relevance import addressed, caveat, unknown_words
from graphrag_assets.query.methods.report_choice import coverage
from graphrag_assets.search.derived import Mask
from graphrag_assets.search.question import Question

_MAIN_CONCEPTS = 10
_PARAPHRASE = 0.6
"""A sentence this close in meaning may answer a question without its words."""
_EXCERPT_SHARE = 0.2
"""Under a relevance budget, the excerpts that are grouped may hold this share of the tokens tested."""
_ORDER = {None: "", "over time": ", the earliest first", "latest": ", the latest first"}


async def lazy_search(context: QueryContext, budget: int | None, exhaustive: bool = False) -> None:
    """`budget` is the most passages to test, and `exhaustive` has the model test them all."""
    inside = in_scope(context.question, context.reader, context.allowed)
    _cover(context, inside, (), ())
    if not inside.any():
        context.extractive = not context.has_model
        return context.refuse()
    if (
        not (context.has_model or has_subject(context.question))
        and context.allowed is None
        and inside.all()
        and context.reader.reports.height
    ):
        # No sentence matches "What are the main themes?" better than another does.
        shown = list_themes(context, np.arange(context.reader.reports.height))
        context.coverage = (context.coverage or {}) | coverage(
            context.reader, shown, context.reader.reports.height
        )
        return None
    question = await _with_subject(context, inside)
    if exhaustive and context.has_model:
        budget = budget or int(inside.sum())
    if not (context.has_model and await _by_model(context, question, inside, budget, exhaustive)):
        _by_similarity(context, question, inside, budget)
    return None


async def _with_subject(context: QueryContext, inside: Mask) -> Question:
    """A question such as "What are the themes?" is searched for as the main concepts of its passages."""
    question = context.question
    if has_subject(question):
        return question
    concepts = concepts_in(np.flatnonzero(inside), context.reader, _MAIN_CONCEPTS)
    if not concepts:
        return question
    [read] = await context.read([", ".join(concepts)])
    return replace(read, scope=replace(question.scope, subject=read.scope.subject))


async def _by_model(
    context: QueryContext, question: Question, inside: Mask, budget: int | None, exhaustive: bool
) -> bool:
    """False if the model could test nothing."""
    explorer = Explorer(context, inside, budget)
    await explorer.explore(question, exhaustive)
    test = explorer.test
    if test.stopped and not test.read:
        raise test.stopped
    if test.errors and not test.read:
        context.warn(f"The model could test no passage, so similarity stands in for it: {test.errors[0]}.")
        return False
    if test.errors:
        unread = len(test.sent - test.read)
        context.warn(f"{unread:,} of {len(test.sent):,} passages went untested: {test.errors[0]}.")
    if test.stopped or explorer.is_short_of_money:
        context.warn(
            f"The tests stopped after {counted(len(test.read), 'passage')}, to keep within the question's "
            "budget. Raise --max-tokens or --max-cost to read more."
        )
    if test.strayed:
        context.warn("Removed citations, in the model's notes, of records that it was not shown.")
    if test.overflowed:
        context.budget = min(context.budget, test.tokens)
        context.warn("The model's context is too small, so it was shown less. Pass a lower --context-tokens.")
    tokens = max(context.budget * 2 // 3, int(_EXCERPT_SHARE * explorer.spent))
    points = await model_points(context, test.excerpts, inside, tokens)
    await write_answer(context, points)
    if warning := caveat(context.question, context.reader, test.relevant):
        context.warn(warning)
    read = _cover(context, inside, test.read, test.relevant)
    context.say(f"\n\n*The model read {read}, and found {len(test.relevant):,} of them relevant.*")
    return True


def _by_similarity(context: QueryContext, question: Question, inside: Mask, budget: int | None) -> None:
    context.extractive, reader = True, context.reader
    found, read = similar_points(context, question, inside, budget)
    points = [candidate.point for candidate in found]
    units = [sentence.quote.unit for point in points for sentence in point.sentences]
    verdict = addressed(question, reader, units) if points else "no"
    if verdict == "no" and any(candidate.meaning >= _PARAPHRASE for candidate in found):
        verdict = "perhaps"
    unknown = ", ".join(map(plain, unknown_words(context.question, reader, units)[:8]))
    missing = f" No document mentions: {unknown}." if unknown else ""
    compared = _cover(context, inside, read, () if verdict == "no" else set(units).intersection(read))
    if verdict == "no":
        context.refuse(
            f"{NOT_FOUND}{missing}\n\n*Extractive search: no passage matches enough of the question.*"
        )
        return
    if elsewhere := caveat(context.question, reader, units):
        context.say(f"{plain(elsewhere)}\n\n")
    if verdict == "perhaps":
        context.say("The documents may not answer this question: they match only part of it.\n\n")
    context.say(
        f"*Extractive answer, not written by a model: the points that best match the question"
        f"{_ORDER[question.scope.order]}, each with the documents that make it. "
        f"Lazy search compared {compared}.{missing}*\n"
    )
    list_points(context, points)


def _cover(context: QueryContext, inside: Mask, read: Collection[int], relevant: Collection[int]) -> str:
    """Record how much was read, and give it in words."""
    documents = context.reader.unit_documents
    passages, total = int(inside.sum()), len(np.unique(documents[inside]))
    touched = len(np.unique(documents[list(read)]))
    context.coverage = {
        "reports_read": 0,
        "reports": context.reader.reports.height,
        "text_share": round(len(read) / max(passages, 1), 3),
        "passages_read": len(read),
        "passages_relevant": len(relevant),
        "passages": passages,
        "documents_read": touched,
        "documents": total,
    }
    kind = "passage" if context.allowed is None else "allowed passage"
    return f"{len(read):,} of {counted(passages, kind)}, in {touched:,} of {counted(total, 'document')}"
