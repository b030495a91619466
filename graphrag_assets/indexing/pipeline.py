"""The whole pipeline. Each function is an asset, partitioned by collection and stored as Parquet."""

from polars import DataFrame

from graphrag_assets.analysis.statistics import measure
from graphrag_assets.embeddings.texts import embed_index, embed_names
from graphrag_assets.graph.communities.hierarchy import find_communities
from graphrag_assets.graph.extraction.claims import extract_claims
from graphrag_assets.graph.extraction.mentions import extract_mentions
from graphrag_assets.graph.merging import merge as merging
from graphrag_assets.graph.reports.writing import write_reports
from graphrag_assets.graph.resolution import resolve_names
from graphrag_assets.indexing import bases
from graphrag_assets.indexing.stage import stage
from graphrag_assets.ingest.changes import current_documents
from graphrag_assets.ingest.chunking import split_documents
from graphrag_assets.ingest.earlier_readings import with_earlier_readings
from graphrag_assets.ingest.source import read_source
from graphrag_assets.search.writer import build_search_index
from graphrag_assets.work import Work


@stage(["encoding", "text_column", "title_column", "id_column"])
def documents(work: Work) -> DataFrame:
    return current_documents(with_earlier_readings(read_source(work.settings, work.place.store), work), work)


@stage(["chunk_size", "chunk_overlap"], basis=bases.TEXT)
def text_units(documents: DataFrame, work: Work) -> DataFrame:
    size, overlap = work.settings.unit_size, work.settings.unit_overlap
    return work.kept.beside(
        split_documents(work.kept.rest(documents), size, overlap, work.counter), "document_id"
    )


@stage(
    ["entity_types", "max_relationships", "gleanings", "gleaning"],
    ["extract", "glean"],
    role="extraction",
    basis=bases.CHUNKS,
)
def mentions(text_units: DataFrame, documents: DataFrame, work: Work) -> DataFrame:
    return extract_mentions(text_units, documents, work)


@stage(["embedding_model"])
def name_embeddings(mentions: DataFrame, work: Work) -> DataFrame:
    return embed_names(mentions, work)


@stage(["overrides"], ["resolve"], role="resolution", basis=bases.NAMES)
def entity_aliases(
    mentions: DataFrame, name_embeddings: DataFrame, text_units: DataFrame, work: Work
) -> DataFrame:
    return resolve_names(mentions, name_embeddings, work, text_units)


@stage()
def entity_mentions(mentions: DataFrame, entity_aliases: DataFrame, work: Work) -> DataFrame:
    return merging.resolve_entity_mentions(mentions, entity_aliases)


@stage()
def relationship_mentions(mentions: DataFrame, entity_aliases: DataFrame, work: Work) -> DataFrame:
    return merging.resolve_relationship_mentions(mentions, entity_aliases, work)


@stage(["context_tokens"], ["summarise"], role="summary", basis=bases.ENTITY_NOTES)
def entities(
    entity_mentions: DataFrame, relationship_mentions: DataFrame, entity_aliases: DataFrame, work: Work
) -> DataFrame:
    return merging.merge_entities(entity_mentions, relationship_mentions, entity_aliases, work)


@stage(["context_tokens"], ["summarise"], role="summary", basis=bases.RELATIONSHIP_NOTES)
def relationships(relationship_mentions: DataFrame, entities: DataFrame, work: Work) -> DataFrame:
    return merging.merge_relationships(relationship_mentions, entities, work)


@stage(["claims", "claim_subject"], ["claims"], role="extraction", basis=bases.PLACED_CHUNKS)
def claims(
    text_units: DataFrame, documents: DataFrame, entity_mentions: DataFrame, entities: DataFrame, work: Work
) -> DataFrame:
    found = extract_claims(
        work.kept.rest(text_units, "document_id"), documents, entity_mentions, entities, work
    )
    return work.kept.beside(found, "document_id")


@stage(["max_community_size", "seed"])
def communities(entities: DataFrame, relationships: DataFrame, work: Work) -> DataFrame:
    return find_communities(entities, relationships, work)


@stage(["context_tokens", "report_levels"], ["report"], role="report", basis=bases.MATERIAL)
def community_reports(
    communities: DataFrame,
    entities: DataFrame,
    relationships: DataFrame,
    relationship_mentions: DataFrame,
    claims: DataFrame,
    work: Work,
) -> DataFrame:
    return write_reports(communities, entities, relationships, claims, work, relationship_mentions)


@stage(["embedding_model"], basis=bases.EMBEDDED)
def embeddings(
    text_units: DataFrame, documents: DataFrame, entities: DataFrame, community_reports: DataFrame, work: Work
) -> DataFrame:
    rest = work.kept.rest
    fresh = embed_index(
        rest(text_units), documents, rest(entities), rest(community_reports, "community_id"), work
    )
    return work.kept.beside(fresh, "kind")


@stage()
def search_index(
    text_units: DataFrame,
    documents: DataFrame,
    entities: DataFrame,
    entity_mentions: DataFrame,
    community_reports: DataFrame,
    embeddings: DataFrame,
    work: Work,
) -> DataFrame:
    return build_search_index(
        text_units, documents, entities, entity_mentions, community_reports, embeddings, work.place.folder
    )


@stage()
def statistics(
    text_units: DataFrame, entities: DataFrame, relationships: DataFrame, communities: DataFrame, work: Work
) -> DataFrame:
    return measure(text_units, entities, relationships, communities)
