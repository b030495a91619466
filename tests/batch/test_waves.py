"""What goes into a wave, and what happens to what does not come back."""

import json

import pytest

from graphrag_assets import BatchesWaiting, BudgetReached, GraphRAGError, UsageError
from graphrag_assets.llm.openai import batch_api
from tests.batch.builds import BATCH, PAIR, PRICED, billed, extract, repeated
from tests.fake_openai import Reply, StandIn, error
from tests.project import KEY
from tests.stories import villages

FILES = villages(9, sentences=3)
LAST = FILES["village-08.txt"][:40]


@pytest.fixture(autouse=True)
def documents(project):
    project.write(FILES)


def sizes(server):
    return [len(batch.lines) for batch in server.batches.made.values()]


def test_stages_that_need_not_wait_for_each_other_share_a_wave(project, server):
    project.write(dict.fromkeys(FILES) | PAIR)
    waves = []
    while not project.store.published("default"):
        try:
            project.ask_model(claims=True, gleanings=0, wait=False, **BATCH)
        except BatchesWaiting as waiting:
            waves.append([batch["stage"] for batch in waiting.details["batches"]])
    assert waves[0] == ["mentions", "embeddings"]
    assert ["entities", "relationships", "claims"] in waves
    assert len(waves) <= 5 and not repeated(server)


def test_a_file_keeps_within_the_limits_on_requests_and_bytes(project, server, monkeypatch):
    monkeypatch.setattr(batch_api, "MOST_REQUESTS", 3)
    extract(project)
    assert sizes(server) == [3, 3, 2]
    line = len(json.dumps(next(iter(server.batches.made.values())).lines[0]))
    monkeypatch.setattr(batch_api, "MOST_BYTES", int(2.5 * line))
    server.batches.most_bytes = int(2.5 * line)
    extract(project.write(villages(4, sentences=3, seed=1)))
    assert sizes(server)[3:] == [2, 2]


def test_a_quota_of_enqueued_tokens_is_met_by_smaller_waves(project, server):
    server.batches.token_limit = 4000
    assert not extract(project).failures
    states = [batch.shown["status"] for batch in server.batches.made.values()]
    assert states[0] == "failed" and states.count("completed") > 1 and not repeated(server)


def test_a_request_that_keeps_failing_is_a_failure_and_the_next_build_asks_again(project, server):
    server.intercept = lambda call: (
        error(500, f"Oops, {KEY}") if call.batched and LAST in call.prompt else None
    )
    failures = project.ask_model(gleanings=0, **BATCH).read("failures")
    assert sorted(failures["stage"]) == ["embeddings", "mentions"]
    assert set(failures["reason"]) == {"the server failed (500: Oops, [API key])"}
    assert sum(LAST in call.prompt for call in server.asked("extract")) == 5
    server.intercept, server.calls = lambda call: None, []
    assert not extract(project).failures and len(server.asked("extract")) == 1


def test_a_text_that_is_too_long_for_the_embedder_is_cut_and_the_others_are_not_lost(project, server):
    project.write({"long.txt": f"{LAST} " + "and then it rained, " * 40})

    def refuse_long(call):
        if call.batched and call.task == "embed" and max(map(len, call.body["input"])) > 700:
            return error(400, "The input is too long.")
        return None

    server.intercept = refuse_long
    snapshot = project.ask_model(gleanings=0, **BATCH)
    assert not snapshot.manifest.failures
    assert snapshot.read("embeddings").filter(kind="text_unit").height == len(FILES) + 1


def test_batches_that_always_fail_stop_the_run_with_the_providers_reason(project, server):
    server.batches.outcomes = ["failed"] * 9
    with pytest.raises(GraphRAGError, match=r"none of the last 5 batches .* could not be processed"):
        extract(project)
    assert not server.batches.files and not extract(project).failures


