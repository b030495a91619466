"""What a sentence gives the local method: which of its names to pair, and how well it describes them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from graphrag_assets.nlp.extraction.finder import Name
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

_GOOD_LENGTH = 150
# What follows a name that is being defined, and one that an aside explains.
DEFINED = r"(?:,[^,.]{1,60},| ?\([^()]*\))? (?:is|was|are|were) (?:an?|the|one) "
_EXPLAINED = r"^, (?:an?|the|who is|[A-Z][a-z]+ [A-Z][a-z]+ (?:[A-Z][a-z]+ )?(?:of|at|for)) "
_CHATTER = r"(?i)\b(?:you know|i mean|i think|yeah|sort of|kind of)\b|\blike,"
_QUOTATIONS = r"“[^“”]*”|‘(?:[^‘’]|’\w)*’|»[^»«]*«|«[^«»]*»|\"[^\"]*\""
_PLEASANTRY = re.compile(
    r"(?i)(?:[^:]{1,40}:\s+)?(?:(?:and|great|ok|okay|so|well)[,.]? )*"
    r"(?:thanks|thank you|good (?:morning|afternoon|evening)|(?:best|kind) regards|welcome(?= to| back|[,.!])"
    r"|(?:hello|hi|hey)(?=(?: \w+){0,2}[,.!]))\b"
    r"|.*\b(?:next question|please go ahead|(?:ll|will|let me) (?:now )?(?:turn|hand) [a-z ]{2,16} over to)\b"
)
_LONGEST_PLEASANTRY = 100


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


def is_pleasantry(sentence: str) -> bool:
    """A greeting, thanks, or a handing over of the floor. It says nothing of those whom it names."""
    match = _PLEASANTRY.match(sentence) if len(sentence) <= _LONGEST_PLEASANTRY else None
    return match is not None and not sentence.lower().startswith("thanks to")


def sentence_score(name: pl.Expr, text: pl.Expr) -> pl.Expr:
    """Best is a whole statement of moderate length that opens with the name and says what it is."""
    parts = text.str.splitn(name, 2)
    after = parts.struct[1].fill_null("")
    is_named = parts.struct[1].is_not_null()
    is_speaker = after.str.starts_with(":")
    # Before a capital, the name is only the start of a longer one.
    is_named &= ~after.str.contains(r"^ \p{Lu}")
    position = parts.struct[0].str.len_chars()
    opens = is_named & (position < 5) & ~is_speaker
    is_defined = after.str.contains(f"^{DEFINED}") & (position < 30)
    length = text.str.len_chars().cast(pl.Float64)
    weighted = (
        (1, is_named & ~is_speaker),
        (1, opens),
        (2, is_defined),
        (2, is_defined & opens),
        (3, after.str.contains(_EXPLAINED)),
        (1, text.str.contains(r"[.。][’”«»]?$")),
        (-1, text.str.contains(r"[?？]")),
        (-1, text.str.contains(r"^(?:He|She|It|They|His|Her|Its) ")),
        (-3, text.str.contains(r"^\p{Ll}|^#")),
        (-3, text.str.replace_all(_QUOTATIONS, "").str.contains(r"[“”‘»«\"]|[^\w\s]’")),
        (-1, text.str.count_matches(_CHATTER)),
        (-1, (length / _GOOD_LENGTH).log().abs()),
    )
    return pl.sum_horizontal(weight * sign.cast(pl.Float64) for weight, sign in weighted)
