"""Whether a chunk supports what a model says that it found there."""

import unicodedata
from collections import Counter
from functools import cached_property

import regex
from rapidfuzz import fuzz, process

from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.sentences import Span, sentence_spans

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


def _words(text: str) -> list[str]:
    plain = regex.sub(r"(?<=\p{Latin})\p{M}+", "", unicodedata.normalize("NFKD", text.casefold()))
    return list(_WORD.findall(plain))


def _script(text: str) -> str:
    scripts = Counter(unicodedata.name(letter, "?").split()[0] for letter in text[:400] if letter.isalpha())
    return scripts.most_common(1)[0][0] if scripts else ""


class Ground:
    """One chunk with its title and speakers. `instructions` has the example that weak models echo."""

    def __init__(self, text: str, title: str, instructions: str, translating: bool = False) -> None:
        self._text = f"{text}\n{title}"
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
        if len(found) == len(words):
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
