"""Our assets inside a user's own Dagster definitions."""

import os
import runpy
from pathlib import Path

import dagster as dg
import polars as pl
import pyarrow as pa
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from graphrag_assets import BudgetReached, UsageError
from graphrag_assets.assets.definitions import parents
from graphrag_assets.assets.writer import carry_on
from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.indexing.startup import open_build
from graphrag_assets.integrations.dagster import COLLECTIONS, build_definitions
from graphrag_assets.store.store import Store
from tests.assets.location import failure_of
from tests.project import MODEL, ROOT
from tests.stories import MILL

ROWS = [{"id": name, "title": name, "text": text, "team": "north"} for name, text in MILL.items()]
ENTITIES = {"entities": dg.AssetIn(key_prefix="kg")}


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.ephemeral(str(tmp_path), settings={"telemetry": {"enabled": False}}) as made:
        made.add_dynamic_partitions("collection", ["mill"])
        yield made


def with_ours(store, rows, *assets):
    @dg.asset(partitions_def=COLLECTIONS, io_manager_key="theirs")
    def tickets():
        return rows

    resources = {"theirs": dg.FilesystemIOManager(), "store": 1, "build": 2, "model": 3}
    theirs = dg.Definitions([tickets, *assets], resources=resources, executor=dg.multiprocess_executor)
    return dg.Definitions.merge(
        build_definitions(store=store, documents=tickets.key, key_prefix="kg"), theirs
    )


def run(defs, instance, *keys, **config):
    return defs.resolve_implicit_global_asset_job_def().execute_in_process(
        {"resources": {key: {"config": values} for key, values in config.items()}},
        instance=instance,
        partition_key="mill",
        asset_selection=list(map(dg.AssetKey.from_user_string, keys)) or None,
        raise_on_error=False,
    )


