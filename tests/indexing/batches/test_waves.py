"""What goes into a wave, and what happens to what does not come back."""

import json
from types import SimpleNamespace

import pytest

from graphrag_assets import BatchesWaiting, BudgetReached, GraphRAGError, UsageError
from graphrag_assets.indexing.batches import waves
from graphrag_assets.llm.openai import batch_api
from tests.fake_openai import Reply, StandIn, error
from tests.indexing.batches.builds import BATCH, PAIR, PRICED, billed, extract, repeated
from tests.project import KEY
from tests.stories import villages

FILES = villages(9, sentences=3)
LAST = FILES["village-08.txt"][:40]
AZURE_QUOTA = "The number of enqueued tokens has surpassed the configured limit of {} for 'gpt-4.1-batch'."


@pytest.fixture(autouse=True)
def documents(project):
    project.write(FILES)


@pytest.fixture
def pauses(monkeypatch):
    """The waits for the quota, which take no time."""
    monkeypatch.setattr(waves, "time", SimpleNamespace(sleep=(seconds := []).append))
    return seconds


@pytest.fixture
def azure(server, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("/v1"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)


def sizes(server):
    return [len(batch.lines) for batch in server.batches.made.values()]


def test_stages_that_need_not_wait_for_each_other_share_a_wave(project, server):
    project.write(dict.fromkeys(FILES) | PAIR)
    sent = []
    while not project.store.published("default"):
        try:
            project.ask_model(claims=True, gleanings=0, wait=False, **BATCH)
        except BatchesWaiting as waiting:
            sent.append([batch["stage"] for batch in waiting.details["batches"]])
    assert sent[0] == ["mentions", "embeddings"]
    assert ["entities", "relationships", "claims"] in sent
    assert len(sent) <= 5 and not repeated(server)


def test_a_file_keeps_within_the_limits_on_requests_and_bytes(project, server, monkeypatch):
    monkeypatch.setattr(batch_api, "MOST_REQUESTS", 3)
    extract(project)
    assert sizes(server) == [3, 3, 2]
    line = len(json.dumps(next(iter(server.batches.made.values())).lines[0]))
    monkeypatch.setattr(batch_api, "MOST_BYTES", int(2.5 * line))
    server.batches.most_bytes = int(2.5 * line)
    extract(project.write(villages(4, sentences=3, seed=1)))
    assert sizes(server)[3:] == [2, 2]


@pytest.mark.parametrize("said", ["Limit: 4,000 enqueued tokens.", AZURE_QUOTA.format("4K")])
def test_a_wave_that_is_larger_than_the_quota_is_cut_to_it_at_once(project, server, said):
    server.batches.token_limit, server.batches.quota_message = 4000, said
    assert not extract(project).failures
    first, *later = (batch.shown["status"] for batch in server.batches.made.values())
    assert first == "failed" and set(later) == {"completed"} and not repeated(server)


@pytest.mark.parametrize(
    ("said", "times"), [(AZURE_QUOTA.format("30K"), 5), ("Too many enqueued tokens.", 1)]
)
def test_a_wave_keeps_its_size_and_waits_while_others_use_the_quota(project, server, said, times, pauses):
    server.batches.crowded, server.batches.quota_message = times, said
    # A failure for another cause follows, and the refusals are not added to it.
    server.batches.outcomes = ["failed"] * (times + 1)
    assert not extract(project).failures
    assert sizes(server) == [8] * (times + 2) and not repeated(server)
    assert pauses == pytest.approx([0.02, 0.04, 0.08, 0.16, 0.32][:times])


def test_a_run_that_is_not_to_wait_for_batches_does_not_wait_for_the_quota(project, server, pauses):
    server.batches.crowded, server.batches.token_limit = 1, 10**6
    for _ in range(2):
        with pytest.raises(BatchesWaiting):
            extract(project, wait=False)
    assert not extract(project, wait=False).failures and sizes(server) == [8, 8] and not pauses


def test_a_provider_that_counts_more_tokens_than_we_do_gets_a_smaller_wave_in_the_end(
    project, server, pauses, monkeypatch
):
    monkeypatch.setattr(waves, "_REFUSALS_TO_HALVE", 2)
    server.batches.token_limit, server.batches.quota_message = 7000, AZURE_QUOTA.format("15K")
    assert not extract(project).failures and sizes(server)[:2] == [8, 8] and not repeated(server)


@pytest.mark.parametrize(("limit", "cause"), [(10**6, "Other batches of your"), (10, "over the whole")])
def test_a_quota_that_never_has_room_stops_the_run(project, server, pauses, monkeypatch, limit, cause):
    monkeypatch.setattr(waves, "_MOST_REFUSALS", 2)
    server.batches.crowded, server.batches.token_limit = 100, limit
    with pytest.raises(GraphRAGError, match=cause):
        extract(project)
    assert not server.batches.files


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
    assert not extract(project, max_cost="").failures and not repeated(server)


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


def test_azure_takes_batches_at_a_deployment_of_their_own(project, server, azure):
    extract(project, azure_api_version="2025-04-01-preview", batch_deployments="stand-in=by-night")
    live, *batched = server.calls
    assert "/deployments/stand-in/" in live.path and {call.body["model"] for call in batched} == {"by-night"}


@pytest.mark.parametrize("api", [{}, {"azure_api_version": "2025-04-01-preview"}], ids=["v1", "deployments"])
def test_files_on_azure_expire_by_themselves(project, server, azure, api):
    with pytest.raises(BatchesWaiting):
        extract(project, wait=False, **api)
    [(file, _)], [batch] = server.batches.files.values(), server.batches.made.values()
    assert file["expires_at"] - file["created_at"] == 30 * 24 * 3600
    assert batch.shown["output_expires_after"] == {"anchor": "created_at", "seconds": 30 * 24 * 3600}


def test_an_azure_api_that_knows_no_expiry_still_takes_batches(project, server, azure):
    unknown = {"upload": "expires_after", "create": "output_expires_after"}
    server.batches.before = lambda route: (
        error(400, f"Unrecognized argument: {unknown.pop(route)}") if route in unknown else None
    )
    assert not extract(project).failures and sizes(server) == [8] and not unknown


def test_embeddings_on_azure_are_live_in_a_batch_build(project, server, azure):
    project.ask_model(gleanings=0, **BATCH)
    assert server.asked("embed") and not any(call.batched for call in server.asked("embed"))
    assert any(call.batched for call in server.asked("extract"))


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
