"""Finding names by rule, from one text and its document's title.

Chinese, Japanese and German get a few patterns.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.extraction.capitals import Writing, is_heading, opens, without_markup, writing_of
from graphrag_assets.nlp.extraction.phrases import (
    NO_NAMES,
    RANKS,
    Word,
    capitalised_words,
    is_roman,
    phrases,
    with_numbers,
    without_ranks,
)
from graphrag_assets.nlp.lexicon import FOREIGN_FUNCTION, GIVEN_NAMES, KNOWN_PLACES, is_common, words
from graphrag_assets.nlp.sentences import Span, one_line, sentence_spans
from graphrag_assets.nlp.titles import read_title, title_spans

_LONGEST = 120
_FIRST_PERSON = regex.compile(r"I(?<=(?:^|[a-z,.?!]\s+|[‘“\"])I)(?:\s+[a-z]|['’])")
_OPENS_SPEECH = ("‘", "“", "»", "«", "--")
_SMALL = "|".join(sorted(lexicon.SMALL | lexicon.PARTICLES))
_QUOTED = regex.compile(
    rf"""["“‘_*](?<!\w[‘_*])\ ?
    (?P<title>\p{{Lu}}[\p{{L}}\p{{N}}'’.&-]*+
        (?:,?\s(?:(?:{_SMALL})\s){{0,2}}(?:[\p{{Lu}}\p{{N}}&]|['’][a-z])[\p{{L}}\p{{N}}'’.&-]*+){{1,9}})
    [,!?]?\ ?["”_*]""",
    regex.VERBOSE,
)
_SPOKEN = words("hello hey hi oh well yes")
_AFTER_A_SUBJECT = re.compile(r"['’]s\b|\s(?:is|was|has|had|will|would|can|says|said|[a-z]+ed)\b")
_DRAWN_OUT = re.compile(r"(\w)--\1")
_NOT_AFTER_A_SUBJECT = regex.compile(
    r"[!?]|\s(?:a|an|her|him|his|it|me|my|our|that|the|their|them|this|us|your?)\b(?! [A-Z])"
)
_PART = regex.compile(rf"(?i)(?:{'|'.join(sorted(lexicon.DIVISIONS))})-?\d+")
_SPELLED_LIKE_WORDS = words("us who")
# Alone, "the Board" or "the Treaty" is another thing in every document.
_GENERIC = (
    lexicon.HEADS - lexicon.SURNAMES - words("army congress navy olympics parliament senate times union")
)
_NEVER_NAMES = lexicon.FUNCTION - _SPELLED_LIKE_WORDS

_SURNAME = (
    "[王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭林罗羅郑鄭梁谢謝宋唐许許"
    "韩韓冯馮邓鄧曹彭萧蕭钱錢蒋蔣沈魏]"
)
_NAME_PART = (
    r"(?:(?![的了是在和与與一这這那个個们們不有我你他她它到去来來说說着著过過也都就又很"
    r"该該本各全每家些里])\p{Han})"
)
_HAN_TITLE = "先生|女士|小姐|太太|教授|博士|医生|醫生|将军|將軍|总统|總統|主席"
_HAN_BODY = "大学|大學|公司|集团|集團|银行|銀行|研究所"
_HAN_NAME = regex.compile(
    rf"""(?<=《)[^《》\n]{{1,30}}(?=》)
      | {_SURNAME}{_NAME_PART}{{0,2}}?(?:{_HAN_TITLE})
      | (?<=^|[\s，。！？”]){_SURNAME}{_NAME_PART}{{1,2}}(?=[说說问問曰][：，“道])
      | (?<=^|[\s，。、在到于於从從去回离離了]){_NAME_PART}{{1,4}}?(?:{_HAN_BODY})
      | (?<=[在到于於从從去回离離]){_NAME_PART}{{1,3}}?(?<![城乡鄉农農都超上反])[村镇鎮市省县縣]
      | \p{{Katakana}}[\p{{Katakana}}ー]+(?:・[\p{{Katakana}}ー]+)+""",
    regex.VERBOSE,
)
# An article or possessive, then any adjectives: what follows is a common noun.
GERMAN_DETERMINER = (
    r"(?:[Dd](?:er|ie|as|en|em|es)|(?:[Ee]in|[Kk]ein|[Ss]ein|[Ii]hr|[Mm]ein|[Dd]ein|[Uu]nser|[Dd]ies|[Jj]ed|"
    r"[Aa]ll|[Ss]olch)(?:e[mnrs]?)?|[Ii]m|[Aa]m|[Zz]u[mr]|[Vv]om|[Bb]eim|[Ii]ns)"
)
_DETERMINED = regex.compile(rf"\b{GERMAN_DETERMINER}\s+(?:\p{{Ll}}+e[mnrs]?,?\s+)*(\p{{Lu}}\p{{L}}+)")
_GERMAN_NOUN = regex.compile(r"(?:ung|heit|keit|schaft|tion|nis|tät|tum|ling|chen|lein)(?:en|se|s)?$")
_COUNTED_OR_DESCRIBED = regex.compile(
    r"\b(?:\d+|zwei|drei|vier|fünf|paar|(?!(?:oder|aber|unter|über|hinter|gegen|neben|wie|wurde)\s)"
    r"\p{Ll}{2,}[^t]e[mnrs]?)\s$"
)
_GERMAN_SUBJECT = regex.compile(r" (?:\(|(?:ist|war|hat|wurde|\p{Ll}+te)\b)")
_GERMAN_PLACE = regex.compile(r"(?:burg|berg|stadt|dorf|heim|hausen|furt|land|bach|reich|ien)$")
_GERMAN_ADDRESS = words("dr frau fräulein herr herrn prof")
_SAYS = regex.compile(r"\b(?:sagte|dachte|fragte|rief|antwortete|sagt|laut|namens)\s$")


@dataclass(frozen=True)
class Name:
    text: str
    """On one line; otherwise as written from `start` up to `end`."""
    start: int
    end: int
    type: str | None = None
    """If whoever found it knows. Otherwise it is guessed from the words beside it."""


def find_names(text: str, title: str = "") -> list[Name]:
    """The names in a text, in order and without overlaps."""
    return _names(text, title, sentence_spans(text))


def names_by_sentence(
    text: str, title: str = "", names: Sequence[Name] | None = None
) -> list[tuple[Span, list[Name]]]:
    """Every sentence of a text, with the names that start in it: those given, or else the rules' own."""
    spans = sentence_spans(text)
    names = _names(text, title, spans) if names is None else sorted(names, key=lambda name: name.start)
    starts = [name.start for name in names]
    return [(span, names[bisect_left(starts, span[0]) : bisect_left(starts, span[1])]) for span in spans]


def _names(text: str, title: str, sentences: list[Span]) -> list[Name]:
    found = _Finder(text, title, sentences).spans()
    return [Name(one_line(text[start:end]), start, end) for start, end in found]


class _Finder:
    """A capital in mid-sentence marks a name. One that opens a sentence or a heading needs other evidence."""

    def __init__(self, text: str, title: str, sentences: list[Span]) -> None:
        self.text = text
        self.title = read_title(title)
        self.writing = writing_of(text)
        self.sentences = sentences
        self.openers: set[int] = set()
        """Where the words stand whose capital shows nothing."""
        self.capitalised = set(self.title.name.split()) if self.title and self.title.is_evident else set()
        """Words that are capitalised for their own sake."""
        self.leading: set[str] = set()
        """Those of them that start a phrase."""

    def spans(self) -> list[Span]:
        titles = list(title_spans(self.text, self.title)) if self.title else []
        if self.writing in (Writing.LOWER, Writing.UPPER):
            return titles
        found = self._phrases()
        if self.writing is Writing.GERMAN:
            spans = german_names(self.text, self.title.name if self.title else "", found, self.openers)
        else:
            spans = [span for phrase in found for span in self._names_in(phrase)]
            spans += self._quoted_titles()
        if self.writing is Writing.CASELESS:
            spans += caseless_names(self.text)
        return _longest_first(spans, titles, len(self.text))

    def _is_in_lower_case(self, word: str) -> bool:
        at = -1
        while (at := self.text.find(word, at + 1)) >= 0:
            after = self.text[at + len(word) : at + len(word) + 1]
            if self.text[at - 1 : at] in " \n(" and after in ' \n.,;:!?)"”':
                return True
        return False

    def _phrases(self) -> list[list[Word]]:
        text = self.text
        first_person = bool(_FIRST_PERSON.search(text))
        prose = without_markup(text)
        found = []
        for start, end in self.sentences:
            capitals = capitalised_words(prose, start, end)
            if all(word.lower in _NEVER_NAMES for word in capitals):
                continue
            if is_heading(text, start, end):
                self.openers.update(word.start for word in capitals)
                grouped = phrases(text, capitals, first_person)
                found += [phrase for phrase in grouped if _stands_out(phrase, len(capitals))]
                continue
            for phrase in phrases(text, capitals, first_person):
                first = phrase[0]
                if len(phrase) == 1 and first.lower in _NEVER_NAMES:
                    continue
                if opens(text, self.writing, start, first.start):
                    self.openers.add(first.start)
                else:
                    self.capitalised.add(first.text)
                    self.leading.add(first.text)
                self.capitalised.update(word.text for word in phrase[1:])
                found.append(phrase)
        return found

    def _quoted_titles(self) -> Iterator[Span]:
        for match in _QUOTED.finditer(without_markup(self.text)):
            title = match["title"]
            is_speech = title.split()[0].lower().rstrip(",") in _SPOKEN
            is_speech |= "," in title and title.partition(",")[0].lower() in lexicon.COMMON
            if not (is_speech or title.isupper() or regex.search(r"\p{Ll}{3}\. ", title)):
                yield match.start("title"), match.start("title") + len(title.rstrip("."))

    def _names_in(self, phrase: list[Word]) -> Iterator[Span]:
        if phrase[0].text == "O" or _DRAWN_OUT.match(self.text, phrase[0].end - 1):
            phrase = phrase[1:]
        while phrase and phrase[0].start in self.openers and self._is_plain_opener(phrase):
            if len(phrase) > 1 and phrase[1].lower in lexicon.FUNCTION and not phrase[1].text.isupper():
                self.openers.add(phrase[1].start)
            phrase = phrase[1:]
        # The first word of a sentence whose predecessor lacks its full stop.
        if phrase and phrase[-1].text in ("The", "He", "She", "This", "They", "And", "But"):
            phrase = phrase[:-1]
        if not phrase:
            return
        for part in without_ranks(self.text, phrase):
            if not part:
                continue
            start, end = with_numbers(self.text, part, self.openers)
            if self._is_name(part) or (end > part[-1].end and part[-1].lower in _GENERIC):
                yield start, end

    def _is_plain_opener(self, phrase: list[Word]) -> bool:
        """Whether the first word is capitalised only because of where it stands."""
        first = phrase[0]
        word = first.lower
        is_mixed_case = first.text[1:] != first.text[1:].lower()
        if is_mixed_case and word != "it" and not is_common(word):
            return False
        if len(phrase) == 1:
            return self._is_plain_alone(first)
        second = phrase[1]
        if word in lexicon.FUNCTION:
            is_given = word in ("will", "may") and len(phrase) == 2 and "?" not in self.text[first.end :][:80]
            return not (is_given or first.text.endswith(".") or first.text in ("US", "WHO"))
        if first.text in self.leading or word in lexicon.GIVEN_NAMES:
            return False
        if self.writing is not Writing.ENGLISH:
            is_short = len(word) < 3 and not first.text.endswith(".")
            return (
                is_short
                or word in lexicon.FOREIGN_FUNCTION
                or self._is_in_lower_case(word)
                or second.text in self.leading
            )
        if self.text[first.end : second.start].strip():
            return (
                word not in lexicon.HEADS and first.text not in self.capitalised and self._is_ordinary(word)
            )
        if word in lexicon.OPENERS or word in lexicon.CALENDAR:
            return first.text not in self.capitalised
        if (
            word in lexicon.HEADS
            or word in lexicon.DIRECTIONS
            or word in RANKS
            or word in lexicon.OFFICE_PARTS
        ):
            return False
        starts_name = second.text in self.leading or second.lower in lexicon.GIVEN_NAMES
        starts_name |= second.lower in lexicon.CALENDAR or second.lower in lexicon.NATIONALITIES
        is_inflected = word.endswith(("ly", "ing", "ed")) and phrase[-1].lower not in lexicon.HEADS
        return (
            first.text not in self.capitalised and self._is_ordinary(word) and (starts_name or is_inflected)
        )

    def _is_plain_alone(self, word: Word) -> bool:
        text = self.text
        if word.text in ("US", "WHO") or (
            word.text in self.capitalised and word.lower not in lexicon.FUNCTION
        ):
            return False
        if word.lower in lexicon.GIVEN_NAMES or word.lower in lexicon.KNOWN_PLACES:
            return False
        if self.writing is not Writing.ENGLISH:
            return True
        if with_numbers(text, [word], self.openers)[1] > word.end:
            return False
        # Speech opens with orders, cries and answers: "Fetch me one", "Serpent!", "Soles and eels".
        if text.endswith(_OPENS_SPEECH, 0, word.start) or text.startswith("--", word.end):
            return self._is_ordinary(word.lower) or not _AFTER_A_SUBJECT.match(text, word.end)
        is_verb = len(text) > word.end + 1 and _NOT_AFTER_A_SUBJECT.match(text, word.end)
        return bool(is_verb) or self._is_ordinary(word.lower)

    def _is_ordinary(self, word: str) -> bool:
        if word in lexicon.GIVEN_NAMES or word in lexicon.KNOWN_PLACES:
            return False
        is_participle = len(word) > 6 and word.endswith(("ing", "ed", "ly"))
        return is_participle or is_common(word.partition("-")[0]) or self._is_in_lower_case(word)

    def _is_name(self, phrase: list[Word]) -> bool:
        first, last = phrase[0], phrase[-1]
        if (
            first.lower in lexicon.DIVISIONS
            and len(phrase) == 2
            and (len(last.lower) == 1 or is_roman(last.text))
        ):
            return False
        if len(phrase) == 1:
            if first.text in ("US", "WHO"):
                return True
            if first.lower in NO_NAMES or first.lower in _GENERIC or is_roman(first.text):
                return False
            if len(first.lower) == 1:
                return first.text in ("C", "R") and first.start not in self.openers
        elif all(word.lower in NO_NAMES or word.lower in lexicon.OFFICE_PARTS for word in phrase):
            return first.lower in lexicon.NUMBERS
        is_job = last.lower in lexicon.OFFICES or last.lower in lexicon.OCCUPATIONS or first.lower == "head"
        if (is_job and all(is_common(word.lower) for word in phrase)) or _PART.fullmatch(first.text):
            return False
        if self.text[first.start : last.end].isupper():
            # Capitals for emphasis, unless they label a speaker or are short enough for an acronym.
            is_label = self.text.startswith(":", last.end) and len(phrase) > 1
            plain = [word for word in phrase if is_common(word.lower) or self._is_in_lower_case(word.lower)]
            if is_label:
                return len(plain) < len(phrase)
            return all(word.lower in _SPELLED_LIKE_WORDS for word in plain) and len(phrase) < 5
        return True


def _stands_out(phrase: list[Word], capitals: int) -> bool:
    """Whether a phrase in a heading is a name: there, every word has a capital."""
    if len(phrase) == 1 and capitals > 1 and phrase[0].text.istitle():
        return phrase[0].lower in lexicon.GIVEN_NAMES or phrase[0].lower in lexicon.KNOWN_PLACES
    return len(phrase) < 4 and not any(is_common(part) for word in phrase for part in word.lower.split("-"))


def _longest_first(spans: list[Span], titles: list[Span], length: int) -> list[Span]:
    """Of names that overlap, the longest stays."""
    taken = bytearray(length)
    kept = []
    for start, end in sorted(titles + spans, key=lambda span: (span[0] - span[1], span[0])):
        if end - start <= _LONGEST and taken.find(1, start, end) < 0:
            taken[start:end] = b"\1" * (end - start)
            kept.append((start, end))
    return sorted(kept)


def caseless_names(text: str) -> Iterator[Span]:
    return (match.span() for match in _HAN_NAME.finditer(text))


def german_names(text: str, title: str, phrases: list[list[Word]], openers: set[int]) -> list[Span]:
    """A capital shows nothing, so a name needs other evidence, and must not take an article."""
    nouns = set(_DETERMINED.findall(text))
    candidates = [kept for phrase in phrases if (kept := _without_nouns(text, phrase, nouns, openers))]
    named = set(title.split()) - nouns
    for phrase in candidates:
        if _is_evident(text, phrase):
            named.update(word.text for word in phrase if word.lower not in _GERMAN_ADDRESS)
    spans = []
    for phrase in candidates:
        last = phrase[-1]
        if last.text.endswith("s") and (last.text[:-1] in named or _is_genitive(last)):
            spans.append((phrase[0].start, last.end - 1))
        elif last.text in named:
            spans.append((phrase[0].start, last.end))
    return spans


def _is_genitive(word: Word) -> bool:
    return word.lower.endswith("s") and word.lower not in GIVEN_NAMES and word.lower[:-1] in GIVEN_NAMES


def _without_nouns(text: str, phrase: list[Word], nouns: set[str], openers: set[int]) -> list[Word]:
    first = phrase[0]
    is_known = first.lower in GIVEN_NAMES or first.lower in _GERMAN_ADDRESS or _is_genitive(first)
    if (
        first.start in openers
        and len(phrase) > 1
        and not is_known
        and not _GERMAN_SUBJECT.match(text, phrase[-1].end)
    ):
        phrase = phrase[1:]
    kept: list[Word] = []
    for word in phrase:
        is_noun = word.text in nouns or (len(word.text) > 7 and _GERMAN_NOUN.search(word.text))
        is_plain = is_noun or word.lower in FOREIGN_FUNCTION or is_roman(word.text)
        if kept and (
            is_plain or _is_genitive(kept[-1]) or text[kept[-1].end : word.start].strip() not in ("", "von")
        ):
            break
        if not is_plain or word.lower in _GERMAN_ADDRESS:
            kept.append(word)
    return kept


def _is_evident(text: str, phrase: list[Word]) -> bool:
    first = phrase[0]
    before = text[max(0, first.start - 24) : first.start]
    if first.lower in GIVEN_NAMES or first.lower in KNOWN_PLACES or _SAYS.search(before):
        return True
    if len(phrase) > 1:
        return first.lower in _GERMAN_ADDRESS or not (
            first.text.isupper() or _COUNTED_OR_DESCRIBED.search(before)
        )
    is_place = before.split()[-1:] in (["in"], ["nach"], ["aus"]) and _GERMAN_PLACE.search(first.text)
    return bool(is_place) or (first.text.isupper() and 2 < len(first.text) < 5)
