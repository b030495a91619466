"""The `documents` stage: the source, in shards by the hash of each document's id."""

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.ingest.changes import current_documents
from graphrag_assets.ingest.earlier_readings import with_earlier_readings
from graphrag_assets.ingest.source import read_source
from graphrag_assets.store.shards import Sharded, positions_of, shard_names, split

MOST_BYTES = 2**20
"""Of text in one shard. Every table that is sharded by document follows this division."""


def read_documents(context: Context) -> Sharded:
    reading = with_earlier_readings(read_source(context.settings, context.driver.store), context)
    return in_shards(current_documents(reading, context))


def in_shards(documents: pl.DataFrame) -> Sharded:
    places = positions_of(documents["id"])
    return split(documents, places, shard_names(places, documents["text"].str.len_bytes(), MOST_BYTES))
