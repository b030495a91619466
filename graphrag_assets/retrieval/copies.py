"""Text units with the same text, which count once."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from graphrag_assets.retrieval.derived import Mask, per_reader
from graphrag_assets.retrieval.reader import Reader, Rows, Scores


@dataclass(frozen=True)
class Copies:
    units: Rows
    """Those that have a copy."""
    groups: Rows
    """For each of them, a number that its copies share."""

    def spare(self, scores: Scores, allowed: Mask) -> Rows:
        """All but the best allowed one of each group."""
        units, groups = self.units[allowed[self.units]], self.groups[allowed[self.units]]
        most, kept = np.full(len(self.units), -np.inf), np.full(len(self.units), len(scores))
        np.maximum.at(most, groups, scores[units].astype(np.float64))
        tops = scores[units] == most[groups]
        np.minimum.at(kept, groups[tops], units[tops])
        return np.asarray(units[units != kept[groups]])

    def of(self, unit: int, allowed: Mask) -> tuple[int, ...]:
        if not len(own := self.groups[self.units == unit]):
            return ()
        same = self.units[self.groups == own[0]]
        return tuple(same[allowed[same] & (same != unit)].tolist())


@per_reader
def copies(reader: Reader) -> Copies:
    # The same words from another speaker, or under another header, say something else.
    said = pl.struct(pl.col("text").str.strip_chars(), "speaker", "table_header").hash()
    repeated = reader.units.select(group=said).with_row_index("unit").filter(pl.col("group").is_duplicated())
    numbered = repeated.select("unit", pl.col("group").rank("dense")).cast(pl.Int64)
    return Copies(numbered["unit"].to_numpy(), numbered["group"].to_numpy())
