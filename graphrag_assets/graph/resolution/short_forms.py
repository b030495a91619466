"""Safe rules within one document: a short form means the only full name there that it fits."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import regex

from graphrag_assets.graph.resolution.name_forms import (
    RANKS,
    initials,
    is_same_given_name,
    numbers,
    spelt_out,
)
from graphrag_assets.graph.resolution.stated_names import named_before
from graphrag_assets.text import lexicon
from graphrag_assets.text.lexicon import is_common, words
from graphrag_assets.text.normalise import name_key
from graphrag_assets.text.titles import split_qualifier

PERSON, UNTYPED = "person", "other"
ACRONYM = "rule: acronym"
PERSON_PART = "rule: part of a person's name in this document"
PERSON_VARIANT = "rule: the same person's name, with more or fewer parts"
# A short form that fits several names goes to one that the document mentions this many times as often.
_DOMINANCE = 5
# More names than this share a word only where the word tells nothing.
_MOST_RIVALS = 50
# With more names than this in a document, only initials lead to an acronym's full form.
_MOST_SEARCHED = 2000
_PRODUCT = regex.compile(r"\p{Lu}{2}(?<![IVX]{2})")
_NOT_PERSONAL = lexicon.NATIONALITIES | lexicon.KNOWN_PLACES
_OPENING = 30
_SON_OF = words("bin bint ibn")
_GENERATIONS = words("jr sr")
_FEMALE = words("aunt dame frau fräulein lady madam madame miss mlle mme mrs ms princess queen sister")
_MALE = words("brother father herr herrn king lord monsieur mr prince sir uncle")
_OPTIONAL = {
    "organization": words("afc airlines band cf club fc fk group holdings party records sc team university"),
    "place": words("desert islands lake mount mountain mountains mt ocean"),
}
_CASE_ENDINGS = [(ending, "") for ending in ("а", "у", "е", "і", "ом", "ем", "ові")] + [
    (ending, "а") for ending in ("и", "ы", "і", "е", "у", "о", "ою", "ой")
]
_PREFIXES = words("hms hmas rms ss uss mv")


@dataclass(slots=True)
class Usage:
    """A name as one document uses it."""

    key: str
    name: str
    type: str = UNTYPED
    count: int = 1
    is_main: bool = False
    context: str = ""
    parts: list[str] = field(init=False)
    core: list[str] = field(init=False)
    """The words of a personal name, without ranks before it or an epithet after it."""

    def __post_init__(self) -> None:
        self.parts = self.core = self.key.split()
        if "(" in self.name or "," in self.name:
            self.core = name_key(split_qualifier(self.name)[0].partition(", ")[0]).split() or self.parts
        while len(self.core) > 1 and self.core[0] in RANKS and self.core[1] != "of":
            self.core = self.core[1:]
        for index, part in enumerate(self.core):
            if index and (part in ("of", "the") or part in _GENERATIONS):
                self.core = self.core[:index]
                break

    @property
    def may_be_person(self) -> bool:
        if self.type != UNTYPED:
            return self.type == PERSON
        core = self.core
        if len(core) > 5 or self.key in _NOT_PERSONAL:
            return False
        if _PRODUCT.search(self.name) and not self.name.isupper():
            return False
        return len(core) == 1 or not any(
            (is_common(part) and len(part) > 1) or part in _NOT_PERSONAL or not part.isalpha()
            for part in core
        )


Link = tuple[str, str]
"""The key that a short form means, and why."""


def short_forms(usages: Sequence[Usage], root: Callable[[str], str]) -> dict[str, Link]:
    """The short forms among one document's names. `root` tells which keys are already one entity."""
    links: dict[str, Link] = {}
    by_word: dict[str, list[Usage]] = defaultdict(list)
    by_initials: dict[str, list[Usage]] = defaultdict(list)
    by_key = {usage.key: usage for usage in usages}
    has_acronym = any(is_acronym(usage.name) for usage in usages)
    for usage in usages:
        if len(usage.parts) > 1:
            for part in set(usage.parts):
                by_word[part].append(usage)
            for letters in initials(usage.key) if has_acronym else ():
                by_initials[letters].append(usage)
    # The longest first, so that "Smith" meets "Anna Smith" and "Anna M. Smith" as one person.
    for short in sorted(usages, key=lambda usage: (-len(usage.parts), -len(usage.key), usage.key)):
        if spelt_out(short.key) != short.key:
            continue
        rivals = by_word.get(short.core[-1], [])
        fits = [*_acronym_fits(short, by_initials.get(short.key, []), usages)]
        fits = fits or [*_inflected_fits(short, by_key)]
        if not fits and len(rivals) <= _MOST_RIVALS:
            fits = [
                (full, reason)
                for full in rivals
                if full is not short
                and _is_longer(full, short)
                and (reason := _why_short_for(short, full, by_key))
            ]
        fits = fits or [*_stated_fits(short, by_key)]
        if not fits or not (link := _only_fit(short, fits, links, root)):
            continue
        target, reason = link
        if reason not in (PERSON_PART, PERSON_VARIANT) or not _is_stray(by_key[target], short):
            links[short.key] = link
        elif by_key[target].core == short.core:
            links[target] = short.key, reason
    return {key: (_followed(key, links), reason) for key, (_, reason) in links.items()}


