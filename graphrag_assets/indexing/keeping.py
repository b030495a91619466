"""How each paid stage keeps what an earlier release made, while an item's input hash stays the same.

The kept items are taken out of the stage's inputs, and their rows are put back into its output, so the stage
need not know of them. Only resolution and reports read `context.kept`, because new work builds on those rows.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.context.kept import Earlier, Kept
from graphrag_assets.graph.extraction.claims import DROPPED_SUBJECT
from graphrag_assets.graph.extraction.mentions import dated, with_imported
from graphrag_assets.graph.resolution.aliases import stored_named_rows
from graphrag_assets.indexing import input_hashes
from graphrag_assets.ingest.structure.outline import placed
from graphrag_assets.store.proposals import without_names
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import CLAIMS, COMMUNITY_REPORTS, DISCARDS, MENTIONS, Table, known_ids, references

Tables = Mapping[str, pl.DataFrame]
_USE = ["text_unit_id", "name"]


@dataclass(frozen=True)
class Keeping:
    """For a table whose items, such as documents or communities, can be kept one by one."""

    column: str
    """The table's column that names each row's item."""
    hashes: Callable[..., pl.DataFrame]
    """One of `input_hashes`."""
    read: Callable[[Stored, Context], pl.DataFrame] = lambda table, context: table.read()
    """Gives the rows that the hashes need, where the stage sees whole tables."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """The inputs that lose the kept items, each with the column that names them."""
    repair: Callable[[Earlier, Tables, Context], Earlier] | None = None
    """Brings the earlier rows in line with the inputs, so that more of them can be kept."""

    @property
    def inputs(self) -> list[str]:
        return list(inspect.signature(self.hashes).parameters)

    def input_hashes(self, tables: Tables) -> pl.DataFrame:
        return self.hashes(*(tables[name] for name in self.inputs))

    def kept(self, table: Table, tables: Tables, context: Context) -> Kept:
        """What may stay of `context.earlier`."""
        earlier = self.repair(context.earlier, tables, context) if self.repair else context.earlier
        earlier = _without_erased(earlier, context.cache.erased)
        earlier = _without_loose_ends(earlier, table, self.column, tables)
        return earlier.keep(self.input_hashes(tables), self.column, context.settings.retry_failed)

    def rest(self, tables: Tables, kept: Kept) -> Tables:
        """The inputs that the stage has still to work on."""
        return {**tables, **{name: kept.rest(tables[name], by) for name, by in self.withheld.items()}}

    def whole(self, fresh: pl.DataFrame, tables: Tables, context: Context) -> pl.DataFrame:
        """The stage's output with the kept rows. By default the stage has taken them in itself."""
        return fresh


@dataclass(frozen=True)
class KeepingRows(Keeping):
    """An item's rows stay whole."""

    order: str = "document_id"
    update: Callable[[Tables, Context], pl.DataFrame] = lambda tables, context: context.kept.rows
    """Gives the kept rows, with whatever costs nothing made again."""

    def whole(self, fresh: pl.DataFrame, tables: Tables, context: Context) -> pl.DataFrame:
        return pl.concat([self.update(tables, context), fresh]).sort(self.order, maintain_order=True)


@dataclass(frozen=True)
class KeepingDescriptions(Keeping):
    """Only the description stays. The other columns are counted again from all the mentions."""

    def kept(self, table: Table, tables: Tables, context: Context) -> Kept:
        # A glossary's description must not be kept as a summary once it leaves the glossary.
        stated = context.shared.get("stated", {})
        defined = [id_ for id_, own in stated.items() if own.get("description") is not None]
        return super().kept(table, tables, context).without(defined, self.column)

    def rest(self, tables: Tables, kept: Kept) -> Tables:
        """Mentions without a description ask for no summary."""
        [(name, by)] = self.withheld.items()
        note = pl.when(~pl.col(by).is_in(kept.ids.implode())).then("description")
        return {**tables, name: tables[name].with_columns(note)}

    def whole(self, fresh: pl.DataFrame, tables: Tables, context: Context) -> pl.DataFrame:
        return fresh.update(context.kept.rows.select("id", "description"), on="id")


def _without_erased(earlier: Earlier, names: Sequence[str]) -> Earlier:
    """Less what a model took from a proposal on documents that are gone."""
    if not names or earlier.hashes.is_empty():
        return earlier
    rows, failures, discards = (
        pl.DataFrame(without_names(frame.to_dicts(), names), frame.schema)
        for frame in (earlier.rows, earlier.failures, earlier.discards)
    )
    return replace(earlier, rows=rows, failures=failures, discards=discards)


