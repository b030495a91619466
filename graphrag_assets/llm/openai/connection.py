"""One attempt at one call to an OpenAI-compatible server. Errors come back as values, without the key."""

import asyncio
import base64
import json
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.llm.openai.endpoint import Endpoint

Body = dict[str, Any]
Vectors = NDArray[np.float32]
_CONNECT_SECONDS = 5
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError)


@dataclass
class Response:
    status: int
    """0 when the server did not answer. An error inside a 200 gives its own."""
    headers: dict[str, str] = field(default_factory=dict)
    error: str = ""
    timed_out: bool = False
    seconds: float = 0
    content: str = ""
    finish_reason: str | None = None
    refusal: str | None = None
    vectors: Vectors | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    """With the reasoning, wherever the server counted that."""
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cap: int = 0
    """The output cap that the request had."""

    @property
    def is_billed(self) -> bool:
        return bool(not self.error or self.prompt_tokens or self.content)

    def has_vectors(self, count: int) -> bool:
        return (
            self.vectors is not None and len(self.vectors) == count and bool(np.isfinite(self.vectors).all())
        )


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        import httpx2
        import openai

        self._endpoint = endpoint
        # The limiter bounds the calls in flight, and the client retries, so neither happens here.
        limits = httpx2.Limits(max_connections=4096, keepalive_expiry=4)
        kind = openai.AsyncAzureOpenAI if endpoint.azure_version else openai.AsyncOpenAI
        self._client: openai.AsyncOpenAI = kind(
            **sdk_options(endpoint),
            timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAioHttpClient(limits=limits, verify=_tls_context()),
        )

    async def post(self, body: Body, seconds: float, on_text: Callable[[str], None]) -> Response:
        """Send an embedding or chat request, and wait `seconds` for the reply or for each piece of it."""
        import openai

        started, response = time.monotonic(), Response(0)

        def on_piece(text: str) -> None:
            limit.reschedule(asyncio.get_running_loop().time() + seconds)
            if text:
                on_text(text)

        try:
            async with asyncio.timeout(seconds) as limit:
                await self._send(body, response, on_piece)
        except openai.APIStatusError as error:
            raw = error.response
            response = Response(
                raw.status_code, _wanted(raw.headers), describe_error(error.body) or "no message"
            )
        except _MISSHAPEN as error:
            response.status, response.error = 200, _not_openai(error)
        except Exception as error:  # The SDK, httpx2 and aiohttp each have their own for a broken connection.
            cause = error.__cause__ or error
            response.status, response.timed_out = 0, limit.expired()
            broken = str(cause) or type(cause).__name__
            response.error = f"timed out after {seconds:g} s" if response.timed_out else broken
        response.seconds = time.monotonic() - started
        response.error = response.error and redacted(response.error, self._endpoint)
        return response

    async def close(self) -> None:
        await self._client.close()

    async def _send(self, body: Body, response: Response, on_piece: Callable[[str], None]) -> None:
        import httpx2

        path = "/embeddings" if "input" in body else "/chat/completions"
        # The typed resources would rebuild every request and reply, at several times the CPU.
        raw: Any = await self._client.post(path, cast_to=httpx2.Response, body=body, stream="stream" in body)
        response.status, response.headers = raw.status_code, _wanted(raw.headers)
        try:
            if "event-stream" in raw.headers.get("content-type", ""):
                await _read_events(raw, response, on_piece)
            else:
                _read(json.loads(await raw.aread()), response)
        finally:
            await raw.aclose()
        if "input" in body and not response.error and not response.has_vectors(len(body["input"])):
            response.error = "its answer lacks a usable vector for each input"


@cache
def _tls_context() -> ssl.SSLContext:
    """One for the process, since loading the certificates takes 30 ms."""
    import httpx2

    return httpx2.create_ssl_context()


def sdk_options(endpoint: Endpoint) -> dict[str, Any]:
    url = endpoint.shown
    place = {"azure_endpoint": url, "api_version": endpoint.azure_version}
    credential = "azure_ad_token" if endpoint.azure_version and endpoint.has_token else "api_key"
    options = {credential: endpoint.key or "none", "default_query": _query(endpoint), "max_retries": 0}
    return options | (place if endpoint.azure_version else {"base_url": url})


def redacted(said: str, endpoint: Endpoint) -> str:
    """What a server said, as one short line without the key."""
    values = [value for name, value in _query(endpoint).items() if name != "api-version"]
    for secret in (endpoint.key, *values):
        said = said.replace(secret, "[API key]") if len(secret) >= 8 else said
    return " ".join(said.split())[:400]


