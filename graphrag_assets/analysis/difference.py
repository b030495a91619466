"""What changed between two snapshots."""

from dataclasses import dataclass

import polars as pl

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.ingest.last_table import compare_documents
from graphrag_assets.llm.budget import Usage
from graphrag_assets.store.damage import lost_usage
from graphrag_assets.store.files import UNREADABLE, read_parquet
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.store.store import Store
from graphrag_assets.tables import TABLES, USAGE

KINDS = ("added", "changed", "removed")
# The columns that make a row "changed", and how a reader knows the row.
_COMPARED = {
    "entities": (["title", "type", "description", "aliases"], pl.col("title")),
    "relationships": (["type", "description", "weight"], pl.format("{} and {}", "source", "target")),
    "claims": (["description"], pl.col("description")),
    "communities": (["entity_ids"], pl.coalesce("title", "id")),
}


@dataclass(frozen=True)
class Changes:
    added: list[str]
    changed: list[str]
    removed: list[str]
    unchanged: int


@dataclass(frozen=True)
class Difference:
    collection: str
    old: str | None
    new: str
    tables: dict[str, Changes]
    failures: int
    usage: Usage
    """Of every run between the two, those that published nothing included."""


def difference(store: Store, old: Snapshot | None, new: Snapshot) -> Difference:
    documents = compare_documents(_read(old, "documents"), new.read("documents"))
    unchanged = len(documents.pop("unchanged"))
    tables = {"documents": Changes(unchanged=unchanged, **documents)}
    for name, (columns, label) in _COMPARED.items():
        before, after = (_read(side, name).select("id", *columns, label=label) for side in (old, new))
        kept = after.join(before, on="id", suffix="_old")
        changed = kept.filter(pl.any_horizontal(pl.col(c).ne_missing(pl.col(f"{c}_old")) for c in columns))
        tables[name] = Changes(
            added=sorted(after.join(before, on="id", how="anti")["label"]),
            changed=sorted(changed["label"]),
            removed=sorted(before.join(after, on="id", how="anti")["label"]),
            unchanged=kept.height - changed.height,
        )
    return Difference(
        new.collection,
        old.id if old else None,
        new.id,
        tables,
        new.manifest.failures,
        _spent(store, old, new),
    )


def _read(snapshot: Snapshot | None, table: str) -> pl.DataFrame:
    frame = snapshot.read(table) if snapshot else TABLES[table].frame()
    if table == "communities":
        titles = _read(snapshot, "community_reports").select("title", id="community_id")
        return frame.join(titles, on="id", how="left")
    return frame


def _spent(store: Store, old: Snapshot | None, new: Snapshot) -> Usage:
    collection = store.collection(new.collection)
    try:
        usage = read_parquet(collection.usage, list(USAGE.schema))
    except UNREADABLE:
        raise StoreDamaged(lost_usage(collection)) from None
    times = sorted(side.manifest.created_at.replace(tzinfo=None) for side in (old, new) if side)
    usage = usage.filter(pl.col("started_at") <= times[-1])
    if old:
        usage = usage.filter(pl.col("started_at") > times[0])
    elif new.manifest.parent:
        usage = usage.filter(run_id=new.manifest.run_id)
    rows = usage.select("calls", "prompt_tokens", "completion_tokens", "cost").iter_rows()
    return sum((Usage(*row) for row in rows), Usage())
