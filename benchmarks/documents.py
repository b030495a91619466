"""How long `Index.documents` takes on many documents.

The tables are made up and written directly, since building them would take far longer than the measuring.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import polars as pl

from graphrag_assets import Index, build
from graphrag_assets.context.context import Driver
from graphrag_assets.ingest.versions import find_versions
from graphrag_assets.retrieval.writer import write_segments
from graphrag_assets.store.parts import Blob, encode
from graphrag_assets.store.shards import positions_of, shard_names, split
from graphrag_assets.store.snapshot import Shard, Snapshot
from graphrag_assets.store.store import Store
from graphrag_assets.tables import DOCUMENTS, FIELD_VALUES, TABLES, TEXT_UNITS, VERSIONS

_MOST_MILLISECONDS = 200
_IN_A_SHARD = 3000
_REQUESTS: dict[str, dict[str, Any]] = {
    "all": {},
    "where, on metadata": {"where": {"status": "Rejected", "amount": {"$gt": 5000}}},
    "where, on a field": {"where": {"cap": {"$lte": 500}}},
    "where, on the date": {"where": {"date": {"$gte": "2020"}}},
    "order_by": {"order_by": "-amount"},
    "group_by, with aggregate": {"group_by": "company", "aggregate": "amount"},
    "contains": {"contains": "$500"},
}


def made_up(count: int) -> pl.DataFrame:
    """One document in fifty is the second version of the one before it."""
    rows = []
    for number in range(count):
        name = f"paper-{number - 1}-v2" if number % 50 == 1 else f"paper-{number}"
        day = f"{2010 + number % 15}-{1 + number % 12:02}-{1 + number % 28:02}"
        status = ("Final", "Draft", "Rejected")[number % 3]
        metadata = {"company": f"Firm {number % 500}", "status": status, "amount": number * 1.25, "date": day}
        text = f"The fee is ${number % 1000}. " + "The parties shall keep these terms to themselves. " * 6
        rows.append({"id": name, "title": name, "text": text, "metadata": json.dumps(metadata), "date": day})
    return pl.DataFrame(rows)


def filled(table: str, rows: pl.DataFrame) -> pl.DataFrame:
    return TABLES[table].conform(pl.concat([TABLES[table].frame(), rows], how="diagonal_relaxed"))


def snapshot_of(documents: pl.DataFrame, folder: Path) -> Snapshot:
    (folder / "seed.txt").write_text("Orla Finch met Hugo Prell.")
    build(folder / "seed.txt", store=folder / "store")
    seed = Store(folder / "store").snapshot("default")
    shards: dict[str, list[Shard]] = {name: [] for name in seed.manifest.outputs}
    places = positions_of(documents["id"])
    for name, rows in split(documents, places, shard_names(places, None, _IN_A_SHARD)):
        own = rows.with_columns(document_id="id", start_char=0, end_char=pl.col("text").str.len_chars())
        caps = own.with_columns(
            field=pl.lit("cap"),
            type=pl.lit("number"),
            status=pl.lit("found"),
            value=pl.col("text").str.extract(r"(\d+)"),
        )
        tables = {DOCUMENTS.name: rows, TEXT_UNITS.name: own, FIELD_VALUES.name: caps}
        tables = {table: filled(table, frame) for table, frame in tables.items()}
        segment: dict[str, Blob] = {}
        mentions, entities, reports = (
            TABLES[t].frame() for t in ("entity_mentions", "entities", "community_reports")
        )
        write_segments(tables[DOCUMENTS.name], tables[TEXT_UNITS.name], mentions, entities, reports, segment)
        blobs = {table: {table: encode(frame)} for table, frame in tables.items()} | {"search_index": segment}
        for asset, files in blobs.items():
            shards[asset].append(
                Shard(name=name, parts={k: seed.parts.put(asset, b) for k, b in files.items()})
            )
    settings = seed.manifest.settings | {"fields": {"cap": {"type": "number"}}, "fields_model": "none called"}
    return with_shards(
        replace(seed, manifest=seed.manifest.model_copy(update={"settings": settings})), shards
    )


def with_shards(snapshot: Snapshot, shards: dict[str, list[Shard]]) -> Snapshot:
    outputs = snapshot.manifest.outputs
    changed = {asset: outputs[asset].model_copy(update={"shards": own}) for asset, own in shards.items()}
    return replace(snapshot, manifest=snapshot.manifest.model_copy(update={"outputs": outputs | changed}))


def milliseconds(work: Callable[[], object]) -> float:
    """Of CPU time, over all threads."""
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def time_versions(snapshot: Snapshot) -> None:
    def find(previous: Snapshot | None) -> pl.DataFrame:
        context: Any = SimpleNamespace(driver=Driver(previous=previous))
        return find_versions(snapshot.stored(DOCUMENTS.name), snapshot.stored(TEXT_UNITS.name), context)

    found: list[pl.DataFrame] = []
    first = milliseconds(lambda: found.append(find(None)))
    part = snapshot.parts.put(VERSIONS.name, encode(found[0]))
    again = milliseconds(
        partial(find, with_shards(snapshot, {VERSIONS.name: [Shard(name="", parts={VERSIONS.name: part})]}))
    )
    count = found[0]["later_version_id"].count()
    print(f"Finding {count:,} versions: {first:.0f} ms, and {again:.0f} ms in an update")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder:
        snapshot = snapshot_of(made_up(parser.parse_args().documents), Path(folder))
        time_versions(snapshot)
        index, slowest = Index(snapshot, snapshot.settings), 0.0
        print("| Request | First time | Later |\n|---|---|---|")
        for name, request in _REQUESTS.items():
            first, *later = (milliseconds(partial(index.documents, **request)) for _ in range(4))
            print(f"| {name} | {first:.0f} ms | {max(later):.0f} ms |")
            slowest = max(slowest, 0 if "contains" in request else max(later))
    if slowest > _MOST_MILLISECONDS:
        sys.exit(f"A request without a phrase took {slowest:.0f} ms, and the limit is {_MOST_MILLISECONDS}.")


if __name__ == "__main__":
    main()
