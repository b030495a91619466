"""The reply cache in a bucket.

Each second, what is new is appended as two objects: a segment of values, and an index file that says where
each key's value is. A run downloads the index files, and of the values only those that it needs. A writer
ends by merging the index files into one, and `prune` rewrites the segments.
"""

import io
import json
import logging
import struct
import tempfile
import threading
import time
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.errors import GraphRAGError, StoreDamaged
from graphrag_assets.store.files import UNREADABLE
from graphrag_assets.store.reply_cache import CacheEntry, ReplyCache, Spent, UsageRow
from graphrag_assets.store.s3.bucket import Bucket, concurrently
from graphrag_assets.store.s3.lease import Lease, LeaseLost
from graphrag_assets.store.storage import SQLITE_CACHE

_FLUSH_SECONDS = 1.0
# A reply that has waited this long has missed a flush.
_BEHIND_SECONDS = 2.5
_SEGMENT_BYTES = 16 * 2**20
_PLACE = struct.Struct("<16sIII")
"""Stands in the index for a value: its segment, start, length and CRC."""
_INDEX = pl.Schema(
    {
        "key": pl.String,
        "kind": pl.String,
        "place": pl.Binary,
        "prompt_tokens": pl.Int64,
        "completion_tokens": pl.Int64,
        "endpoint": pl.String,
        "pending": pl.String,
    }
)
Waiting = dict[str, tuple[CacheEntry, str | None]]
"""By key: an entry, and the recipe that it is pending for."""


