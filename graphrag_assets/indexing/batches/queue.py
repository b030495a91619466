"""The requests of the next wave. They wait on the disk, since they may hold the whole corpus."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from graphrag_assets.llm.attempts import QueuedRequest, QueuedText


class Queue:
    def __init__(self) -> None:
        self.recipes: dict[str, str] = {}
        """By each stage that has enqueued something, in the order in which they did."""

    @cached_property
    def _db(self) -> sqlite3.Connection:
        # With no name, the file has none either, so not even a kill leaves it behind.
        db = sqlite3.connect("", check_same_thread=False)
        db.execute("CREATE TABLE queue (key TEXT UNIQUE, stage TEXT, item BLOB)")
        return db

    def add(self, stage: str, recipe: str, items: Iterable[QueuedRequest | QueuedText]) -> None:
        """Equal jobs are one request, from whichever shards they come."""
        self.recipes[stage] = recipe
        rows = ((item.key, stage, pickle.dumps(item)) for item in items)
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO queue VALUES (?, ?, ?)", rows)

    def items(self, stage: str) -> Iterator[Any]:
        rows = self._db.execute("SELECT item FROM queue WHERE stage = ? ORDER BY rowid", (stage,))
        return (pickle.loads(item) for (item,) in rows)

    def clear(self) -> None:
        self.recipes = {}
        if db := vars(self).pop("_db", None):
            db.close()
