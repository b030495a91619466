"""The socket, and uvicorn on it. uvicorn sets no limit on a request's headers, or on open connections."""

import asyncio
import errno
import socket
import time
from functools import partial
from pathlib import Path
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from graphrag_assets.errors import GraphRAGError, UsageError

GRACE_SECONDS = 20
"""What requests in progress get after SIGTERM. Kubernetes waits 30."""
_HEADER_SECONDS = 10
_HEADER_BYTES = 2**16
_MOST_CONNECTIONS = 2048
_FIRST_SECONDS = 0.25
"""What a connection gets to send its request, before it must make way for another."""


class Listener(socket.socket):
    """Caps the connections as they are accepted, because asyncio takes all that wait in one go."""

    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        self.most = _MOST_CONNECTIONS
        self.starting = 0
        """Accepted connections that have no protocol yet."""
        self.connections: set[_Connection] = set()
        self.waiting: dict[_Connection, float] = {}
        """Those that have no whole request to answer, and since when, the longest waiting first."""

    def accept(self) -> tuple[socket.socket, Any]:
        if self.starting + len(self.connections) < self.most:
            accepted = super().accept()
            self.starting += 1
            return accepted
        longest, since = next(iter(self.waiting.items()), (None, 0))
        if longest and time.monotonic() > since + _FIRST_SECONDS:
            # So connections that send nothing cannot lock out the callers that do.
            longest.transport.abort()
        elif not (longest or self.starting):
            super().accept()[0].close()
        # asyncio calls again in its next turn.
        raise BlockingIOError


class _Connection(HttpToolsProtocol):
    def __init__(self, listener: Listener, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._listener = listener
        self._timeout: asyncio.TimerHandle | None = None
        self._header_bytes: int | None = None
        """So far, while a request's headers arrive."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._listener.starting -= 1
        self._listener.connections.add(self)
        self._listener.waiting[self] = time.monotonic()
        self._start_timeout()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._listener.connections.discard(self)
        self._listener.waiting.pop(self, None)
        self._stop_timeout()

    def data_received(self, data: bytes) -> None:
        # Any byte ends uvicorn's own timeout for an idle connection.
        if self.cycle and self.cycle.response_complete:
            self._start_timeout()
        super().data_received(data)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > _HEADER_BYTES:
                self.transport.abort()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_bytes = 0

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        self._stop_timeout()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if not self.cycle.response_complete:
            self._listener.waiting.pop(self, None)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.cycle.response_complete and self in self._listener.connections:
            self._listener.waiting.setdefault(self, time.monotonic())

    def _start_timeout(self) -> None:
        self._timeout = self._timeout or self.loop.call_later(_HEADER_SECONDS, self.transport.abort)

    def _stop_timeout(self) -> None:
        if self._timeout:
            self._timeout.cancel()
        self._timeout = None


def listen(host: str, port: int) -> Listener:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return Listener(socket.create_server((host, port), family=family, backlog=2048))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise GraphRAGError(f"Port {port} is taken on {host}. Pass another --port.") from None
        raise UsageError(f"Cannot listen on {host}, port {port}: {error}. Check --host and --port.") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def http_server(app: ASGIApp, listener: Listener) -> uvicorn.Server:
    """Run it on that listener."""
    import resource  # Here, so that Windows gets as far as the message that it is not supported.

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if files != resource.RLIM_INFINITY:
        # The other half is for the store's files and the model's connections.
        listener.most = min(listener.most, (files - len(list(Path("/dev/fd").iterdir()))) // 2)
    config = uvicorn.Config(
        app,
        # The other loop would become that of every thread.
        loop="asyncio",
        http=cast(type[asyncio.Protocol], partial(_Connection, listener)),
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        # Longer than a proxy keeps an idle connection, or it may send a request into one that is closing.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    return uvicorn.Server(config)
