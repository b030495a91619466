"""Joining capitalised words into phrases: where a name ends, and whether a rank or a number is part of it."""

import re
from dataclasses import dataclass

import regex

from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.lexicon import is_common, words
from graphrag_assets.nlp.sentences import Span

_TAIL = r"[\p{Ll}\p{Lu}\p{Lm}\p{M}\p{N}]*"
_WORD = regex.compile(
    rf"""(?<![\p{{Ll}}\p{{Lu}}\p{{M}}\p{{N}}@\\])(?:
        (?:\p{{Lu}}\.){{2,}} | Ph\.\ ?D\.? | (?<!\S)\.NET\b
      | (?:Mrs?|Ms|Dr|Prof|Ste?|Mt|Ft|Jr|Sr|Gen|Col|Lt|Capt|Sgt|Maj|Adm|Rev|Gov|Sen|Rep)\.
      | (?:Inc|Ltd|Co|Corp|Bros)\.
      | \p{{Lu}}\.(?=\s)
      | (?:(?:al|el|ad|ibn)-|[dl]['’]|[a-z]{{1,4}}(?=\p{{Lu}}\p{{L}})|\d{{1,2}}(?=\p{{Lu}}))?\p{{Lu}}{_TAIL}
        (?:[-&][\p{{L}}\p{{N}}]{_TAIL} | ['’ʼ](?!(?i:s|ll|re|ve|d|m|t)\b)\p{{L}}{_TAIL}
          | _\p{{Lu}}{_TAIL} | \.(?:com|org|net|js|ai|io)\b | (?<=\d)\.\d+)*
        (?:\+\+ | [\#+](?!\w)
          # A grade's minus, but not the hyphen of "US- and UK-based" or of a broken line.
          | (?<=\b\p{{Lu}}{{2,4}})[-−–](?![\w-]|\n\p{{Ll}}|,?\s(?:(?:and|or|to)\s)?\w+-\w))?
    )(?P<contraction>\ ?['’](?i:ll|re|ve|d|m|t)\b)?""",
    regex.VERBOSE,
)
# What may be a capital, with the rest of its word where that is plain. It spares most of the text `_WORD`.
_CAPITAL = re.compile(
    r"[A-Z\xc0-\u1fff\u2100-\U0010ffff]"
    r"(?P<plain>(?<=[ \n][A-Z])[A-Za-z]*+(?=[ ,:][^'’])|(?<=[ \n]I)['’](?:m|ve|ll|d)\b)?"
)
_LONGEST_PREFIX = len("ibn-")
_LOWER_TAIL = regex.compile(r"(?:-\p{Ll}+)+$")
_POSSESSIVE = regex.compile(r" ?['’][sS]? ")
_NICKNAME = regex.compile(r" ?[\"“] ?\p{Lu}[\p{L} .]{1,20}? ?[\"”] ?(?=\p{Lu})")
_ROMAN = regex.compile(r"(?=.)X{0,3}(?:IX|IV|V?I{0,3})\.?")
_WORK_CUE = regex.compile(
    r"\b(?:album|book|film|movie|novel|song|single|series|play|poem|opera|musical|show|titled|entitled|"
    r"episode|drama|comedy|documentary|game|podcast|sitcom|memoir),? $"
)
# "Apologies:" or "Action items:" at a line's start does not go on with the line before.
_LINE_LABEL = regex.compile(r"\p{Lu}[\p{L}-]*(?: \p{Lu}[\p{L}-]*){0,2}(?: \p{Ll}+s)?[*_]*:(?!\S*\w)")
_ITEM_LETTER = regex.compile(r"(?m)^[ \t>|*_\[-]*(?P<heading>#+ [*_]*)?(?P<letter>[A-Z])\.\s")
_OWNERS = words("children king men people queen women workers writers")
_TAKES_FOR = words(
    "agency alliance association award campaign center centre coalition college commission committee "
    "convention council department foundation fund institute league medal ministry movement office "
    "organisation organization party prize school society union"
)
_TAKES_ON = words("authority commission committee conference convention council panel subcommittee")
_PEERAGE = regex.compile(r", (?:the )?(?:\d+(?:st|nd|rd|th) )?")

NO_NAMES = (
    lexicon.FUNCTION
    | lexicon.CALENDAR
    | lexicon.NUMBERS
    | lexicon.ORDINALS
    | lexicon.DIVISIONS
    | lexicon.OFFICES
    | lexicon.LEGAL_FORMS
    | (lexicon.HONORIFICS - {"lady", "lord"})
    | lexicon.OCCUPATIONS
    | words("tv dvd cd ep lp ph.d phd jr sr st mt q&a isbn member majesty highness ma’am ma'am co-founder")
    | words("esq kings")
)
# These follow a full name where a line break was lost.
_LABELS = lexicon.OFFICE_PARTS | lexicon.DIVISIONS | words("guest host podcast transcript")
RANKS = lexicon.NOBLES | lexicon.HONORIFICS

