"""What every request passes before it reaches a route: Host, Origin, token and the size of its body."""

import asyncio
import re
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphrag_assets.server.access import Access, Policy
from graphrag_assets.server.errors import ApiError, api_error, log
from graphrag_assets.server.limits import MAX_ATTACHED_BYTES, MAX_BODY_BYTES, MAX_CHAT_BYTES
from graphrag_assets.server.responses import error_response

# A browser cannot send a token for a page. These hold nothing of any index.
_PUBLIC, _PUBLIC_FOLDER = ("/", "/healthz", "/docs", "/openapi.json", "/favicon.ico"), "/static/"
_BODY_SECONDS = 30
_CHAT = "/v1/chat/completions"
# An image, a file or a recording, in base64 as JSON may escape it. Its start stays, and so does a short one.
_BASE64 = rb"(?:[A-Za-z0-9+/=]%s|\\/|\\u00(?:2[bBfF]|3[dD]))"
_ATTACHMENT = re.compile(
    rb'((?:;base64,|"(?:file_)?data": ?")%s{1000})%s++' % (_BASE64 % b"", _BASE64 % b"++")
)
_ATTACHMENT_START = 8000
"""More bytes than that start can have."""
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Reporter:
    """Adds the security headers, and logs a line for each request."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.monotonic(), "hung up"

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            return await self._app(scope, receive, sending)
        finally:
            if scope["path"] != "/healthz":
                # The query may hold a question, or a token that was put in the wrong place.
                path = scope["raw_path"].decode("latin-1")[:200]
                log.info(
                    "%s %s %s %.0f ms", scope["method"], path, status, 1000 * (time.monotonic() - started)
                )


class Guard:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app, self._policy = app, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, started = Request(scope, receive), False

        async def sending(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            request.state.access = self._admit(request.headers, scope["path"])
            body = [{"type": "http.request", "body": await _body_of(request), "more_body": False}]

            async def replay() -> Message:
                return body.pop() if body else await receive()

            await self._app(scope, replay, sending)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            # Only uvicorn cancels a request, when it stops, and it would log a traceback for each.
            if not started:
                stopping = ApiError(503, "server_stopping", "The server stopped before it had an answer.")
                await error_response(stopping)(scope, receive, send)
        except Exception as error:
            if started:
                raise
            await error_response(api_error(error))(scope, receive, send)

    def _admit(self, headers: Headers, path: str) -> Access:
        host = headers.get("host", "")
        self._policy.check_host(host)
        if "origin" in headers:
            self._policy.check_origin(headers["origin"], host)
        if path in _PUBLIC or path.startswith(_PUBLIC_FOLDER):
            return Access(frozenset())
        return self._policy.access(headers.get("authorization", ""))


async def _body_of(request: Request) -> bytes:
    """Counted as it comes, since a chunked body states no length. A chat's attachments are not kept."""
    is_chat = request.scope["path"] == _CHAT
    most_kept, most_sent = (MAX_CHAT_BYTES, MAX_ATTACHED_BYTES) if is_chat else (MAX_BODY_BYTES,) * 2
    told = f", or {most_sent:,} with its attachments" if is_chat else ""
    too_large = ApiError(
        413, "body_too_large", f"A request's body can have {most_kept:,} bytes at most{told}."
    )
    if int(request.headers.get("content-length", 0)) > most_sent:
        raise too_large
    body, sent = bytearray(), 0
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                start = max(0, len(body) - _ATTACHMENT_START)
                body += chunk
                sent += len(chunk)
                if is_chat:
                    body[start:] = _ATTACHMENT.sub(rb"\1", body[start:])
                if len(body) > most_kept or sent > most_sent:
                    raise too_large
    except TimeoutError:
        raise ApiError(408, "body_too_slow", f"The body did not arrive within {_BODY_SECONDS} s.") from None
    return bytes(body)
