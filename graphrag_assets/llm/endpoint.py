"""One attempt at one call to an OpenAI-compatible server. Faults come back as values, without the key."""

import asyncio
import base64
import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.errors import UsageError
from graphrag_assets.settings import Settings

Body = dict[str, Any]
Vectors = NDArray[np.float32]
_OPENAI = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    key: str = field(repr=False)
    azure_version: str | None
    timeout: float

    @property
    def shown(self) -> str:
        """The URL without its query, which may hold a key."""
        return self.url.partition("?")[0]


def endpoint_for(settings: Settings, embeddings: bool = False) -> Endpoint:
    def variable(name: str) -> str:
        return os.environ.get(name, "").strip()

    url, key, azure = variable("OPENAI_BASE_URL"), variable("OPENAI_API_KEY"), settings.azure_api_version
    if azure:
        url, key = variable("AZURE_OPENAI_ENDPOINT") or url, variable("AZURE_OPENAI_API_KEY") or key
        if not url:
            raise UsageError("azure_api_version is set, but AZURE_OPENAI_ENDPOINT is not.")
    if embeddings and settings.embedding_base_url:
        url, key, azure = settings.embedding_base_url, variable("EMBEDDING_API_KEY") or key, None
    if not url and not key:
        raise UsageError("A model is named, but no endpoint. Set OPENAI_API_KEY, OPENAI_BASE_URL or both.")
    if url and not url.startswith(("http://", "https://")):
        raise UsageError("The endpoint's URL must start with http:// or https://. Check OPENAI_BASE_URL.")
    if "@" in url.partition("//")[2].partition("/")[0]:
        raise UsageError("The endpoint's URL holds a user name or password. Give the key as OPENAI_API_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError("The API key holds a character that no key has. Check OPENAI_API_KEY.")
    return Endpoint(url or _OPENAI, key, azure, settings.timeout)


@dataclass
class Response:
    status: int
    """0 when the server did not answer."""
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


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        import httpx2
        import openai

        self._endpoint = endpoint
        # The limiter bounds the calls in flight, and the client retries, so neither happens here.
        limits = httpx2.Limits(max_connections=4096, keepalive_expiry=4)
        options: dict[str, Any] = {
            "api_key": endpoint.key or "none",
            "max_retries": 0,
            "timeout": openai.Timeout(endpoint.timeout, connect=min(endpoint.timeout, 5)),
            "http_client": openai.DefaultAioHttpClient(limits=limits),
        }
        self._client: openai.AsyncOpenAI
        if endpoint.azure_version:
            self._client = openai.AsyncAzureOpenAI(
                azure_endpoint=endpoint.url, api_version=endpoint.azure_version, **options
            )
        else:
            self._client = openai.AsyncOpenAI(base_url=endpoint.url, **options)

    async def post(self, body: Body, on_text: Callable[[str], None] | None = None) -> Response:
        """Send an embedding or chat request. A streamed reply goes to `on_text` as it arrives."""
        import openai

        started = time.monotonic()
        try:
            async with asyncio.timeout(self._endpoint.timeout):
                response = await self._send(body, on_text)
        except openai.APIStatusError as error:
            raw = error.response
            response = Response(raw.status_code, _wanted(raw.headers), _describe(error.body) or "no message")
        except TimeoutError:
            response = Response(0, error=f"timed out after {self._endpoint.timeout:g} s", timed_out=True)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            response = Response(200, error=f"its answer is not an OpenAI response: {type(error).__name__}")
        except Exception as error:  # The SDK, httpx2 and aiohttp each have their own for a broken connection.
            cause = error.__cause__ or error
            timed_out = isinstance(error, openai.APITimeoutError)
            response = Response(0, error=str(cause) or type(cause).__name__, timed_out=timed_out)
        response.seconds = time.monotonic() - started
        if len(self._endpoint.key) >= 8:
            response.error = response.error.replace(self._endpoint.key, "[API key]")
        response.error = " ".join(response.error.split())[:400]
        return response

    async def close(self) -> None:
        await self._client.close()

    async def _send(self, body: Body, on_text: Callable[[str], None] | None) -> Response:
        import httpx2

        path = "/embeddings" if "input" in body else "/chat/completions"
        # The typed resources would rebuild every request and reply, at several times the CPU.
        raw: Any = await self._client.post(path, cast_to=httpx2.Response, body=body, stream=bool(on_text))
        response = Response(raw.status_code, _wanted(raw.headers))
        try:
            if on_text and "event-stream" in raw.headers.get("content-type", ""):
                await _read_events(raw, response, on_text)
            else:
                _read(json.loads(await raw.aread()), response)
                if on_text:
                    on_text(response.content)
        finally:
            await raw.aclose()
        if "input" in body and not response.error and not _one_vector_each(response, body):
            response.error = "its answer lacks a usable vector for each input"
        return response


def _one_vector_each(response: Response, body: Body) -> bool:
    vectors = response.vectors
    return vectors is not None and len(vectors) == len(body["input"]) and bool(np.isfinite(vectors).all())


async def _read_events(raw: Any, response: Response, on_text: Callable[[str], None]) -> None:
    async for line in raw.aiter_lines():
        if line.startswith("data:") and (data := line[5:].strip()) not in ("", "[DONE]"):
            known = len(response.content)
            _read(json.loads(data), response, part="delta")
            if len(response.content) > known:
                on_text(response.content[known:])
    if response.finish_reason is None and not response.error:
        response.error = "the stream ended before the reply did"


def _read(payload: Body, response: Response, part: str = "message") -> None:
    if payload.get("error"):
        response.error = _describe(payload["error"])
        return
    usage = payload.get("usage") or {}
    response.prompt_tokens = usage.get("prompt_tokens") or response.prompt_tokens
    response.completion_tokens = usage.get("completion_tokens") or response.completion_tokens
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


def _vector(embedding: str | list[float]) -> Vectors:
    if isinstance(embedding, str):
        return np.frombuffer(base64.b64decode(embedding), dtype="<f4")
    return np.asarray(embedding, dtype=np.float32)


def _describe(error: object) -> str:
    if not isinstance(error, dict):
        return str(error or "")
    codes = dict.fromkeys(str(error[name]) for name in ("type", "code", "param") if error.get(name))
    message = str(error.get("message") or error.get("detail") or error)
    return f"[{', '.join(codes)}] {message}" if codes else message


def _wanted(headers: Mapping[str, str]) -> dict[str, str]:
    return {k.lower(): v for k, v in headers.items() if k.lower().startswith(("x-ratelimit-", "retry-after"))}
