"""How well a sentence of the source can stand as a description."""

import re

import polars as pl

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
