"""Two versions of the `documents` table, side by side."""

import polars as pl


def compare_documents(old: pl.DataFrame, new: pl.DataFrame) -> dict[str, list[str]]:
    """The ids that were added, changed, removed and left unchanged."""
    groups = by_change(old, new, [name for name in ("title", "text", "metadata", "facts") if name in new])
    return {kind: frame["id"].sort().to_list() for kind, frame in groups.items()}


def by_change(old: pl.DataFrame, new: pl.DataFrame, content: list[str]) -> dict[str, pl.DataFrame]:
    kept = new.join(old, on="id", how="semi")
    changed = kept.join(old, on=["id", *content], how="anti", nulls_equal=True)
    return {
        "added": new.join(old, on="id", how="anti"),
        "changed": changed,
        "removed": old.join(new, on="id", how="anti"),
        "unchanged": kept.join(changed, on="id", how="anti"),
    }
