"""Requests to S3, with retries, and with errors that name the cause and never a credential."""

import logging
import math
import re
import sys
import time
import uuid
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import tenacity
from obstore import exceptions
from obstore.store import S3Store

from graphrag_assets.errors import GraphRAGError, UsageError, fix
from graphrag_assets.store.s3.access import BucketAccess, SignedOut

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode

T = TypeVar("T")
U = TypeVar("U")
AT_ONCE = 16
_ATTEMPTS, _PATIENCE_SECONDS, _LONGEST_WAIT = 14, 60, 3
# A writer has work to lose, so it waits out an outage, and soon says why it has stalled.
_WRITER_SECONDS, _SILENT_SECONDS, _REMINDER_SECONDS = 900, 5, 60
# After Ctrl-C it only tidies up.
_INTERRUPTED_SECONDS = 3
_SMALL_BYTES, _GAP_BYTES = 2**20, 2**14
_PAGE = 1000
"""The most keys that one request lists or deletes."""
_RIGHTS = {
    "read": "s3:GetObject",
    "list": "s3:ListBucket",
    "write": "s3:PutObject",
    "delete": "s3:DeleteObject",
}
_PASSING = ("RequestTimeout", "InternalError", "SlowDown", "ServiceUnavailable", "OperationAborted")


class Conflict(GraphRAGError):
    """The object is not as a conditional write expected."""


class BucketUnavailable(GraphRAGError):
    """No OSError, so that nothing takes it for a damaged file."""


class _Transient(BucketUnavailable):
    pass


class _Refused(BucketUnavailable):
    """Other credentials might be accepted."""


