"""Words that turn a sentence into its opposite, though all its other words stay."""

import re
from collections.abc import Set

from graphrag_assets.nlp.terms import terms

_DENIAL = re.compile(
    r"\b(?:no|not|never|none|nor|without|cannot|nicht|nie|kein(?:e[mnrs]?)?|ohne|pas|jamais|nunca|não|не)\b"
    r"|n['’]t\b|[不没未]",
    re.IGNORECASE,
)
_POLES = [
    (frozenset(terms(one)), frozenset(terms(other)))
    for one, other in (
        (
            "rise rose risen increase grow grew grown gain raise climb high higher steigt stieg gestiegen",
            "fall fell fallen decrease decline drop shrink shrank reduce low lower sinkt sank gesunken",
        ),
        (
            "good better best great excellent love improve happy satisfied positive gut",
            "bad worse worst poor terrible hate dislike worsen unhappy dissatisfied negative schlecht",
        ),
        ("fast faster quick quickly early schnell", "slow slower slowly late langsam"),
        ("cheap cheaper affordable günstig billig", "expensive costly teuer"),
        ("easy easier simple einfach", "hard harder difficult schwierig"),
        ("strong stronger", "weak weaker"),
        ("win profit succeed success", "lose lost loss fail failure"),
        ("accept approve support agree allow enable", "reject oppose disagree deny forbid disable"),
    )
]


def is_denied(text: str) -> bool:
    return bool(_DENIAL.search(text))


def are_opposed(one: Set[str], other: Set[str]) -> bool:
    """Whether one sentence's terms have a word such as "rose" where the other's have "fell"."""
    ours, theirs = one - other, other - one
    return any((ours & up and theirs & down) or (ours & down and theirs & up) for up, down in _POLES)
