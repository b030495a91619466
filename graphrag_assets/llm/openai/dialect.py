"""What has been learnt about one model at one endpoint: one small value, which can be kept and merged."""

from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from graphrag_assets.llm.openai.connection import Body

REASONING_ROOM = 4000


class Dialect(BaseModel):
    """Every field only ever grows stricter, so what two clients learnt merges in any order."""

    model_config = ConfigDict(frozen=True)

    refused: frozenset[str] = frozenset()
    """Parameters, reply formats and schema keywords that the server does not take."""
    answered: bool = False
    """The model has replied, so it is known whether it reasons."""
    reasoning_room: int = 0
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

    def merged(self, other: "Dialect") -> "Dialect":
        fields: dict[str, Any] = {"refused": self.refused | other.refused}
        for name, field in Dialect.model_fields.items():
            if name not in fields:
                known = [value for value in (getattr(self, name), getattr(other, name)) if value is not None]
                fields[name] = min(known, default=None) if field.default is None else max(known)
        return Dialect(**fields)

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


Dialects = dict[str, Dialect]
"""By endpoint and model."""
_DIALECTS = TypeAdapter(Dialects)


def dump_dialects(dialects: Dialects) -> Any:
    return _DIALECTS.dump_python(dialects, mode="json", exclude_defaults=True)


def load_dialects(kept: object) -> Dialects:
    try:
        return _DIALECTS.validate_python(kept)
    except ValidationError:
        # It can all be learnt again.
        return {}


def refusing(*names: str) -> Dialect:
    return Dialect(refused=frozenset(names))


def without_max_items(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: without_max_items(value) for key, value in node.items() if key != "maxItems"}
    return [without_max_items(item) for item in node] if isinstance(node, list) else node
