"""Which excerpts answer a question best, by their words, their setting and their meaning."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from graphrag_assets.embeddings.minilm import load_minilm
from graphrag_assets.query.methods.excerpts import Excerpt, excerpts_of
from graphrag_assets.query.methods.relevance import held_terms, share, subject_terms
from graphrag_assets.search.question import Question
from graphrag_assets.search.reader import Reader
from graphrag_assets.text.lexicon import NUMBERS
from graphrag_assets.text.terms import terms

# What a word of the question counts for where it is found, beside one in the excerpt itself.
_SETTING, _HEADINGS, _NEAR = 0.8, 0.6, 0.4
# What each of these adds to the share of the question that an excerpt holds.
_PHRASES, _FIGURE, _PASSAGE, _MEANING = 0.2, 0.15, 0.15, 0.6
_WANTS_FIGURE = re.compile(
    r"\b(?:how (?:many|much|long|large|big|high|fast|often|old|far)|when|wann"
    r"|wie ?(?:viele?|lange|hoch|oft|alt)|what (?:was|were|percent\w*|year|size)"
    r"|maximum|minimum|limit|quota|number of|rate|price|cost|gr[eo]w(?:th)?)\b",
    re.IGNORECASE,
)
_FIGURES = re.compile(
    rf"(?<![\w§(])(?<!§ )\d|\b(?:{'|'.join(sorted(NUMBERS - {'one'}))}"
    r"|zwei|drei|vier|fünf|sechs|sieben|acht|neun|zehn|zwölf)\b"
)
_AMOUNT = re.compile(r"[$€£¥]\s?\d|\d\s?(?:%|percent|per cent|[mb]illion|[KMGT]i?B)")
_ASKS_AHEAD = re.compile(
    r"\b(?:will|expect\w*|guid\w+|outlook|forecast\w*|anticipat\w+|next)\b", re.IGNORECASE
)
_LOOKS_AHEAD = re.compile(r"\b(?:we (?:\w+ ){0,2}(?:expect|anticipate)|should|will)\b", re.IGNORECASE)
_LINK_TARGET = re.compile(r"(?<=\])\([^()\s]*\)|<a name=[^>]*>|\\(?=\W)")
_LINK = re.compile(r"\[[^\]]*\]\([^()\s]*\)")


@dataclass(frozen=True)
class Match:
    excerpt: Excerpt
    share: float
    """Of the question, held by it and its setting."""
    score: float
    meaning: float = 0.0


class Matcher:
    def __init__(self, question: Question, reader: Reader, *, by_meaning: bool) -> None:
        self._question, self._reader, self._by_meaning = question, reader, by_meaning
        # A word that is in most passages still tells their sentences apart.
        self._subject = {key: 1 + rarity for key, rarity in subject_terms(question).items()}
        asked = terms(question.scope.subject)
        self._pairs = {pair for pair in pairwise(asked) if all(key in self._subject for key in pair)}
        self._wants_figure = bool(_WANTS_FIGURE.search(question.text))

    def best(self, passages: Mapping[int, float], count: int, names: Iterable[str] = ()) -> list[Match]:
        """From text units, each with how well it matches. `names` count too, but for less."""
        extra = self._reader.unit_terms.rarity(terms(" ".join(names)))
        found = [match for unit, fit in passages.items() for match in self._matches(unit, fit, extra)]
        found = sorted(found, key=lambda match: -match.score)[:count]
        if self._by_meaning and self._subject and len(found) > 1:
            vectors = load_minilm().embed([self._gist(match.excerpt) for match in found])
            found = [
                replace(match, score=match.score + _MEANING * meaning, meaning=meaning)
                for match, meaning in zip(found, (vectors @ self._question.vector).tolist(), strict=True)
            ]
        return sorted(found, key=lambda match: -match.score)

    def _matches(self, unit: int, fit: float, extra: Mapping[str, float]) -> Iterable[Match]:
        row, speakers = self._reader.units.row(unit, named=True), self._question.scope.speakers
        title = self._reader.document_of(unit)["title"] or ""
        for excerpt in excerpts_of(unit, row):
            if speakers and excerpt.speaker not in speakers:
                continue
            written = row["text"][slice(*excerpt.focus)]
            text = _LINK_TARGET.sub("", written)
            held: dict[str, float] = {}
            places = (
                excerpt.near,
                f"{title} {excerpt.section} {excerpt.speaker or ''}",
                excerpt.setting,
                text,
            )
            for words, worth in zip(places, (_NEAR, _HEADINGS, _SETTING, 1.0), strict=True):
                for key, fully in held_terms(self._question, _LINK_TARGET.sub("", words)).items():
                    held[key] = max(held.get(key, 0), worth * fully)
            own, covered = terms(text), share(held, self._subject)
            score = covered + _PASSAGE * fit + self._form(text, own)
            score += share(dict.fromkeys(own, 1.0), extra) / 4 if extra else 0
            yield Match(excerpt, covered, score * self._substance(written, own, excerpt))

    def _form(self, text: str, own: Sequence[str]) -> float:
        """For the question's words in their order, and for a figure where one is asked for."""
        score = _PHRASES * len(self._pairs.intersection(pairwise(own))) / max(len(self._pairs), 1)
        if self._wants_figure:
            asked = self._question.terms
            figures = [
                found
                for found in _FIGURES.finditer(text)
                if not asked.keys() & terms(text[found.start() :].split()[0])
            ]
            score += _FIGURE * (bool(figures) + bool(_AMOUNT.search(text))) / 2
        # In a report on a period, what is expected of the next one is easily taken for its result.
        if self._question.scope.masks or self._question.scope.order:
            asks, looks = bool(_ASKS_AHEAD.search(self._question.text)), bool(_LOOKS_AHEAD.search(text))
            score += _FIGURE * looks * (1 if asks else -1 if self._wants_figure else 0)
        return score

    def _substance(self, written: str, own: Sequence[str], excerpt: Excerpt) -> float:
        """Less for a long ramble, and for what only names the subject: a question, a link, a few words."""
        opens = excerpt.shown[1] > excerpt.focus[1]
        is_question = written.endswith("?") and not opens and "ask" not in terms(self._question.text)
        is_pointer = sum(map(len, _LINK.findall(written))) > 0.5 * len(written) and "|" not in written
        news = len(set(own) - self._question.terms.keys())
        is_bare = news < (1 if excerpt.setting else 3) and not opens and not _FIGURES.search(written)
        return 0.7 ** (is_question + is_pointer + is_bare) * min(1.0, 40 / max(len(own), 1)) ** 0.15

    def _gist(self, excerpt: Excerpt) -> str:
        text = self._reader.units["text"][excerpt.unit][slice(*excerpt.focus)]
        return _LINK_TARGET.sub("", f"{excerpt.setting} {text}")[:500]
