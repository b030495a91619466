"""The whole pipeline. Each function is an asset, partitioned by collection and stored as Parquet parts.

A stage with a plan, such as `by_document`, gets one shard's rows at a time, on a worker.
A stage without one runs in the driver, and reads the columns that it needs.
"""

from polars import DataFrame

from graphrag_assets.analysis.statistics import measure_stored
from graphrag_assets.context.context import Context
from graphrag_assets.embeddings.texts import embed_index, embed_names
from graphrag_assets.fields.table import fill_fields
from graphrag_assets.graph.communities import cluster_stored
from graphrag_assets.graph.extraction import mentions as extraction
from graphrag_assets.graph.extraction.claims import extract_claims
from graphrag_assets.graph.extraction.mentions import dated, to_extract, with_imported
from graphrag_assets.graph.merging import merge
from graphrag_assets.graph.merging.quotes import with_evidence, with_merged_evidence, with_quotes
from graphrag_assets.graph.reports.writing import standings, write_reports
from graphrag_assets.graph.resolution.aliases import resolve_stored
from graphrag_assets.graph.resolution.known_names import with_known_mentions
from graphrag_assets.graph.vocabulary import corrections
from graphrag_assets.graph.vocabulary.corrections import unmatched_relationships
from graphrag_assets.graph.vocabulary.glossary import with_terms
from graphrag_assets.indexing import keeping
from graphrag_assets.indexing.plans import (
    by_community,
    by_document,
    by_entity,
    by_name,
    by_pair,
    by_part,
    by_segment,
)
from graphrag_assets.indexing.stage import stage
from graphrag_assets.ingest.changes import READING
from graphrag_assets.ingest.chunking import chunk_documents
from graphrag_assets.ingest.documents import Shards, read_documents
from graphrag_assets.ingest.structure.outline import date_warnings
from graphrag_assets.ingest.versions import find_versions
from graphrag_assets.retrieval.writer import write_segments
from graphrag_assets.store.shards import Sharded
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import MENTIONS

_EMBEDDER = ["embedding_model", "local_embedder"]
_SUMMARY = {"prompts": ["summarise"], "role": "summary", "pace": 1e6}


@stage(settings=READING)
def documents(context: Context) -> Shards:
    return read_documents(context)


@stage(
    by_document,
    settings=["chunk_size", "chunk_overlap", "date_column"],
    keeps=keeping.TEXT_UNITS,
    review=date_warnings,
    pace=5e5,
)
def text_units(documents: DataFrame, context: Context) -> DataFrame:
    return chunk_documents(documents, context)


@stage()
def versions(documents: Stored, text_units: Stored, context: Context) -> DataFrame:
    return find_versions(documents, text_units, context)


@stage(
    by_document,
    settings=["entity_types", "max_relationships", "gleanings", "gleaning", "name_extractor"],
    prompts=["extract", "glean"],
    role="extraction",
    keeps=keeping.EXTRACTIONS,
    review=extraction.local_warnings,
    pace=5e5,
)
def mentions(text_units: DataFrame, documents: DataFrame, context: Context) -> DataFrame:
    extracted = extraction.extract_mentions(to_extract(text_units, documents), context)
    return MENTIONS.conform(dated(with_imported(extracted, text_units, documents), text_units))


@stage(by_name, settings=_EMBEDDER, pace=2e4)
def name_embeddings(mentions: DataFrame, context: Context) -> DataFrame:
    return embed_names(mentions, context)


@stage(settings=["overrides"], prompts=["resolve", "namesakes"], role="resolution", keeps=keeping.VERDICTS)
def entity_aliases(
    mentions: Stored, name_embeddings: Stored, text_units: Stored, context: Context
) -> Sharded:
    return resolve_stored(mentions, name_embeddings, text_units, context)


@stage(by_document, settings=["overrides"], prepare=corrections.for_entity_mentions)
def entity_mentions(
    mentions: DataFrame, entity_aliases: DataFrame, text_units: DataFrame, context: Context
) -> DataFrame:
    mentions = with_terms(mentions, text_units, entity_aliases, context)
    mentions = with_known_mentions(mentions, text_units, entity_aliases, context)
    return merge.resolve_entity_mentions(mentions, entity_aliases)


