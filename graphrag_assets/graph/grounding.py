"""Checking a model's reply against the text: its names, its quotes, its pointers at sentences, and echoes."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated

import regex
from pydantic import AfterValidator, Field
from rapidfuzz import fuzz, process

from graphrag_assets.context.context import Context
from graphrag_assets.evidence.pointers import Numbers
from graphrag_assets.evidence.sentences import LONGEST_QUOTE
from graphrag_assets.graph.extraction.units import MARK, Unit
from graphrag_assets.llm.replies.echoes import is_echo
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import ReplyT, Task
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.sentences import Span, sentence_spans
from graphrag_assets.nlp.terms import terms

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}]")
_ENGLISH = frozenset({"the", "of", "and", "to", "that", "with", "for", "it", "by", "from", "is", "at"})
_LINKS = _ENGLISH | {"a", "an", "in", "on", "de", "la", "von", "van", "der", "s"}
_LONGEST_NAME = 300
# What a model writes where it has no name to give.
_PLACEHOLDER = regex.compile(
    r"(?:unknown|unnamed|unspecified|unidentified|untitled|undefined|none|null|nil|n ?a|string|name|entity"
    r"|i|me|you|we|(?:the )?speaker"
    r"|no (?:entity|entities|name)"
    r"|(?:not|none) (?:applicable|available|found|given|mentioned|named|provided|specified))"
    r"(?: (?:entity|name|person|organi[sz]ation|place|location|event))?"
)

SentenceNumbers = Annotated[Numbers, Field(json_schema_extra={"maxItems": 3})]
"""In a reply: the numbers of the sentences that state a relationship or a claim."""
Unmarked = Annotated[Text, AfterValidator(lambda text: MARK.sub("", text).strip())]
"""A string in a reply, without the sentence numbers that a weak model copies along with the text."""
_WARNING = (
    "Some of the model's pointers at sentences were wrong, and are listed in `discards`. "
    "A relationship stays without its pointer, and so does a claim that the text supports."
)


def _words(text: str) -> list[str]:
    plain = regex.sub(r"(?<=\p{Latin})\p{M}+", "", unicodedata.normalize("NFKD", text.casefold()))
    return list(_WORD.findall(plain))


def _unpadded(text: str) -> str:
    """Its words between blanks, without leading zeros, so that `pep-0566` and `PEP 566` are the same."""
    words = (word.lstrip("0") or "0" for word in _words(text))
    return f" {' '.join(words)} "


def _script(text: str) -> str:
    scripts = Counter(unicodedata.name(letter, "?").split()[0] for letter in text[:400] if letter.isalpha())
    return scripts.most_common(1)[0][0] if scripts else ""


class Ground:
    """One chunk with its title and speakers. `instructions` has the example that weak models echo."""

    def __init__(self, text: str, title: str, instructions: str, translating: bool = False) -> None:
        self._text = f"{text}\n{title}"
        self._headings = [_unpadded(line) for line in title.splitlines()]
        self._instructions = instructions
        self._translating = translating

    def spelling(self, name: str, description: str = "", kind: str = "") -> str | None:
        """The name as it should be kept, or None if the chunk does not support it."""
        name = " ".join(name.split())
        if len(name) > _LONGEST_NAME or not any(character.isalnum() for character in name):
            return None
        if _PLACEHOLDER.fullmatch(name_key(name)) and not self._is_used_as_name(name):
            return None
        written = self._as_written(name)
        if written and not (written.islower() and name.isupper()):
            return written
        words = [word for word in _words(name) if word not in _LINKS] or _words(name)
        # "US" beside "United States" is not the text's "us".
        if name.isupper() and len(words) == 1 and self._is_abbreviated(words[0], loosely=not written):
            return name
        if written or len(words) > 2 * len(set(words)):
            # The same words over and over are a model's loop, unless the text has them too.
            return written
        if _UNSPACED.search(name) and "".join(words) in "".join(self._words):
            return name
        found = [word for word in words if self._has(word)]
        if len(found) == len(words) or any(_unpadded(name) in heading for heading in self._headings):
            return name
        is_idea = name.islower() or kind.lower() == "concept"
        if is_idea:
            found = [word for word in words if word in found or self._has_kindred(word)]
        is_example = regex.search(rf"(?i)(?<!\w){regex.escape(name)}(?!\w)", self._instructions)
        if is_example and len(found) < len(words):
            return None
        # The model may know a fuller name than the text gives: Anna Smith for Smith, United States for U.S.
        # And it has to put an idea in words: "remote work" for "working from home".
        numbers_agree = all(word in found for word in words if word.isdigit())
        partly = 2 * len(found) >= len(words) and numbers_agree
        partly = partly and (is_idea or any(map(self._is_capitalised, found)))
        return (
            name
            if partly or self._has_initials(words) or self._may_be_translated(name, description)
            else None
        )

    def has_verbatim(self, name: str) -> bool:
        return bool(name) and bool(regex.search(rf"(?<!\w){regex.escape(name)}(?!\w)", self._text))

    def _is_used_as_name(self, name: str) -> bool:
        """Whether it has a capital in mid-sentence, as the film Unknown does."""
        return len(name) > 1 and bool(
            regex.search(rf"\p{{Ll}},? [\"“‘*_`]?(?=\p{{Lu}})(?i:{regex.escape(name)})(?!\w)", self._text)
        )

    def _is_abbreviated(self, word: str, loosely: bool) -> bool:
        """Whether the text has the acronym's plural or its full form, loosely even in lower case."""
        if not 1 < len(word) < 7:
            return False
        if self.has_verbatim(f"{word.upper()}s") or self._has_initials([word]):
            return True
        spelled = r"(?:\s(?:\p{Ll}{1,3}\s){0,2}|-)".join(
            rf"{regex.escape(letter)}\w{{3,}}" for letter in word
        )
        return loosely and bool(regex.search(rf"\b{spelled}", self._lowered))

    def _as_written(self, name: str) -> str | None:
        """The text's own letter case, where the model gave all capitals or none."""
        haystack, needle = self._lowered, name.lower()
        spellings, start = [], haystack.find(needle)
        while start >= 0 and len(haystack) == len(self._text):
            end = start + len(needle)
            if not (haystack[start - 1 : start].isalnum() or haystack[end : end + 1].isalnum()):
                spellings.append(self._text[start:end].replace("\n", " "))
            start = haystack.find(needle, end)
        if not spellings:
            return None
        if not (name.isupper() or name.islower()):
            return name
        # "glibc" stays so beside one "GLIBC_2.28", or one "Glibc" that opens a sentence.
        usual = max(map(spellings.count, set(spellings)))
        if name.islower() and spellings.count(name) == usual:
            spellings = [
                found for found in spellings if spellings.count(found) == usual and not found.isupper()
            ]
        return min(spellings, key=lambda spelling: (spelling.islower(), spelling.isupper()))

    def _has(self, word: str) -> bool:
        """The word, or an inflection or a near spelling of it."""
        if word in self._vocabulary:
            return True
        if len(word) < 4 or any(character.isdigit() for character in word):
            return False
        near = process.extract(word, self._vocabulary, scorer=fuzz.ratio, score_cutoff=66, limit=5)
        stem = word[: max(3, len(word) - 3)]
        return any(
            score >= 85 or (other.startswith(stem) and self._is_capitalised(other))
            for other, score, _ in near
        )

    def _has_kindred(self, word: str) -> bool:
        """A word of the same root, as "creative" is for "creativity"."""
        root = word[: max(4, len(word) - 4)]
        return len(word) > 3 and word.isalpha() and any(other.startswith(root) for other in self._roots)

    def _is_capitalised(self, word: str) -> bool:
        return word in self._capitalised or not self._capitalised

    def _has_initials(self, words: list[str]) -> bool:
        undotted = self._text.replace(".", "")
        if len(words) > 1:
            initials = "".join(word[0] for word in words).upper()
            return bool(regex.search(rf"\b{regex.escape(initials)}\b", undotted))
        spelled = r"[\w-]+\s(?:\p{Ll}{1,3}\s){0,2}".join(map(regex.escape, words[0].upper()))
        return 1 < len(words[0]) < 7 and bool(regex.search(rf"\b{spelled}", undotted))

    def _may_be_translated(self, name: str, description: str) -> bool:
        """Letters cannot show that a translation is wrong, so it gets the benefit of the doubt."""
        if self._translating or _script(name) != _script(self._text):
            return True
        if len(_ENGLISH & set(self._vocabulary)) >= 2:
            return False
        told = [word for word in _words(description) if len(word) > 3]
        echoed = [word for word in told if word in self._vocabulary]
        return (len(echoed) >= 2 and 2 * len(echoed) >= len(told)) or bool(
            process.extractOne(name_key(name), self._capitalised, scorer=fuzz.ratio, score_cutoff=60)
        )

    @cached_property
    def _lowered(self) -> str:
        return self._text.lower().replace("\n", " ")

    @cached_property
    def _words(self) -> list[str]:
        return _words(self._text)

    @cached_property
    def _vocabulary(self) -> list[str]:
        return sorted(set(self._words))

    @cached_property
    def _roots(self) -> set[str]:
        """The words, with those inside identifiers such as MaxRetryCount."""
        return {*self._words, *_words(regex.sub(r"(?<=\p{Ll})(?=\p{Lu})", " ", self._text))}

    @cached_property
    def _capitalised(self) -> list[str]:
        return sorted(set(_words(" ".join(regex.findall(r"\p{Lu}[\p{L}\p{M}]*", self._text)))))