_NUMBER_AFTER = regex.compile(r" (\d{1,4})(?![\w%°]|[.,:–/-]\d)(?: ([a-zA-Z]+))?")
_NUMBER_BEFORE = regex.compile(
    r"(?r)(?<![\w–-])(?:(?P<year>[12]\d{3}(?:[–-]\d{2,4})?)|\d{1,3}(?:st|nd|rd|th)) \Z"
)
_MEASURES = lexicon.MONTHS | lexicon.NUMBERS | words("feet ft kg km m men mi people per percent")


@dataclass(slots=True)
class Word:
    text: str
    lower: str
    """In lower case, without a closing dot; a contraction is reduced to a function word."""
    start: int
    end: int


def is_roman(word: str) -> bool:
    return len(word) < 8 and bool(_ROMAN.fullmatch(word))


def capitalised_words(text: str, start: int, end: int) -> list[Word]:
    found = []
    while capital := _CAPITAL.search(text, start, end):
        if (rest := capital["plain"]) is not None:
            found.append(
                Word(capital[0], "it" if rest.startswith(("'", "’")) else capital[0].lower(), *capital.span())
            )
            start = capital.end()
        elif match := _WORD.search(text, max(start, capital.start() - _LONGEST_PREFIX), end):
            found += _words_of(match, end)
            start = match.end()
        else:
            break
    return found


def _words_of(match: regex.Match[str], sentence_end: int) -> list[Word]:
    word, start = match[0], match.start()
    if match["contraction"]:
        stem = word[: -len(match["contraction"])]
        if stem.lower() in lexicon.FUNCTION or word[-1] in "tT":
            return [Word(word, "it", start, match.end())]
        word = stem
    parts = [word]
    if "-" in word:
        if (tail := _LOWER_TAIL.search(word)) and _is_modifier(word, tail[0]):
            word = word[: tail.start()]
        parts = word.split("-") if lexicon.NATIONALITIES.issuperset(word.lower().split("-")) else [word]
    elif word.endswith(".") and len(word) == 2 and match.end() == sentence_end:
        parts = [word[0]]
    found = []
    for part in parts:
        found.append(Word(part, part.lower().rstrip("."), start, start + len(part)))
        start += len(part) + 1
    return found


def _is_modifier(word: str, tail: str) -> bool:
    """True of "Oslo-based"; not of "Ki-moon", "Thirty-first" or "Sub-committee"."""
    stem, part = word.removesuffix(tail), tail.split("-")[1]
    if part in ("based", "born", "era", "language", "like", "related", "style", "winning"):
        return True
    if is_common(stem.lower()) or stem in ("Co", "Non", "Re", "Sub", "Multi", "Pre", "Post", "Anti"):
        return False
    return stem.isupper() or len(part) > 5 or part.endswith("ed") or (len(stem) > 4 and is_common(part))


def phrases(text: str, found: list[Word], first_person: bool) -> list[list[Word]]:
    """The words of a sentence, grouped. Where the writer says "I", that letter is no numeral."""
    runs: list[list[Word]] = []
    for word in found:
        if len(word.text) == 2 and word.text[1] == "." and _is_item_letter(text, word):
            continue
        if runs and _is_adjacent(text, runs[-1], word, first_person):
            runs[-1].append(word)
        else:
            runs.append([word])
    joined: list[list[Word]] = []
    skip = False
    for index, run in enumerate(runs):
        if skip:
            skip = False
        elif joined and index + 1 < len(runs) and _is_nickname(text, joined[-1], runs[index + 1]):
            joined[-1] += run + runs[index + 1]
            skip = True
        elif joined and _is_linked(text, joined[-1], run):
            joined[-1] += run
        else:
            joined.append(run)
    return joined


def _is_item_letter(text: str, word: Word) -> bool:
    """Whether "J." numbers a heading or an item of a lettered list, and so is no initial."""
    own = _ITEM_LETTER.match(text, text.rfind("\n", 0, word.start) + 1)
    if not own or own.start("letter") != word.start:
        return False
    letters = {ord(item["letter"]) for item in _ITEM_LETTER.finditer(text)}
    # Two letters in a row may be two people's initials, as in a list of authors.
    in_series = any(
        letters.issuperset(range(ord(word.text[0]) - back, ord(word.text[0]) - back + 3)) for back in range(3)
    )
    return bool(own["heading"]) or in_series


