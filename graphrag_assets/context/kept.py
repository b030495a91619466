"""Rows that an earlier release wrote. They stay as they are until what they were made from changes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

import polars as pl

from graphrag_assets.advice import Advice
from graphrag_assets.llm.budget import Usage
from graphrag_assets.store.proposals import without_names
from graphrag_assets.store.snapshot import BASES, SCHEMAS, Stored
from graphrag_assets.tables import CLAIMS, COMMUNITY_REPORTS, DISCARDS, FAILURES, Table, known_ids, references

_NO_BASES = SCHEMAS[BASES].to_frame
_ID = r"\b[0-9a-f]{20}\b"
FIRST_RELEASE = "first release"
"""Stands for the code of whatever store format 1 holds."""
_ASK_AGAIN = f" {Advice.RETRY_EARLIER_FAILURE}"


@dataclass(frozen=True)
class Basis:
    """How a table divides into items, such as documents or communities, that can be kept one by one."""

    column: str
    """The table's column that names each row's item."""
    hashes: Callable[..., pl.DataFrame]
    """`id` and `basis` for each item. Its parameters are named for the input tables that it reads."""
    columns: Sequence[str] | None = None
    """Those that it needs, where its stage sees whole tables."""

    @property
    def inputs(self) -> list[str]:
        return list(inspect.signature(self.hashes).parameters)

    def of(self, tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
        return self.hashes(*(tables[name] for name in self.inputs))


@dataclass(frozen=True)
class Kept:
    """The items that a stage must not redo, with their rows and what was left out of them."""

    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    ids: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    bases: pl.DataFrame = field(default_factory=_NO_BASES)
    """Of all the stage's items, kept or not."""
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
        bases = self.bases.filter(~pl.col("id").is_in(ids))
        return replace(self, rows=rows, ids=self.ids.filter(~self.ids.is_in(ids)), bases=bases)

    def beside(self, fresh: pl.DataFrame, order: str) -> pl.DataFrame:
        """The kept rows and the new ones."""
        if not self:
            return fresh
        return pl.concat([self.rows.select(fresh.columns), fresh]).sort(order, maintain_order=True)


@dataclass(frozen=True)
class Earlier:
    """A stage's published output, with the bases of those items that an earlier release made."""

    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    code: str = ""
    """This release's."""
    bases: pl.DataFrame = field(default_factory=_NO_BASES)
    failures: pl.DataFrame = field(default_factory=FAILURES.frame)
    discards: pl.DataFrame = field(default_factory=DISCARDS.frame)
    worth: Usage = field(default_factory=Usage)
    unhashed_since: datetime | None = None
    """When it was published, if by the first release, which kept no hash of the source's files."""
    table: Stored | None = None
    """In place of `rows`, for a stage that works out its own bases."""

    def without_loose_ends(self, table: Table, column: str, inputs: Mapping[str, pl.DataFrame]) -> Self:
        """Less the items that refer to something that is gone, such as an entity that has been merged."""
        if self.bases.is_empty() or table not in (CLAIMS, COMMUNITY_REPORTS):
            return self
        loose = [
            values.filter(~pl.col("to").is_in(known.implode())).select(id=column)
            for _, target, values in references(table, self.rows, column)
            if (known := known_ids(target, inputs)) is not None
        ]
        return replace(self, bases=self.bases.join(pl.concat(loose), on="id", how="anti"))

    def without_names(self, names: Sequence[str]) -> Self:
        """Less what a model took from a proposal on documents that are gone."""
        if not names or self.bases.is_empty():
            return self
        rows, failures, discards = (
            pl.DataFrame(without_names(frame.to_dicts(), names), frame.schema)
            for frame in (self.rows, self.failures, self.discards)
        )
        return replace(self, rows=rows, failures=failures, discards=discards)

    def keep(self, now: pl.DataFrame, column: str, retry_failed: bool) -> Kept:
        """The items whose `basis` is still what it was."""
        # An item that has moved has no basis until it is kept under its new id.
        is_same = pl.col("basis").is_null() | (pl.col("basis") == pl.col("basis_right"))
        same = self.bases.join(now, on="id").filter(is_same).unique("id", maintain_order=True)
        failures, discards = (self._with_items(frame, column) for frame in (self.failures, self.discards))
        if retry_failed:
            same = same.join(failures, on="id", how="anti")
        bases = now.join(same.select("id", "code"), on="id", how="left")
        bases = bases.with_columns(pl.col("code").fill_null(self.code)).sort("id")
        if same.is_empty():
            return Kept(bases=bases)
        ids = same["id"].implode()
        failures, discards = (
            frame.filter(pl.col("id").is_in(ids)).unique("row", maintain_order=True).drop("id", "row")
            for frame in (failures, discards)
        )
        reason = pl.col("reason").str.strip_suffix(_ASK_AGAIN).str.strip_suffix(".") + "." + _ASK_AGAIN
        rows = self.rows.filter(pl.col(column).is_in(ids))
        return Kept(rows, same["id"], bases, failures.with_columns(reason), discards)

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
