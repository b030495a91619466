"""The code location in this process: its sensors, schedule, run config and event log."""

import dagster as dg

from graphrag_assets.assets.names import JOB
from graphrag_assets.assets.run_config import run_config
from graphrag_assets.indexing.stage import STAGES
from jobs.definitions import defs
from tests.assets.location import failure_of
from tests.fake_openai import error
from tests.project import KEY, MODEL
from tests.stories import villages


def test_only_the_sensors_that_begin_no_build_are_on_by_default():
    assert {sensor.name: sensor.default_status.name for sensor in defs.sensors} == {
        "register_collections": "RUNNING",
        "source_changed": "STOPPED",
        "fail_dead_runs": "RUNNING",
        "resume_batches": "RUNNING",
    }
    assert [schedule.default_status.name for schedule in defs.schedules] == ["STOPPED"]


def test_declared_and_stored_collections_become_partitions_and_no_run_starts(site, server):
    site.ask_model(collection="stored")
    tick = site.sense("register_collections")
    assert site.instance.get_dynamic_partitions("collection") == ["mill", "stored"]
    assert not tick.run_requests and tick.skip_message == "Registered mill, stored."
    site.declare(mill={}, later={})
    assert site.sense("register_collections").skip_message == "Registered later."


def test_the_source_sensor_asks_once_for_each_settled_change(site, clock):
    cursor = None

    def asked_at(second):
        nonlocal cursor
        clock.now = second
        tick = site.sense("source_changed", cursor)
        cursor = tick.cursor
        return [request.partition_key for request in tick.run_requests]

    site.declare(lost={}, mill={})
    assert asked_at(0) == []
    site.fill("mill", {"new.txt": "Still being copied"})
    assert asked_at(50) == asked_at(100) == []
    assert asked_at(111) == ["mill"]
    assert asked_at(500) == []
    site.fill("mill", {"new.txt": None})
    assert asked_at(600) == []
    site.store.create()
    with site.store.collection("mill").writing():
        assert asked_at(700) == []
    assert asked_at(701) == ["mill"]


def test_a_scheduled_run_stops_at_the_declared_budget_and_is_not_retried(site, server):
    site.fill("mill", villages(20)).declare(mill=MODEL | {"max_tokens": 15_000})
    [request] = site.scheduled()
    assert request.tags["dagster/max_retries"] == "0"
    result = site.materialize(config=request.run_config, collection=request.partition_key)
    assert failure_of(result).metadata["exit_code"].value == 4
    spent = sum(stats["prompt_tokens"] + stats["completion_tokens"] for stats in server.stats.values())
    assert 0 < spent <= 15_000 and site.store.published("mill") is None


def test_the_schedule_passes_over_a_busy_or_misdeclared_collection(site):
    site.declare(mill={}, wrong={"chunk_size": 1}, idle={}).store.create()
    with site.store.collection("mill").writing():
        assert [request.partition_key for request in site.scheduled()] == ["idle"]


def test_run_config_beats_variables_which_beat_the_file_which_beats_the_last_build(site, server, monkeypatch):
    order = ("seed", "gleanings", "max_relationships", "max_attempts")
    site.ask_model(collection="mill", **dict.fromkeys(order, 1))
    site.declare(mill=dict.fromkeys(order[1:], 2))
    for name in order[2:]:
        monkeypatch.setenv(f"GRAPHRAG_{name.upper()}", "3")
    assert site.materialize(config=run_config({"max_attempts": "4"})).success
    settings = site.store.snapshot("mill").manifest.settings
    assert [settings[name] for name in order] == [1, 2, 3, 4]


def test_one_asset_alone_never_publishes_a_mixture(site, server):
    first = site.ask_model(collection="mill", source=site.source / "mill")
    before = site.graph(("documents", "text_units", "entities"))
    site.fill("mill", {"ferry.txt": "The ferry of Ivo Brandt left Vexford in 1912."})
    for asset, stale in (("documents", "text_units"), ("text_units", "versions")):
        result = site.materialize(asset)
        [event] = result.get_asset_materialization_events()
        assert event.materialization.metadata["dagster/row_count"].value == 4
        assert (
            f"{stale} was built from an older" in failure_of(site.materialize("published_index")).description
        )
        assert site.store.snapshot("mill").id == first.id and site.graph(before) == before
    assert site.materialize(*list(STAGES)[2:], "published_index").success
    assert "Ivo Brandt" in site.column("SELECT title FROM entities")


def test_an_asset_whose_input_was_never_built_says_which(site, server):
    assert "documents of 'mill' has not been built" in str(
        site.materialize("text_units").get_step_failure_events()[0].step_failure_data.error
    )


def test_a_command_shows_in_a_shared_instance_and_leaves_no_key_there(site, server, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(site.home))
    server.intercept = lambda call: error(401, f"Incorrect API key provided: {KEY}")
    assert site.cli("index", "--collection", "mill").returncode != 0
    server.intercept = lambda call: None
    built = site.cli("index", "--collection", "mill", "--json").json
    with dg.DagsterInstance.get() as shared:
        runs = [(run.job_name, run.tags["dagster/partition"], run.status.name) for run in shared.get_runs()]
        assert runs == [(JOB, "mill", "SUCCESS"), (JOB, "mill", "FAILURE")]
        assert shared.get_dynamic_partitions("collection") == ["mill"]
        event = shared.get_latest_materialization_event(dg.AssetKey("published_index"))
        assert event.asset_materialization.metadata["snapshot"].value == built["snapshot"]
        events = "".join(
            dg.serialize_value(e) for run in shared.get_runs() for e in shared.all_logs(run.run_id)
        )
    assert "refused the API key" in events and KEY not in events
    assert site.dagster_files_with(KEY) == []
