"""The request parameters that one server takes, learnt from its refusals."""

from typing import Any

from graphrag_assets.llm.endpoint import Body

_FORMAT_WORDS = ("response_format", "json_schema", "json_object", "schema", "structured output", "grammar")


class Dialect:
    def __init__(self) -> None:
        # Ollama would ignore the newer name in silence, whereas OpenAI refuses the older one aloud.
        self._cap_name = "max_tokens"
        self._formats = ["json_schema", "json_object", None]
        self._dropped: set[str] = set()

    def body(self, request: Body) -> Body:
        """Our request, with its `cap` and `schema` turned into the parameters that this server wants."""
        body = {
            name: value for name, value in request.items() if name not in self._dropped and value is not None
        }
        if cap := body.pop("cap", None):
            body[self._cap_name] = cap
        schema: dict[str, Any] | None = body.pop("schema", None)
        if schema and self._formats[0] == "json_schema":
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif schema and self._formats[0]:
            body["response_format"] = {"type": "json_object"}
        return body

    def adapt(self, sent: Body, error: str) -> bool:
        """Learn from a refusal of `sent`. True if the request is worth sending again."""
        error = error.lower()
        for name in ("temperature", "stream_options", "encoding_format"):
            if name in sent and name in error:
                self._dropped.add(name)
                return True
        if "max_tokens" in sent and "max_tokens" in error and "too large" not in error:
            self._cap_name = "max_completion_tokens"
            return True
        if "response_format" in sent and any(word in error for word in _FORMAT_WORDS):
            if self._formats[0] == sent["response_format"]["type"]:
                self._formats.pop(0)
            return True
        return False