@stage(
    by_document,
    settings=["overrides"],
    prepare=corrections.for_relationship_mentions,
    review=unmatched_relationships,
    pace=1.5e6,
)
def relationship_mentions(
    mentions: DataFrame, entity_aliases: DataFrame, text_units: DataFrame, context: Context
) -> DataFrame:
    mentions = with_evidence(with_terms(mentions, text_units, entity_aliases, context), text_units)
    resolved = merge.resolve_relationship_mentions(mentions, entity_aliases, context)
    return with_quotes(resolved, text_units) if context.settings.model else resolved


@stage(
    by_entity,
    settings=["context_tokens", "overrides"],
    keeps=keeping.ENTITY_SUMMARIES,
    prepare=corrections.for_entities,
    **_SUMMARY,
)
def entities(
    entity_mentions: DataFrame, relationship_mentions: DataFrame, entity_aliases: DataFrame, context: Context
) -> DataFrame:
    return merge.merge_entities(entity_mentions, relationship_mentions, entity_aliases, context)


@stage(
    by_pair,
    settings=["context_tokens"],
    keeps=keeping.RELATIONSHIP_SUMMARIES,
    drafts=["entities"],
    in_units=True,
    **_SUMMARY,
)
def relationships(relationship_mentions: DataFrame, entities: DataFrame, context: Context) -> DataFrame:
    return merge.merge_relationships(relationship_mentions, entities, context)


@stage(
    by_document,
    settings=["claims", "claim_subject"],
    prompts=["claims"],
    role="extraction",
    keeps=keeping.FOUND_CLAIMS,
    prepare=keeping.moved_entities,
    is_on=lambda settings: settings.claims,
    pace=1e6,
)
def claims(
    text_units: DataFrame, mentions: DataFrame, entity_mentions: DataFrame, context: Context
) -> DataFrame:
    return extract_claims(text_units, mentions, entity_mentions, context)


@stage(
    by_document,
    settings=["fields", "context_tokens"],
    prompts=["fields"],
    role="fields",
    is_on=lambda settings: settings.model_for("fields"),
    pace=5e5,
)
def field_values(documents: DataFrame, context: Context) -> DataFrame:
    return fill_fields(documents, context)


@stage(settings=["max_community_size", "seed"])
def communities(entities: Stored, relationships: Stored, context: Context) -> DataFrame:
    return cluster_stored(entities, relationships, context)


@stage(
    by_community,
    settings=["context_tokens", "report_levels"],
    prompts=["report"],
    role="report",
    keeps=keeping.REPORTS,
    prepare=standings,
    in_units=True,
    pace=4e5,
)
def community_reports(
    communities: DataFrame,
    entities: DataFrame,
    relationships: DataFrame,
    relationship_mentions: DataFrame,
    claims: DataFrame,
    context: Context,
) -> DataFrame:
    relationships = with_merged_evidence(relationships, relationship_mentions)
    return write_reports(communities, entities, relationships, claims, context, relationship_mentions)


@stage(by_part, settings=_EMBEDDER, keeps=keeping.VECTORS, pace=5e5)
def embeddings(
    text_units: DataFrame, entities: DataFrame, community_reports: DataFrame, context: Context
) -> DataFrame:
    return embed_index(text_units, entities, community_reports, context)


@stage(by_segment, pace=2.5e6)
def search_index(
    documents: DataFrame,
    text_units: DataFrame,
    entity_mentions: DataFrame,
    entities: DataFrame,
    community_reports: DataFrame,
    context: Context,
) -> DataFrame:
    return write_segments(documents, text_units, entity_mentions, entities, community_reports, context.files)


@stage()
def statistics(
    text_units: Stored, entities: Stored, relationships: Stored, communities: Stored, context: Context
) -> DataFrame:
    return measure_stored(text_units, entities, relationships, communities, context.driver.memos)
