"""Names that an earlier release resolved keep their entities, since summaries and reports rest on them."""

from collections.abc import Collection

import polars as pl

_ROW = ["document_id", "name"]


def as_resolved_earlier(
    aliases: pl.DataFrame, earlier: pl.DataFrame, listed: Collection[str]
) -> pl.DataFrame:
    """Today's aliases, with the earlier rows that still hold. `listed` are the names in the overrides.

    A row gives way to an override, to a name that is new in its document, and when its entity's name is gone.
    """
    then = earlier.select(*_ROW, old_id="entity_id", old_title="title", old_reason="reason")
    rows = aliases.join(then, on=_ROW, how="left", maintain_order="left")
    name, old_id, old_title = map(pl.col, ("name", "old_id", "old_title"))
    is_overridden = name.is_in(list(listed)) | pl.col("old_reason").fill_null("").str.starts_with("override:")
    is_named = (name == old_title) | old_title.str.starts_with(name + " (")
    holds = (
        old_id.is_not_null().all().over("document_id", "entity_id")
        & ~is_overridden.any().over("entity_id")
        & ~is_overridden.any().over("old_id")
        & is_named.any().over("old_id")
    )
    rows = rows.with_columns(holds=holds).with_columns(
        pl.when("holds").then(old).otherwise(new).alias(new)
        for new, old in (("entity_id", "old_id"), ("reason", "old_reason"))
    )
    title = pl.when("holds").then(old_title).min().over("entity_id")
    return rows.with_columns(title=pl.coalesce(title, "title")).select(aliases.columns)
