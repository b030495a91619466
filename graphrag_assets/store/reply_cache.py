"""The reply cache: every reply and vector that was paid for, and what each run spent."""

import os
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.store.migrations.format1 import add_endpoints
from graphrag_assets.tables import USAGE

# Keys are random, so each write changes a page of their index. A longer log writes those back less often.
_LOGGING = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 8192;"
# Older releases of SQLite take at most 999 parameters.
_KEYS_AT_ONCE = 500
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (
    key TEXT PRIMARY KEY, kind TEXT NOT NULL, value BLOB NOT NULL,
    prompt_tokens INTEGER NOT NULL, completion_tokens INTEGER NOT NULL, endpoint TEXT NOT NULL DEFAULT ''
);
CREATE TABLE IF NOT EXISTS pending (key TEXT PRIMARY KEY, recipe TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS usage (
    run_id TEXT, started_at TEXT, stage TEXT, model TEXT,
    calls INTEGER, prompt_tokens INTEGER, completion_tokens INTEGER, cost REAL,
    PRIMARY KEY (run_id, stage, model)
);
"""


UsageRow = tuple[str, str, str, str, int, int, int, float | None]
Spent = tuple[int, int, int, float | None]
"""Calls, prompt tokens, completion tokens and cost."""


class CacheEntry(NamedTuple):
    kind: Literal["reply", "vector", "refusal", "split", "attempts", "scan"]
    """`split` marks a job that was too large, and whose parts are asked for in its place. `attempts` holds
    what batches have returned for a job, until a reply is read from it. `scan` is what OCR found."""
    value: bytes
    prompt_tokens: int = 0
    completion_tokens: int = 0
    endpoint: str = ""
    """The server that gave it. Empty if that is this machine's embedder, or was not recorded."""


def _uri(path: Path | None, read_only: bool) -> str:
    if path is None:
        return ":memory:"
    uri = path.absolute().as_uri()
    if not path.exists() or os.access(path.parent, os.W_OK):
        # With `rw`, a file that was erased meanwhile is not made again.
        return f"{uri}?mode=rw" if read_only else uri
    # A read-only store. SQLite can read a log that is there, but would fail to make one.
    return f"{uri}?mode=ro" if path.with_name(f"{path.name}-wal").exists() else f"{uri}?immutable=1"


class ReplyCache:
    """Each write is a transaction of its own, which a killed process cannot lose."""

    is_remote = False
    """Whether a lookup waits for the network."""

    def __init__(self, path: Path | None = None, read_only: bool = False) -> None:
        self.recipe = ""
        """Of the stage that is paying. Its entries are pending, and safe from `prune`, until it publishes."""
        self._db = sqlite3.connect(_uri(path, read_only), uri=True, timeout=60, check_same_thread=False)
        try:
            if path and read_only and self._rows("sqlite_master WHERE name = 'usage'"):
                self._db.execute("PRAGMA query_only = ON")
            else:
                self._db.executescript(_LOGGING + _SCHEMA)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise GraphRAGError(
                f"The reply cache {path} is damaged ({error}). Restore it, or remove it and pay again."
            ) from None

    def get_many(self, keys: Sequence[str]) -> dict[str, CacheEntry]:
        found: dict[str, CacheEntry] = {}
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[start : start + _KEYS_AT_ONCE]
            rows = self._db.execute(
                f"SELECT * FROM entries WHERE key IN ({', '.join('?' * len(some))})", some
            )
            found |= {key: CacheEntry(*fields) for key, *fields in rows}
        return found

    def put(self, entries: Mapping[str, CacheEntry]) -> None:
        with self._db:
            # Only now, so that a run which writes nothing leaves an older cache as it is.
            add_endpoints(self._db)
            self._db.executemany(
                "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)",
                ((key, *entry) for key, entry in entries.items()),
            )
            self._db.executemany(
                "INSERT OR REPLACE INTO pending VALUES (?, ?)", ((key, self.recipe) for key in entries)
            )

    def flush(self) -> None:
        """Force the writes to the disk, against a power cut."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def add_calls(self, run_id: str, started_at: datetime, stage: str, model: str, spent: Spent) -> None:
        with self._db:
            self._db.execute(
                """INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                   calls = calls + excluded.calls, prompt_tokens = prompt_tokens + excluded.prompt_tokens,
                   completion_tokens = completion_tokens + excluded.completion_tokens,
                   cost = cost + excluded.cost""",
                (run_id, started_at.replace(tzinfo=None).isoformat(), stage, model, *spent),
            )

    def usage_with(self, run_id: str, started_at: datetime, stage: str, model: str, spent: Spent) -> UsageRow:
        """The row as it would be with this spending added. Nothing is written."""
        calls, sent, received, cost = spent
        for row in self.usage().filter(run_id=run_id, stage=stage, model=model).iter_rows(named=True):
            calls, sent = calls + row["calls"], sent + row["prompt_tokens"]
            received += row["completion_tokens"]
            cost = None if cost is None or row["cost"] is None else cost + row["cost"]
        return run_id, started_at.replace(tzinfo=None).isoformat(), stage, model, calls, sent, received, cost

    def set_usage(self, row: UsageRow) -> None:
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def usage(self) -> pl.DataFrame:
        rows = self._db.execute("SELECT * FROM usage ORDER BY rowid")
        parsed = [(run_id, datetime.fromisoformat(started), *rest) for run_id, started, *rest in rows]
        return pl.DataFrame(parsed, schema=USAGE.schema, orient="row")

    def settle(self, recipes: Iterable[str], used: Iterable[str]) -> None:
        """These recipes have published, from the keys used. Another recipe's run may yet be resumed."""
        with self._db:
            self._db.executemany("DELETE FROM pending WHERE recipe = ?", ((recipe,) for recipe in recipes))
            if self.unsettled():
                self._db.executemany("DELETE FROM pending WHERE key = ?", ((key,) for key in used))

    def unsettled(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM pending").fetchone()[0])

    def has_pending_replies(self) -> bool:
        """Of a chat model."""
        kinds = "kind NOT IN ('vector', 'scan')"
        return bool(self._rows(f"pending JOIN entries USING (key) WHERE {kinds} LIMIT 1"))

    def erase_all_but(self, keys: Iterable[str], pending_too: bool) -> int:
        """Erase the other entries from the disk, and if asked, those that an unfinished run paid for."""
        with self._db:
            self._db.execute("CREATE TEMP TABLE kept (key TEXT PRIMARY KEY)")
            self._db.executemany("INSERT OR IGNORE INTO kept VALUES (?)", ((key,) for key in keys))
            self._db.execute(
                "DELETE FROM pending" if pending_too else "INSERT OR IGNORE INTO kept SELECT key FROM pending"
            )
            erased = self._db.execute("DELETE FROM entries WHERE key NOT IN kept").rowcount
            self._db.execute("DROP TABLE kept")
        self._db.execute("VACUUM")
        self.flush()
        return erased

    def close(self) -> None:
        self._db.close()

    def _rows(self, source: str) -> list[Any]:
        return self._db.execute(f"SELECT * FROM {source}").fetchall()