def _is_adjacent(text: str, left: list[Word], word: Word, first_person: bool) -> bool:
    gap = text[left[-1].end : word.start]
    if gap.strip() or len(gap) > 3 or ("\n" in gap and _LINE_LABEL.match(text, word.start)):
        return False
    if len(left) == 1 and left[0].lower in ("i", "it") and left[0].text != "It":
        return word.lower in lexicon.FUNCTION or is_common(word.lower)
    if word.text[0] == "I" and word.lower in ("i", "it") and word.text not in ("It", "IT"):
        is_numeral = left[-1].lower == "war" or text.startswith(" of ", word.end)
        return is_numeral or not first_person or left[-1].lower in lexicon.FUNCTION
    return True


def _is_nickname(text: str, left: list[Word], after: list[Word]) -> bool:
    match = _NICKNAME.match(text, left[-1].end)
    return match is not None and match.end() == after[0].start and not is_common(left[-1].lower)


def _is_linked(text: str, left: list[Word], right: list[Word]) -> bool:
    if right[0].start - left[-1].end > 16 or len(left) > 12:
        return False
    gap = text[left[-1].end : right[0].start]
    link = " ".join(gap.split())
    last, first = left[-1].lower, right[0].lower
    if link == "," and first in ("inc", "ltd", "llc", "jr", "sr") and len(right) == 1:
        return True
    if last in lexicon.CALENDAR or (first in lexicon.CALENDAR and len(right) == 1):
        return False
    if link.startswith(",") and _PEERAGE.fullmatch(gap):
        return _is_peerage(text, left, right, link)
    if link == "&":
        return True
    if _POSSESSIVE.fullmatch(gap):
        return last not in lexicon.FUNCTION and (
            last in _OWNERS
            or left[0].lower in ("st", "saint")
            or (
                len(left) == 1
                and is_common(last)
                and is_common(right[-1].lower)
                and last not in lexicon.HEADS
            )
            or (len(right) == 1 and first in lexicon.HEADS and last not in lexicon.KNOWN_PLACES)
        )
    if not (gap[:1].isspace() and gap[-1:].isspace()):
        return False
    parts = link.split()
    if parts and all(part in lexicon.SMALL for part in parts) and _is_work_title(text, left, right, link):
        return True
    if last in lexicon.FUNCTION or first in lexicon.FUNCTION:
        return False
    if parts and all(part in lexicon.PARTICLES for part in parts):
        return True
    if link in ("of", "of the"):
        return _takes_of(left, right, link)
    if link in ("for", "for the"):
        return last in _TAKES_FOR and (is_common(first) or is_common(right[-1].lower))
    if link in ("on", "on the"):
        return last in _TAKES_ON
    if link == "upon":
        return len(left) == len(right) == 1
    if link == "the":
        is_epithet = first in lexicon.EPITHETS or (is_common(first) and last in lexicon.GIVEN_NAMES)
        return len(right) == 1 and is_epithet and not is_common(last)
    return link == "and" and _takes_and(text, left, right)


def _is_peerage(text: str, left: list[Word], right: list[Word], link: str) -> bool:
    """As in "John II, Duke of Bourbon" and "Thomas Howard, 2nd Earl of Effingham"."""
    if text.startswith("Holy Roman Emp", right[0].start):
        return is_roman(left[-1].text)
    if right[0].lower not in lexicon.NOBLES or left[0].lower in lexicon.NOBLES - {"prince", "princess"}:
        return False
    if link[-1] != "," and not link.endswith("the"):
        return True
    is_person = is_roman(left[-1].text) or left[-1].lower in lexicon.GIVEN_NAMES
    return is_person and link == "," and len(right) == 1 and text.startswith(" of ", right[0].end)


def _is_work_title(text: str, left: list[Word], right: list[Word], link: str) -> bool:
    """As in "the film Beasts of Prey" and "read The Hunt for Red October"."""
    before = text[max(0, left[0].start - 16) : left[0].start]
    follows_word = before[-1:] == " " and (before[-2:-1].islower() or before[-2:-1] == ",")
    if not (
        (follows_word and left[0].lower in lexicon.FUNCTION - {"i", "it", "us"}) or _WORK_CUE.search(before)
    ):
        return False
    if link in ("of", "of the", "of a") or (left[-1].lower in lexicon.FUNCTION and left[-1].text != "US"):
        return True
    if link in ("by", "as", "or") or right[0].lower in ("the", "a", "i"):
        return False
    return is_common(right[-1].lower) and (is_common(right[0].lower) or "the" in link)


