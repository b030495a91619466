"""Writing an earlier release's collection in today's format, which needs the stages. No model is called.

Each table of each snapshot of format 1 is written again as parts. A kill loses nothing: the parts are written
first, then each manifest is replaced in one step, and `store/migrations/` reads those that are left.
The old files stay for open readers, until `prune`.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace

import polars as pl

from graphrag_assets.context.kept import FIRST_RELEASE
from graphrag_assets.graph.extraction.proposals import stands, traced
from graphrag_assets.indexing.batches.journal import Journal
from graphrag_assets.indexing.outputs import output_of
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.ingest.documents import in_shards
from graphrag_assets.ingest.structure.outline import placed
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.files import UNREADABLE
from graphrag_assets.store.history import snapshots_of
from graphrag_assets.store.migrations.format1 import is_format_1, is_intact
from graphrag_assets.store.parts import encode
from graphrag_assets.store.proposals import Proposals, proposal_of
from graphrag_assets.store.settings_record import read_record
from graphrag_assets.store.shards import Sharded, positions, positions_of, shard_names, split
from graphrag_assets.store.snapshot import BASES, REPLIES, Output, Shard, Snapshot, Stored
from graphrag_assets.store.store import Store
from graphrag_assets.tables import DISCARDS, FAILURES, TABLES

_MOST_ROWS = 512


def migrate(store: Store, collection: Collection) -> None:
    """For the collection's writer."""
    _from_format_1(store, collection)
    _trace_proposals(store, collection)


def has_unfinished_build(store: Store, collection: Collection) -> bool:
    """Whether an earlier release paid a chat model for a build that it did not publish. This only reads.

    Published rows are kept by their input hashes. Other replies are keyed by prompts that differ now.
    """
    if not read_record(store, collection.name).is_migrated:
        return False
    if any(not batch.embeddings and batch.state != "collected" for batch in Journal(collection).batches):
        return True
    with closing(collection.open_cache(read_only=True)) as cache:
        if not cache.has_pending_replies():
            return False
        runs = cache.usage().filter(pl.col("stage").is_in(list(STAGES)))["started_at"]
    # The replies of a build that was given up for other settings stay pending after the next one publishes.
    history = store.histories().get(collection.name)
    newest = collection.readable(history.snapshots[-1:] if history else [])
    return not newest or any(run > newest[0].manifest.created_at.replace(tzinfo=None) for run in runs)


def _trace_proposals(store: Store, collection: Collection) -> None:
    """Earlier releases did not record which text a proposal came from. The snapshots may still tell."""
    if collection.state_damage() or not (published := store.published(collection.name)):
        return
    record = Proposals.load(collection, published)
    untraced = {name: one for old in record.versions for name, one in old.items() if one.sample is None}
    if record.revision or not untraced:
        return
    snapshots = snapshots_of(store, collection.name)
    whole = [old for old in snapshots if collection.has(old.manifest.outputs["text_units"])]
    for name, proposal in untraced.items():
        if not (oldest := next((old for old in whole if proposal_of(old, name) == proposal.text), None)):
            continue
        is_first = oldest.manifest.parent in (None, *(old.id for old in snapshots))
        record.versions[-1][name] = proposal = traced(proposal, oldest.stored("text_units"), is_first)
        if published.id in {old.id for old in whole} and not stands(proposal, published.stored("text_units")):
            # Its document is gone already. Without its inputs the output is not used again as it is.
            published.manifest.outputs["mentions"].inputs = {}
            collection.stage(published.manifest.outputs["mentions"])
            collection.save(published.manifest)
    record.save(collection)


def _from_format_1(store: Store, collection: Collection) -> None:
    history = store.histories().get(collection.name)
    snapshots = collection.readable(history.snapshots if history else [])
    if not (history and (old := list(filter(is_format_1, snapshots)))):
        return
    # The register names today's format from here on, so that the first release does not misread the store.
    store.update(lambda histories: None)
    # The published one comes last, so that a run which is killed leaves it to the next.
    for snapshot in sorted(old, key=lambda snapshot: snapshot.id == history.current):
        manifest = migrated(snapshot).manifest
        for output in manifest.outputs.values() if snapshot.id == history.current else ():
            collection.stage(output)
        collection.save(manifest)
    store.update(lambda histories: None)


