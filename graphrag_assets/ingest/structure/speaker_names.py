"""One name for each speaker of a transcript, however its labels write it."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby

from graphrag_assets.nlp.lexicon import GIVEN_NAMES, HONORIFICS, OFFICES, is_common

_TITLES = HONORIFICS | OFFICES


def speaker_names(labels: Sequence[str], roles: Collection[str]) -> dict[str, str]:
    """The name to show for each label, by its folded case. `labels` are in the order of their turns.

    It is the commonest spelling. `ANA` becomes `ANA BERG`, if she is the only one whom it can mean.
    """
    spellings = {name.casefold(): name for name, _ in Counter(labels).most_common()[::-1]}
    order = [key for key, _ in groupby(label.casefold() for label in labels)]
    # Two labels that answer each other are two people.
    exchanges = {frozenset((a, b)) for a, b, c in zip(order, order[1:], order[2:], strict=False) if a == c}
    parts = {key: _without_titles(key) for key in spellings}
    full_names: dict[str, set[str]] = {}
    for key, name in parts.items():
        if _is_full_name(name, roles):
            for word in (name[0], name[-1]):
                full_names.setdefault(word, set()).add(key)
    titled = Counter(name[-1] for key, name in parts.items() if name and _has_title(key))
    first = {key: place for place, key in reversed(list(enumerate(order)))}
    last = {key: place for place, key in enumerate(order)}

    def meant(key: str) -> str:
        if len(parts[key]) != 1 or len(fitting := full_names.get(parts[key][0], set())) != 1:
            return key
        [word], [full] = parts[key], fitting
        # MR. BERG may be a relative, unless he is the only titled Berg and his label replaces the full one.
        if _has_title(key) and (titled[word] - _has_title(full) > 1 or last[full] > first[key]):
            return key
        is_other_title = _has_title(key) and _has_title(full) and key.split()[0] != full.split()[0]
        return key if is_other_title or frozenset((key, full)) in exchanges else full

    return {key: spellings[meant(key)] for key in spellings}


def _without_titles(key: str) -> list[str]:
    return [word for word in key.split() if word.rstrip(".") not in _TITLES]


def _has_title(key: str) -> bool:
    return len(_without_titles(key)) < len(key.split())


def _is_full_name(name: Sequence[str], roles: Collection[str]) -> bool:
    """Not `Customer Service`, `Ana 2` or `Ana's Mother`."""
    if len(name) < 2 or any(word in roles or word.isdigit() or word.endswith(("'s", "’s")) for word in name):
        return False
    return name[0] in GIVEN_NAMES or not any(map(is_common, name))