def _stated_fits(alias: Usage, by_key: dict[str, Usage]) -> Iterator[tuple[Usage, str]]:
    if alias.key in lexicon.NATIONALITIES:
        return
    for before, is_meant in named_before(alias.name, alias.context):
        if (full := by_key.get(name_key(before))) and full is not alias:
            # A former name, a translation or a nickname still has the same numbers.
            if is_meant and numbers(full.key) == numbers(alias.key):
                yield full, "rule: the text gives it as another name"
            return


def _is_stray(full: Usage, short: Usage) -> bool:
    """One "Miss Alice" or "Microsoft OpenAI" must not rename a name that the document uses throughout."""
    is_personal = full.is_main or (len(full.core) > 1 and full.core[0] in lexicon.GIVEN_NAMES)
    # No list tells a Cyrillic given name from the word that opens a sentence.
    dominance = 2 if _is_cyrillic(full) and full.type != PERSON else _DOMINANCE
    return not is_personal and short.count > dominance * full.count


def _is_cyrillic(usage: Usage) -> bool:
    return "а" <= usage.key[0] <= "ї"


def _inflected_fits(usage: Usage, by_key: dict[str, Usage]) -> Iterator[tuple[Usage, str]]:
    """Ukrainian and Russian names, beside their nominative."""
    if len(usage.parts) == 1 and _is_cyrillic(usage):
        for ending, nominative in _CASE_ENDINGS:
            stem = usage.key.removesuffix(ending)
            # "Петрова" and "Олександра" may be women.
            is_feminine = ending == "а" and stem.endswith(("ов", "ев", "ін", "ин", "др", "ав"))
            if 1 < len(stem) < len(usage.key) and not is_feminine and stem + nominative in by_key:
                yield by_key[stem + nominative], "rule: an inflected form, in this document"


def _is_longer(full: Usage, short: Usage) -> bool:
    return (len(full.core), len(full.parts), len(full.key)) > (
        len(short.core),
        len(short.parts),
        len(short.key),
    )


def _only_fit(
    short: Usage,
    fits: list[tuple[Usage, str]],
    links: dict[str, Link],
    root: Callable[[str], str],
) -> Link | None:
    entities: dict[str, list[tuple[Usage, str]]] = defaultdict(list)
    for full, reason in fits:
        entities[root(_followed(full.key, links))].append((full, reason))
    if not entities or root(short.key) in entities:
        return None
    counts = {entity: sum(full.count for full, _ in found) for entity, found in entities.items()}
    chosen = [
        entity
        for entity in entities
        if counts[entity] >= _DOMINANCE * (sum(counts.values()) - counts[entity])
    ]
    if not chosen and len(short.parts) == 1:
        chosen = [entity for entity, found in entities.items() if any(full.is_main for full, _ in found)]
    if len(chosen) != 1:
        return None
    full, reason = min(entities[chosen[0]], key=lambda fit: fit[0].key)
    target = _followed(full.key, links)
    return None if target == short.key else (target, reason)


def _followed(key: str, links: dict[str, Link]) -> str:
    while key in links:
        key = links[key][0]
    return key


def is_acronym(name: str) -> bool:
    return 1 < len(name) < 12 and " " not in name and sum(map(str.isupper, name)) * 3 >= len(name) * 1.5


