"""The few names that plain patterns show in Chinese, Japanese and German."""

from collections.abc import Iterator

import regex

from graphrag_assets.graph.extraction.local.phrases import Word, is_roman
from graphrag_assets.nlp.lexicon import FOREIGN_FUNCTION, GIVEN_NAMES, KNOWN_PLACES, words
from graphrag_assets.nlp.sentences import Span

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