def locate(quote: str, text: str) -> Span | None:
    """Where the text says this, allowing for other blanks and for a model's small slips in copying."""
    quote = quote.strip().strip('"“”').strip()
    if len(quote) < 4:
        return None
    if exact := regex.search(r"\s+".join(map(regex.escape, quote.split())), text, regex.IGNORECASE):
        return exact.start(), exact.end()
    near = fuzz.partial_ratio_alignment(quote, text, score_cutoff=85)
    if near is None or len(quote) > len(text) + 10:
        return None
    # A loose match has ragged ends, so it gives the sentences that it mostly covers or lies in.
    spans = [
        (start, end)
        for start, end in sentence_spans(text)
        if 2 * (min(end, near.dest_end) - max(start, near.dest_start)) >= min(end - start, len(quote))
    ]
    return (spans[0][0], spans[-1][1]) if spans else (near.dest_start, near.dest_end)


class Pointers:
    """For the replies to one prompt. `shown` is its numbered text, which may be a part of the unit."""

    def __init__(self, unit: Unit, shown: object, context: Context) -> None:
        self._unit, self._context = unit, context
        self._shown = set(map(int, MARK.findall(str(shown))))

    def checked(self, numbers: Iterable[int], item: str, statement: str) -> set[int]:
        """Those that can be evidence for the statement. The others are a discard, named by `item`."""
        given = set(numbers)
        if absent := given - self._shown:
            self._drop(absent, item, "the model was shown no such sentence")
        known = given - absent
        # In another language, a statement need not have any word of its evidence.
        if known and not self._context.settings.language and not self._shares_a_word(known, statement):
            self._drop(known, item, "the two have no word in common")
            return set()
        return known

    def _shares_a_word(self, numbers: set[int], statement: str) -> bool:
        pointed = " ".join(self._unit.text[start:end] for start, end in runs(self._unit, numbers))
        return not set(terms(statement)).isdisjoint(terms(pointed))

    def _drop(self, numbers: set[int], item: str, why: str) -> None:
        reason = f"its pointer at sentence {min(numbers)} is dropped, because {why}"
        self._context.diagnostics.discard(item, self._unit.document_id, reason)
        self._context.diagnostics.warn(_WARNING)