def test_a_parameter_that_only_the_batch_refuses_is_dropped_in_the_next_wave(project, server):
    refused = "Unsupported parameter: 'temperature'"
    server.intercept = lambda call: (
        error(400, refused) if call.batched and "temperature" in call.body else None
    )
    assert not extract(project).failures and sizes(server) == [8, 8]


def test_the_live_call_shows_that_a_model_needs_room_to_reason(project, server):
    server.intercept = lambda call: Reply(server.answer(call.task, call.prompt), completion_tokens=1500)
    extract(project)
    live, *batched = server.calls
    assert not live.batched and all(call.body["max_tokens"] > 4000 for call in batched)


@pytest.mark.parametrize("hook", ["before", "after"])
@pytest.mark.parametrize("route", ["upload", "create"])
def test_a_lost_answer_leads_to_one_batch(project, server, hook, route):
    errors = [error(502, "Bad gateway")]
    setattr(server.batches, hook, lambda asked: errors.pop() if asked == route and errors else None)
    assert not extract(project).failures
    assert sizes(server) == [8] and not server.batches.files


def test_files_that_cannot_be_deleted_now_are_deleted_by_the_next_run(project, server):
    server.batches.before = lambda route: error(403, "No") if route == "delete" else None
    assert extract(project).rows and "may be left at the provider" in project.build.warnings[0]
    server.batches.before = lambda route: None
    extract(project)
    assert not server.batches.files


def test_edits_while_a_batch_is_out_cost_only_what_is_new(project, server):
    server.batches.seconds = 1000
    for files in ({}, {"village-08.txt": None, "new.txt": "A ferry took Ivo Brandt to Vexford."}):
        with pytest.raises(BatchesWaiting):
            extract(project.write(files), wait=False)
    server.batches.seconds = 0
    extract(project)
    assert sizes(server) == [8, 1] and not repeated(server)


def test_the_runs_of_a_build_share_one_budget_that_holds_what_is_in_flight(project, server):
    limit, runs = 0.02, 0
    with pytest.raises(BudgetReached):
        while runs := runs + 1:
            with pytest.raises(BatchesWaiting) as waiting:
                extract(project, prices=PRICED["prices"], max_cost=limit, wait=False)
            spent = project.column("SELECT sum(cost) FROM usage")[0]
            assert spent + waiting.value.details["batches"][0]["most_cost"] <= limit
    assert runs > 2 and billed(server)[0] < len(FILES)
    assert not extract(project).failures and not repeated(server)


def test_a_server_without_the_routes_is_refused_before_any_call(project, server):
    server.batches.served = False
    with pytest.raises(UsageError, match="has no Batch API"):
        project.ask_model(domain="auto", **BATCH)
    assert not server.calls


def test_an_embedder_without_the_routes_can_be_called_live(project, server, monkeypatch):
    with StandIn().running() as embedder:
        embedder.batches.served = False
        with pytest.raises(UsageError, match="batch_embeddings=false"):
            project.ask_model(embedding_base_url=embedder.url, **BATCH)
        project.ask_model(embedding_base_url=embedder.url, batch_embeddings=False, **BATCH)
    assert embedder.calls and all(call.batched for call in server.calls[1:])


def test_azure_takes_batches_at_a_deployment_of_their_own(project, server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("/v1"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    extract(project, azure_api_version="2025-04-01-preview", batch_deployments="stand-in=by-night")
    live, *batched = server.calls
    assert "/deployments/stand-in/" in live.path and {call.body["model"] for call in batched} == {"by-night"}


def test_a_batch_is_not_submitted_again_to_another_server_or_under_another_key(project, server, monkeypatch):
    with pytest.raises(BatchesWaiting):
        extract(project, wait=False)
    with StandIn().running() as other, monkeypatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", other.url)
        with pytest.raises(UsageError, match="Set it back"):
            extract(project)
    server.batches.made.clear()
    with pytest.raises(GraphRAGError, match="does not know the batch"):
        extract(project)
    assert not (other.calls or other.batches.files or server.batches.made)
