"""Rows that an earlier release wrote. They stay as they are until what they were made from changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

import polars as pl

from graphrag_assets.errors import fix
from graphrag_assets.llm.budget import Usage
from graphrag_assets.store.snapshot import BASES, SCHEMAS, Stored
from graphrag_assets.tables import DISCARDS, FAILURES

_NO_HASHES = SCHEMAS[BASES].to_frame
_ID = r"\b[0-9a-f]{20}\b"
FIRST_RELEASE = "first release"
"""Stands for the code of whatever store format 1 holds."""
_ASK_AGAIN = " " + fix("An earlier release tried this; {retry_failed=True} tries again.")


@dataclass(frozen=True)
class Kept:
    """The items that a stage must not redo, with their rows and what was left out of them."""

    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    ids: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    hashes: pl.DataFrame = field(default_factory=_NO_HASHES)
    """The input hashes of all the stage's items, kept or not. The stored column is named `basis`."""
    failures: pl.DataFrame = field(default_factory=FAILURES.frame)
    discards: pl.DataFrame = field(default_factory=DISCARDS.frame)

    def __bool__(self) -> bool:
        return not self.ids.is_empty()

    def rest(self, frame: pl.DataFrame, column: str = "id") -> pl.DataFrame:
        """The rows of an input that are still to be done."""
        return frame.filter(~pl.col(column).is_in(self.ids.implode())) if self else frame

    def without(self, ids: Sequence[str], column: str) -> Self:
        """These items are not kept, and no later release will keep them."""
        if not ids:
            return self
        rows = self.rows.filter(~pl.col(column).is_in(ids)) if self else self.rows
        hashes = self.hashes.filter(~pl.col("id").is_in(ids))
        return replace(self, rows=rows, ids=self.ids.filter(~self.ids.is_in(ids)), hashes=hashes)

    def reasons(self) -> list[str]:
        """Those of its failures, with the fix that `keep` has put at the end of each."""
        return [reason.removesuffix(_ASK_AGAIN) + _ASK_AGAIN for reason in self.failures["reason"]]


@dataclass(frozen=True)
class Earlier:
    """A stage's published output, with the input hashes of those items that an earlier release made."""

    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    code: str = ""
    """This release's."""
    hashes: pl.DataFrame = field(default_factory=_NO_HASHES)
    failures: pl.DataFrame = field(default_factory=FAILURES.frame)
    discards: pl.DataFrame = field(default_factory=DISCARDS.frame)
    worth: Usage = field(default_factory=Usage)
    unhashed_since: datetime | None = None
    """When it was published, if by the first release, which kept no hash of the source's files."""
    table: Stored | None = None
    """In place of `rows`, for a stage that works out its own input hashes."""

    def keep(self, now: pl.DataFrame, column: str, retry_failed: bool) -> Kept:
        """The items whose input hash is still what it was."""
        if self.hashes.is_empty():
            return Kept(hashes=now.with_columns(code=pl.lit(self.code)).sort("id"))
        # An item that has moved has no input hash until it is kept under its new id.
        is_same = pl.col("basis").is_null() | (pl.col("basis") == pl.col("basis_right"))
        same = self.hashes.join(now, on="id").filter(is_same).unique("id", maintain_order=True)
        failures, discards = (self._with_items(frame, column) for frame in (self.failures, self.discards))
        if retry_failed:
            same = same.join(failures, on="id", how="anti")
        hashes = now.join(same.select("id", "code"), on="id", how="left")
        hashes = hashes.with_columns(pl.col("code").fill_null(self.code)).sort("id")
        if same.is_empty():
            return Kept(hashes=hashes)
        ids = same["id"].implode()
        failures, discards = (
            frame.filter(pl.col("id").is_in(ids)).unique("row", maintain_order=True).drop("id", "row")
            for frame in (failures, discards)
        )
        reason = pl.col("reason").str.strip_suffix(_ASK_AGAIN).str.strip_suffix(".") + "." + _ASK_AGAIN
        rows = self.rows.filter(pl.col(column).is_in(ids))
        return Kept(rows, same["id"], hashes, failures.with_columns(reason), discards)

    def _with_items(self, left_out: pl.DataFrame, column: str) -> pl.DataFrame:
        """Failures or discards, each with the `id` of every item that it is about."""
        numbered, item = left_out.with_row_index("row"), pl.col("item")
        if column in ("document_id", "path"):
            return numbered.with_columns(id=pl.col("item" if column == "path" else column))
        if column == "name":
            return numbered.with_columns(id=item.str.split(" / ")).explode("id")
        if "description" not in self.rows.columns:
            # A report's or a vector's holds the id.
            return numbered.with_columns(id=pl.concat_str(item, "reason", separator=" ").str.extract(_ID, 0))
        pair = pl.concat_list("source", "target").list.sort().list.join(" and ")
        subjects = self.rows.select("id", subject="title" if "title" in self.rows.columns else pair)
        named = numbered.with_columns(subject=pl.concat_list(item, item.str.split(": ").list.first()))
        return named.explode("subject").join(subjects, on="subject", maintain_order="left").drop("subject")
