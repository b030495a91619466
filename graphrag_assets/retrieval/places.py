"""The speakers and sections that each text unit holds."""

import polars as pl

from graphrag_assets.retrieval.derived import per_reader
from graphrag_assets.retrieval.reader import Reader


@per_reader
def places(reader: Reader) -> pl.DataFrame:
    """A row of `unit`, `speaker` and `section` for the start of each text unit, and for each change in it."""
    units = reader.units.select("speaker", "section", "outline").with_row_index("unit")
    changes = (
        units.filter(pl.col("outline").list.len() > 0).select("unit", "outline").explode("outline")
    ).unnest("outline")
    return pl.concat(frame.select("unit", "speaker", "section") for frame in (units, changes))