class BucketReplyCache(ReplyCache):
    """The inherited database is the index: it holds places, where a folder's holds values."""

    is_remote = True

    def __init__(self, bucket: Bucket, folder: str, lease: Lease | None) -> None:
        super().__init__()
        self._bucket, self._folder, self._lease = bucket, folder, lease
        self._values, self._indexes = f"{folder}/replies/values", f"{folder}/replies/keys"
        self._guard, self._writing = threading.RLock(), threading.RLock()
        self._waiting: Waiting = {}
        self._waiting_since: float | None = None
        self._unsaved_usage = False
        self._told: set[str] = set()
        self._files: list[str] = []
        self._trouble: GraphRAGError | None = None
        self._closed = threading.Event()
        self._load()
        self._adopt_sqlite()
        if lease:
            threading.Thread(target=self._keep_flushing, daemon=True).start()

    @property
    def location(self) -> str:
        return self._bucket.url

    @property
    def is_behind(self) -> bool:
        """Whether replies are waiting for a server that is slow or away."""
        since = self._waiting_since
        return bool(self._lease and since and time.monotonic() - since > _BEHIND_SECONDS)

    def raise_trouble(self) -> None:
        """If the last flush gave up."""
        if self._trouble:
            raise self._trouble

    def get_many(self, keys: Sequence[str]) -> dict[str, CacheEntry]:
        with self._guard:
            waiting = {key: self._waiting[key][0] for key in keys if key in self._waiting}
            placed = super().get_many([key for key in keys if key not in waiting])
        return waiting | self._with_values(placed)

    def put(self, entries: Mapping[str, CacheEntry]) -> None:
        with self._guard:
            self._waiting |= {key: (entry, self.recipe) for key, entry in entries.items()}
            if entries and not self._waiting_since:
                self._waiting_since = time.monotonic()
        # So that a run does not go on paying for what it cannot keep.
        self.raise_trouble()

    def add_calls(self, run_id: str, started_at: datetime, stage: str, model: str, spent: Spent) -> None:
        with self._guard:
            super().add_calls(run_id, started_at, stage, model, spent)
            self._unsaved_usage = True

    def set_usage(self, row: UsageRow) -> None:
        with self._guard:
            super().set_usage(row)
            self._unsaved_usage = True

    def usage(self) -> pl.DataFrame:
        with self._guard:
            return super().usage()

    def flush(self) -> None:
        with self._writing:
            with self._guard:
                began = time.monotonic()
                waiting, unsaved, self._unsaved_usage = dict(self._waiting), self._unsaved_usage, False
                # The last run is this one. Each other run's spending is in an earlier file.
                usage = self._rows("usage WHERE run_id = (SELECT run_id FROM usage ORDER BY rowid DESC)")
            if not (self._lease and (waiting or unsaved)):
                return
            try:
                rows = self._append(waiting)
                self._write_index(rows, usage)
            except BaseException:
                self._unsaved_usage = True
                raise
            with self._guard:
                self._insert(rows, [])
                self._waiting = {k: new for k, new in self._waiting.items() if new is not waiting.get(k)}
                self._waiting_since = began if self._waiting else None

    def settle(self, recipes: Iterable[str], used: Iterable[str]) -> None:
        with self._writing:
            self.flush()
            with self._guard:
                before = self.unsettled()
                super().settle(recipes, used)
            if self.unsettled() != before:
                self._merge()

    def erase_all_but(self, keys: Iterable[str], pending_too: bool) -> int:
        assert self._lease
        with self._writing:
            erased = super().erase_all_but(keys, pending_too)
            listing, by_segment = self._bucket.listing(self._values), self._by_segment(self._entries())
            sizes = {key: listed.size for key, listed in listing.items()}
            small = [key for key in by_segment if sizes.get(key, 0) < _SEGMENT_BYTES / 4]
            # A segment stays only if every byte of it is in use.
            rewritten = {key for key, held in by_segment.items() if _length(held) != sizes.get(key)}
            rewritten |= set(small) if len(small) > 1 else set()
            for placed in _batches(by_segment[key] for key in sorted(rewritten)):
                found = self._with_values(placed)
                moved = self._append({key: (entry, None) for key, entry in found.items()})
                self._db.executemany("DELETE FROM entries WHERE key = ?", ([key] for key in placed))
                self._db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", (r[:-1] for r in moved))
            self._merge()
            self._bucket.delete(sorted(listing.keys() - (by_segment.keys() - rewritten)), self._lease.confirm)
        return erased

    def close(self) -> None:
        self._closed.set()
        self._bucket.notice_interrupt()
        try:
            # Then the run has failed for that reason already.
            with suppress(LeaseLost):
                self.flush()
            # Merging only speeds up the next run.
            with suppress(GraphRAGError), self._writing:
                if self._lease and len(self._files) > 1:
                    self._merge()
        finally:
            with self._writing, self._guard:
                super().close()

    def _keep_flushing(self) -> None:
        while not self._closed.wait(_FLUSH_SECONDS):
            try:
                with self._writing:
                    if not self._closed.is_set():
                        self.flush()
                self._trouble = None
            except GraphRAGError as error:
                self._trouble = error

    def _load(self) -> None:
        while True:
            self._files = sorted(self._bucket.listing(self._indexes))
            # A writer may merge them between the listing and the download.
            with suppress(FileNotFoundError):
                contents = concurrently(self._bucket.get, self._files)
                break
        for file, content in zip(self._files, contents, strict=True):
            try:
                usage = json.loads(pl.read_parquet_metadata(io.BytesIO(content))["usage"])
                self._insert(pl.read_parquet(content, columns=list(_INDEX)).iter_rows(), usage)
            except (*UNREADABLE, KeyError, ValueError):
                raise StoreDamaged(
                    f"{self._bucket.url}/{file}, an index of the reply cache, is damaged. Restore it, or "
                    "remove it and pay again."
                ) from None

    def _adopt_sqlite(self) -> None:
        """Take in the reply cache of a store that was copied from a folder."""
        names = [name for name in self._bucket.names(self._folder) if name.startswith(SQLITE_CACHE)]
        if not names:
            return
        with tempfile.TemporaryDirectory() as folder:
            for name in names:
                (Path(folder) / name).write_bytes(self._bucket.get(f"{self._folder}/{name}"))
            with closing(ReplyCache(Path(folder) / SQLITE_CACHE)) as old:
                pending, size = dict(old._rows("pending")), 0
                self._insert([], old._rows("usage"))
                for key, *fields in old._db.execute("SELECT * FROM entries"):
                    self._waiting[key] = (entry := CacheEntry(*fields)), pending.get(key)
                    if (size := size + len(entry.value)) > _SEGMENT_BYTES:
                        size = 0
                        self.flush()
        if self._lease:
            self.flush()
            self._merge()
            self._bucket.delete((f"{self._folder}/{name}" for name in names), self._lease.confirm)

    def _append(self, waiting: Waiting) -> list[tuple[Any, ...]]:
        """Write one segment. Gives its rows of the index."""
        assert self._lease
        segment, values, rows = uuid.uuid4(), bytearray(), []
        for key, (entry, recipe) in waiting.items():
            place = _PLACE.pack(segment.bytes, len(values), len(entry.value), zlib.crc32(entry.value))
            rows.append((key, *entry._replace(value=place), recipe))
            values += entry.value
        if values:
            self._bucket.put(f"{self._values}/{segment.hex}", bytes(values), self._lease.require)
        return rows

    def _write_index(self, rows: Sequence[tuple[Any, ...]], usage: Sequence[tuple[Any, ...]]) -> None:
        """Files are numbered, and a later one overrides an earlier one."""
        assert self._lease
        number = max((_number(file) for file in self._files), default=0) + 1
        file = f"{self._indexes}/{number:012}-{uuid.uuid4().hex[:8]}.parquet"
        frame = pl.DataFrame(rows, _INDEX, orient="row")
        frame.write_parquet(buffer := io.BytesIO(), metadata={"usage": json.dumps(usage)})
        self._bucket.put(file, buffer.getvalue(), self._lease.require)
        self._files.append(file)

    def _merge(self) -> None:
        assert self._lease
        old = self._files[:]
        with self._guard:
            rows, usage = (
                self._rows("entries LEFT JOIN pending USING (key) ORDER BY value"),
                self._rows("usage"),
            )
        self._lease.confirm()
        self._write_index(rows, usage)
        self._bucket.delete(old, self._lease.confirm)
        del self._files[: len(old)]

    def _insert(self, rows: Iterable[Sequence[Any]], usage: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        with self._db:
            execute = self._db.executemany
            execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", (row[:-1] for row in rows))
            execute("DELETE FROM pending WHERE key = ?", (row[:1] for row in rows))
            execute("INSERT INTO pending VALUES (?, ?)", ((r[0], r[-1]) for r in rows if r[-1] is not None))
            execute("INSERT OR REPLACE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?)", usage)

    def _entries(self) -> dict[str, CacheEntry]:
        return {key: CacheEntry(*fields) for key, *fields in self._rows("entries")}

    def _by_segment(self, placed: Mapping[str, CacheEntry]) -> dict[str, dict[str, CacheEntry]]:
        found: dict[str, dict[str, CacheEntry]] = defaultdict(dict)
        for key, entry in sorted(placed.items(), key=lambda item: _PLACE.unpack(item[1].value)):
            if _length({key: entry}):
                found[f"{self._values}/{entry.value[:16].hex()}"][key] = entry
        return found

    def _with_values(self, placed: Mapping[str, CacheEntry]) -> dict[str, CacheEntry]:
        """An entry whose value is lost counts as none, so it is asked for again."""
        by_segment = self._by_segment(placed)

        def read(segment: str) -> dict[str, CacheEntry]:
            held, found = by_segment[segment], {}
            places = [_PLACE.unpack(entry.value) for entry in held.values()]
            values = self._bucket.ranges(segment, [(start, length) for _, start, length, _ in places])
            for (key, entry), (*_, crc), value in zip(held.items(), places, values, strict=True):
                if zlib.crc32(value) == crc:
                    found[key] = entry._replace(value=value)
            if len(found) < len(held) and self._lease and segment not in self._told:
                self._told.add(segment)
                logging.getLogger("graphrag_assets").warning(
                    f"{self._bucket.url}/{segment} is lost or damaged. Its replies are paid for again."
                )
            return found

        empty = {key: entry._replace(value=b"") for key, entry in placed.items() if not _length({key: entry})}
        return empty | {
            key: entry for found in concurrently(read, by_segment) for key, entry in found.items()
        }


def _length(placed: Mapping[str, CacheEntry]) -> int:
    return sum(_PLACE.unpack(entry.value)[2] for entry in placed.values())


def _batches(segments: Iterable[dict[str, CacheEntry]]) -> Iterator[dict[str, CacheEntry]]:
    batch: dict[str, CacheEntry] = {}
    size = 0
    for placed in segments:
        batch |= placed
        if (size := size + _length(placed)) >= _SEGMENT_BYTES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _number(file: str) -> int:
    return int(file.rpartition("/")[2].partition("-")[0])
