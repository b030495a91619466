"""Judging without a model whether the documents speak of a question at all."""

from collections.abc import Iterable
from typing import Literal

from graphrag_assets.search.question import SURE, Question
from graphrag_assets.search.reader import Reader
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
        hauptthemen themen wichtigsten головні основні теми главные основные темы 主要 主题 内容
        为什么 什么 怎么 怎样 如何 哪里 哪儿 哪些 哪个 多少 谁 吗 呢 的 了 是 有 在 被
        така такий таке ким кого
        """
    )
    + terms(" ".join(FUNCTION))
)
_ENOUGH, _PART = 0.45, 0.3


def subject_terms(question: Question) -> dict[str, float]:
    return {key: rarity for key, rarity in question.terms.items() if key not in _FRAMING}


def unknown_words(question: Question, reader: Reader) -> list[str]:
    """The question's words that no document holds."""
    subject = subject_terms(question)
    written = {term(word): word for word in words(question.text) if term(word) in subject}
    owners = reader.unit_terms.find(written)
    return [word for word, owner in zip(written.values(), owners, strict=True) if owner < 0]


def addressed(
    question: Question, reader: Reader, units: Iterable[int] | None = None
) -> Literal["yes", "perhaps", "no"]:
    """Whether these text units, or else any, hold enough of the question's words, the rare counting more."""
    subject = subject_terms(question)
    wanted = None if units is None else set(units)
    held = 0.0
    for rarity, owner in zip(subject.values(), reader.unit_terms.find(subject), strict=True):
        if owner >= 0 and (
            wanted is None or not wanted.isdisjoint(reader.unit_terms.lists[owner][0].tolist())
        ):
            held += rarity
    if held >= _ENOUGH * sum(subject.values()):
        return "yes"
    # The documents may tell of a thing in other words than the question's, but hardly by another name.
    names = [name for name in question.names if name.sureness >= SURE]
    if any((reader.unit_terms.find(name.terms) < 0).any() and not name.entities for name in names):
        return "no"
    return "perhaps" if held and (names or held >= _PART * sum(subject.values())) else "no"
