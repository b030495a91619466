"""What one reply or refusal shows about a server."""

import re

from graphrag_assets.llm.errors import is_cut_off
from graphrag_assets.llm.openai.connection import Body, Response
from graphrag_assets.llm.openai.dialect import REASONING_ROOM, Dialect, refusing, without_max_items
from graphrag_assets.llm.replies.reasoning import has_unopened_reasoning, without_reasoning
from graphrag_assets.nlp.tokens import TokenCounter

_MOST_ROOM = 32_000
_OPTIONAL = ("temperature", "stream_options", "encoding_format", "prompt_cache_options")
_FORMAT_WORDS = ("response_format", "json_schema", "json_object", "schema", "structured output", "grammar")
_BAD_SCHEMA = re.compile("invalid (json )?schema|keyword|too complex|too many states")
_UNSUPPORTED = re.compile("not support|n't support|unsupported|not implemented|not allowed|not permitted")
_OVER = re.compile("too large|at most|less than|exceed|maximum|range|<=| > ")


def lesson_of_reply(response: Response, prompt: str, counter: TokenCounter) -> Dialect:
    reasoned = response.reasoning_tokens
    # Blanks that run on are few tokens to us, and many to the server.
    if not reasoned and not response.content[-200:].isspace():
        # The margin is for a tokenizer that differs from ours.
        shown = 1.5 * counter.count(without_reasoning(response.content, prompt)) + 100
        reasoned = max(0, int((response.completion_tokens or 0) - shown))
    return Dialect(
        answered=True,
        # Reasoning that was cut off may have been a loop, so it is no measure for other jobs.
        reasoning_room=_room_for(min(reasoned, 1) if is_cut_off(response) else reasoned),
        unopened_reasoning=has_unopened_reasoning(response.content, prompt),
        writes_cache=response.cache_write_tokens > 0,
    )


def _room_for(reasoning_tokens: int) -> int:
    """Twice what was seen, as it varies from job to job, and in round steps, so that it seldom changes."""
    return min(-(-2 * reasoning_tokens // REASONING_ROOM) * REASONING_ROOM, _MOST_ROOM)


def stated_limit(error: str, least: int, sent: int) -> int | None:
    """The limit that an error message seems to give: its largest number below what was sent."""
    numbers = (int(number.replace(",", "")) for number in re.findall(r"\b\d[\d,]{0,9}\b", error))
    return max((number for number in numbers if least <= number < sent), default=None)


def lesson_of_refusal(sent: Body, response: Response) -> Dialect | None:
    """The smallest change that this refusal of `sent` asks for, if it names one."""
    error = response.error.lower()
    if response.status >= 500 and not _UNSUPPORTED.search(error):
        return None
    for name in _OPTIONAL:
        if name in sent and (name in error or (name == "encoding_format" and "base64" in error)):
            return refusing(name)
    cap_name = "max_tokens" if "max_tokens" in sent else "max_completion_tokens"
    if cap_name in sent and re.search("max_(completion_|output_|new_)?tokens", error):
        if _OVER.search(error):
            limit = stated_limit(error, 1000, sent[cap_name])
            return Dialect(largest_cap=limit) if limit else None
        if cap_name == "max_tokens":
            return refusing(cap_name)
    return _format_lesson(sent["response_format"], error) if "response_format" in sent else None


def _format_lesson(sent: Body, error: str) -> Dialect | None:
    schema = sent.get("json_schema", {})
    if schema != without_max_items(schema) and (re.search("max_?items", error) or _BAD_SCHEMA.search(error)):
        return refusing("maxItems")
    if "strict" in schema and re.search(r"\bstrict\b", error):
        return refusing("strict")
    return refusing(sent["type"]) if any(word in error for word in _FORMAT_WORDS) else None
