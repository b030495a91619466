"""One entity in 10,000 chunks, from its mentions to its report."""

from contextlib import closing

import polars as pl

from graphrag_assets.cluster.connection import Cluster
from graphrag_assets.graph.communities import find_communities
from graphrag_assets.graph.merging import merge as merging
from graphrag_assets.graph.reports.writing import write_reports
from graphrag_assets.graph.resolution.aliases import resolve_names
from graphrag_assets.indexing.scheduler import Scheduler
from graphrag_assets.settings import Settings
from graphrag_assets.tables import CLAIMS, MENTIONS, NAME_EMBEDDINGS

CHUNKS = 10_000


def mentions_in(chunk):
    place = {"text_unit_id": f"unit-{chunk}", "document_id": f"log-{chunk // 100}", "type": "ship"}
    boat = f"Boat {chunk}"
    told = place | {"description": f"Orla Mill loaded {boat}."}
    return [told | {"name": "Orla Mill"}, told | {"name": boat}, told | {"name": "Orla Mill", "target": boat}]


def test_prompts_stay_within_the_budget_and_tables_grow_linearly(server):
    settings = Settings(model="stand-in")
    mentions = MENTIONS.frame(row for chunk in range(CHUNKS) for row in mentions_in(chunk))
    with closing(Scheduler(settings, Cluster())) as scheduler:
        context = scheduler.context()
        aliases = resolve_names(mentions, NAME_EMBEDDINGS.frame(), context)
        related = merging.resolve_relationship_mentions(mentions, aliases, context)
        named = merging.resolve_entity_mentions(mentions, aliases)
        entities = merging.merge_entities(named, related, aliases, context)
        relationships = merging.merge_relationships(related, entities, context)
        communities = find_communities(entities, relationships, context)
        reports = write_reports(communities, entities, relationships, CLAIMS.frame(), context)
    assert entities.filter(title="Orla Mill").select("frequency", "degree").row(0) == (CHUNKS, CHUNKS)
    assert max(context.counter.count(call.prompt) for call in server.calls) <= 1.02 * settings.context_tokens
    assert sum(table["text_unit_ids"].list.len().sum() for table in (entities, relationships)) == 3 * CHUNKS
    assert (
        reports.height == communities.filter(pl.col("size") > 1).height > 0
        and not context.diagnostics.failures
    )
