"""A collection's writer lock in a bucket: a lease that its holder renews, and that expires if it dies."""

import json
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.store.s3.bucket import Bucket, Conflict, Version
from graphrag_assets.store.storage import busy

SECONDS = 60.0
_RENEWALS = 12


class LeaseLost(GraphRAGError):
    pass


class Lease:
    """The clock only says when a lease may be taken. Conditional writes say who has it."""

    def __init__(self, bucket: Bucket, collection: str, on_taken: Callable[[], None]) -> None:
        self._bucket, self._collection, self._on_taken = bucket, collection, on_taken
        self._key = f"locks/{collection}.lease"
        self._in_use, self._renewing = threading.Lock(), threading.Lock()
        self._owner, self._renewed_at = "", 0.0
        self._tag: str | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        if not self._in_use.acquire(blocking=False):
            raise busy(self._collection)
        ended = threading.Event()
        try:
            self._take()
            threading.Thread(target=self._keep, args=[ended], daemon=True).start()
            self._on_taken()
            with self._bucket.writing():
                yield
        finally:
            ended.set()
            # If this fails, the lease expires.
            with suppress(GraphRAGError):
                self._renew(0)
            self._in_use.release()

    @property
    def is_ours(self) -> bool:
        return self._tag is not None

    def is_held(self) -> bool:
        return self._seconds_left(self._read()) > 0

    def confirm(self) -> None:
        self._renew(SECONDS)

    def require(self) -> None:
        """Like `confirm`, but with no request if the lease was renewed lately. For writes that only add."""
        if not self._tag or time.time() - self._renewed_at > SECONDS / 2:
            self.confirm()

    def _take(self) -> None:
        """Wait to see whether a lease that has not expired is renewed. If not, its holder has died."""
        self._bucket.require_conditions()
        first = found = self._read()
        patience, began = SECONDS / _RENEWALS * 1.5, time.monotonic()
        while (left := self._seconds_left(found)) > 0:
            if found != first:
                raise busy(self._collection)
            if patience and time.monotonic() - began > patience:
                patience = 0
                logging.getLogger("graphrag_assets").warning(
                    f"The last run on {self._collection!r} has gone silent. Its lease ends in {left:.0f} s."
                )
            time.sleep(min(left, SECONDS / _RENEWALS / 5))
            found = self._read()
        self._owner = uuid.uuid4().hex
        try:
            self._tag = self._write(SECONDS, found.tag if found else None)
        except Conflict:
            raise busy(self._collection) from None

    def _keep(self, ended: threading.Event) -> None:
        while not ended.wait(SECONDS / _RENEWALS):
            # The writer meets the same trouble at its next write.
            with suppress(GraphRAGError):
                self.confirm()

    def _renew(self, seconds: float) -> None:
        with self._renewing:
            while tag := self._tag:
                if not seconds:
                    self._tag = None
                try:
                    renewed = self._write(seconds, tag)
                    self._tag = renewed if seconds else None
                    return
                except Conflict:
                    # An earlier renewal that seemed to fail may have arrived.
                    found = self._read()
                    self._tag = found.tag if found and self._owner.encode() in found.data else None
        raise LeaseLost(
            f"This run has lost its lease on collection {self._collection!r}: it was out of touch with the "
            "store for too long, and another run took over. It writes nothing more. Run it again."
        )

    def _write(self, seconds: float, tag: str | None) -> str:
        lease = {"owner": self._owner, "seconds": seconds, "renewal": uuid.uuid4().hex}
        began = time.time()
        written = self._bucket.put_if(self._key, json.dumps(lease).encode(), tag)
        self._renewed_at = began
        return written

    def _read(self) -> Version | None:
        with suppress(FileNotFoundError):
            return self._bucket.version(self._key)
        return None

    def _seconds_left(self, found: Version | None) -> float:
        if found:
            with suppress(ValueError, KeyError, TypeError, OverflowError):
                if seconds := json.loads(found.data)["seconds"]:
                    return (found.modified + timedelta(seconds=seconds) - self._bucket.now()).total_seconds()
        return 0
