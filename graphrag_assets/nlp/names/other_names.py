"""The other names that a document gives: acronyms, and those stated as in "Kristiania (now Oslo)"."""

import re
from collections.abc import Iterator, Sequence

import regex

from graphrag_assets.nlp.extraction.corpus_checks import CONCEPT
from graphrag_assets.nlp.lexicon import HEADS, KNOWN_PLACES
from graphrag_assets.nlp.names.forms import PERSON, UNTYPED, Usage

ACRONYM = "rule: acronym"
DEFINED_ACRONYM = "rule: acronym that the text defines"
# With more names than this in a document, only initials lead to an acronym's full form.
_MOST_SEARCHED = 2000
_GLOSS = re.compile(r"(?:,? or|,|\s?[–—-]+) ?[\"“]?$")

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
_PREPOSITIONS = ("and", "at", "by", "from", "in", "of")


def is_acronym(name: str) -> bool:
    return 1 < len(name) < 12 and " " not in name and sum(map(str.isupper, name)) * 3 >= len(name) * 1.5


def acronym_fits(
    short: Usage, same_initials: list[Usage], usages: Sequence[Usage]
) -> Iterator[tuple[Usage, str]]:
    if not is_acronym(short.name) or len(short.key) < 2:
        return
    # Markdown escapes brackets.
    context = short.context.replace("\\", "").replace("( ", "(")
    searched = usages if len(usages) < _MOST_SEARCHED else same_initials
    before, bracket, after = context.partition(f"({short.name}")
    if bracket and after.lstrip().startswith((")", ",", ";")):
        before = before.rstrip().lower()
        for full in searched:
            if before.endswith(full.name.lower()) and _may_stand_for(short, full):
                yield full, DEFINED_ACRONYM
                return
    _, bracket, after = context.partition(f"{short.name} (")
    for full in searched if bracket else ():
        if after.startswith(f"{full.name})") and _may_stand_for(short, full):
            yield full, DEFINED_ACRONYM
            return
    yield from ((full, ACRONYM) for full in same_initials if _is_no_chance(short, full))


def _may_stand_for(short: Usage, full: Usage) -> bool:
    letters = iter(full.key)
    is_long = len(full.parts) > 1 or (full.type == CONCEPT and len(full.key) > len(short.key) + 1)
    return is_long and all(letter in letters for letter in short.key)


def _is_no_chance(short: Usage, full: Usage) -> bool:
    """Two letters fit many names by chance. So do three, unless the name is of a kind that goes by them."""
    before, found, _ = short.context.partition(short.name)
    if found and (gloss := _GLOSS.search(before)) and before[: gloss.start()].endswith(full.name):
        return True
    if full.key in KNOWN_PLACES:
        return True
    if len(short.key) == 2 or (full.type == PERSON and short.type != PERSON):
        return False
    link = next((at for at, part in enumerate(full.parts) if at and part in ("for", "of", "on")), 0)
    is_one_type = short.type in (full.type, UNTYPED) and full.type in (PERSON, "organization")
    return len(short.key) > 3 or full.parts[link - 1] in HEADS or bool(link) or is_one_type or full.is_main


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
