"""The local method's entity types, from a name's own words and those beside it."""

import re
from collections import Counter
from collections.abc import Sequence

from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.extraction.finder import Name
from graphrag_assets.nlp.extraction.phrases import is_roman
from graphrag_assets.nlp.lexicon import is_common, words
from graphrag_assets.nlp.normalise import name_key

OTHER = "other"
_BY_HEAD = {
    word: kind
    for kind, heads in (
        ("work", lexicon.WORKS),
        ("event", lexicon.EVENTS),
        ("place", lexicon.PLACES),
        ("organization", lexicon.ORGANIZATIONS | lexicon.LEGAL_FORMS),
    )
    for word in heads
}
_RANKS = lexicon.HONORIFICS | lexicon.NOBLES | lexicon.OFFICES
_WORK_NOUNS = words(
    "album book comedy documentary drama episode film game movie musical novel opera play podcast poem "
    "series single sitcom thriller"
)
_PERSON_NOUNS = lexicon.OCCUPATIONS | words("daughter friend husband mother nobleman noblewoman son wife")
_BY_NOUN = (
    _BY_HEAD
    | dict.fromkeys(words("firm label manufacturer newspaper publisher startup"), "organization")
    | dict.fromkeys(words("capital commune country hamlet settlement suburb volcano"), "place")
    | dict.fromkeys(_WORK_NOUNS, "work")
    | dict.fromkeys(_PERSON_NOUNS | _RANKS, "person")
)
_STAFF = lexicon.OFFICES | lexicon.OCCUPATIONS
_PLACE_PREFIXES = words("cape fort isle lake loch mount mt port rio")
_SAYS = "said|says|asked|replied|cried|thought|shouted|exclaimed|remarked|added|whispered|sagte|dachte|rief"
_CUE_WORDS = words("acquired at by founded in joined married near of starring the to") | set(_SAYS.split("|"))
_BEFORE = (
    ("person", 3, re.compile(rf"(?:[’”\"«] (?:{_SAYS})(?: the)?|\b(?:married|(?:son|daughter|wife) of)) $")),
    ("person", 2, re.compile(r"\b(?:(?:directed|written|composed|played) by|starring) $")),
    (
        "organization",
        2,
        re.compile(rf"\b(?:(?:work(?:s|ed|ing)?|{'|'.join(sorted(_STAFF))}) at|(?:CEO|CTO|founder) of) $"),
    ),
    ("organization", 1, re.compile(r"\b(?:joined|founded|acquired) $")),
    (
        "place",
        2,
        re.compile(r"\b(?:(?:born|died|located|based|lived|lives|grew up) in|near|(?:moved|sailed) to) $"),
    ),
    ("work", 2, re.compile(r"[\"“_《] ?$")),
)
_PERSON_AFTER = re.compile(rf" ?\( ?(?:born|died|née|[bd]\. )|,? (?:{_SAYS}|who|was born|died|married)\b")
_DEFINITION = re.compile(
    r"[\"” ]{0,3}(?:\([^()]{0,160}\))?,? ?(?:(?:is|was) (?:an?|the)|, an?) "
    r"(?P<kind>[^.,;:(]{1,80}?)"
    r"(?= (?:and|at|based|by|for|from|in|of|on|that|which|who|with|[a-z]+ed by)\b|[.,;:(])"
)
_LIFE_DATES = re.compile(r" ?\([^()]{0,60}\d{3} ?[–-][^()]{0,30}[a-z] [^()]{0,10}\d{3}")
_NEXT_WORD = re.compile(r" ([a-z]+)")
_HAN_TYPES = (("organization", "学學司团團行所"), ("place", "村镇鎮市省县縣"))