def runs(unit: Unit, numbers: Iterable[int]) -> list[Span]:
    """The spans of these sentences in the unit's text. Neighbours with one speaker are joined."""
    found: list[Span] = []
    speaker = None
    for number in sorted(numbers):
        sentence = unit.sentences[number - 1]
        follows = (
            found and sentence.speaker == speaker and not unit.text[found[-1][1] : sentence.start].strip()
        )
        joins = follows and sentence.end - found[-1][0] <= LONGEST_QUOTE
        found.append((found.pop()[0] if joins else sentence.start, sentence.end))
        speaker = sentence.speaker
    return found


class Screen:
    """For the replies to one job. `material` is the user's text that the job showed the model."""

    def __init__(
        self, context: Context, material: str, document_id: str | None, *tasks: Task[ReplyT]
    ) -> None:
        self._context, self._material, self._document_id = context, material, document_id
        self.prompt = "".join(context.prompts.texts[task.name] for task in tasks)

    def rejects(self, item: str, what: str, *texts: str) -> bool:
        """Whether one of the texts repeats the prompt's example. If so, `what` is a discard."""
        echoes = any(is_echo(text, self.prompt, self._material) for text in texts)
        if echoes:
            self._context.diagnostics.discard(item, self._document_id, f"{what} repeats the prompt's example")
        return echoes


def discard_skipped(reply: Salvageable, document_id: str | None, context: Context, about: str = "") -> None:
    """`about` names the job, where no document does."""
    for item, reason in reply.skipped:
        context.diagnostics.discard(f"{about}: {item}" if about else item, document_id, reason)
