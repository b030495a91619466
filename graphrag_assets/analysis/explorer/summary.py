"""What the page says of a whole collection: its title, its totals and its statistics."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import polars as pl

from graphrag_assets.analysis.plots import plots
from graphrag_assets.analysis.statistics import level_table
from graphrag_assets.store.snapshot import Snapshot

_COUNTED = ("documents", "text_units", "entities", "relationships", "communities", "claims")
_LEADING = 3


def overview(snapshot: Snapshot, communities: pl.DataFrame, by_degree: Sequence[str]) -> dict[str, Any]:
    """Most collections are named `default`, so the source and the main entities tell them apart."""
    settings = snapshot.manifest.settings
    source = PurePath(settings.get("source") or settings.get("graph") or "").name
    totals = {name: snapshot.manifest.outputs[name].rows for name in _COUNTED}
    return {
        "title": source if source and snapshot.collection == "default" else snapshot.collection,
        "about": list(by_degree[:_LEADING]),
        "snapshot": snapshot.id,
        "created_at": snapshot.manifest.created_at.isoformat(),
        "totals": totals,
        "unplaced": totals["entities"] - int(communities.filter(level=0)["size"].sum()),
    }


def statistics(snapshot: Snapshot, communities: pl.DataFrame) -> dict[str, Any]:
    """A level's `communities` include the unsplit ones from above. Its `new` ones add up to the total."""
    measured = snapshot.read("statistics")
    new = dict(communities["level"].value_counts().iter_rows())
    return {
        "levels": [{"level": row["level"], "new": new[row["level"]]} | row for row in level_table(measured)],
        "plots": [{"title": plot.title, "uri": plot.uri} for plot in plots(measured)],
    }
