"""Which of a document's names are one person's, or one organisation's, place's or event's."""

import re
from collections.abc import Iterator, Sequence

from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.extraction.corpus_checks import CONCEPT
from graphrag_assets.nlp.lexicon import is_common, words
from graphrag_assets.nlp.names.forms import GENERATIONS, PERSON, UNTYPED, Usage, is_same_given_name, numbers

_SON_OF = words("bin bint ibn")
_FEMALE = words("aunt dame frau fräulein lady madam madame miss mlle mme mrs ms princess queen sister")
_MALE = words("brother father herr herrn king lord monsieur mr prince sir uncle")
_ANOTHER = re.compile(
    r"\b(?i:old|young|little|big|(?:grand)?(?:son|daughter|father|mother)|brother|sister|uncle|aunt|cousin)"
    r"s?,? (\w+)"
)
_AS_NOUN = re.compile(r"(\w+)(?:['’]s|[,.]| (?:\w+ed|and|ha[sd]|is|said|was))(?!\w)")
_PRONOUN = re.compile(r"\b(?i:he|him|his|she|her)\b")

_WITHOUT_GENERIC = "rule: the name without its generic word, in this document"
_WITHOUT_OWNER = "rule: the name without its place or owner, in this document"
_ONLY_ONE = "rule: the only one of its kind in this document"
_OPTIONAL = {
    "organization": words(
        "afc airlines band cf club fc fk group holdings movement party records sc team university"
    ),
    "place": words("desert hotel island islands lake mount mountain mountains mt ocean"),
    "work": words("magazine"),
}
_FORMAL = re.compile(
    r"(?:(?:federal|islamic|peoples|socialist|united) )*"
    r"(?:city|commonwealth|island|kingdom|principality|province|republic|state|town|village) of (.+)"
)
_LOCATING = words("am da de del della di do sur upon")
_KINDS = lexicon.ORGANIZATIONS | lexicon.EVENTS | lexicon.PLACES
_ATTENDED = ("college", "university")
_PREFIXES = words("hms hmas rms ss uss mv")


def _sex(usage: Usage) -> int:
    """1 or -1 where a title or a given name shows it, else 0."""
    if usage.parts[0] in _FEMALE or usage.parts[0] in _MALE:
        return 1 if usage.parts[0] in _FEMALE else -1
    return (usage.core[0] in lexicon.WOMEN) - (usage.core[0] in lexicon.MEN) if len(usage.core) > 1 else 0


def may_be_same_person(short: Usage, full: Usage, by_key: dict[str, Usage]) -> bool:
    if _sex(short) * _sex(full) < 0:
        return False
    # Beside a Mrs. Samsa, Mr. Samsa may as well be Gregor Samsa's father.
    if _sex(short) and len(short.core) == 1:
        spouses = _MALE if _sex(short) > 0 else _FEMALE
        if any(f"{rank} {short.core[0]}" in by_key for rank in spouses):
            return False
    # What follows the name, such as "Jr." or "of Tours", must not differ.
    after = [
        usage.parts[usage.parts.index(usage.core[-1]) + 1 :]
        for usage in (short, full)
        if usage.core[-1] in usage.parts
    ]
    if len(after) < 2 or (after[0] and after[0][-1:] != after[1][-1:]):
        return False
    return len(short.core) == 1 or GENERATIONS.intersection(after[0]) == GENERATIONS.intersection(after[1])


def is_one_name_of(short: Usage, full: Usage) -> bool:
    word = short.core[0]
    if short.name.isupper() and short.type != PERSON and word not in lexicon.GIVEN_NAMES:
        return False
    if full.type != PERSON and short.type != PERSON and (is_common(word) or len(word) < 3):
        return False
    if len(full.core) == 1:
        return word == full.core[0] and short.parts[0] in (word, full.parts[0])
    if word == full.core[-1]:
        return not numbers(word)
    # The first of two family names, as in "García" for "Gabriel García Márquez".
    if len(full.core) > 2 and word == full.core[-2]:
        return short.type == full.type == PERSON and len(word) > 3 and word not in lexicon.GIVEN_NAMES
    return word == full.core[0] and _is_first_name_of(short, full)


