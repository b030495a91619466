"""Users' text in the evaluation's prompts."""

import re

from graphrag_assets.query.records import defused

_OUR_TAGS = re.compile(r"<(?=/?(?:first|second|passage)>)", re.IGNORECASE)


def quoted(text: str) -> str:
    """With a space in whatever would pass for one of the prompt's tags."""
    return _OUR_TAGS.sub("< ", defused(text))
