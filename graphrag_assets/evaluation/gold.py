"""Checking the questions' labels against the collections, before anything is asked."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import polars as pl

from graphrag_assets.errors import UsageError
from graphrag_assets.evaluation.questions import Question, QuestionFile, refuse
from graphrag_assets.evaluation.scores import FOUND, Text, whole_words
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.store.snapshot import Snapshot

_NAMED = 3


class _Documents:
    """People name a document by its id, or else by its path, file name or title."""

    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self.ids: set[str] = set()
        self._named: dict[str, set[str]] = defaultdict(set)
        for snapshot in snapshots:
            for own, title, path in snapshot.read("documents", ["id", "title", "path"]).iter_rows():
                self.ids.add(own)
                place = PurePosixPath(path or "")
                for name in filter(None, (own, title, path, place.name, place.stem)):
                    self._named[_key(name)].add(own)

    def with_ids(self, question: Question) -> Question:
        gold, exact, forbidden = (
            tuple(dict.fromkeys(own for name in names for own in self._meant_by(name)))
            for names in (question.gold_ids, question.exact_ids, question.forbidden_ids)
        )
        return replace(question, gold_ids=gold, exact_ids=exact, forbidden_ids=forbidden)

    def _meant_by(self, name: str) -> list[str]:
        """A cell may list several. A name that fits no document, or more than one, stays as it is."""
        if (whole := self._one(name)) in self.ids:
            return [whole]
        parts = [self._one(part.strip()) for part in re.split(r"[,;|\n]", name) if part.strip()]
        return parts if self.ids.intersection(parts) else [name]

    def _one(self, name: str) -> str:
        fitting = self._named.get(_key(name), ())
        return min(fitting) if name not in self.ids and len(fitting) == 1 else name


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


def with_known_gold(
    file: QuestionFile, snapshots: Sequence[Snapshot], strict: bool, limits_forbidden: bool
) -> tuple[QuestionFile, list[str]]:
    """Also gives the gold ids that no snapshot has. They are left out, unless `strict`.

    A threshold is strict, or a collection could meet it by losing the documents that are hard to find.
    `limits_forbidden` says that there is a threshold on forbidden documents.
    """
    documents = _Documents(snapshots)
    questions = list(map(documents.with_ids, file.questions))
    refuse(list(_contradictions(file, questions)))
    gold = dict.fromkeys(own for question in questions for own in question.gold_ids + question.exact_ids)
    unknown = [own for own in gold if own not in documents.ids]
    warnings = list(file.warnings)
    like = f"The collection's ids look like {min(documents.ids, default='')!r}."
    # No answer can cite a misspelt id, so to score it would be to pass every answer.
    if absent := sorted({own for question in questions for own in question.forbidden_ids} - documents.ids):
        problem = f"Some forbidden ids fit no document, or more than one: {_some(absent)}. {like}"
        if limits_forbidden:
            raise UsageError(f"{problem} Correct or remove them in {file.path}.")
        warnings.append(f"{problem} They are left out of the scores.")
        questions = [replace(q, forbidden_ids=_except(q.forbidden_ids, set(absent))) for q in questions]
    if unknown:
        named = _some(unknown)
        if len(unknown) == len(gold) and not strict:
            raise UsageError(f"No gold id of {file.path} is in the collection: {named}. {like}")
        effect = "count as misses" if strict else "are left out of the scores"
        warnings.append(
            f"Gold ids that are not in the collection {effect} ({len(unknown):,} of {len(gold):,}): "
            f"{named}. {like}"
        )
    if not strict:
        questions = [_without(question, set(unknown)) for question in questions]
    questions, strays = _with_evidence(file, questions, snapshots)
    if strays:
        warnings.append(
            f"Evidence must be a quotation, and for {len(strays):,} of the questions it is not in their gold "
            f"documents. See line {', '.join(map(str, strays[:_NAMED]))}."
        )
    return QuestionFile(file.path, questions, warnings), unknown


def _some(ids: Sequence[str]) -> str:
    return ", ".join(map(repr, ids[:_NAMED])) + (", ..." if len(ids) > _NAMED else "")


def _except(ids: tuple[str, ...], unknown: set[str]) -> tuple[str, ...]:
    return tuple(own for own in ids if own not in unknown)


def _contradictions(file: QuestionFile, questions: list[Question]) -> Iterator[Problem]:
    for question in questions:
        if both := [own for own in question.forbidden_ids if own in question.gold_ids + question.exact_ids]:
            reason = f"A document is both wanted and forbidden: {_some(both)}."
            yield Problem(str(file.path), question.line, None, reason)


def _without(question: Question, unknown: set[str]) -> Question:
    gold, exact = _except(question.gold_ids, unknown), _except(question.exact_ids, unknown)
    if gold or exact or not (question.gold_ids or question.exact_ids):
        return replace(question, gold_ids=gold, exact_ids=exact)
    # With none of its documents there, neither a miss nor a refusal says anything.
    question = replace(question, exact_ids=(), exact_items=(), exact_count=None)
    return replace(question, gold_ids=(), gold_spans=(), evidence=(), answers=(), answerable=None)


def _with_evidence(
    file: QuestionFile, questions: list[Question], snapshots: Sequence[Snapshot]
) -> tuple[list[Question], list[int]]:
    """Spans become evidence. Also gives the lines whose own evidence is not in their gold documents."""
    wanted = {own for q in questions if q.gold_spans or _quotations(q) for own in q.gold_ids}
    texts = _texts(wanted, snapshots) if wanted else {}
    done, strays, problems = [], [], []
    for question in questions:
        own = [texts[document] for document in question.gold_ids if document in texts]
        if own and not all(_is_quoted(quotation, own) for quotation in _quotations(question)):
            strays.append(question.line)
        if own and question.gold_spans:
            quoted = tuple((whole_words(own[0], *span),) for span in question.gold_spans)
            if not all(text for (text,) in quoted):
                reason = f"A gold span begins after the document's end, at {len(own[0]):,} characters."
                problems.append(Problem(str(file.path), question.line, None, reason))
            question = replace(question, evidence=question.evidence + quoted)
        done.append(question)
    refuse(problems)
    return done, strays


def _quotations(question: Question) -> list[str]:
    return [evidence[0] for evidence in question.evidence if len(evidence) == 1]


def _is_quoted(quotation: str, texts: list[str]) -> bool:
    return any(quotation in text for text in texts) or Text(*texts).share_of(quotation) >= FOUND


def _texts(ids: set[str], snapshots: Sequence[Snapshot]) -> Mapping[str, str]:
    wanted = pl.Series(sorted(ids))
    return {
        own: text
        for snapshot in reversed(snapshots)
        for batch in snapshot.stored("documents").of_documents(wanted).batches(["id", "text"])
        for own, text in batch.filter(pl.col("id").is_in(wanted.implode())).iter_rows()
    }
