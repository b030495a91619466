"""Runs that carry on others: re-executions, and the runs of a batch build."""

import time

import dagster as dg

from graphrag_assets.assets.names import JOB, WAITING_TAG
from graphrag_assets.assets.run_config import run_config
from graphrag_assets.store.store import Store
from tests.assets.location import failure_of
from tests.fake_openai import error
from tests.project import MODEL

BATCH = MODEL | {"batch": True, "batch_embeddings": False, "gleanings": 0}
TO_MENTIONS = ("documents", "text_units", "mentions")


def resume(site):
    [request] = site.sense("resume_batches").run_requests
    assets = [key.path[-1] for key in request.asset_selection or ()]
    return site.materialize(*assets, config=request.run_config, tags=request.tags)


def test_a_change_that_a_reexecution_from_failure_published_is_no_longer_waiting(site, server, clock):
    cursor = site.sense("source_changed").cursor
    clock.now = 100
    tick = site.sense("source_changed", cursor)
    server.intercept = lambda call: error(401, "The key has expired")
    failed = site.materialize(tags=tick.run_requests[0].tags)
    assert "a change is waiting" in site.sense("source_changed", tick.cursor).skip_message
    server.intercept = lambda call: None
    assert site.reexecute(failed.run_id).success and site.store.published("mill")
    assert site.sense("source_changed", tick.cursor).skip_message == "mill: unchanged."


def test_a_held_back_batch_build_is_reexecuted_but_never_on_old_documents(site, server, gate):
    site.declare(mill=BATCH | gate)
    site.ask_model(collection="mill", batch=False, evaluation_questions="", evaluation_thresholds="")
    site.fill("mill", {"new.txt": "The weir of Orla Mill was mended."}).materialize()
    while (held := resume(site)).success:
        pass
    stopped = f"mill: the batch build has stopped, because run {held.run_id[:8]} failed. Collection 'mill'"
    assert site.sense("resume_batches").skip_message.startswith(stopped)
    assert "the evaluation held it back" in failure_of(site.reexecute(held.run_id)).description

    site.fill("mill", {"wanted.txt": "The ferry was rowed to Vexford."})
    for _ in range(2):
        assert "Re-execute all steps" in failure_of(site.reexecute(held.run_id)).description
    site.declare(mill=BATCH | gate | {"wait": True, "batch_poll_seconds": 0.01})
    assert site.reexecute(held.run_id, from_failure=False).success
    assert "wanted.txt" in site.column("SELECT id FROM documents")
    assert site.sense("resume_batches").skip_message == "No batch is out."


def test_a_resumed_run_that_fails_is_tried_again_soon_and_ticks_say_why_they_wait(site, server, clock):
    site.declare(mill=BATCH).materialize(*TO_MENTIONS)
    keys = []
    for _ in range(2):
        clock.now = time.time()
        [request] = site.sense("resume_batches").run_requests
        keys.append(request.run_key)
        run = site.instance.add_run(dg.DagsterRun(JOB, tags=request.tags, status=dg.DagsterRunStatus.STARTED))
        assert site.sense("resume_batches").skip_message == "mill: a run is on it."
        site.instance.report_run_failed(run, "Its process has died.")
    clock.now = time.time()
    assert site.sense("resume_batches").skip_message == (
        f"mill: run {run.run_id[:8]} failed. Its process has died. The next try is in 1 minute."
    )
    clock.now += 61
    [request] = site.sense("resume_batches").run_requests
    assert len({*keys, request.run_key}) == 3
    run = site.instance.add_run(dg.DagsterRun(JOB, tags=request.tags))
    site.instance.report_run_canceled(run)
    clock.now += 3600
    assert "was cancelled. Launch a run" in site.sense("resume_batches").skip_message


def test_a_run_that_ends_while_batches_are_out_says_so_and_so_does_the_published_index(site, server):
    server.batches.seconds = 1000
    result = site.declare(mill=BATCH).materialize()
    assert site.instance.get_run_by_id(result.run_id).tags[WAITING_TAG] == "true"
    [record] = site.instance.fetch_observations(dg.AssetKey("published_index"), limit=5).records
    assert record.partition_key == "mill"
    [check] = [check for check in result.get_asset_check_evaluations() if check.check_name == "is_complete"]
    assert (check.passed, check.partition) == (False, "mill") and "Waiting for" in check.description
    lines = [entry for entry in site.instance.all_logs(result.run_id) if not entry.is_dagster_event]
    assert lines[-1].user_message.startswith("Waiting for")
    assert record.asset_observation.metadata["waiting"].value.startswith("Waiting for 2 requests of mentions")


def test_a_batch_build_in_the_store_of_its_run_config_is_resumed_there(site, server):
    other = Store(site.folder / "other")
    server.batches.seconds = 1000
    site.declare(mill=BATCH).materialize(*TO_MENTIONS, config=run_config({}, other.location))
    said = site.sense("resume_batches").skip_message
    assert said == f"mill, in the store {other.location}: 1 of 1 batches are still running."
    server.batches.seconds = 0
    assert resume(site).success and other.collection("mill").staged("mentions").rows
    assert site.sense("resume_batches").skip_message == "No batch is out." and not site.store.unpublished()


def test_the_source_sensor_keeps_a_change_for_after_the_batch_build(site, server, clock):
    def tick(second):
        nonlocal cursor
        clock.now = second
        cursor = (found := site.sense("source_changed", cursor)).cursor
        return found

    cursor, assets = None, ("documents", "text_units", "mentions")
    site.materialize(*assets, config=run_config({"batch": True, "gleanings": 0, "batch_embeddings": False}))
    site.fill("mill", {"late.txt": "A ferry was rowed by Colm Harrow."})
    tick(0)
    assert "waiting for a batch build" in tick(100).skip_message
    site.materialize(*assets)
    assert [request.partition_key for request in tick(200).run_requests] == ["mill"]
