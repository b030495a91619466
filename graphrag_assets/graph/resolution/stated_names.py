"""Reading where a sentence gives one name as another's: "Kristiania (now Oslo)"."""

from collections.abc import Iterator

import regex

from graphrag_assets.nlp.lexicon import FOREIGN_FUNCTION, PARTICLES, SMALL, is_common

_REACH = 240
_LONGEST_NAME = 12
_ADVERBS = (
    "also|better|best|commonly|formerly|informally|initially|later|locally|more|now|officially|often|"
    "originally|otherwise|popularly|previously|sometimes|then|usually|widely"
)
_MAY_NAME = regex.compile(
    r"known|referred|abbrev|named|alias|a\.?k\.?a|called|spel|formerly|short for|\(born|\(now|\bor |: |transl"
)
MAY_STATE = rf"{_MAY_NAME.pattern}|\("
"""A sentence without this gives no name as another's."""
_CUE = regex.compile(
    rf"""[ "”]{{0,2}}(?:\ ?\([^()]*\))?(?:
      (?:,|\ ?\(,?|,?\ (?:which\ )?(?:is|was))\ ?(?:(?:{_ADVERBS})\ ){{0,3}}
      (?: (?:known|referred\ to)(?:\ \w+ly)?\ (?:as|by\ h\w\w\ \w*\ ?name) | abbreviated(?:\ as|\ to)?
        | (?:nick|re)named | alias | a\.?k\.?a\.? | or\ simply | short\ for | formerly
        | (?<=(?:also|times|often|later|ly)\ )(?:called|named|translated|spell?(?:ed|t))(?:\ as)?
        | (?<=\()(?:born|now|or)
        | (?<=\()(?:in\ )?(?:\p{{Lu}}\p{{Ll}}+(?:ish|ch|an|ese|ic|ek|krit|di|ri|in|ew)):
      )
      \ (?:(?:the\ )?["“]?\ ?(?:\p{{Lu}}[\w.'’-]*\ ?){{1,5}}["”]?,?\ ?or\ )?
    | (?P<either>,?\ or\ )
    )(?:the\ )?["“]?\ ?\Z""",
    regex.VERBOSE,
)
_DEFINED = regex.compile(r"[ \"”]{0,2}(?: ?\([^()]*\))?,? (?:is|was) (?:an?|the) ")
_GOES_ON = regex.compile(r"\w|['’]s|-\w| (?:of )?\p{Lu}")
_FOREIGN = (FOREIGN_FUNCTION | PARTICLES) - SMALL
_PREPOSITIONS = ("and", "at", "by", "from", "in", "of")


def named_before(alias: str, sentence: str) -> Iterator[tuple[str, bool]]:
    """The runs of words that the alias may be given for, longest first, and whether each can be meant."""
    at = sentence.find(alias)
    end = at + len(alias)
    if at <= 0 or not _MAY_NAME.search(sentence, max(0, at - 70), at) or _GOES_ON.match(sentence, end):
        return
    cue = _CUE.search(sentence, max(0, at - _REACH), at)
    if not cue:
        return
    before = sentence[: cue.start()].split()
    if cue["either"]:
        # Two things are no "is a": only then does "Kusha or Kusa" name one.
        if _DEFINED.match(sentence, end):
            yield " ".join(before), True
        return
    for length in range(min(len(before), _LONGEST_NAME), 0, -1):
        # In "the mayor of Oslo, known as Red Anna", the alias is not Oslo's.
        is_object = length < len(before) and before[-length - 1] in _PREPOSITIONS
        yield " ".join(before[-length:]), "(" in cue[0] or not is_object


def translated_before(alias: str, sentence: str) -> Iterator[str]:
    """The runs of words that a name in brackets may translate: "Bank of Tarn (Banco de Tarn)"."""
    before, found, _ = sentence.partition(f" ({alias})")
    if not found:
        return
    own, words = alias.lower().split(), before.split()
    for length in range(min(len(own) + 1, len(words)), max(len(own) - 2, 1), -1):
        other = [word.lower() for word in words[-length:]]
        if any(_is_foreign(a) and _is_english(b) for a, b in ((own, other), (other, own))):
            yield " ".join(words[-length:])


def _is_foreign(words: list[str]) -> bool:
    return len(words) > 1 and not _FOREIGN.isdisjoint(words[:-1])


def _is_english(words: list[str]) -> bool:
    return not _is_foreign(words) and any(map(is_common, words))
