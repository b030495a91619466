"""Lazy search from end to end, and what it says of how much it read."""

from collections.abc import Collection, Sequence

import numpy as np

from graphrag_assets.nlp.plurals import counted
from graphrag_assets.query.citations.markdown import plain
from graphrag_assets.query.context import NOT_FOUND, QueryContext
from graphrag_assets.query.methods.extracts import list_themes, quote_passages
from graphrag_assets.query.methods.lazy.candidates import concepts_in, has_subject, in_scope, read_in_scope
from graphrag_assets.query.methods.lazy.exploring import Explorer
from graphrag_assets.query.methods.lazy.model_points import model_points
from graphrag_assets.query.methods.lazy.similar_points import Candidate, SimilarPoints
from graphrag_assets.query.methods.lazy.topic import topic_of
from graphrag_assets.query.methods.lazy.writing import list_points, write_answer
from graphrag_assets.query.methods.relevance import Verdict, addressed, caveat, subject_terms, unknown_words
from graphrag_assets.query.methods.report_choice import coverage
from graphrag_assets.retrieval.derived import Mask
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.ranking import rank
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.retrieval.timeline import timeline

_MAIN_CONCEPTS, _JUDGED = 10, 3
_PARAPHRASE = 0.6
"""A sentence this close in meaning may answer a question without its words."""
_EXCERPT_SHARE = 0.18
"""Under a relevance budget, the excerpts that are grouped may hold this share of the tokens tested."""


async def lazy_search(context: QueryContext, budget: int | None, exhaustive: bool = False) -> None:
    """`budget` is the most passages to test, and `exhaustive` has the model test them all."""
    inside = in_scope(context.question, context.reader, context.allowed)
    _cover(context, inside, (), ())
    if not inside.any():
        context.extractive = not context.has_model
        return context.refuse()
    if not context.has_model and _without_points(context, inside):
        return None
    question = await _with_subject(context, inside)
    if exhaustive and context.has_model:
        budget = budget or int(inside.sum())
    if not (context.has_model and await _by_model(context, question, inside, budget, exhaustive)):
        _by_similarity(context, question, inside, budget)
    return None


def _without_points(context: QueryContext, inside: Mask) -> bool:
    """With no model, answer the two kinds of question that similar sentences do not. False for any other."""
    reader, question = context.reader, context.question
    if not has_subject(question) and context.allowed is None and inside.all() and reader.reports.height:
        # No sentence matches "What are the main themes?" better than another does.
        shown = list_themes(context, np.arange(reader.reports.height))
        context.coverage = (context.coverage or {}) | coverage(reader, shown, reader.reports.height)
        return True
    if (
        question.hints.order
        and has_subject(question)
        and timeline(reader).times[inside].astype(bool).mean() > 0.5
    ):
        # What changes is the very thing that the documents do not have in common.
        quote_passages(context, rank(question, reader, _JUDGED, context.allowed))
        quoted = set(reader.unit_rows(each.text_unit_id for each in context.sources.citations).tolist())
        _cover(context, inside, quoted, quoted)
        return True
    return False


async def _with_subject(context: QueryContext, inside: Mask) -> Question:
    """As it is searched for. "What are the themes?" becomes the main concepts of its passages."""
    question = context.question
    if has_subject(question):
        text = topic_of(question.hints.subject)
    else:
        text = ", ".join(concepts_in(np.flatnonzero(inside), context.reader, _MAIN_CONCEPTS))
    if question.follow_up or text.split() in ([], question.hints.subject.split()):
        return question
    [read] = await read_in_scope([text], context)
    return read if has_subject(read) else question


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
    # Shared words do not overrule the model's verdict on a passage.
    unrejected = inside.copy()
    unrejected[list(test.read - test.relevant)] = False
    points = await model_points(context, test.excerpts, unrejected, tokens)
    await write_answer(context, points)
    if warning := caveat(context.question, context.reader, test.relevant):
        context.warn(warning)
    read = _cover(context, inside, test.read, test.relevant)
    context.say(f"\n\n*The model read {read}, and found {len(test.relevant):,} of them relevant.*")
    return True


def _by_similarity(context: QueryContext, question: Question, inside: Mask, budget: int | None) -> None:
    context.extractive, reader = True, context.reader
    search = SimilarPoints(context, question, inside, budget)
    found, read = search.find(), search.read
    points = [candidate.point for candidate in found]
    units = [sentence.quote.unit for point in points for sentence in point.sentences]
    verdict = _verdict(question, reader, found, read)
    unknown = ", ".join(map(plain, unknown_words(question, reader, units)[:8]))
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
        "*Extractive answer, not written by a model: the points that best match the question, each with the "
        f"documents that make it. Lazy search compared {compared}.{missing}*\n"
    )
    list_points(context, points)


def _verdict(question: Question, reader: Reader, found: Sequence[Candidate], read: Sequence[int]) -> Verdict:
    """Whether the documents answer. A broad question is often in other words than any of its answers."""
    if not found:
        return "no"
    firsts = [candidate.point.sentences[0] for candidate in found]
    closest = [*read[:_JUDGED], *(first.quote.unit for first in firsts[:_JUDGED])]
    if (verdict := addressed(question, reader, closest)) != "no":
        return verdict
    if any(candidate.meaning >= _PARAPHRASE for candidate in found):
        return "perhaps"
    subject = subject_terms(question).keys()
    holds_much = any(len(subject & first.terms) >= max(2, len(subject) / 3) for first in firsts)
    lacks_name = any(not word.islower() for word in unknown_words(question, reader, closest))
    return "perhaps" if holds_much and not lacks_name else "no"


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
    told = f"{len(read):,} of {counted(passages, kind)}, in {touched:,} of {counted(total, 'document')}"
    if passages < (len(inside) if context.allowed is None else context.allowed.sum()):
        told += ", counting only the period, document or speaker that the question names"
    return told
