"""Evidence by offsets in its text unit, as relationships and reports are computed, or in its document.

An edit moves the rest of its document. Offsets in a text unit stay the same, so nothing is computed again:
the shards that cite a moved text unit only get new offsets.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from graphrag_assets.context.memos import Memos
from graphrag_assets.store.snapshot import Stored

_UNIT, _ENDS = "text_unit_id", ("start_char", "end_char")


@dataclass(frozen=True)
class UnitStarts:
    starts: Mapping[str, int]

    @classmethod
    def read(cls, text_units: Stored) -> Self:
        return cls(dict(text_units.read(["id", "start_char"]).iter_rows()))

    @classmethod
    def recall(cls, text_units: Stored, memos: Memos) -> Self:
        """The same, without downloading the texts."""
        return cls(dict(memos.columns(text_units).select("id", "start_char").iter_rows()))

    def in_units(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._shifted(rows, -1)

    def in_documents(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._shifted(rows, 1)

    def starts_of(self, units: pl.Series) -> pl.Series:
        return units.replace_strict(self._among(units), return_dtype=pl.Int64)

    def _among(self, units: pl.Series) -> dict[str, int]:
        return {unit: self.starts[unit] for unit in self.starts.keys() & units.unique().to_list()}

    def _shifted(self, rows: pl.DataFrame, sign: int) -> pl.DataFrame:
        """Of claims, or of a table with `evidence` or `findings`."""
        if "start_char" in rows.columns:
            return rows.with_columns(pl.col(_ENDS) + sign * self.starts_of(rows[_UNIT]))
        has_findings = "findings" in rows.columns
        records = rows["findings"].explode().struct.unnest() if has_findings else rows
        starts = self._among(records["evidence"].explode().struct.field(_UNIT))
        start = pl.field(_UNIT).replace_strict(starts, default=None, return_dtype=pl.Int64)

        def shifted(evidence: pl.Expr) -> pl.Expr:
            runs = evidence.list.eval(pl.element().struct.with_fields(pl.field(list(_ENDS)) + sign * start))
            # An earlier release's evidence cannot be placed if the part with its text unit is lost.
            known = runs.list.filter(pl.element().struct.field("start_char").is_not_null())
            return pl.when(known.list.len() > 0).then(known)

        if has_findings:
            finding = pl.element().struct.with_fields(shifted(pl.field("evidence")))
            return rows.with_columns(pl.col("findings").list.eval(finding))
        return rows.with_columns(shifted(pl.col("evidence")))