class ListedObject(NamedTuple):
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
        self._access = BucketAccess(name, prefix)
        self.name, self.url, self.endpoint = name, f"s3://{name}/{prefix}".rstrip("/"), self._access.endpoint
        self._skew = timedelta()
        self._last_read: dict[str, Version] = {}
        self._writers: list[object] = []
        self._writer_seconds: float = _WRITER_SECONDS
        self._outage_began: float | None = None
        self._told_at = -math.inf

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Meanwhile, the requests of all threads wait out an outage."""
        self._writer_seconds, self._outage_began = _WRITER_SECONDS, None
        self._writers.append(writer := object())
        try:
            yield
        finally:
            self._writers.remove(writer)

    def notice_interrupt(self) -> None:
        """A writer that is tidying up after Ctrl-C stops waiting for the server, in all its threads."""
        if isinstance(sys.exception(), KeyboardInterrupt):
            self._writer_seconds = _INTERRUPTED_SECONDS

    def get(self, key: str) -> bytes:
        return self._ask(key, lambda: bytes(self._patient.get(key).bytes()))

    def ranges(self, key: str, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """Each span is a start and a length. What the object lacks of one is left out."""
        # Joined here, because obstore panics if it has joined spans and the object is cut short.
        starts, ends = _joined(spans)
        client = partial(self._client, sum(ends) - sum(starts))

        def alone(n: int) -> bytes:
            with suppress(FileNotFoundError):
                return bytes(self._ask(key, lambda: client().get_range(key, start=starts[n], end=ends[n])))
            return b""

        try:
            found = self._ask_once(
                key, lambda: client().get_ranges(key, starts=starts, ends=ends, coalesce=0)
            )
            blocks = list(map(bytes, found))
        except (_Transient, SignedOut, FileNotFoundError):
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

    def put(self, key: str, data: bytes, before_each: Callable[[], None] = lambda: None) -> None:
        """`before_each` try, a writer checks its lease, which an outage may have cost it."""

        def request() -> None:
            before_each()
            # In one request: an abandoned multipart upload would keep text where no listing shows it.
            self._client(len(data)).put(key, data, use_multipart=False)

        self._ask(key, request, "write")

    def put_if(self, key: str, data: bytes, tag: str | None) -> str:
        """Replace the version with this tag, or with None, create the object. Gives the new tag.

        `data` must be unique. A write whose answer was lost fails its own condition when it is sent again,
        and is then known by its content.
        """
        self._last_read.pop(key, None)
        mode: PutMode = {"e_tag": tag} if tag else "create"
        try:
            put = self._ask(key, lambda: self._quick.put(key, data, mode=mode), "write")
        except Conflict:
            with suppress(FileNotFoundError):
                if (found := self.version(key)).data == data:
                    return found.tag
            raise
        return put["e_tag"] or ""

    def listing(self, folder: str) -> dict[str, ListedObject]:
        """Every object under it, by key."""

        def next_page() -> Sequence["ObjectMeta"]:
            after = found[-1]["path"] if found else None
            return next(self._quick.list(folder, offset=after, chunk_size=_PAGE), [])

        try:
            found = list(self._ask_once(folder, lambda: self._quick.list(folder).collect(), "list"))
        except (_Transient, SignedOut):
            # A page at a time, so that a failure does not undo the earlier ones.
            found = []
            while page := self._ask(folder, next_page, "list"):
                found += page
        return {meta["path"]: ListedObject(meta["size"], meta["last_modified"]) for meta in found}

    def names(self, folder: str) -> list[str]:
        found = self._ask(folder, lambda: self._quick.list_with_delimiter(folder), "list")
        keys = [*found["common_prefixes"], *(meta["path"] for meta in found["objects"])]
        return [key.rpartition("/")[2] for key in keys if key != folder]

    def delete(self, keys: Iterable[str], before_each: Callable[[], None] = lambda: None) -> None:
        def batch(some: list[str]) -> None:
            def request() -> None:
                before_each()
                self._quick.delete(some)

            self._ask(some[0], request, "delete")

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

    @property
    def _quick(self) -> S3Store:
        return self._access.client("20s")

    @property
    def _patient(self) -> S3Store:
        return self._access.client("15min")

    def _client(self, size: int) -> S3Store:
        return self._quick if size < _SMALL_BYTES else self._patient

    def _ask(self, key: str, request: Callable[[], T], action: str = "read") -> T:
        self.notice_interrupt()
        retrying = tenacity.Retrying(
            # A writer also waits for its user to sign in again.
            retry=tenacity.retry_if_exception_type((_Transient, SignedOut) if self._writers else _Transient),
            stop=self._gives_up,
            wait=tenacity.wait_random_exponential(0.03, _LONGEST_WAIT),
            reraise=True,
        )
        answer: T = retrying(self._ask_once, key, request, action)
        self._outage_began = None
        return answer

    def _gives_up(self, state: tenacity.RetryCallState) -> bool:
        tries, now = state.attempt_number, time.monotonic()
        if not self._writers:
            return tries >= _ATTEMPTS or (tries >= 3 and now - state.start_time >= _PATIENCE_SECONDS)
        # From the outage's start, or each request in turn would wait for the whole time.
        began = self._outage_began = min(self._outage_began or now, state.start_time)
        left = began + self._writer_seconds - now
        if (
            left > 0
            and now > max(began + _SILENT_SECONDS, self._told_at + _REMINDER_SECONDS)
            and state.outcome
        ):
            self._told_at = now
            logging.getLogger("graphrag_assets").warning(
                f"{state.outcome.exception()} The run keeps trying for {math.ceil(left / 60)} min."
            )
        return left <= 0

    def _ask_once(self, key: str, request: Callable[[], T], action: str = "read", reloads: bool = True) -> T:
        try:
            return request()
        except (exceptions.BaseError, OSError, ValueError) as error:
            explained = self._explained(key, error, action)
        if isinstance(explained, _Refused) and reloads and self._access.reload():
            return self._ask_once(key, request, action, reloads=False)
        # Outside the handler: a server's answer can quote the signed request, with its token.
        raise explained

    def _explained(self, key: str, error: Exception, action: str) -> Exception:
        # obstore gives the status and S3's error code only in its text.
        text, access = str(error), self._access
        status = int(found[1]) if (found := re.search(r"status code: (\d{3})", text)) else 0
        # A delete that fails is a 200, with a code for each key.
        code = found[1] if (found := re.search(r"(?:<Code>|\(code: )(\w+)", text)) else ""
        answer = f"HTTP {status} {code}".strip() if status else code
        server = self.endpoint or f"AWS, in {access.region}"
        if code == "NoSuchBucket":
            return UsageError(
                f"There is no bucket {self.name!r} at {server}. " + fix("Create it, or correct {store}.")
            )
        # obstore takes every 409 for an object that exists, but S3 means "try again".
        if status != 409 and isinstance(error, exceptions.PreconditionError | exceptions.AlreadyExistsError):
            return Conflict(f"{server} refused to write {self.url}/{key}, as if it had changed ({answer}).")
        if isinstance(error, FileNotFoundError) or status == 416:
            return FileNotFoundError(f"{self.url}/{key} is missing or cut short")
        if re.search(r"/latest/(api/token|meta-data)", text):
            return BucketUnavailable(
                f"Found no credentials for {self.url}. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY."
            )
        if not status and (found := re.search(r"InvalidCertificate\(\s*(\w+)", text)):
            return BucketUnavailable(
                f"The TLS certificate of {server} is not trusted ({found[1]}). If a private authority "
                "issued it, set AWS_CA_BUNDLE to the file of that authority's certificate."
            )
        if code == "RequestTimeTooSkewed":
            return BucketUnavailable(
                f"This machine's clock is too far from that of {server} ({answer}). Set it."
            )
        if code == "ExpiredToken":
            return _Refused(f"{server} says that {access.credentials} have expired ({answer}). Renew them.")
        if status in (401, 403) or code in ("InvalidToken", "AccessDenied"):
            return _Refused(
                f"{server} refused to {action} in {self.url} ({answer}). Check {access.credentials}, and "
                f"that they have the right {_RIGHTS[action]} there."
            )
        is_elsewhere = code == "AuthorizationHeaderMalformed" and re.search(
            "region.* is wrong|<Region>", text
        )
        if status == 301 or is_elsewhere or "redirect without LOCATION" in text:
            return BucketUnavailable(f"The bucket {self.name!r} is not in {access.region}. Set AWS_REGION.")
        is_passing = status in (408, 409, 429) or code in _PASSING or (status >= 500 and status != 501)
        if not is_passing and (status >= 400 or code):
            return BucketUnavailable(f"{server} refused to {action} {self.url}/{key} ({answer}).")
        if answer:
            return _Transient(f"Cannot reach {self.url}: {server} keeps answering {answer}.")
        return _Transient(
            f"Cannot reach {self.url} at {server}: no usable answer. Check AWS_ENDPOINT_URL and the network."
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
