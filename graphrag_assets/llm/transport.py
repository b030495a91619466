"""A client's connections, and where its permits come from."""

import asyncio
from collections.abc import Callable

from graphrag_assets.llm.limiter import CallResult, Limiter, Limits
from graphrag_assets.llm.openai.connection import Body, Connection, Response
from graphrag_assets.llm.openai.endpoint import Endpoint


class Transport:
    """This process's own connections and limiters."""

    def __init__(self) -> None:
        self._connections: dict[Endpoint, Connection] = {}
        self._limiters: dict[str, Limiter] = {}

    async def acquire(self, quota: str, tokens: int, limits: Limits) -> str:
        return await self._limiters.setdefault(quota, Limiter()).acquire(tokens, limits)

    async def release(self, quota: str, permit: str, outcome: CallResult) -> None:
        await self._limiters[quota].release(permit, outcome)

    async def renew(self, endpoint: Endpoint) -> Endpoint:
        return await asyncio.to_thread(endpoint.renewed)

    async def post(
        self, endpoint: Endpoint, body: Body, seconds: float, on_text: Callable[[str], None] | None
    ) -> Response:
        if endpoint not in self._connections:
            self._connections[endpoint] = Connection(endpoint)
        return await self._connections[endpoint].post(body, seconds, on_text)

    async def close(self) -> None:
        while self._connections:
            await self._connections.popitem()[1].close()
