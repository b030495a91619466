"""Documents' dates, carried by mentions to entities and relationships."""

import polars as pl

FIRST_AND_LAST = (pl.col("date").min().alias("first_mentioned"), pl.col("date").max().alias("last_mentioned"))


def dated(mentions: pl.DataFrame, text_units: pl.DataFrame) -> pl.DataFrame:
    dates = text_units.select("date", text_unit_id="id")
    return mentions.drop("date").join(dates, on="text_unit_id", how="left", maintain_order="left")
