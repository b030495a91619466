"""The concepts of one text: its noun phrases, commands and identifiers, ranked by rarity and repetition."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from graphrag_assets.nlp.extraction.capitals import Writing, blotted, without_code, without_markup, writing_of
from graphrag_assets.nlp.extraction.corpus_checks import CONCEPT
from graphrag_assets.nlp.extraction.finder import Name
from graphrag_assets.nlp.extraction.noun_phrases import WordClass, noun_phrases, singular, word_class
from graphrag_assets.nlp.language import detect, is_english
from graphrag_assets.nlp.lexicon import BROAD, FUNCTION, GIVEN_NAMES, KNOWN_PLACES, NATIONALITIES, zipf
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.sentences import Span, one_line

# A word this common adds nothing to a score, and each tenfold rarity adds 1.
_COMMONEST = 5.5
_FOR_COMPOUND, _FOR_TITLE, _FOR_DOUBLING, _FOR_DEFINITION = 0.4, 1.0, 0.6, 2.0
_ESTABLISHED, _LEAST = 2.0, 1.1
_DENSITY = 1.4
"""A text has room for this many names and concepts, times the square root of its number of words."""
_IDENTIFIER = re.compile(
    r"`(?P<quoted>-{0,2}[A-Za-z][\w.:-]{1,50}(?: -{0,2}[a-z][a-z\d-]{1,30}){0,3})(?:\(\))?`"
    r"|(?<![^\s(])(?P<bare>[a-z]{2,}(?:_[a-z\d]+)+|--[a-z]{2,}(?:-[a-z]+)*|[a-z][\w.]{2,40}(?=\(\)))"
    r"(?=(?:\(\))?[,.;:)]?(?!\S))"
)
_PLACEHOLDER = re.compile(r"\d{4}|(?i:^(?:my|your|example|foo)[-_A-Z])|^(?i:true|false|null|none)$")
_NAMES = GIVEN_NAMES | KNOWN_PLACES | NATIONALITIES

_SHORT = re.compile(r" \\?\((?=[\w-]{0,8}[A-Z][\w-]{0,8}[A-Z])(\w[\w-]{1,9})\\?[);,]")
_WORDS_BEFORE = re.compile(r"[\w'’-]+(?:\s[\w'’-]+)*\Z")
_REACH = 100


@dataclass(frozen=True)
class Concept:
    uses: list[Name]
    score: float
    is_central: bool
    """The text repeats it or defines it, or has it in its title."""

    @property
    def is_tentative(self) -> bool:
        """Only its use in other texts can show that it is a term."""
        return self.score < _ESTABLISHED


def find_concepts(text: str, title: str, names: Sequence[Name]) -> list[Concept]:
    """The best first. None overlaps another, nor a name unless that name is in doubt."""
    prose = without_markup(text)
    proven = {name.text for name in names if not (_only_opens(text, name) or _is_letter(name))} | {title}
    sure = [name for name in names if name.text in proven]
    taken = [(name.start, name.end) for name in sure]
    identifiers = [span for span in _identifiers(without_code(text)) if _is_free(span, taken)]
    is_readable = writing_of(text) in (Writing.ENGLISH, Writing.LOWER) and is_english(detect(text))
    defined, phrases = _phrases(blotted(prose, identifiers), taken) if is_readable else ([], [])

    uses: dict[str, list[Name]] = defaultdict(list)
    for span in sorted(identifiers + defined + phrases):
        written = one_line(text[span[0] : span[1]]).replace("\\", "")
        name = Name(written if span in identifiers else written[0].lower() + written[1:], *span, CONCEPT)
        uses[_stems(name.text)].append(name)
    known, heading = {name_key(name.text) for name in sure}, f" {_stems(title)} "
    concepts = []
    for key, found in uses.items():
        spans = {(name.start, name.end) for name in found}
        is_defined, is_titled = not spans.isdisjoint(defined), f" {key} " in heading
        score = _rarity(key) + _FOR_DOUBLING * math.log2(len(found))
        score += _FOR_TITLE * is_titled + _FOR_DEFINITION * is_defined + (not spans.isdisjoint(identifiers))
        least = _LEAST if " " in key else _ESTABLISHED
        is_broad = key in BROAD and not is_defined
        if score >= least and not is_broad and known.isdisjoint(name_key(name.text) for name in found):
            concepts.append(Concept(found, score, is_defined or is_titled or len(found) > 1))
    concepts.sort(key=lambda concept: -concept.score)
    room = round(_DENSITY * math.sqrt(len(prose.split()))) - len(known)
    return concepts[: max(room, sum(concept.is_central for concept in concepts[:3]))]


def _phrases(prose: str, taken: list[Span]) -> tuple[list[Span], list[Span]]:
    """The full forms of abbreviations, and the other noun phrases."""
    defined: list[Span] = []
    for (start, end), _ in definitions(prose):
        if prose[start + 1 : end].islower() and _is_free((start, end), taken + defined):
            defined.append((start, end))
    rest = noun_phrases(blotted(prose, defined + taken))
    return defined, [(words[0].start, words[-1].end) for words in rest]


def _stems(text: str) -> str:
    return " ".join(map(singular, name_key(text).split()))


def _rarity(key: str) -> float:
    rarest, *others = sorted((max(_COMMONEST - zipf(word), 0) for word in key.split()), reverse=True)
    return rarest + (_FOR_COMPOUND + others[0] / 4 if others else 0)


def _identifiers(text: str) -> Iterator[Span]:
    if "`" in text or "_" in text or "--" in text or "()" in text:
        for match in _IDENTIFIER.finditer(text):
            form = "quoted" if match["quoted"] else "bare"
            if not _PLACEHOLDER.search(match[form]):
                yield match.span(form)


def _is_free(span: Span, taken: Sequence[Span]) -> bool:
    return all(end <= span[0] or span[1] <= start for start, end in taken)


def _is_letter(name: Name) -> bool:
    return len(name.text) == 1 and not name.type


def _only_opens(text: str, name: Name) -> bool:
    """Whether a word that was taken for a name, such as "Renal", has its capital from opening a sentence."""
    word = name.text
    if name.type or not (word[0].isupper() and word[1:].islower()) or " " in word or word.lower() in _NAMES:
        return False
    if text[max(0, name.start - 2) : name.start].strip(" \n.:!?"):
        return False
    if any(f" {word.lower()}{after}" in text for after in " ,.-"):
        return True
    return word_class(word.lower()) is WordClass.ADJECTIVE and not text.startswith(",", name.end)


def definitions(text: str) -> Iterator[tuple[Span, Span]]:
    """Each full form, with its abbreviation."""
    for short in _SHORT.finditer(text):
        end = short.start()
        before = _WORDS_BEFORE.search(text, max(0, end - _REACH), end)
        letters = [letter for letter in short[1].removesuffix("s").lower() if letter.isalnum()]
        if before and (start := _start_of(text, before.start(), end, letters)) is not None:
            words = text[start:end].split()
            if end - start > len(letters) + 2 and len(words) <= len(letters) + 1 and words[0] not in FUNCTION:
                yield (start, end), short.span(1)


def _start_of(text: str, least: int, end: int, letters: list[str]) -> int | None:
    """The shortest stretch that has the letters in order, with the first at the start of a word."""
    at = end
    for position in reversed(range(len(letters))):
        at -= 1
        while at >= least and (
            text[at].lower() != letters[position] or (not position and text[at - 1 : at].isalnum())
        ):
            at -= 1
        if at < least:
            return None
    while at > least and not text[at - 1].isspace():
        at -= 1
    return at
