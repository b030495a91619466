"""What a model at an endpoint can do, and how its replies and refusals show that."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from graphrag_assets.llm.errors import is_cut_off
from graphrag_assets.llm.openai.connection import Body, Response
from graphrag_assets.llm.replies.reasoning import has_unopened_reasoning, without_reasoning
from graphrag_assets.nlp.tokens import TokenCounter

STATE_KEY = "dialects"
"""The name under which a collection's `state.json` holds them."""
_STORED_HEADROOM = "reasoning_room"
REASONING_HEADROOM = 4000
"""The step in which output caps grow for a model that reasons."""
# Budgets and quotas are charged the cap, so one long reply must not raise it without end.
_MOST_HEADROOM = 32_000
_OPTIONAL = ("temperature", "stream_options", "encoding_format", "prompt_cache_options")
_FORMAT_WORDS = ("response_format", "json_schema", "json_object", "schema", "structured output", "grammar")
_BAD_SCHEMA = re.compile("invalid (json )?schema|keyword|too complex|too many states")
_UNSUPPORTED = re.compile("not support|n't support|unsupported|not implemented|not allowed|not permitted")
_OVER = re.compile("too large|at most|less than|exceed|maximum|range|<=| > ")


class Capabilities(BaseModel):
    """What is known of one model at one endpoint. Fields only grow stricter, so two merge in any order."""

    model_config = ConfigDict(frozen=True, validate_by_name=True)

    refused: frozenset[str] = frozenset()
    """Parameters, reply formats and schema keywords that the server does not take."""
    answered: bool = False
    """The model has replied, so it is known whether it reasons."""
    reasoning_headroom: int = Field(
        default=0, validation_alias=_STORED_HEADROOM, serialization_alias=_STORED_HEADROOM
    )
    """Tokens added to each output cap."""
    unopened_reasoning: bool = False
    """Its reasoning has a closing tag and no opening one."""
    writes_cache: bool = False
    slow: bool = False
    """Replies are streamed, which shows that the server is still writing."""
    reads_whole: int = 0
    """Prompts of up to so many tokens are known not to be cut."""
    largest_cap: int | None = None
    probed: bool = False
    """The embedding limits below have been tried."""
    input_tokens: int | None = None
    batch_inputs: int | None = None
    batch_tokens: int | None = None

    def merged(self, other: "Capabilities") -> "Capabilities":
        fields: dict[str, Any] = {"refused": self.refused | other.refused}
        for name, field in Capabilities.model_fields.items():
            if name not in fields:
                known = [value for value in (getattr(self, name), getattr(other, name)) if value is not None]
                fields[name] = min(known, default=None) if field.default is None else max(known)
        return Capabilities(**fields)

    def body(self, request: Body) -> Body:
        """Our request, with its `cap` and `schema` turned into the parameters that this server wants."""
        if self.writes_cache:
            # No prompt is sent twice, so a cache write would be paid for and never read.
            request = request | {"prompt_cache_options": {"mode": "explicit"}}
        if request.get("stream") and "stream" not in self.refused:
            request = request | {"stream_options": {"include_usage": True}}
        body = {name: value for name, value in request.items() if value is not None}
        body = {name: value for name, value in body.items() if name not in self.refused}
        if cap := body.pop("cap", None):
            # Ollama would ignore the newer name in silence, whereas OpenAI refuses the older one aloud.
            body["max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"] = cap
        schema: dict[str, Any] | None = body.pop("schema", None)
        if schema and "json_schema" not in self.refused:
            if "maxItems" in self.refused:
                schema = without_max_items(schema)
            if "strict" in self.refused:
                schema = {name: value for name, value in schema.items() if name != "strict"}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif schema and "json_object" not in self.refused:
            body["response_format"] = {"type": "json_object"}
        return body


ServerCapabilities = dict[str, Capabilities]
"""By endpoint and model."""
_BY_SERVER = TypeAdapter(ServerCapabilities)


def dump_capabilities(capabilities: ServerCapabilities) -> Any:
    return _BY_SERVER.dump_python(capabilities, mode="json", by_alias=True, exclude_defaults=True)


def load_capabilities(kept: object) -> ServerCapabilities:
    try:
        return _BY_SERVER.validate_python(kept)
    except ValidationError:
        # It can all be learnt again.
        return {}


def refusing(*names: str) -> Capabilities:
    return Capabilities(refused=frozenset(names))


def without_max_items(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: without_max_items(value) for key, value in node.items() if key != "maxItems"}
    return [without_max_items(item) for item in node] if isinstance(node, list) else node


def shown_by_reply(response: Response, prompt: str, counter: TokenCounter) -> Capabilities:
    reasoned, billed = response.reasoning_tokens, response.completion_tokens or 0
    # Blanks that run on are few tokens to us, and many to the server.
    if not reasoned and not response.content[-200:].isspace():
        text = without_reasoning(response.content, prompt)
        # Most replies need no counting: at three characters a token, their text explains the bill.
        if 3 * billed > len(text):
            # The margin is for a tokenizer that differs from ours.
            reasoned = max(0, int(billed - 1.5 * counter.count(text) - 100))
    return Capabilities(
        answered=True,
        # Reasoning that was cut off may have been a loop, so it is no measure for other jobs.
        reasoning_headroom=_headroom_for(min(reasoned, 1) if is_cut_off(response) else reasoned),
        unopened_reasoning=has_unopened_reasoning(response.content, prompt),
        writes_cache=response.cache_write_tokens > 0,
    )


def _headroom_for(reasoning_tokens: int) -> int:
    """Twice what was seen, as it varies from job to job, and in round steps, so that it seldom changes."""
    return min(-(-2 * reasoning_tokens // REASONING_HEADROOM) * REASONING_HEADROOM, _MOST_HEADROOM)


def stated_limit(error: str, least: int, sent: int) -> int | None:
    """The limit that an error message seems to give: its largest number below what was sent."""
    numbers = (int(number.replace(",", "")) for number in re.findall(r"\b\d[\d,]{0,9}\b", error))
    return max((number for number in numbers if least <= number < sent), default=None)


def shown_by_refusal(sent: Body, response: Response) -> Capabilities | None:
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
            return Capabilities(largest_cap=limit) if limit else None
        if cap_name == "max_tokens":
            return refusing(cap_name)
    return _refused_format(sent["response_format"], error) if "response_format" in sent else None


def _refused_format(sent: Body, error: str) -> Capabilities | None:
    schema = sent.get("json_schema", {})
    if schema != without_max_items(schema) and (re.search("max_?items", error) or _BAD_SCHEMA.search(error)):
        return refusing("maxItems")
    if "strict" in schema and re.search(r"\bstrict\b", error):
        return refusing("strict")
    return refusing(sent["type"]) if any(word in error for word in _FORMAT_WORDS) else None
