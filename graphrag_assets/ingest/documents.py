"""The `documents` stage: the source, in shards by the hash of each document's id.

It works on narrow rows. A document's text is in the spill file or the last table until its shard is made.
"""

from collections.abc import Iterator

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.ingest.changes import check_removals, current_documents, note_changes, with_other_facts
from graphrag_assets.ingest.earlier_readings import with_earlier_readings
from graphrag_assets.ingest.graphs.documents import Imported, with_facts
from graphrag_assets.ingest.graphs.importing import import_graph
from graphrag_assets.ingest.last_table import FACT_HASHES, LISTING, LastTable, listing_of
from graphrag_assets.ingest.listing import list_files
from graphrag_assets.ingest.new_types import without_new_types
from graphrag_assets.ingest.ocr import Ocr
from graphrag_assets.ingest.source import Source
from graphrag_assets.ingest.spill import open_spill
from graphrag_assets.store.parts import Part, encode
from graphrag_assets.store.shards import Sharded, positions_of, shard_names, shard_of, split
from graphrag_assets.tables import DOCUMENTS

MOST_BYTES = 2**20
"""Of text in one shard. Every table that is sharded by document follows this division."""
Shards = Iterator[tuple[str, pl.DataFrame | Part]]
"""Each shard's name, with its rows or, if they are as they were, its last part."""

_IS_SPILLED = pl.col("offset").is_not_null()
_SAME = ["id", "path", "hash"]


def read_documents(context: Context) -> Shards:
    last = _last_table(context)
    listing = without_new_types(list_files(context.settings, context.driver.store), last, context)
    ocr = Ocr(context, last)
    listing = ocr.with_indexed_pictures(listing)
    with open_spill() as spill:
        source = Source(listing, context.settings, context.driver, spill, last.parsed_files(), ocr)
        own = current_documents(with_earlier_readings(source, last, context), source.listing, last, context)
        imported = import_graph(own, last, spill, context)
        documents = pl.concat([own, imported.documents]).sort("id")
        hashes = imported.facts.select("id", "facts_hash").sort("id")
        new_facts = with_other_facts(hashes, last)
        check_removals(documents, imported.documents["path"].head(1).to_list(), source, last, context)
        note_changes(documents, new_facts, last, context)
        beside = source.parsed.frames() | {LISTING: listing_of(documents)}
        beside |= {FACT_HASHES: hashes} if hashes.height else {}
        context.files |= {name: encode(frame) for name, frame in beside.items()}
        yield from _shards(_within_reach(documents, source, last), source, last, imported, new_facts)


def in_shards(documents: pl.DataFrame) -> Sharded:
    places = positions_of(documents["id"])
    return split(documents, places, shard_names(places, documents["text"].str.len_bytes(), MOST_BYTES))


def _last_table(context: Context) -> LastTable:
    previous = context.driver.previous
    if not previous:
        return LastTable(context.earlier.table, is_current=False)
    same_recipe = previous.manifest.outputs[DOCUMENTS.name].recipe == context.driver.recipe
    return LastTable(previous.stored(DOCUMENTS.name), same_recipe and not context.settings.refresh)


def _within_reach(documents: pl.DataFrame, source: Source, last: LastTable) -> pl.DataFrame:
    """An unchanged file is parsed after all if the last table lacks its documents, as under a new id."""
    absent = documents.filter(~_IS_SPILLED).join(last.rows, on=_SAME, how="anti")
    if absent.is_empty():
        return documents
    return pl.concat([documents.join(absent, on="id", how="anti"), source.spilled(absent)])


def _shards(
    documents: pl.DataFrame, source: Source, last: LastTable, imported: Imported, new_facts: pl.Series
) -> Shards:
    places = positions_of(documents["id"])
    names, parts = shard_names(places, documents["size"], MOST_BYTES), last.parts()
    if parts:
        differing = [documents.join(last.rows, _SAME, "anti"), last.rows.join(documents, _SAME, "anti")]
        for name in shard_of(
            positions_of(pl.concat([pl.concat(differing)["id"], new_facts])), names
        ).unique():
            parts.pop(name, None)
    documents = documents.join(imported.facts, on="id", how="left", maintain_order="left")
    for name, rows in split(documents, places, names):
        if name in parts:
            yield name, parts[name]
        else:
            frames = source.spill.load(rows.filter(_IS_SPILLED)), last.load(rows.filter(~_IS_SPILLED))
            yield name, with_facts(pl.concat(frames).sort("id"), rows, source.spill)
