"""Two versions of the `documents` table, side by side."""

import polars as pl


def compare_documents(old: pl.DataFrame, new: pl.DataFrame) -> dict[str, list[str]]:
    """The ids that were added, changed, removed and left unchanged."""
    kept = new.join(old, on="id", how="semi")
    changed = kept.join(old, on=["id", "title", "text", "metadata"], how="anti", nulls_equal=True)
    groups = {
        "added": new.join(old, on="id", how="anti"),
        "changed": changed,
        "removed": old.join(new, on="id", how="anti"),
        "unchanged": kept.join(changed, on="id", how="anti"),
    }
    return {kind: frame["id"].sort().to_list() for kind, frame in groups.items()}
