"""What questions have spent: one small file of daily totals, which any number of readers add to.

It lies outside the collections' folders, so adding to it needs no writer's lock and revives no dropped
collection.
"""

import io
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import polars as pl

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.store.files import UNREADABLE
from graphrag_assets.store.storage import Storage
from graphrag_assets.tables import FLOAT, INT, TEXT, Column, Table

QUESTION_USAGE = Table(
    "question_usage",
    "What questions have spent, by day, method and model. The collection is null once it is dropped.",
    [
        Column("day", pl.Date(), "When the calls were made, in UTC."),
        Column(
            "method", TEXT, "The search method, `retrieve`, or `evaluate` for its judge and its questions."
        ),
        Column("model", TEXT, "The chat or embedding model."),
        Column("questions", INT, "Questions that called this model, whether or not they were answered."),
        Column("calls", INT, "Calls that got a reply, timed out, or were cancelled in flight."),
        Column("prompt_tokens", INT, "Tokens sent. For a call with no reply, by our own count."),
        Column("completion_tokens", INT, "Tokens received, reasoning included."),
        Column("cost", FLOAT, "US dollars at list price; null where the price is unknown."),
    ],
)
SCHEMA = pl.Schema({"collection": TEXT, **QUESTION_USAGE.schema})
COUNTS = ("questions", "calls", "prompt_tokens", "completion_tokens")
_KEY = ("collection", "day", "method", "model")
_FILE = "question-usage.parquet"
_WRITES, _WRITES_KEPT = "graphrag.writes", 100


class QuestionUsage:
    def __init__(self, storage: Storage, collections: Callable[[], Collection[str]]) -> None:
        self._storage, self._collections = storage, collections

    def read(self) -> pl.DataFrame:
        try:
            return self._decode(self._storage.read(_FILE))[0]
        except FileNotFoundError:
            return SCHEMA.to_frame()
        except OSError as error:
            raise self._damaged(error) from None

    def path(self) -> Path | None:
        """On this machine, if it is there and whole."""
        with suppress(OSError, StoreDamaged):
            self._decode((path := self._storage.path(_FILE)).read_bytes())
            return path
        return None

    def add(self, rows: pl.DataFrame) -> bool:
        """True if this made the file."""
        write, is_first = uuid4().hex[:12], False

        def change(data: bytes | None) -> bytes | None:
            nonlocal is_first
            is_first = data is None
            known, writes = (SCHEMA.to_frame(), []) if data is None else self._decode(data)
            # On S3 a write may have arrived though its answer was lost.
            if write in writes:
                return None
            name = pl.col("collection")
            named = pl.concat([known, rows]).with_columns(
                pl.when(name.is_in(list(self._collections()))).then(name)
            )
            latest = " ".join([*writes, write][-_WRITES_KEPT:])
            summed(named, _KEY).write_parquet(buffer := io.BytesIO(), metadata={_WRITES: latest})
            return buffer.getvalue()

        self._storage.modify(_FILE, change)
        return is_first

    def forget_dropped(self) -> None:
        """Their names go. What they spent stays, since it still counts against the day's budget."""
        if self._storage.exists(_FILE):
            self.add(SCHEMA.to_frame())

    def _decode(self, data: bytes) -> tuple[pl.DataFrame, list[str]]:
        try:
            writes = pl.read_parquet_metadata(io.BytesIO(data)).get(_WRITES, "")
            return pl.read_parquet(data, schema=SCHEMA), writes.split()
        except UNREADABLE as error:
            raise self._damaged(error) from None

    def _damaged(self, error: BaseException) -> StoreDamaged:
        return StoreDamaged(
            f"{self._storage.location}/{_FILE} cannot be read ({error}), so what questions spend is not "
            "recorded. Restore it, or remove it to count from zero."
        )


def summed(rows: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """Calls with no known price keep a row of their own, so that they hide no cost that is known."""
    totals = rows.group_by(*key, priced=pl.col("cost").is_not_null()).agg(pl.col(*COUNTS, "cost").sum())
    return totals.sort(*key, "priced").select(*key, *COUNTS, pl.when("priced").then("cost"))
