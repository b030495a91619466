"""Judging without a model how much of a question a text holds, and whether the documents speak of it."""

from collections.abc import Iterable, Mapping
from typing import Literal

from graphrag_assets.nlp.stems import stems
from graphrag_assets.nlp.terms import fold, term, terms, words
from graphrag_assets.retrieval import german
from graphrag_assets.retrieval.question import SURE, Question
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.retrieval.timeline import timeline

Verdict = Literal["yes", "perhaps", "no"]
_ENOUGH, _PART = 0.45, 0.3
_ENOUGH_IN_GERMAN, _PART_IN_GERMAN = 0.3, 0.2
"""Less, since no embedder bridges everyday German and the official kind."""


def subject_terms(question: Question) -> dict[str, float]:
    return question.subject


def held_terms(question: Question, text: str) -> dict[str, float]:
    """How fully a text holds each of the question's terms. A German word counts inside a compound too."""
    own = frozenset(terms(text) + (stems(text, question.language) if question.stems else []))
    held = {key: 1.0 for key in question.terms if not own.isdisjoint((key, *question.related.get(key, ())))}
    if question.is_german:
        written = " ".join(map(fold, words(text)))
        for word in words(question.hints.subject):
            if (key := term(word)) in question.related and key not in held:
                if german.stem(word) in written or not own.isdisjoint(german.forms(word)):
                    held[key] = 1.0
                elif any(part in written for part in german.ends(word)):
                    held[key] = 0.6
    return held


def share(held: Mapping[str, float], subject: Mapping[str, float]) -> float:
    total = sum(subject.values())
    return sum(weight * held.get(key, 0) for key, weight in subject.items()) / total if total > 0 else 1.0


def unknown_words(question: Question, reader: Reader, units: Iterable[int] = ()) -> list[str]:
    """The question's words that no document holds."""
    question = question.own
    subject, held = subject_terms(question), _held_in(question, reader, units)
    written = {term(word): word for word in words(question.text) if term(word) in subject}
    owners = reader.unit_terms.find(written)
    return [
        word
        for (key, word), owner in zip(written.items(), owners, strict=True)
        if owner < 0 and key not in held and not question.related.get(key)
    ]


def addressed(question: Question, reader: Reader, units: Iterable[int] | None = None) -> Verdict:
    """Whether these text units, or else any, hold enough of the question's words, the rare counting more."""
    question = question.own
    subject = subject_terms(question)
    wanted = None if units is None else set(units)
    held = _held_in(question, reader, wanted or ())
    for key, owner in zip(subject, reader.unit_terms.find(subject), strict=True):
        if wanted is None:
            held[key] = float(owner >= 0 or bool(question.related.get(key)))
        elif not wanted.isdisjoint(reader.unit_terms.lists[owner][0].tolist()):
            held[key] = 1.0
    enough, part = (_ENOUGH_IN_GERMAN, _PART_IN_GERMAN) if question.is_german else (_ENOUGH, _PART)
    if (found := share(held, subject)) >= enough:
        return "yes"
    if has_unknown_name(question, reader):
        return "no"
    has_name = any(name.sureness >= SURE for name in question.names)
    return "perhaps" if found and (has_name or found >= part) else "no"


def has_unknown_name(question: Question, reader: Reader) -> bool:
    """The documents may tell of a thing in other words than the question's, but hardly by another name."""
    names = (name for name in question.own.names if name.sureness >= SURE and not name.entities)
    return any((reader.unit_terms.find(name.terms) < 0).any() for name in names)


def caveat(question: Question, reader: Reader, units: Iterable[int]) -> str:
    """A sentence to say that none of these text units is from the period that was asked about, or empty."""
    scope, known = question.hints, timeline(reader).times
    timed = [unit for unit in units if known[unit] or timeline(reader).reports[unit]]
    if scope.in_period is None or not timed or scope.in_period[timed].any():
        return ""
    periods = " or ".join(f"“{period}”" for period in scope.periods)
    lack = "Nothing on this was found for" if scope.in_period.any() else "No document is from"
    return f"{lack} {periods}, so the sources are from other periods."


def _held_in(question: Question, reader: Reader, units: Iterable[int]) -> dict[str, float]:
    """What the index cannot tell."""
    if not question.is_german and not question.stems:
        return {}
    return held_terms(question, "\n".join(reader.units["text"][unit] for unit in units))
