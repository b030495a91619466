"""Safe rules within one document: a short form means the only full name there that it fits."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.lexicon import is_common
from graphrag_assets.nlp.names.bearers import (
    beginning_fits,
    formal_fits,
    is_one_name_of,
    is_variant,
    may_be_same_person,
    why_short_for_body,
)
from graphrag_assets.nlp.names.forms import PERSON, Usage, initials, numbers, spelt_out
from graphrag_assets.nlp.names.other_names import acronym_fits, is_acronym, named_before
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.titles import split_qualifier

PERSON_PART = "rule: part of a person's name in this document"
PERSON_VARIANT = "rule: the same person's name, with more or fewer parts"
# A short form that fits several names goes to one that the document mentions this many times as often.
_DOMINANCE = 5
# More names than this share a word only where the word tells nothing.
_MOST_RIVALS = 50
_OPENING = 30
_CASE_ENDINGS = [(ending, "") for ending in ("а", "у", "е", "і", "ом", "ем", "ові")] + [
    (ending, "а") for ending in ("и", "ы", "і", "е", "у", "о", "ою", "ой")
]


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
        fits = _fits(short, usages, by_key, by_word, by_initials.get(short.key, []))
        if not fits or not (link := _only_fit(short, fits, links, root)):
            continue
        target, reason = link
        if reason not in (PERSON_PART, PERSON_VARIANT) or not _is_stray(by_key[target], short, by_key):
            links[short.key] = link
        elif by_key[target].core == short.core or reason == PERSON_VARIANT:
            links[target] = short.key, reason
    return {key: (_followed(key, links), reason) for key, (_, reason) in links.items()}


def _fits(
    short: Usage,
    usages: Sequence[Usage],
    by_key: dict[str, Usage],
    by_word: dict[str, list[Usage]],
    same_initials: list[Usage],
) -> list[tuple[Usage, str]]:
    """What the first rule that applies finds. The cheap tests spare most names each rule's work."""
    fits: list[tuple[Usage, str]] = []
    if " " not in short.name:
        fits = [*acronym_fits(short, same_initials, usages)] or [*_inflected_fits(short, by_key)]
    if not fits and len(rivals := by_word.get(short.core[-1], [])) <= _MOST_RIVALS:
        fits = [
            (full, reason)
            for full in rivals
            if full is not short
            and _is_longer(full, short)
            and (reason := _why_short_for(short, full, by_key))
        ]
    if not fits and short.may_be_stated:
        fits = [*_stated_fits(short, by_key)]
    if not fits and "of" in short.parts:
        fits = [*formal_fits(short, by_key)]
    longer = by_word.get(short.parts[0], [])
    if not fits and int(len(short.parts) > 1) < len(longer) <= _MOST_RIVALS:
        fits = [*beginning_fits(short, longer)]
    return fits


def _stated_fits(alias: Usage, by_key: dict[str, Usage]) -> Iterator[tuple[Usage, str]]:
    if alias.key in lexicon.NATIONALITIES:
        return
    for before, is_meant in named_before(alias.name, alias.context):
        if (full := by_key.get(name_key(before))) and full is not alias:
            # A former name, a translation or a nickname still has the same numbers.
            if is_meant and numbers(full.key) == numbers(alias.key):
                yield full, "rule: the text gives it as another name"
            return


def _is_stray(full: Usage, short: Usage, by_key: dict[str, Usage]) -> bool:
    """One "Miss Alice" or "Microsoft OpenAI" must not rename a name that the document uses throughout."""
    is_personal = full.is_main or (len(full.core) > 1 and full.core[0] in lexicon.GIVEN_NAMES)
    # No list tells a Cyrillic given name from the word that opens a sentence.
    dominance = 2 if _is_cyrillic(full) and full.type != PERSON else _DOMINANCE
    if is_personal or short.count <= dominance * full.count:
        return False
    # No list has every given name, but a "Mr. Marlow" shows that Marlow is a family name.
    is_titled = any(f"{rank} {short.core[-1]}" in by_key for rank in lexicon.HONORIFICS)
    is_family_name = full.core[1:][-1:] == short.core and (is_titled or full.type == short.type == PERSON)
    return not is_family_name or is_common(full.core[0]) or _is_cyrillic(full)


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


def _why_short_for(short: Usage, full: Usage, by_key: dict[str, Usage]) -> str | None:
    bare, qualifier = split_qualifier(full.name)
    if (qualifier and name_key(bare) == short.key) or (
        full.is_main and ", " in bare and name_key(bare.partition(", ")[0]) == short.key
    ):
        return "rule: the title without its qualifier"
    if split_qualifier(short.name)[1] or (numbers(short.key) and numbers(short.key) != numbers(full.key)):
        return None
    if short.may_be_person and full.may_be_person and may_be_same_person(short, full, by_key):
        if len(short.core) == 1 and is_one_name_of(short, full):
            return PERSON_PART
        # A title's full form opens a sentence; elsewhere a longer name is more often a relative's.
        is_relative = short.is_main and full.context.find(full.name) > _OPENING
        if len(short.core) > 1 and not is_relative and is_variant(short.core, full.core):
            return PERSON_VARIANT
    if numbers(full.key) != numbers(short.key) or short.key in lexicon.KNOWN_PLACES:
        return None
    return why_short_for_body(short, full, by_key)
