"""Resolution sees every name at once, but reads only what it needs of each table."""

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.graph.resolution.aliases import resolve_names
from graphrag_assets.graph.resolution.look_alikes import passages_with_look_alikes
from graphrag_assets.graph.resolution.neighbours import narrowed
from graphrag_assets.graph.vocabulary.aliases import corrected
from graphrag_assets.store.shards import Sharded, positions_of, split
from graphrag_assets.store.snapshot import Stored


def resolve_stored(
    mentions: Stored, name_embeddings: Stored, text_units: Stored, context: Context
) -> Sharded:
    named = pl.concat(batch.filter(pl.col("target").is_null()) for batch in mentions.batches())
    vectors = pl.concat(
        batch.with_columns(vector=narrowed(batch["vector"])) for batch in name_embeddings.batches()
    )
    all_units = text_units
    if context.settings.model:
        text_units = text_units.of_documents(passages_with_look_alikes(named)["document_id"])
    aliases = resolve_names(named, vectors, context, text_units.read(["id", "document_id", "text"]))
    aliases = corrected(aliases, all_units, context)
    return split(aliases, positions_of(aliases["document_id"]), mentions.names)