def entity_type(text: str, occurrences: Sequence[Name], qualifier: str = "") -> str:
    """Person, organization, place, event, work or other, by a weighted vote of the cues."""
    votes = Counter(found.type for found in occurrences if found.type)
    if votes:
        return votes.most_common(1)[0][0]
    name = occurrences[0].text
    if name.lower() in lexicon.NATIONALITIES:
        return OTHER
    if kind := _kind_of(qualifier):
        return kind
    if own := _by_own_words(name):
        votes[own[0]] = own[1]
    for kind, weight in {cue for found in occurrences[:8] for cue in _cues(text, found)}:
        # The words beside "AI" or "GPT-4" are seldom about it, and it is no person or place.
        if kind == "organization" or weight > 4 or not (name.isupper() and " " not in name):
            votes[kind] += weight
    return max(sorted(votes), key=votes.__getitem__, default=OTHER)


def _kind_of(description: str) -> str | None:
    nouns = description.lower().split()
    return next((_BY_NOUN[noun] for noun in reversed(nouns[-2:]) if noun in _BY_NOUN), None)


def _by_own_words(name: str) -> tuple[str, int] | None:
    key = name_key(name)
    if "\u4e00" <= name[0] <= "\u9fff":
        return next((kind for kind, ends in _HAN_TYPES if name[-1] in ends), "person"), 1
    parts = [part for part in key.split() if not part.isdigit()]
    if not parts:
        return None
    if key in lexicon.KNOWN_PLACES or (parts[0] in lexicon.DIRECTIONS and parts[-1] in lexicon.KNOWN_PLACES):
        return "place", 5
    link = next(
        (index for index, part in enumerate(parts) if part in ("of", "for", "on") and index), len(parts)
    )
    head = parts[link - 1]
    if head in ("award", "awards", "medal", "prize"):
        return OTHER, 6
    is_given = parts[0] in lexicon.GIVEN_NAMES
    if (
        head in _BY_HEAD
        and len(parts) > 1
        and not (is_given and len(parts) == 2 and head in lexicon.SURNAMES)
    ):
        return _BY_HEAD[head], 4
    if parts[0] in _PLACE_PREFIXES and len(parts) > 1:
        return "place", 4
    if parts[0] in _RANKS and (len(parts) == 1 or parts[1] == "of" or not is_common(parts[1])):
        return "person", 3
    # "Odo, Count of Tarn" is a person; "Body Count" is not.
    if is_given or (link > 1 and head in lexicon.NOBLES and (link < len(parts) or not is_common(parts[0]))):
        return "person", 3
    has_initial = any(len(part) == 2 and part[1] == "." for part in name.split()[:-1])
    if has_initial or (1 < link < len(parts) and is_roman(head.upper()) and not is_common(parts[0])):
        return "person", 2
    return None


def _cues(text: str, name: Name) -> list[tuple[str, int]]:
    before = text[max(0, name.start - 24) : name.start].replace("\n", " ")
    cues = []
    previous = before.rsplit(None, 1)[-1].lower().rstrip(".") if before.strip() else ""
    if previous in _CUE_WORDS or previous[-1:] in '"“_《':
        cues += [(kind, weight) for kind, weight, cue in _BEFORE if cue.search(before)][:1]
    # In "in Python scripts" and "the novel Zeiss lens", the name only describes the next word.
    following = _NEXT_WORD.match(text, name.end)
    if following and following[1] not in lexicon.FUNCTION and not following[1].endswith("ed"):
        cues = [(kind, weight) for kind, weight in cues if kind == "person"]
    elif previous in _WORK_NOUNS and before[-2] != ".":
        cues.append(("work", 3))
    if _BY_NOUN.get(previous) == "person" and (before[-2] != "." or len(previous) < 5):
        cues.append(("person", 3))
    is_speaker = text.startswith(":", name.end) and name.text.isupper() and " " in name.text
    if is_speaker or _LIFE_DATES.match(text, name.end):
        cues.append(("person", 5))
    elif _PERSON_AFTER.match(text, name.end) and previous not in ("of", "in", "from", "at"):
        cues.append(("person", 3))
    is_subject = previous not in lexicon.SMALL - {"the"}
    if is_subject and (defined := _DEFINITION.match(text, name.end)) and (kind := _kind_of(defined["kind"])):
        cues.append((kind, 6))
    return cues
