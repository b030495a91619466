"""Noticing a server that cuts a prompt to the size of its context, and does not say so."""

import asyncio
from collections.abc import Awaitable, Callable

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.account import Account
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.openai.capabilities import Capabilities
from graphrag_assets.llm.openai.connection import Response
from graphrag_assets.llm.request import ModelRequest
from graphrag_assets.nlp.tokens import ESTIMATE

_PADDING_WORDS = 200


class TruncationCheck:
    def __init__(
        self,
        model: str,
        account: Account,
        send: Callable[[ModelRequest], Awaitable[tuple[Response, Usage, GraphRAGError | None]]],
        capabilities: Callable[[], Capabilities],
        learn: Callable[[Capabilities], None],
    ) -> None:
        self._model, self._account = model, account
        self._send, self._capabilities, self._learn = send, capabilities, learn
        self._measuring = asyncio.Lock()

    async def check(self, request: ModelRequest, response: Response) -> None:
        sent, read = request.text_tokens, response.prompt_tokens
        if not (request.cap and read):
            return
        sure, likely = (0.45, 0.6) if self._account.counter.name == ESTIMATE else (0.65, 0.8)
        # Tokenizers differ too, so a smaller shortfall proves nothing. A context's size is a round number.
        is_round = read > 900 and any((read + 8) % step <= 16 for step in (1000, 1024))
        suspect = read < (0.98 if is_round else likely) * sent - 50
        if read < sure * sent - 50 or (suspect and not await self._reads_more(request, read)):
            raise self._account.halt(
                f"{self._model} read only {read:,} of a prompt's {sent:,} tokens: the server's context is "
                "too small, and it drops text. Raise its length, or lower chunk_size and context_tokens."
            )

    async def _reads_more(self, request: ModelRequest, read: int) -> bool:
        """Whether the server's count grows with the prompt. If it refuses aloud, it drops nothing."""
        async with self._measuring:
            if read >= self._capabilities().reads_whole:
                first, *rest = request.body["messages"]
                words = max(_PADDING_WORDS, read // 4)
                messages = [first | {"content": "and " * words + first["content"]}, *rest]
                body = request.body | {"messages": messages, "cap": 16}
                padded = ModelRequest(body, request.text_tokens + words, request.schema_tokens, headroom=None)
                more = (await self._send(padded))[0].prompt_tokens
                if more and more < read + words // 2:
                    return False
                self._learn(Capabilities(reads_whole=read + words // 2 if more else 0))
            return True