def response_of(row: Body, endpoint: Endpoint) -> Response:
    """A line of a batch's output file or error file."""
    response = Response(200)
    try:
        answer = row.get("response") or {}
        response.status, payload = int(answer.get("status_code") or 200), answer.get("body")
        if payload and response.status < 400:
            _read(payload, response)
        else:
            error = (
                (payload.get("error") if isinstance(payload, dict) else None) or row.get("error") or payload
            )
            response.error = describe_error(error) or "no message"
            response.status = response.status if answer else _status_of(error) or 200
    except _MISSHAPEN as error:
        response.status, response.error = 200, _not_openai(error)
    response.error = response.error and redacted(response.error, endpoint)
    return response


def _query(endpoint: Endpoint) -> dict[str, str]:
    return dict(parse_qsl(endpoint.url.partition("?")[2], keep_blank_values=True))


def _not_openai(error: Exception) -> str:
    return f"its answer is not an OpenAI response: {type(error).__name__}"


async def _read_events(raw: Any, response: Response, on_piece: Callable[[str], None]) -> None:
    async for line in raw.aiter_lines():
        if line.startswith("data:") and (data := line[5:].strip()) not in ("", "[DONE]"):
            known = len(response.content)
            _read(json.loads(data), response, part="delta")
            on_piece(response.content[known:])
    if response.finish_reason is None and not response.error:
        response.error = "the stream ended before the reply did"


def _read(payload: Body, response: Response, part: str = "message") -> None:
    _read_usage(payload.get("usage") or {}, response)
    if error := payload.get("error") or (payload.get("choices") or [{}])[0].get("error"):
        response.error, response.status = describe_error(error), _status_of(error) or response.status
        return
    if "data" in payload:
        rows = sorted(payload["data"], key=lambda row: row.get("index", 0))
        response.vectors = np.stack([_vector(row["embedding"]) for row in rows])
    elif part == "message" or payload.get("choices"):
        choice = payload["choices"][0]
        message = choice.get(part) or {}
        content = message.get("content") or ""
        response.content += (
            content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
        )
        response.refusal = message.get("refusal") or response.refusal
        response.finish_reason = choice.get("finish_reason") or response.finish_reason
        # LiteLLM says "stop" for "error" and for reasons unknown to it, and keeps the true one here.
        native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
        if native and response.finish_reason == "stop":
            response.finish_reason = native
        if thought := message.get("reasoning_content") or message.get("reasoning"):
            # A guess, until the usage says.
            counted = (payload.get("usage") or {}).get("completion_tokens_details") or {}
            response.reasoning_tokens += 0 if counted.get("reasoning_tokens") else len(str(thought).split())


def _read_usage(usage: Body, response: Response) -> None:
    if not usage:
        return
    sent, received = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    # Some servers bill reasoning that shows only in the total.
    unlisted = max(0, (usage.get("total_tokens") or 0) - sent - received) if sent else 0
    response.prompt_tokens = sent or response.prompt_tokens
    response.completion_tokens = received + unlisted or response.completion_tokens
    listed = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    response.reasoning_tokens = listed or unlisted or response.reasoning_tokens
    details = usage.get("prompt_tokens_details") or {}
    response.cached_tokens = details.get("cached_tokens") or 0
    response.cache_write_tokens = (
        details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0
    )


def _status_of(error: object) -> int | None:
    """Of an error that a gateway put inside a 200."""
    fields = error if isinstance(error, dict) else {}
    for name in ("code", "status", "status_code"):
        if (code := str(fields.get(name))).isdecimal() and 400 <= int(code) < 600:
            return int(code)
    said = describe_error(error).lower().replace("_", " ")
    return 429 if "rate limit" in said or "too many requests" in said else None


def _vector(embedding: str | list[float]) -> Vectors:
    if isinstance(embedding, str):
        return np.frombuffer(base64.b64decode(embedding), dtype="<f4")
    return np.asarray(embedding, dtype=np.float32)


def describe_error(error: object) -> str:
    if not isinstance(error, dict):
        return str(error or "")
    codes = dict.fromkeys(str(error[name]) for name in ("type", "code", "param") if error.get(name))
    message = str(error.get("message") or error.get("detail") or error)
    return f"[{', '.join(codes)}] {message}" if codes else message


def _wanted(headers: Mapping[str, str]) -> dict[str, str]:
    return {k.lower(): v for k, v in headers.items() if k.lower().startswith(("x-ratelimit-", "retry-after"))}