def _without_loose_ends(earlier: Earlier, table: Table, column: str, tables: Tables) -> Earlier:
    """Less the items that refer to something that is gone, such as an entity that has been merged."""
    if earlier.hashes.is_empty() or table not in (CLAIMS, COMMUNITY_REPORTS):
        return earlier
    loose = [
        values.filter(~pl.col("to").is_in(known.implode())).select(id=column)
        for _, target, values in references(table, earlier.rows, column)
        if (known := known_ids(target, tables)) is not None
    ]
    return replace(earlier, hashes=earlier.hashes.join(pl.concat(loose), on="id", how="anti"))


def _kept_documents(kept: Kept, tables: Tables) -> pl.DataFrame:
    return tables["documents"].filter(pl.col("id").is_in(kept.ids.implode()))


def _placed_again(tables: Tables, context: Context) -> pl.DataFrame:
    """Text units keep their cuts, and get today's titles, dates, sections and speakers."""
    return placed(context.kept.rows, _kept_documents(context.kept, tables), context)


def _without_discards(earlier: Earlier, tables: Tables, context: Context) -> Earlier:
    """Those of text units are unread dates, which `_placed_again` reports afresh."""
    return replace(earlier, discards=earlier.discards.clear())


def _with_todays_facts(tables: Tables, context: Context) -> pl.DataFrame:
    """Extracted mentions stay, and get today's dates. Imported ones are read again."""
    kept = context.kept
    extracted, units = kept.rows.filter(pl.col("is_imported").is_null()), tables["text_units"]
    return MENTIONS.conform(dated(with_imported(extracted, units, _kept_documents(kept, tables)), units))


def moved_entities(tables: Mapping[str, Stored], context: Context) -> dict[str, Any]:
    """`moved` has, for each entity that has left a text unit, what its names now mean there, if anything."""
    previous = context.driver.previous
    if not previous or context.earlier.hashes.is_empty():
        return {}
    if not all(map(previous.parts.has, (stored := previous.stored("entity_mentions")).parts)):
        return {}
    then, now = (table.read([*_USE, "entity_id"]) for table in (stored, tables["entity_mentions"]))
    moved = (
        then.join(now, on=["text_unit_id", "entity_id"], how="anti")
        .join(tables["mentions"].read(_USE), on=_USE, how="semi")
        .join(now.rename({"entity_id": "to"}), on=_USE, how="left")
        .group_by("text_unit_id", "entity_id")
        .agg(pl.col("to").min())
    )
    return {"moved": sorted(moved.rows())} if moved.height else {}


def _with_claims_repointed(earlier: Earlier, tables: Tables, context: Context) -> Earlier:
    """Claims follow their entities, so that a correction extracts none again."""
    moved = {(unit_id, entity_id): to for unit_id, entity_id, to in context.shared.get("moved", ())}
    if not moved or earlier.hashes.is_empty():
        return earlier
    rows, lost = [], []
    for claim in earlier.rows.iter_rows(named=True):
        ends = {
            end: moved.get((claim["text_unit_id"], claim[end]), claim[end])
            for end in ("subject_id", "object_id")
        }
        if ends["subject_id"]:
            rows.append(claim | ends)
        else:
            place = {"stage": CLAIMS.name, "document_id": claim["document_id"]}
            lost.append(place | {"item": claim["description"], "reason": DROPPED_SUBJECT})
    return replace(
        earlier, rows=CLAIMS.frame(rows), discards=pl.concat([earlier.discards, DISCARDS.frame(lost)])
    )


def _names(mentions: Stored, context: Context) -> pl.DataFrame:
    """From the memos that resolution reads anyway."""
    return stored_named_rows(mentions, context, ["name"]).with_columns(target=None)


TEXT_UNITS = KeepingRows(
    "document_id",
    input_hashes.of_texts,
    withheld={"documents": "id"},
    update=_placed_again,
    repair=_without_discards,
)
EXTRACTIONS = KeepingRows(
    "document_id",
    input_hashes.of_extracted_chunks,
    withheld={"text_units": "document_id", "documents": "id"},
    update=_with_todays_facts,
)
VERDICTS = Keeping("name", input_hashes.of_names, read=_names)
ENTITY_SUMMARIES = KeepingDescriptions(
    "id", input_hashes.of_entity_notes, withheld={"entity_mentions": "entity_id"}
)
RELATIONSHIP_SUMMARIES = KeepingDescriptions(
    "id", input_hashes.of_relationship_notes, withheld={"relationship_mentions": "relationship_id"}
)
FOUND_CLAIMS = KeepingRows(
    "document_id",
    input_hashes.of_placed_chunks,
    withheld={"text_units": "document_id"},
    repair=_with_claims_repointed,
    update=lambda tables, context: CLAIMS.conform(dated(context.kept.rows, tables["text_units"])),
)
REPORTS = Keeping("community_id", input_hashes.of_report_material)
VECTORS = KeepingRows(
    "id",
    input_hashes.of_embedded_texts,
    withheld={"text_units": "id", "entities": "id", "community_reports": "community_id"},
    order="kind",
)
