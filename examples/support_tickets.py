"""A knowledge graph between assets of your own: dagster dev -f examples/support_tickets.py"""

import dagster as dg
import polars as pl

from graphrag_assets.integrations.dagster import COLLECTIONS, IndexResource, build_definitions

STORE = "graphrag-store"


@dg.asset(partitions_def=COLLECTIONS)
def tickets() -> pl.DataFrame:
    """Yours would come from a database. Columns besides `id`, `title` and `text` become metadata."""
    rows = [
        ("T-1", "Late pump", "Nadia Okoro of Harlow Dairy says that the pump from Brandt Works is late.", 2),
        ("T-2", "Leaking valve", "A valve from Brandt Works leaks at Harlow Dairy, says Nadia Okoro.", 1),
        ("T-3", "Wrong invoice", "Peter Lund of Sunde Bakery was billed twice by Brandt Works.", 3),
    ]
    return pl.DataFrame(rows, ["id", "title", "text", "priority"], orient="row")


@dg.asset(partitions_def=COLLECTIONS, ins={"entities": dg.AssetIn(key_prefix="kg")})
def best_connected(entities: pl.LazyFrame) -> list[str]:
    return entities.sort("degree", descending=True).head(3).collect()["title"].to_list()


@dg.asset(partitions_def=COLLECTIONS, deps=[dg.AssetKey(["kg", "published_index"])])
def billing_complaints(context: dg.AssetExecutionContext, index: IndexResource) -> list[str]:
    passages = index.open(context.partition_key).retrieve("Who was billed twice?", k=1)
    return [passage.document_id for passage in passages]


defs = dg.Definitions.merge(
    build_definitions(store=STORE, documents=tickets.key, key_prefix="kg"),
    dg.Definitions(
        assets=[tickets, best_connected, billing_complaints],
        jobs=[dg.define_asset_job("everything", executor_def=dg.in_process_executor)],
        resources={"index": IndexResource(store=STORE)},
    ),
)
