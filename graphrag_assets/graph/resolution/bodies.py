"""The short names of organisations, places and events within one document."""

import re
from collections.abc import Iterator, Sequence

from graphrag_assets.graph.extraction.local.concept_use import CONCEPT
from graphrag_assets.graph.resolution.usages import PERSON, UNTYPED, Usage
from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.lexicon import is_common, words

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
_STATES, _KINGDOM = ("united states", "us", "usa", "united states of america"), ("united kingdom", "uk")
INFORMAL = {
    "america": _STATES,
    "britain": (*_KINGDOM, "great britain"),
    "great britain": _KINGDOM,
    "holland": ("netherlands",),
}
_PREFIXES = words("hms hmas rms ss uss mv")


def informal_fits(short: Usage, by_key: dict[str, Usage]) -> Iterator[tuple[Usage, str]]:
    """`America` is a continent, but not in a document that names the United States."""
    for key in INFORMAL[short.key]:
        if key in by_key:
            yield by_key[key], "rule: a usual short name, in this document"
            return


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
