"""Judging without a model whether the documents speak of a question at all."""

from collections.abc import Iterable

from graphrag_assets.query.question import Question
from graphrag_assets.query.reader import Reader
from graphrag_assets.text.lexicon import FUNCTION
from graphrag_assets.text.terms import term, terms, words

# Words about the asking, and not about its subject.
_FRAMING = frozenset(
    terms(
        """
        appear article big book broad central collection common content corpus cover data dataset describe
        discuss document explain file find finding give happen idea important insight key know list main major
        mention overview pattern people picture point recur recurring say said show story subject summarise
        summarize summary takeaway talk tell text theme thing top topic trend whole
        hauptthemen themen wichtigsten головні основні теми главные основные темы 主要 主题 内容 是什么 有哪些
        """
    )
    + terms(" ".join(FUNCTION))
)
_ENOUGH = 0.45


def subject_terms(question: Question) -> dict[str, float]:
    """A pair of characters that spans two words is in no document, and says nothing of the subject."""
    return {key: rarity for key, rarity in question.terms.items() if key not in _FRAMING}


def unknown_words(question: Question, reader: Reader) -> list[str]:
    """The question's words that no document holds."""
    subject = subject_terms(question)
    written = {term(word): word for word in words(question.text) if term(word) in subject}
    owners = reader.unit_terms.find(written)
    return [word for word, owner in zip(written.values(), owners, strict=True) if owner < 0]


def is_addressed(question: Question, reader: Reader, units: Iterable[int] | None = None) -> bool:
    """Whether these text units, or else any, hold enough of the question's words, the rare counting more."""
    subject = subject_terms(question)
    wanted = None if units is None else set(units)
    held = 0.0
    for rarity, owner in zip(subject.values(), reader.unit_terms.find(subject), strict=True):
        if owner >= 0 and (
            wanted is None or not wanted.isdisjoint(reader.unit_terms.lists[owner][0].tolist())
        ):
            held += rarity
    return held >= _ENOUGH * sum(subject.values())