def test_the_example_runs(instance, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    defs = runpy.run_path(ROOT / "examples" / "support_tickets.py")["defs"]
    dg.Definitions.validate_loadable(defs)
    result = defs.resolve_job_def("everything").execute_in_process(instance=instance, partition_key="mill")
    assert "Brandt Works" in result.output_for_node("best_connected")
    assert result.output_for_node("billing_complaints") == ["T-3"]


def test_rows_come_from_their_asset_and_tables_go_to_theirs_whatever_else_fails(project, server, instance):
    @dg.asset(partitions_def=COLLECTIONS, ins=ENTITIES, op_tags={"dagster/priority": "99"})
    def broken(entities: list):
        pass

    @dg.asset(partitions_def=COLLECTIONS, ins=ENTITIES)
    def eager(entities: pl.DataFrame):
        return entities["title"].to_list()

    @dg.asset(partitions_def=COLLECTIONS, ins=ENTITIES)
    def arrow(entities: pa.Table):
        return entities["title"].to_pylist()

    @dg.asset(partitions_def=COLLECTIONS, ins=ENTITIES)
    def each(entities: dict[str, pl.LazyFrame]):
        return entities["mill"].collect()["title"].to_list()

    @dg.asset(partitions_def=COLLECTIONS, deps=[dg.AssetKey(["kg", "published_index"])])
    def locked():
        return project.store.collection("mill").is_being_written()

    rows = pl.DataFrame([*ROWS, ROWS[0] | {"text": "The same id."}, {"id": "blank"}])
    defs = with_ours(project.store.root, rows, broken, eager, arrow, each, locked)
    first = run(defs, instance, graphrag_kg_model=MODEL)
    assert first.get_failed_step_keys() == {"broken"} and "polars.DataFrame" in failure_of(first).description
    assert first.output_for_node("locked") is False
    assert project.rows("SELECT id, path, metadata->>'team' FROM documents ORDER BY id") == [
        (name, "tickets.parquet", "north") for name in sorted(MILL)
    ]
    assert project.column("SELECT count(*) FROM failures") == [2]
    assert project.store.snapshot("mill").settings.source is None
    with project.store.collection("mill").writing():
        later = run(defs, instance, "eager", "arrow", "each")
    titles = project.column("SELECT title FROM entities")
    for result in (first, later):
        for asset in ("eager", "arrow", "each"):
            assert sorted(result.output_for_node(asset)) == sorted(titles) != []


@pytest.mark.parametrize("rows", [None, "words", pl.DataFrame({"id": [1]}), [{"text": object()}]])
def test_an_upstream_value_without_documents_fails_by_the_assets_name(project, instance, rows):
    result = run(with_ours(project.store.root, rows), instance, "tickets", "kg/documents")
    assert "the asset tickets" in failure_of(result).description


def test_the_published_index_as_an_input_points_to_the_resource(project, instance):
    @dg.asset(partitions_def=COLLECTIONS, ins={"published_index": dg.AssetIn(key_prefix="kg")})
    def reader(published_index):
        pass

    result = run(with_ours(project.store.root, ROWS, reader), instance, "reader")
    assert "IndexResource" in failure_of(result).description


def test_a_key_of_ours_is_refused_as_the_upstream_asset():
    with pytest.raises(UsageError, match="key_prefix"):
        build_definitions(documents="documents")


def test_two_sets_take_turns_in_a_run_and_each_keeps_one_budget_over_its_steps(project, server, instance):
    # Each set reopens its Build at every step, as it does with a process for each step.
    other = project.folder / "other"
    defs = dg.Definitions.merge(
        with_ours(project.store.root, pa.Table.from_pylist(ROWS)),
        build_definitions(store=other, documents="tickets", key_prefix=["more", "kg"]),
    )
    result = run(
        defs, instance, graphrag_kg_model=MODEL | {"max_tokens": 10**6}, graphrag_more_kg_model=MODEL
    )
    assert result.success and Store(other).published("mill")
    [published] = result.asset_materializations_for_node("kg__published_index")
    assert published.metadata["calls"].value == len(server.calls) / 2
    spent = sum(published.metadata[name].value for name in ("prompt_tokens", "completion_tokens"))
    given = {"source": project.write({"new.txt": "Ivo Brandt rowed."}).source, "max_tokens": spent}
    with open_build(project.store, "mill", given | {"allow_removals": True}, result.run_id) as next_step:
        carry_on(next_step)
        with pytest.raises(BudgetReached, match=f"after {spent:,} tokens"):
            next_step.materialize_all()


def test_two_sets_cannot_write_one_collection_in_a_run(project, instance):
    again = build_definitions(store=project.store.root, documents="tickets")
    defs = dg.Definitions.merge(with_ours(project.store.root, ROWS), again)
    assert (
        "its own store" in failure_of(run(defs, instance, "tickets", "documents", "kg/documents")).description
    )


def test_a_change_shows_as_stale_through_a_table_that_it_leaves_the_same(project, server, instance):
    def stale():
        graph = defs.resolve_asset_graph()
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        return [n for n in STAGES if resolver.get_status(dg.AssetKey(["kg", n]), "mill").name == "STALE"]

    rows = [dict(row) for row in ROWS]
    defs = with_ours(project.store.root, rows)
    assert run(defs, instance, graphrag_kg_model=MODEL).success
    assert run(defs, instance, "kg/documents").success and stale() == []
    # Only the search index reads metadata, and it has no edge from `documents`.
    rows[0]["team"] = "south"
    assert run(defs, instance, "tickets", "kg/documents").success
    assert stale() == ["text_units", "field_values"]
    between = list(STAGES)[1 : list(STAGES).index("search_index")]
    assert run(defs, instance, *(f"kg/{name}" for name in between)).success and "search_index" in stale()


def test_only_edges_that_others_imply_are_left_out():
    def reached(name):
        return {found for parent in parents(name) for found in (parent, *reached(parent))}

    assert all(set(stage.inputs) <= reached(name) for name, stage in STAGES.items())
    assert reached("published_index") == set(STAGES) and parents("communities") == ["relationships"]


def a_job_of_theirs():
    @dg.asset(partitions_def=COLLECTIONS, ins={"documents": dg.AssetIn(key_prefix="kg")})
    def count(documents: pl.DataFrame):
        Path("count").write_text(str(documents.height))

    job = dg.define_asset_job("theirs", dg.AssetSelection.assets(count).upstream())
    defs = with_ours(os.environ["GRAPHRAG_STORE"], ROWS, count)
    return dg.Definitions.merge(defs, dg.Definitions(jobs=[job])).resolve_job_def("theirs")


def test_steps_run_in_processes_of_their_own(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    site.declare().on_disk.add_dynamic_partitions("collection", ["mill"])
    monkeypatch.syspath_prepend(ROOT)
    job = dg.reconstructable(a_job_of_theirs)
    with dg.execute_job(job, site.on_disk, tags={"dagster/partition": "mill"}) as result:
        assert result.success and len({event.pid for event in result.get_step_success_events()}) == 3
    assert Path("count").read_text() == str(len(ROWS))
