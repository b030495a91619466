"""One request to a model, before it is put in a server's capabilities."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from graphrag_assets.llm.openai.connection import Body


@dataclass(frozen=True)
class ModelRequest:
    body: Body
    """As `Capabilities.body` takes it."""
    text_tokens: int
    schema_tokens: int = 0
    attempts: int | None = None
    on_text: Callable[[str], None] | None = None
    headroom: int | None = 0
    """How much of the cap is for reasoning. None: the cap is to be sent as it is."""
    time_outs: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.text_tokens + self.schema_tokens

    @property
    def cap(self) -> int:
        return int(self.body.get("cap", 0))


def emptied(request: ModelRequest) -> ModelRequest:
    """The same request with next to no text."""
    if "input" in request.body:
        return ModelRequest(request.body | {"input": ["test"]}, 1)
    messages = [{"role": "user", "content": "There is no text. Reply with the shortest JSON that you can."}]
    return replace(request, body=request.body | {"messages": messages}, text_tokens=16, on_text=None)
