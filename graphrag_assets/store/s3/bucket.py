"""Requests to S3, with retries, and with errors that name the cause and never a credential."""

import os
import re
import uuid
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import urlsplit

import tenacity
from obstore import exceptions
from obstore.store import S3Store

from graphrag_assets.errors import GraphRAGError, UsageError

if TYPE_CHECKING:
    from obstore import ObjectMeta

T = TypeVar("T")
U = TypeVar("U")
AT_ONCE = 16
_ATTEMPTS, _PATIENCE_SECONDS, _LONGEST_WAIT = 14, 60, 3
_SMALL_BYTES, _GAP_BYTES = 2**20, 2**14
_PAGE = 1000
"""The most keys that one request lists or deletes."""
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_IN_HEADERS = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")


class Conflict(Exception):
    """The object is not as a conditional write expected."""


class Unavailable(GraphRAGError):
    """No OSError, so that nothing takes it for a damaged file."""


class _Transient(Unavailable):
    pass


class Listed(NamedTuple):
    size: int
    modified: datetime


class Version(NamedTuple):
    data: bytes
    tag: str
    modified: datetime


def concurrently(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    if len(items := list(items)) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(function, items))


class Bucket:
    """The objects under one prefix. Threads may share it."""

    def __init__(self, name: str, prefix: str) -> None:
        self.name, self.url, self.endpoint = name, f"s3://{name}/{prefix}".rstrip("/"), _endpoint()
        self._skew = timedelta()
        self._last_read: dict[str, Version] = {}
        for variable in _IN_HEADERS:
            if not re.fullmatch(r"[!-~]*", os.environ.get(variable, "")):
                raise UsageError(f"{variable} holds a space, a line break or a character outside ASCII.")

        def client(timeout: str) -> S3Store:
            try:
                return S3Store(
                    name,
                    prefix=prefix or None,
                    client_options={"allow_http": self.endpoint.startswith("http:"), "timeout": timeout},
                    retry_config={"max_retries": 0},
                )
            except (exceptions.BaseError, ValueError):
                pass
            raise UsageError(
                f"Cannot open {self.url}: an AWS_* variable has a wrong value, or only one of "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set."
            )

        self._quick, self._patient = client("20s"), client("15min")

    def get(self, key: str) -> bytes:
        return self._ask(key, lambda: bytes(self._patient.get(key).bytes()))

    def ranges(self, key: str, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """Each span is a start and a length. What the object lacks of one is left out."""
        # Joined here, because obstore panics if it has joined spans and the object is cut short.
        starts, ends = _joined(spans)
        client = self._client(sum(ends) - sum(starts))

        def alone(n: int) -> bytes:
            with suppress(FileNotFoundError):
                return bytes(self._ask(key, lambda: client.get_range(key, start=starts[n], end=ends[n])))
            return b""

        try:
            found = self._ask_once(key, lambda: client.get_ranges(key, starts=starts, ends=ends, coalesce=0))
            blocks = list(map(bytes, found))
        except (_Transient, FileNotFoundError):
            # On a flaky server, many requests would never all succeed together.
            blocks = concurrently(alone, range(len(starts)))
        homes = (bisect_right(starts, start) - 1 for start, _ in spans)
        return [
            blocks[n][start - starts[n] : start - starts[n] + length]
            for n, (start, length) in zip(homes, spans, strict=True)
        ]

    def version(self, key: str) -> Version:
        """Of an object that changes. It is downloaded again only if it has."""
        last = self._last_read.get(key)

        def request() -> Version:
            try:
                found = self._quick.get(key, options={"if_none_match": last.tag} if last else None)
            except exceptions.NotModifiedError:
                assert last
                return last
            meta = found.meta
            return Version(bytes(found.bytes()), meta["e_tag"] or "", meta["last_modified"])

        self._last_read[key] = version = self._ask(key, request)
        return version

    def put(self, key: str, data: bytes) -> None:
        # In one request: an abandoned multipart upload would keep text where no listing shows it.
        self._ask(key, lambda: self._client(len(data)).put(key, data, use_multipart=False))

    def put_if(self, key: str, data: bytes, tag: str | None) -> str:
        """Replace the version with this tag, or with None, create the object. Gives the new tag.

        `data` must be unique. A write whose answer was lost fails its own condition when it is sent again,
        and is then known by its content.
        """
        self._last_read.pop(key, None)
        try:
            put = self._ask(key, lambda: self._quick.put(key, data, mode={"e_tag": tag} if tag else "create"))
        except Conflict:
            with suppress(FileNotFoundError):
                if (found := self.version(key)).data == data:
                    return found.tag
            raise
        return put["e_tag"] or ""

    def listing(self, folder: str) -> dict[str, Listed]:
        """Every object under it, by key."""

        def next_page() -> Sequence["ObjectMeta"]:
            after = found[-1]["path"] if found else None
            return next(self._quick.list(folder, offset=after, chunk_size=_PAGE), [])

        try:
            found = list(self._ask_once(folder, lambda: self._quick.list(folder).collect()))
        except _Transient:
            # A page at a time, so that a failure does not undo the earlier ones.
            found = []
            while page := self._ask(folder, next_page):
                found += page
        return {meta["path"]: Listed(meta["size"], meta["last_modified"]) for meta in found}

    def names(self, folder: str) -> list[str]:
        found = self._ask(folder, lambda: self._quick.list_with_delimiter(folder))
        keys = [*found["common_prefixes"], *(meta["path"] for meta in found["objects"])]
        return [key.rpartition("/")[2] for key in keys if key != folder]

    def delete(self, keys: Iterable[str], before_each: Callable[[], None] = lambda: None) -> None:
        def batch(some: list[str]) -> None:
            def request() -> None:
                before_each()
                self._quick.delete(some)

            self._ask(some[0], request)

        keys = list(keys)
        for start in range(0, len(keys), _PAGE):
            batch(keys[start : start + _PAGE])

    def now(self) -> datetime:
        """By the server's clock, once the conditions have been tested."""
        return datetime.now(UTC) + self._skew

    def require_conditions(self) -> None:
        if not self._keeps_conditions:
            raise UsageError(
                f"The server of {self.url} ignores conditional writes (If-Match and If-None-Match) or gets "
                "them wrong, so two runs could overwrite each other there. Use a server that supports them, "
                "or a folder."
            )

    @cached_property
    def _keeps_conditions(self) -> bool:
        key = f"locks/.probe-{uuid.uuid4().hex}"
        first = self.put_if(key, b"first", None)
        try:
            self.put_if(key, b"second", first)
            self._skew = self.version(key).modified - datetime.now(UTC)
            for tag in (None, first):
                with suppress(Conflict):
                    self.put_if(key, b"refused", tag)
                    return False
            return True
        except Conflict:
            # It refuses a condition that holds.
            return False
        finally:
            self.delete([key])

    def _client(self, size: int) -> S3Store:
        return self._quick if size < _SMALL_BYTES else self._patient

    def _ask(self, key: str, request: Callable[[], T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Transient),
            stop=tenacity.stop_after_attempt(_ATTEMPTS)
            | (tenacity.stop_after_attempt(3) & tenacity.stop_after_delay(_PATIENCE_SECONDS)),
            wait=tenacity.wait_random_exponential(0.03, _LONGEST_WAIT),
            reraise=True,
        )
        answer: T = retrying(self._ask_once, key, request)
        return answer

    def _ask_once(self, key: str, request: Callable[[], T]) -> T:
        try:
            return request()
        except (exceptions.BaseError, OSError, ValueError) as error:
            explained = self._explained(key, error)
        # Outside the handler: a server's answer can quote the signed request, with its token.
        raise explained

    def _explained(self, key: str, error: Exception) -> Exception:
        # obstore gives the status and S3's error code only in its text.
        text = str(error)
        status = int(found[1]) if (found := re.search(r"status code: (\d{3})", text)) else 0
        code = found[1] if (found := re.search(r"<Code>(\w+)</Code>", text)) else ""
        answer = f"HTTP {status} {code}".strip()
        server = self.endpoint or f"AWS, in {_region()}"
        if code == "NoSuchBucket":
            return UsageError(f"There is no bucket {self.name!r} at {server}. Create it, or correct --store.")
        if isinstance(error, exceptions.PreconditionError | exceptions.AlreadyExistsError):
            return Conflict(key)
        if isinstance(error, FileNotFoundError) or status == 416:
            return FileNotFoundError(f"{self.url}/{key} is missing or cut short")
        if re.search(r"/latest/(api/token|meta-data)", text):
            return Unavailable(
                f"Found no credentials for {self.url}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        if status in (401, 403) or code in ("ExpiredToken", "InvalidToken", "AccessDenied"):
            return Unavailable(
                f"Access to {self.url} was refused by {server} ({answer}). Check AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and that they may list, read and write there."
            )
        if status == 301 or code == "AuthorizationHeaderMalformed" or "redirect without LOCATION" in text:
            return Unavailable(f"The bucket {self.name!r} is not in {_region()}. Set AWS_REGION.")
        if status == 501 or (
            400 <= status < 500 and status not in (408, 409, 429) and code != "RequestTimeout"
        ):
            return Unavailable(f"A request for {self.url}/{key} was refused by {server} ({answer}).")
        return _Transient(
            f"Cannot reach {self.url} at {server} ({answer if status else 'no usable answer'}, after several "
            "tries). Check AWS_ENDPOINT_URL and the network, and run the command again."
        )


def _joined(spans: Iterable[tuple[int, int]]) -> tuple[list[int], list[int]]:
    """The starts and ends of blocks that cover them. Spans that are near each other share one."""
    starts: list[int] = []
    ends: list[int] = []
    for start, length in sorted(spans):
        if ends and start - ends[-1] <= _GAP_BYTES:
            ends[-1] = max(ends[-1], start + length)
        else:
            starts.append(start)
            ends.append(start + length)
    return starts, ends


def _region() -> str:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"


def _endpoint() -> str:
    for variable in _ENDPOINTS:
        if (url := os.environ.get(variable)) is not None:
            with suppress(ValueError):
                if (
                    re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", url, re.ASCII)
                    and urlsplit(url).port != 0
                ):
                    return url.rstrip("/")
            raise UsageError(f"{variable} must be unset, or like https://HOST:PORT with no user or password.")
    return ""