def migrated(snapshot: Snapshot) -> Snapshot:
    """The same snapshot, with its tables in new parts if it is of format 1."""
    if not is_format_1(snapshot):
        return snapshot
    old, tables = snapshot.manifest.outputs, dict(_readable_tables(snapshot))
    names = [name for name, _ in in_shards(tables["documents"])] if "documents" in tables else [""]
    outputs: dict[str, Output] = {}
    for name, stage in STAGES.items():
        if name not in old:
            # The asset is newer than the format, and the next run makes it.
            continue
        if name in tables:
            shards = _shards(stage, old[name], tables, names, snapshot)
        else:
            shards = [Shard(name="", problems=[f"{name} was lost or damaged before the store was migrated."])]
        inputs = {source: outputs[source].digest for source in stage.inputs}
        outputs[name] = output_of(name, shards, recipe=old[name].recipe, code=FIRST_RELEASE, inputs=inputs)
    return replace(snapshot, manifest=snapshot.manifest.model_copy(update={"outputs": outputs}))


def _readable_tables(snapshot: Snapshot) -> Iterator[tuple[str, pl.DataFrame]]:
    documents = TABLES["documents"].frame()
    for name in snapshot.manifest.outputs:
        with suppress(*UNREADABLE):
            if not is_intact(snapshot, name):
                continue
            frame = snapshot.stored(name).read()
            if name == "documents":
                documents = frame
            elif name == "text_units":
                frame = placed(frame, documents)
            yield name, frame


def _shards(
    stage: Stage,
    old: Output,
    tables: Mapping[str, pl.DataFrame],
    names: list[str],
    snapshot: Snapshot,
) -> list[Shard]:
    """Divided as today's stage would divide it, or more coarsely, with each item beside its input hash."""
    frame, whole = tables[stage.name], Stored(stage.name, old.shards, snapshot.parts)
    beside = {name: replace(whole, table=name).read() for name in (FAILURES.name, DISCARDS.name, REPLIES)}
    if stage.keeps and tables.keys() >= set(stage.keeps.inputs):
        beside[BASES] = stage.keeps.input_hashes(tables).with_columns(code=pl.lit(FIRST_RELEASE)).sort("id")
    by_document = stage.name == "documents" or "document_id" in frame.columns
    divided: dict[str, dict[str, pl.DataFrame]] = {}

    def add(table: str, shards: Sharded) -> None:
        for name, rows in shards:
            divided.setdefault(name, {})[table] = rows

    if by_document:
        add(stage.name, split(frame, positions_of(frame["document_id" if stage.inputs else "id"]), names))
        if stage.plan:
            for table, column in (
                (FAILURES.name, "document_id"),
                (DISCARDS.name, "document_id"),
                (BASES, "id"),
            ):
                if (rows := beside.pop(table, None)) is not None:
                    add(table, split(rows, positions_of(rows[column].fill_null("")), names))
    elif stage.name == "embeddings":
        # What is kept beside it goes under the empty name, which overlaps every shard.
        add(stage.name, [("", frame.clear()), *_vectors_in_shards(frame, tables, names)])
    else:
        add(stage.name, [("", frame)])
    first = next(iter(divided))
    divided[first] |= beside
    return [
        Shard(
            name=name,
            parts={
                table: snapshot.parts.put(stage.name, encode(rows))
                for table, rows in frames.items()
                if rows.height
            },
            notes=old.notes if name == first else {},
            warnings=old.warnings if name == first else [],
        )
        for name, frames in divided.items()
    ]


def _vectors_in_shards(
    vectors: pl.DataFrame, tables: Mapping[str, pl.DataFrame], names: list[str]
) -> Sharded:
    homes = tables.get("text_units", TABLES["text_units"].frame()).select("id", "document_id")
    units = vectors.filter(kind="text_unit").join(homes, on="id", maintain_order="left")
    entities = vectors.filter(kind="entity")
    places = positions(entities["id"])
    by_kind = {
        "text_units": split(units.drop("document_id"), positions_of(units["document_id"]), names),
        "entities": split(entities, places, shard_names(places, None, _MOST_ROWS)),
        "community_reports": [("", vectors.filter(kind="report"))],
    }
    return [(f"{kind}/{name}", rows) for kind, shards in by_kind.items() for name, rows in shards]
