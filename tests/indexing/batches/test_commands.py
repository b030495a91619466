"""Batches through the commands, Dagster, Ray and S3."""

import logging
from contextlib import suppress

import pytest

from graphrag_assets import BatchesWaiting, BudgetReached, GraphRAGError, build
from graphrag_assets.assets.run_config import run_config
from graphrag_assets.indexing.startup import settings_of
from tests.assets.conftest import site  # noqa: F401 - a fixture
from tests.assets.location import failure_of
from tests.indexing.batches.builds import BATCH, PRICED, billed, extract, recorded, repeated
from tests.project import MODEL, MODEL_FLAGS
from tests.store.s3.conftest import proxy, remote, s3_port  # noqa: F401 - fixtures
from tests.stories import MILL, villages


@pytest.fixture
def waiting(project, server):
    """A published collection, with an update whose batch is out."""
    project.write(MILL).ask_model(gleanings=0)
    server.batches.seconds = 1000
    with pytest.raises(BatchesWaiting):
        extract(project.write(villages(4)), wait=False)
    return project


def test_no_wait_exits_with_5_and_a_plain_index_carries_on(project, server, caplog):
    flags = [*MODEL_FLAGS, "--batch", "--no-wait", "--set", "batch_poll_seconds=0.01", "--json"]
    first = project.write(MILL).cli("index", project.source, *flags)
    assert first.returncode == first.json["exit_code"] == 5 and "Error" not in first.stderr
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    [shown] = project.cli("status", "--collection", "default", "--json").json["waiting"]
    assert shown["batches"] == first.json["batches"] and shown["batches"][0]["requests"] == 2
    assert shown["batches"][0]["id"] in project.cli("status").stdout
    assert project.cli("index").returncode == 0
    assert [call.task for call in server.calls if not call.batched and call.task != "embed"] == ["extract"]
    assert not repeated(server) and recorded(project) == billed(server)
    assert project.cli("status", "--json").json["waiting"] == []


def test_a_dry_run_gives_batch_prices_and_submits_nothing(project, server, monkeypatch):
    config = project.write(MILL).folder / "graphrag.toml"
    config.write_text("prices.stand-in = { input = 2, output = 8 }")
    monkeypatch.setenv("GRAPHRAG_CONFIG", str(config))
    dry = "index", project.source, "--model", "stand-in", "--dry-run", "--json"
    live, batched = (project.cli(*dry, *flags).json["estimate"] for flags in ([], ["--batch"]))
    assert batched == live | {"cost": pytest.approx(live["cost"] / 2)}
    assert not (server.calls or server.batches.files)


def test_no_batch_cancels_keeps_what_was_finished_and_does_the_rest_live(waiting, server):
    assert waiting.index(dagster=False, batch=False).read("documents").height == 7
    assert [call.batched for call in server.asked("extract")[3:]] == [True, True, False, False]
    assert not repeated(server) and not server.batches.files


def test_a_batch_update_that_stopped_at_its_budget_stays_a_batch_build_until_it_publishes(project, server):
    project.write(MILL).ask_model(gleanings=0)
    with pytest.raises(BudgetReached):
        extract(project.write(villages(2)), max_tokens=10)
    server.calls.clear()
    assert project.index(dagster=False, max_tokens="").read("documents").height == 5
    assert [call.batched for call in server.asked("extract")] == [True, True]
    extract(project.write(villages(3)), batch=None)
    assert not server.asked("extract")[-1].batched


def test_a_batch_build_that_was_held_back_carries_on_with_its_model(project, server):
    (questions := project.folder / "q.jsonl").write_text('{"question": "Who?", "gold_ids": ["lost.txt"]}')
    gate = {"evaluation_questions": questions, "evaluation_thresholds": "recall=1"}
    held = project.write(MILL).source
    with pytest.raises(GraphRAGError, match="held it back"):
        build(held, store=project.store.root, model="stand-in", **BATCH | gate)
    summary = build(store=project.store.root, evaluation_questions="")
    assert (summary["published"], summary["model"], summary["usage"]["calls"]) == (True, "stand-in", 0)


def test_a_batch_builds_flags_hold_until_the_file_is_edited(project, server, monkeypatch):
    monkeypatch.setenv("GRAPHRAG_CONFIG", str(config := project.folder / "graphrag.toml"))
    config.write_text('model = "another"\nmax_tokens = 900_000')
    server.batches.seconds = 1000
    with pytest.raises(BatchesWaiting):
        extract(project.write(MILL), wait=False, max_tokens=800_000)
    config.write_text('model = "another"\nmax_tokens = 700_000\nbatch = false')
    settings = project.index(dagster=False).settings
    assert (settings.model, settings.max_tokens) == ("stand-in", 700_000)
    assert project.build.settings.origin_of("batch") == str(config)
    assert not any(call.batched for call in server.asked("report"))


def test_a_build_that_does_not_wait_finishes_the_documents_that_it_began_with(project, server):
    project.write(MILL)
    for wave in range(8):
        project.write({"news.txt": f"In {1900 + wave}, Tessa Marlow met Hugo Prell."})
        with suppress(BatchesWaiting):
            project.index(dagster=False, model="stand-in", wait=False, **BATCH)
            break
    assert wave and "1900" in project.column("SELECT text FROM documents WHERE id = 'news.txt'")[0]
    assert "The source has changed" in project.build.warnings[-1]
    project.index(dagster=False)
    assert project.tables_with(f"In {1900 + wave}")