def _takes_of(left: list[Word], right: list[Word], link: str) -> bool:
    last = left[-1].lower
    if last in ("list", "fellow", "member"):
        return False
    if last in lexicon.OFFICES:
        # "Secretary of State" is one thing; "President of Chile" is about Chile.
        return link == "of" and len(right) == 1 and is_common(right[0].lower)
    if last in lexicon.NOBLES or is_roman(left[-1].text) or last in lexicon.GIVEN_NAMES:
        return True
    # In "the Nimrod Expedition of Ernest Shackleton" the name is whole without its owner.
    if len(left) > 1 and last in lexicon.EVENTS and len(right) > 1 and right[0].lower in lexicon.GIVEN_NAMES:
        return False
    if is_common(last):
        return left[0].lower not in lexicon.GIVEN_NAMES or last in lexicon.HEADS
    if last in lexicon.KNOWN_PLACES or last in lexicon.NATIONALITIES or left[-1].text.isupper():
        return False
    named = [word for word in left if not is_common(word.lower) and word.lower not in lexicon.NOBLES]
    if link == "of":
        return len(named) == 1 or left[0].lower in lexicon.NOBLES
    return len(named) == 1 and right[-1].lower not in lexicon.ORGANIZATIONS


def _takes_and(text: str, left: list[Word], right: list[Word]) -> bool:
    whole = text[left[0].start : left[-1].end]
    if left[-1].lower in lexicon.HEADS or text.startswith(" of ", right[-1].end):
        return False
    if " of " in whole or " for " in whole or " on " in whole:
        return is_common(left[-1].lower) and len(right) < 3 and all(is_common(word.lower) for word in right)
    if (
        text.endswith(", ", 0, left[0].start)
        or len(right) < 2
        or right[-1].lower not in lexicon.ORGANIZATIONS
    ):
        return False
    return (is_common(left[-1].lower) and is_common(right[0].lower)) or (
        len(left) == 1 and len(right) == 2 and text.endswith("the ", 0, left[0].start) and not whole.isupper()
    )


def without_ranks(text: str, phrase: list[Word]) -> list[list[Word]]:
    """The names in a phrase: "French President Jacques Chirac" holds two, and "President" is in neither."""
    if len(phrase) == 1 or any(word.lower in lexicon.HEADS for word in phrase[-2:]):
        return [phrase]
    for index in range(len(phrase) - 2, -1, -1):
        word, rest = phrase[index], phrase[index + 1 :]
        if text[word.end : rest[0].start].strip() or "," in text[phrase[0].end : word.start]:
            continue
        is_personal = not is_common(rest[0].lower) and rest[0].lower not in RANKS
        is_office = word.lower in lexicon.OFFICES or (word.lower in lexicon.OCCUPATIONS and len(rest) > 1)
        if is_personal and (is_office or (word.lower in RANKS and len(rest) > 1)):
            before = phrase[:index]
            if not is_office and before and before[-1].lower in lexicon.GIVEN_NAMES:
                continue
            while before and (before[-1].lower in lexicon.OFFICE_PARTS or before[-1].lower in RANKS):
                before = before[:-1]
            return [before, rest]
    if phrase[-1].lower in lexicon.OFFICES:
        before = phrase
        while before and before[-1].lower in lexicon.OFFICE_PARTS:
            before = before[:-1]
        if before and not is_common(before[-1].lower) and before[0].lower not in lexicon.GIVEN_NAMES:
            return [before]
    if len(phrase) > 2 and phrase[0].lower in lexicon.GIVEN_NAMES and phrase[2].lower in _LABELS:
        return [phrase[:2]]
    if phrase[0].lower in lexicon.NATIONALITIES and (
        phrase[1].lower in lexicon.GIVEN_NAMES or (len(phrase) == 2 and phrase[1].lower in NO_NAMES)
    ):
        return [phrase[:1], phrase[1:]]
    return [phrase]


def with_numbers(text: str, phrase: list[Word], openers: set[int]) -> Span:
    """As in "Apollo 11", "2002 Winter Olympics" and "24th Infantry Division"."""
    start, end, head = phrase[0].start, phrase[-1].end, phrase[-1].lower
    if head in lexicon.CALENDAR or head in lexicon.DIVISIONS or head in lexicon.FUNCTION:
        return start, end
    if after := _NUMBER_AFTER.match(text, end):
        following = (after[2] or "and").lower()
        is_count = following not in lexicon.FUNCTION and (following.endswith("s") or following in _MEASURES)
        is_label = len(after[1]) < 4 and not is_count and head not in lexicon.NATIONALITIES
        if start in openers and len(phrase) == 1 and is_common(head) and head not in lexicon.HEADS:
            is_label = False
        if is_label or (len(after[1]) == 4 and head in lexicon.EVENTS):
            end = after.end(1)
    if text[start - 2 : start - 1] in "0123456789tdh" and (
        before := _NUMBER_BEFORE.search(text, max(0, start - 12), start)
    ):
        is_numbered = lexicon.EVENTS if before["year"] else lexicon.HEADS
        if any(word.lower in is_numbered for word in phrase):
            start = before.start()
    return start, end
