"""The local method's relationships: which names of a sentence to pair, and what is said between them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from graphrag_assets.graph.extraction.local.names import Name
from graphrag_assets.nlp.lexicon import NATIONALITIES
from graphrag_assets.nlp.sentences import one_line

RELATED = "related to"
# A name is paired with the sentence's subject and with this many names after it, so a list stays linear.
_REACH = 4
_TYPED, _NEIGHBOURS, _DISTANT, _ADJECTIVE = 8.0, 4.0, 2.0, 1.0

_ROLE = (
    "son|daughter|father|mother|wife|husband|brother|sister|widow|grandson|granddaughter|nephew|niece|member|"
    "founder|co-founder|president|director|leader|head|captain|commander|chairman|CEO|CTO|mayor|governor|"
    "king|queen|capital|part|subsidiary|tributary|suburb|author|owner|editor|student|professor"
)
_VERB = (
    "founded|co-founded|acquired|bought|married|joined|led|commanded|wrote|directed|built|designed|owns|"
    "defeated|succeeded|hired|visited|reached|discovered|attended|created|runs|leads|met|won|left|funded"
)
_PASSIVE = (
    "(?:directed|written|produced|founded|composed|published|owned|operated|designed|built|led|commanded|"
    "created|developed|acquired|recorded|performed|succeeded|funded) by|(?:born|died|buried|located|based|"
    "headquartered) (?:in|at)|married to|named after|educated at|(?:studied|worked|works|taught) (?:at|for)|"
    "(?:lived|lives) in|(?:moved|sailed) to|played for|starring"
)
_ASIDE = r"(?: ?\([^()]*\))?"
_ADVERB = r"(?:(?:also|later|then|first) )?"
# The whole of the words between two names.
_BETWEEN = re.compile(
    rf"{_ASIDE},? (?:(?:who|which) )?{_ADVERB}(?:(?:is|was|are|were|has|had) )?{_ADVERB}"
    rf"(?:(?P<verb>{_VERB}|{_PASSIVE})|(?:(?:an?|the) )?"
    r"(?:(?:\w+est|first|second|third|only|younger|elder) )?"
    rf"(?P<role>(?:{_ROLE}) (?:of|at))) (?:the )?"
)
# The last words before a name, in a sentence that defines its subject.
_PREDICATE = re.compile(rf"\b(?P<verb>{_PASSIVE}) (?:the )?$")
_COPULA = re.compile(rf"[\"” ]{{0,2}}{_ASIDE} ?(?:is|was) ")
_NEW_CLAUSE = re.compile(r"\b(?:not|never|no|who|whose|which|that|where|when|while|but|if|of|on|from|to)\b|;")
_DOUBT = re.compile(r"(?i)\b(?:if|whether|denie[sd]|never|not|false|rumou?r\w*)\b")
_OBJECT_OF = re.compile(r"\b(?:of|in|at|by|from|to|with|for|on|near) (?:the )?$")


@dataclass(frozen=True)
class Relation:
    source: Name
    target: Name
    type: str
    strength: float


def relations(text: str, start: int, end: int, names: Sequence[Name]) -> Iterator[Relation]:
    """The pairs of one sentence. Its first name is taken for its subject."""
    is_asserted = text[end - 1] != "?" and not _DOUBT.search(text, start, end)
    # A nationality describes a word nearby; tied to every name, it would be the hub of the graph.
    adjectives = [name for name in names[1:] if name.text.lower() in NATIONALITIES]
    others = [name for name in names if name not in adjectives] if adjectives else names
    for adjective in adjectives:
        yield Relation(names[0], adjective, RELATED, _ADJECTIVE)
    for index, source in enumerate(others):
        for distance, target in enumerate(others[index + 1 : index + 1 + _REACH if index else None]):
            kind = None
            if is_asserted and target.start - source.end < 240:
                if distance == 0:
                    kind = _stated_between(text, source, target)
                if index == 0 and not kind:
                    kind = _stated_of_subject(text, start, source, target)
            strength = _TYPED if kind else _DISTANT if distance else _NEIGHBOURS
            yield Relation(source, target, kind or RELATED, strength)


def concept_relations(concepts: Sequence[tuple[Name, bool]], names: Sequence[Name]) -> Iterator[Relation]:
    """Each concept of a sentence, given with whether it is central, and its nearest names or central ones.

    A concept in passing gets one tie, so that it joins a community and does not shape it.
    """
    anchors = [name for name in names if name.text.lower() not in NATIONALITIES]
    anchors += [concept for concept, is_central in concepts if is_central]
    for concept, is_central in concepts:
        others = [anchor for anchor in anchors if anchor.text != concept.text]
        others.sort(key=lambda anchor: abs(anchor.start - concept.start))
        for anchor in others[: 2 if is_central else 1]:
            first, second = sorted((concept, anchor), key=lambda name: name.start)
            yield Relation(first, second, RELATED, _DISTANT)


def _spaced(text: str) -> str:
    return one_line(f"<{text}>")[1:-1]


def _stated_between(text: str, source: Name, target: Name) -> str | None:
    match = _BETWEEN.fullmatch(_spaced(text[source.end : target.start]))
    # In "the mayor of Oslo married Anna's son", neither name is an end of "married".
    if (
        not match
        or _is_owner(text, target)
        or _OBJECT_OF.search(text, max(0, source.start - 10), source.start)
    ):
        return None
    return match["verb"] or match["role"]


def _stated_of_subject(text: str, start: int, subject: Name, target: Name) -> str | None:
    """As in "Night Tide is a 1961 American film directed by Curtis Harrington"."""
    copula = _COPULA.match(text, subject.end)
    if subject.start - start > 4 or not copula or _is_owner(text, target):
        return None
    between = _spaced(text[copula.end() : target.start])
    match = _PREDICATE.search(between)
    return match["verb"] if match and not _NEW_CLAUSE.search(between, 0, match.start()) else None


def _is_owner(text: str, name: Name) -> bool:
    return text.startswith(("'s", "’s", "-", " 's"), name.end) or name.text.lower() in NATIONALITIES