def test_leave_to_remove_documents_lasts_for_a_batch_builds_waves_and_not_past_its_failure(project, server):
    project.write(MILL).ask_model(gleanings=0)
    project.write(dict.fromkeys(MILL) | villages(1))
    with pytest.raises(BudgetReached):
        extract(project, allow_removals=True, max_tokens=10)
    with pytest.raises(GraphRAGError, match="--allow-removals"):
        extract(project, max_tokens="")
    with pytest.raises(BatchesWaiting):
        extract(project, allow_removals=True, wait=False)
    assert project.index(dagster=False).read("documents").height == 1


def test_a_move_that_a_pending_batch_refuses_is_not_remembered(waiting, server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", elsewhere := "http://127.0.0.1:1/v1")
        for flags in ([], ["--set", f"base_url={elsewhere}"]):
            assert "Set it back" in waiting.cli("index", *flags).stderr
    assert settings_of("default", waiting.store).base_url is None


def test_a_batch_does_not_carry_the_key_of_another_endpoint(project, server, monkeypatch):
    extract(project.write(MILL), base_url=server.url, batch=False)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    with pytest.raises(BatchesWaiting):
        extract(project.write(villages(2)), wait=False)
    [batch] = project.build.batches.journal.out
    assert batch.require_endpoint().key == ""


def test_giving_up_a_batch_build_ends_its_refresh(project, server):
    server.batches.seconds = 1000
    with pytest.raises(BatchesWaiting):
        extract(project.write(MILL), wait=False, refresh=True, max_tokens=90_000)
    assert project.cli("prune", "--unfinished").returncode == 0
    settings = settings_of("default", project.store)
    assert (settings.refresh, settings.model, settings.max_tokens) == (False, "stand-in", 90_000)


def test_prune_leaves_batches_alone_unless_asked_and_then_erases_their_text_everywhere(waiting, server):
    assert "Batches are out" in waiting.cli("prune").stdout and server.batches.files
    assert waiting.cli("prune", "--unfinished").returncode == 0
    assert not server.batches.files and recorded(waiting) == billed(server)
    name = server.asked("extract")[-1].prompt.partition("In 18")[2].split()[1].encode()
    assert not [
        file for file in waiting.store.root.rglob("*") if file.is_file() and name in file.read_bytes()
    ]


def test_drop_cancels_batches_and_deletes_their_files_or_says_what_is_left(project, server, monkeypatch):
    server.batches.seconds = 1000
    for reachable in (True, False):
        with pytest.raises(BatchesWaiting):
            extract(project.write(MILL), wait=False)
        server.batches.served = reachable
        dropped = project.cli("drop", "--yes")
        assert dropped.returncode == 0 and not project.store.unpublished()
        assert bool(server.batches.files) == ("may still be running" in dropped.stderr) == (not reachable)


def test_a_dagster_run_ends_while_batches_are_out_and_the_sensor_resumes_it(site, server):  # noqa: F811
    server.batches.seconds = 1000
    result = site.materialize(
        config=run_config({"batch": True, "batch_embeddings": False, "max_tokens": 90_000})
    )
    assert result.success and not site.store.published("mill")
    assert sorted(event.asset_key.path for event in result.get_asset_materialization_events()) == [
        ["documents"],
        ["text_units"],
        ["versions"],
    ]
    assert result.asset_observations_for_node("mentions")[0].metadata["exit_code"].value == 5
    assert "still running" in site.sense("resume_batches").skip_message
    server.batches.seconds = 0
    while requests := site.sense("resume_batches").run_requests:
        assert site.materialize(collection=requests[0].partition_key, tags=(tags := requests[0].tags)).success
    assert site.store.snapshot("mill").manifest.settings["max_tokens"] == 90_000
    assert "has ended" in failure_of(site.materialize(tags=tags)).description
    assert not repeated(server) and sum(not call.batched for call in server.asked("extract")) == 1


def test_the_sensor_resumes_only_the_assets_that_were_asked_for(site, server):  # noqa: F811
    assets = ["documents", "text_units", "mentions"]
    site.materialize(*assets, config=run_config({"batch": True}))
    [request] = site.sense("resume_batches").run_requests
    assert {key.path[-1] for key in request.asset_selection} == set(assets)
    assert [batch.tasks for batch in server.batches.made.values()] == [{"extract"}]
    # Another run collects the batch, and leaves the build unfinished.
    site.materialize("documents")
    assert site.sense("resume_batches").run_requests
    site.materialize(*assets)
    assert site.sense("resume_batches").skip_message == "No batch is out."


def test_ray_workers_enqueue_and_another_machine_collects_from_s3(remote, server):  # noqa: F811
    with pytest.raises(BatchesWaiting):
        remote.write(MILL).ask_model(ray=True, wait=False, **PRICED | BATCH)
    assert remote.on_an_empty_disk().ask_model(workers="", **MODEL).read("entities").height
    assert not repeated(server) and not server.batches.files
    assert recorded(remote) == billed(server)
