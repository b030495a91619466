"""Which of a document's names an acronym stands for."""

import re
from collections.abc import Iterator, Sequence

from graphrag_assets.graph.extraction.local.concept_use import CONCEPT
from graphrag_assets.graph.resolution.usages import PERSON, UNTYPED, Usage
from graphrag_assets.nlp.lexicon import HEADS, KNOWN_PLACES

ACRONYM = "rule: acronym"
# With more names than this in a document, only initials lead to an acronym's full form.
_MOST_SEARCHED = 2000
_GLOSS = re.compile(r"(?:,? or|,|\s?[–—-]+) ?[\"“]?$")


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
                yield full, ACRONYM
                return
    _, bracket, after = context.partition(f"{short.name} (")
    for full in searched if bracket else ():
        if after.startswith(f"{full.name})") and _may_stand_for(short, full):
            yield full, ACRONYM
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