def _acronym_fits(
    short: Usage, same_initials: list[Usage], usages: Sequence[Usage]
) -> Iterator[tuple[Usage, str]]:
    if not is_acronym(short.name) or len(short.key) < 2:
        return
    before, bracket, after = short.context.replace("( ", "(").partition(f"({short.name}")
    if bracket and after.lstrip().startswith((")", ",", ";")):
        before = before.rstrip()
        for full in usages if len(usages) < _MOST_SEARCHED else same_initials:
            if len(full.parts) > 1 and before.endswith(full.name) and _holds_in_order(full.key, short.key):
                yield full, ACRONYM
                return
    _, bracket, after = short.context.partition(f"{short.name} (")
    for full in usages if bracket and len(usages) < _MOST_SEARCHED else ():
        if len(full.parts) > 1 and after.startswith(f"{full.name})") and _holds_in_order(full.key, short.key):
            yield full, ACRONYM
            return
    # Two letters fit too many names by chance.
    if len(short.key) > 2:
        yield from ((full, ACRONYM) for full in same_initials if full.type != PERSON or short.type == PERSON)


def _holds_in_order(whole: Sequence[str], part: Sequence[str]) -> bool:
    remaining = iter(whole)
    return all(item in remaining for item in part)


def _why_short_for(short: Usage, full: Usage, by_key: dict[str, Usage]) -> str | None:
    bare, qualifier = split_qualifier(full.name)
    if (qualifier and name_key(bare) == short.key) or (
        full.is_main and ", " in bare and name_key(bare.partition(", ")[0]) == short.key
    ):
        return "rule: the title without its qualifier"
    if split_qualifier(short.name)[1] or (numbers(short.key) and numbers(short.key) != numbers(full.key)):
        return None
    if short.may_be_person and full.may_be_person and _may_be_same_person(short, full, by_key):
        if len(short.core) == 1 and _is_one_name_of(short, full):
            return PERSON_PART
        # A title's full form opens a sentence; elsewhere a longer name is more often a relative's.
        is_relative = short.is_main and full.context.find(full.name) > _OPENING
        if len(short.core) > 1 and not is_relative and _is_variant(short.core, full.core):
            return PERSON_VARIANT
    if numbers(full.key) != numbers(short.key) or short.key in lexicon.KNOWN_PLACES:
        return None
    return _why_short_for_body(short, full)


def _why_short_for_body(short: Usage, full: Usage) -> str | None:
    extra = [part for part in full.parts if part not in short.parts]
    if len(extra) == 1 and len(full.parts) == len(short.parts) + 1 and not is_common(short.key):
        is_same_kind = short.type == full.type or (short.type == UNTYPED and extra[0] != "university")
        if (is_same_kind and extra[0] in _OPTIONAL.get(full.type, ())) or extra[0] in _PREFIXES:
            return "rule: the name without its generic word, in this document"
    if short.type not in (full.type, UNTYPED):
        return None
    before_of = full.parts[: full.parts.index("of")] if "of" in full.parts else full.parts
    if short.parts[-1] in lexicon.ORGANIZATIONS and short.parts in (before_of, before_of[-1:]):
        return "rule: the only one of its kind in this document"
    # A team goes by its last word: the Chiefs, the Spurs.
    is_plural = short.key.endswith("s") and short.parts == full.parts[-1:] and short.key not in lexicon.HEADS
    if is_plural and full.type == "organization" and "of" not in full.parts:
        return "rule: the only one of its kind in this document"
    return None


def _sex(usage: Usage) -> int:
    """1 or -1 where a title or a given name shows it, else 0."""
    if usage.parts[0] in _FEMALE or usage.parts[0] in _MALE:
        return 1 if usage.parts[0] in _FEMALE else -1
    return (usage.core[0] in lexicon.WOMEN) - (usage.core[0] in lexicon.MEN) if len(usage.core) > 1 else 0


def _may_be_same_person(short: Usage, full: Usage, by_key: dict[str, Usage]) -> bool:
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
    return len(short.core) == 1 or _GENERATIONS.intersection(after[0]) == _GENERATIONS.intersection(after[1])


def _is_one_name_of(short: Usage, full: Usage) -> bool:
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
    # A given name that turns up once, beside a full name that does, is as often a relative's.
    if not (full.is_main or short.is_main or short.count + full.count > 2):
        return False
    return word == full.core[0] and (PERSON in (full.type, short.type) or word in lexicon.GIVEN_NAMES)


def _is_variant(short: list[str], full: list[str]) -> bool:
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
