"""OpenAI's Files and Batch routes. A request that is safe to repeat is retried; the others are sent once."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from ssl import SSLContext
from typing import IO, Any, Self, TypeVar
from urllib.parse import quote

import tenacity
from pydantic import BaseModel, ValidationError

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.llm.openai.connection import Body, describe_error, redacted, sdk_options
from graphrag_assets.llm.openai.endpoint import Endpoint

T = TypeVar("T")
ModelT = TypeVar("ModelT", bound=BaseModel)
MOST_REQUESTS = 50_000
"""The provider's limit for one file. Each input of an embedding request counts as a request."""
MOST_BYTES = 200_000_000
"""Its limit on the file's size."""
_FINAL = ("completed", "failed", "expired", "cancelled")
_TOKEN = "graphrag_assets"
_NO_ROUTE = (404, 405, 501)
# Of a request that is safe to repeat.
_TRIES = 6
# The longest page of a list that OpenAI gives.
_PAGE = 100
# One request's time-out, which allows for a full file.
_SECONDS = 300
# OpenAI's default, and the longest that Azure takes. Without it, Azure keeps a file for good.
_EXPIRY = {"anchor": "created_at", "seconds": 30 * 24 * 3600}


class ProviderError(GraphRAGError):
    """The provider refused a request about files or batches."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(ProviderError):
    """It gave no usable answer, so the request may or may not have taken effect."""


class RemoteFile(BaseModel):
    id: str
    status: str | None = None


class RemoteBatch(BaseModel):
    id: str
    status: str
    output_file_id: str | None = None
    error_file_id: str | None = None
    request_counts: Body | None = None
    errors: Body | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in _FINAL

    @property
    def done(self) -> int:
        return sum((self.request_counts or {}).get(kind) or 0 for kind in ("completed", "failed"))

    @property
    def problems(self) -> list[Body]:
        """Why it failed. Each has a `code` and a `message`, and perhaps the `line` at fault."""
        return [problem for problem in (self.errors or {}).get("data") or [] if isinstance(problem, dict)]


class _Page(BaseModel):
    data: list[Body]
    has_more: bool | None = None


def route(embeddings: bool) -> str:
    return "/v1/embeddings" if embeddings else "/v1/chat/completions"


def input_line(custom_id: str, body: Body) -> bytes:
    line = {"custom_id": custom_id, "method": "POST", "url": route("input" in body), "body": body}
    return json.dumps(line, ensure_ascii=False, separators=(",", ":")).encode(errors="replace") + b"\n"


class BatchAPI:
    """A batch is known by a token of ours, which is in its file's name and in its metadata."""

    def __init__(self, endpoint: Endpoint, retry_wait: float) -> None:
        self.endpoint = endpoint.renewed() if endpoint.token_command and not endpoint.key else endpoint
        self._client = self._connect()
        self._patiently = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            wait=tenacity.wait_random_exponential(2 * retry_wait, 32 * retry_wait),
            stop=tenacity.stop_after_attempt(_TRIES),
            reraise=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def require_routes(self, advice: str) -> None:
        try:
            self._get("/batches", _Page, limit=1)
            self._require_files()
        except ProviderError as error:
            if error.status not in (200, 400, *_NO_ROUTE):
                raise
            raise UsageError(
                f"{self.endpoint.shown} has no Batch API (its /batches or /files route answers "
                f"{error.status}). Nothing was paid for. " + advice
            ) from None

    def upload(self, token: str, content: IO[bytes]) -> RemoteFile:
        def send(expiry: Body) -> Any:
            content.seek(0)
            file = _file_name(token), content, "application/jsonl"
            files = self._client.files.with_raw_response
            return files.create(file=file, purpose="batch", **expiry).http_response

        return self._read(RemoteFile, self._with_expiry("upload a file", "expires_after", send))

    def file(self, file_id: str) -> RemoteFile:
        return self._get(f"/files/{_part(file_id)}", RemoteFile)

    def files_of(self, token: str) -> list[str]:
        """Their ids, for an upload whose answer was lost."""
        try:
            listed = self._listed("/files", purpose="batch")
            return [file["id"] for file in listed if file.get("filename") == _file_name(token)]
        except ProviderError as error:
            if error.status not in (400, *_NO_ROUTE):
                raise
            return []

    def create(self, token: str, file_id: str, embeddings: bool) -> RemoteBatch:
        def send(expiry: Body) -> Any:
            body = {"input_file_id": file_id, "endpoint": route(embeddings), "completion_window": "24h"}
            batches = self._client.batches.with_raw_response
            return batches.create(**body, metadata={_TOKEN: token}, **expiry).http_response

        return self._read(RemoteBatch, self._with_expiry("create a batch", "output_expires_after", send))

    def find(self, token: str, file_id: str) -> RemoteBatch | None:
        """For a `create` whose answer was lost. The list's order is not promised, so all of it is read."""
        for batch in self._listed("/batches"):
            if batch.get("input_file_id") == file_id or (batch.get("metadata") or {}).get(_TOKEN) == token:
                return self.retrieve(batch["id"])
        return None

    def retrieve(self, batch_id: str) -> RemoteBatch:
        return self._get(f"/batches/{_part(batch_id)}", RemoteBatch)

    def cancel(self, batch_id: str) -> None:
        try:
            self._patiently(self._post, "cancel a batch", f"/batches/{_part(batch_id)}/cancel", None)
        except ProviderError as error:
            # It has ended meanwhile, or is about to.
            if error.status not in (400, 409):
                raise

    def download(self, file_id: str, into: IO[bytes]) -> bool:
        """False if the provider no longer has the file."""

        def fetch() -> None:
            into.seek(0)
            into.truncate()
            with self._client.files.with_streaming_response.content(file_id) as response:
                into.writelines(response.iter_bytes())
            into.seek(0)

        return self._unless_gone(f"download {file_id}", fetch)

    def delete(self, file_id: str) -> None:
        self._unless_gone(f"delete {file_id}", lambda: self._client.files.with_raw_response.delete(file_id))

    def _with_expiry(self, action: str, parameter: str, send: Callable[[Body], T]) -> T:
        if self.endpoint.is_azure:
            try:
                return self._ask(action, lambda: send({parameter: _EXPIRY}))
            except ProviderError as error:
                # An older version of Azure's API may not know the parameter.
                if error.status != 400 or parameter not in str(error):
                    raise
        return self._ask(action, lambda: send({}))

    def _require_files(self) -> None:
        with suppress(ProviderError):
            self._get("/files", _Page, limit=1)
            return
        try:
            # Some gateways take files and list none. An upload of nothing finds the route and leaves no file.
            self._post("upload a file", "/files", None)
        except ProviderError as error:
            if error.status in _NO_ROUTE:
                raise

    def _unless_gone(self, action: str, request: Callable[[], object]) -> bool:
        try:
            self._patiently(self._ask, action, request)
        except ProviderError as error:
            if error.status not in (404, 410):
                raise
            return False
        return True

    def _listed(self, path: str, **query: object) -> Iterator[Body]:
        while True:
            page = self._get(path, _Page, limit=_PAGE, **query)
            yield from page.data
            if not (page.has_more and page.data) or query.get("after") == page.data[-1].get("id"):
                return
            query["after"] = page.data[-1].get("id")

    def _get(self, path: str, kind: type[ModelT], **query: object) -> ModelT:
        import httpx2

        def get() -> ModelT:
            options = {"cast_to": httpx2.Response, "options": {"params": query}}
            return self._read(kind, self._ask(f"read {path}", lambda: self._client.get(path, **options)))

        return self._patiently(get)

    def _post(self, action: str, path: str, body: Body | None) -> Any:
        import httpx2

        return self._ask(action, lambda: self._client.post(path, cast_to=httpx2.Response, body=body))

    def _read(self, kind: type[ModelT], answer: Any) -> ModelT:
        try:
            return kind.model_validate_json(answer.content)
        except ValidationError:
            raise Unavailable(f"{self.endpoint.shown} gave an answer that is not OpenAI's.", 200) from None

    def _ask(self, action: str, request: Callable[[], T], may_renew: bool = True) -> T:
        import httpx2
        import openai

        try:
            return request()
        except openai.APIStatusError as error:
            status, said = error.status_code, f"{error.status_code}: {describe_error(error.body)}"
        except (openai.APIError, httpx2.HTTPError) as error:
            status, said = 0, str(error.__cause__ or error) or "no answer"
        if status == 401 and self.endpoint.token_command and may_renew:
            self._client.close()
            self.endpoint = self.endpoint.renewed()
            self._client = self._connect()
            return self._ask(action, request, may_renew=False)
        advice = f" Check {self.endpoint.key_source}." if status in (401, 403) else ""
        is_transient = status in (0, 408, 425, 429) or (status >= 500 and status not in _NO_ROUTE)
        raise (Unavailable if is_transient else ProviderError)(
            f"Could not {action} at {self.endpoint.shown} ({redacted(said, self.endpoint)}).{advice}", status
        )

    def _connect(self) -> Any:
        import openai

        kind: Any = openai.AzureOpenAI if self.endpoint.azure_version else openai.OpenAI
        http = openai.DefaultHttpxClient(verify=_certificates())
        return kind(
            **sdk_options(self.endpoint), timeout=openai.Timeout(_SECONDS, connect=5), http_client=http
        )


@cache
def _certificates() -> SSLContext:
    """Loading them takes longer than a request."""
    import httpx2

    return httpx2.create_ssl_context()


def _file_name(token: str) -> str:
    return f"graphrag-assets-{token}.jsonl"


def _part(name: str) -> str:
    return quote(name, safe="")