def _is_first_name_of(short: Usage, full: Usage) -> bool:
    # "Teams" is not the given name of "Teams Phone", even if it "said" something.
    is_spoken_of = PERSON in (full.type, short.type) or all(_PRONOUN.search(u.context) for u in (short, full))
    is_personal = short.core[0] in lexicon.GIVEN_NAMES or (
        is_spoken_of and not any(is_common(part) for part in full.core)
    )
    if not is_personal or full.is_main or short.is_main:
        return is_personal
    # "Old Joe" is so called to tell him from another, and "his son Joe" is another.
    if short.name in _ANOTHER.findall(short.context.replace(full.name, "")):
        return False
    # A full name that turns up once must be the one that introduces the person.
    if full.count == 1 and set(full.units).isdisjoint(short.units):
        return False
    # A usual given name that turns up once, beside a full name that does, is as often a relative's.
    is_unusual = short.core[0] not in lexicon.GIVEN_NAMES and len(full.parts) == 2
    return short.count + full.count > 2 or (is_unusual and short.name in _AS_NOUN.findall(short.context))


def is_variant(short: list[str], full: list[str]) -> bool:
    """True of "Anna Smith", "A. Smith" or "Anna M. Smith" beside "Anna Maria Smith"."""
    # What follows "bin" names the father.
    if _SON_OF.intersection(full) and short[0] != full[0]:
        return False
    if short == full[-len(short) :]:
        return True
    if short == full[: len(short)]:
        return not any(is_common(part) or numbers(part) for part in full[len(short) :])
    if short[-1] != full[-1]:
        return False
    given = iter(full[:-1])
    return all(any(is_same_given_name(part, other) for other in given) for part in short[:-1])


def formal_fits(short: Usage, by_key: dict[str, Usage]) -> Iterator[tuple[Usage, str]]:
    """`Kingdom of Tarn` is `Tarn`, unless the document has a `Republic of Tarn` too."""
    formal = _FORMAL.fullmatch(short.key)
    plain = by_key.get(formal[1]) if formal else None
    if plain and plain.type in (UNTYPED, "place"):
        namesakes = (key for key in by_key if key.endswith(f" of {plain.key}") and _FORMAL.fullmatch(key))
        if len(list(namesakes)) == 1:
            yield plain, _WITHOUT_GENERIC


def beginning_fits(short: Usage, longer: Sequence[Usage]) -> Iterator[tuple[Usage, str]]:
    """`Kessock` for `Kessock upon Tarn`, and for `Kessock College` where one studies at it."""
    size = len(short.parts)
    begun = [full for full in longer if len(full.parts) > size and full.parts[:size] == short.parts]
    if short.type == CONCEPT or short.key in lexicon.KNOWN_PLACES:
        return
    for full in (full for full in begun if short.type in (UNTYPED, full.type)):
        link, *rest = full.parts[size:]
        if link in _ATTENDED and not rest and f" at {short.name}" in short.context.replace(full.name, ""):
            yield full, _WITHOUT_GENERIC
        elif link in _LOCATING and rest and len(begun) == 1 and not is_common(short.key):
            yield full, _WITHOUT_OWNER


def why_short_for_body(short: Usage, full: Usage, by_key: dict[str, Usage]) -> str | None:
    extra = [part for part in full.parts if part not in short.parts]
    if len(extra) == 1 and len(full.parts) == len(short.parts) + 1 and not is_common(short.key):
        is_same_kind = short.type == full.type or (short.type == UNTYPED and extra[0] != "university")
        if (is_same_kind and extra[0] in _OPTIONAL.get(full.type, ())) or extra[0] in _PREFIXES:
            return _WITHOUT_GENERIC
    if short.type not in (full.type, UNTYPED) or full.type == PERSON:
        return None
    before_of = full.parts[: full.parts.index("of")] if "of" in full.parts else full.parts
    if short.parts[-1] in _KINDS and short.parts in (before_of, before_of[-1:]):
        return _ONLY_ONE
    if any(_lacks_only_owner(short, parts, by_key) for parts in (full.parts, before_of)):
        return _WITHOUT_OWNER
    # A team goes by its last word: the Chiefs, the Spurs.
    is_plural = short.key.endswith("s") and short.parts == full.parts[-1:] and short.key not in lexicon.HEADS
    if is_plural and full.type == "organization" and "of" not in full.parts:
        return _ONLY_ONE
    return None


def _lacks_only_owner(short: Usage, parts: list[str], by_key: dict[str, Usage]) -> bool:
    """True of `Home Office` beside `UK Home Office`, and of `Red Kites` beside `Tarn Red Kites`."""
    cut = len(parts) - len(short.parts)
    if cut < 1 or len(short.parts) < 2 or parts[cut:] != short.parts or short.type == CONCEPT:
        return False
    owner = " ".join(parts[:cut]).removesuffix(" city")
    if owner in lexicon.KNOWN_PLACES or owner in lexicon.NATIONALITIES:
        return short.type != "place" or short.parts[-1] in lexicon.PLACES
    is_name = owner in by_key and by_key[owner].type not in (PERSON, CONCEPT)
    return is_name and not is_common(owner) and not short.may_be_person
