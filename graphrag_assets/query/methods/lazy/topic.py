"""What a broad question is about, without the words that ask who says it."""

import re

_SAYING = (
    r"(?:sa(?:y|id)|talk|sp(?:eak|oke)|discuss|mention|describ|shar(?=e\b|ed\b)|address|th(?:ink|ought)|believ"
    r"|fe(?:el|lt)|view|perceiv|cit|suggest|recommend|highlight|express|complain|argu|wr(?:ite|ote))(?:e|ed|ing)?"
)
_HOW_OFTEN = r"(?:(?:most |more )?(?:often|ever|[a-z]+ly) )?"
# A plural in lower case is a kind of speaker, and never a name.
_SPEAKERS = r"(?:(?:the|any|our|these) )?(?:[a-z-]+ )??(?:[a-z-]+s|people|staff)"
_ASKING = re.compile(
    rf"\b(?:[Dd]o|[Dd]id|[Hh]ave|[Ww]hich) {_SPEAKERS} {_HOW_OFTEN}{_SAYING}\b(?: (?:about|of|on)\b)?"
    rf"|\b{_HOW_OFTEN}(?:discussed|mentioned|described|cited|talked about)\b(?: by {_SPEAKERS}\b)?"
    rf"|\b[Aa]ccording to {_SPEAKERS}\b"
    r"|\b(?:any )?(?:discussions|conversations|mentions) (?:about|of|on|around)\b"
)


def topic_of(question: str) -> str:
    """For "What do customers say about delivery?", the answer is on delivery and seldom names customers."""
    return " ".join(_ASKING.sub(" ", question).split())
