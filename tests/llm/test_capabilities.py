"""What the client learns about a chat server, and how it reads the ways in which servers differ."""

import asyncio
import json
import pickle
from contextlib import closing

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from graphrag_assets.cluster.connection import Cluster
from graphrag_assets.errors import BudgetReached, GraphRAGError
from graphrag_assets.indexing.scheduler import Scheduler
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.openai.capabilities import Capabilities, dump_capabilities, load_capabilities
from graphrag_assets.llm.task import Prose, Task
from graphrag_assets.settings import Settings
from tests.fake_openai import Reply, error
from tests.indexing.batches.builds import extract
from tests.stories import MILL, villages

TALK = Task("answer", Prose, cap=98)
LIMIT_REACHED = "Could not finish the message because max_tokens or model output limit was reached."


def talk(*prompts, **settings):
    """The replies to some prompts, sent together, and the scheduler that sent them."""
    replies = []

    async def ask(prompt):
        replies.append((await scheduler.client.complete(TALK, [{"role": "user", "content": prompt}]))[0].text)

    with closing(
        Scheduler(Settings(**{"model": "stand-in", "retry_wait": 0.01} | settings), Cluster())
    ) as scheduler:
        scheduler.context().jobs.concurrently(prompts, ask)
    return replies, scheduler


@pytest.mark.parametrize(
    "cut_off",
    [
        lambda cap: Reply("", "length", completion_tokens=cap),
        lambda cap: error(400, LIMIT_REACHED),
        lambda cap: error(400, "Failed to generate JSON.", code="json_validate_failed"),
    ],
)
def test_headroom_for_reasoning_is_learnt_once_for_all_tasks_and_runs(project, server, cut_off):
    wasted = []

    def think(call):
        if call.task == "embed":
            return None
        needed = 1300 + len(call.prompt) % 700
        if call.body["max_tokens"] < needed + 400:
            wasted.append(call)
            return cut_off(call.body["max_tokens"])
        return Reply(server.answer(call.task, call.prompt), completion_tokens=needed + 400)

    server.intercept = think
    extract(project.write(villages(8)), batch=False, requests_per_minute=60_000, max_tokens=10**7)
    first = len(wasted)
    project.write(MILL).ask_model()
    assert 1 <= first <= 4 and len(wasted) == first
    assert project.rows("FROM failures") == []


def test_under_a_quota_a_new_model_gets_room_at_once_and_loses_it_if_it_does_not_reason(server):
    talk(*"abcdef", requests_per_minute=60_000)
    first, *_, last = (call.body["max_tokens"] for call in server.calls)
    assert first > 4000 and last == 512


def test_room_that_was_only_presumed_makes_no_prompt_too_long(server):
    said = "This model's maximum context length is 2048 tokens."
    server.intercept = lambda call: error(400, said) if call.body["max_tokens"] > 2000 else Reply("Yes.")
    assert talk("a", requests_per_minute=60_000)[0] == ["Yes."]


def test_a_model_that_reasons_at_great_length_gets_its_room(server):
    server.intercept = lambda call: (
        Reply("Done.", completion_tokens=9000)
        if call.body["max_tokens"] > 9000
        else Reply("", "length", completion_tokens=call.body["max_tokens"])
    )
    assert talk("a")[0] == ["Done."] and len(server.calls) == 3


def test_a_model_that_does_not_reason_gets_no_room_and_no_tiny_cap(server):
    talk(*"abcdef")
    assert {call.body["max_tokens"] for call in server.calls} == {512}


def test_a_cap_that_the_model_cannot_give_is_lowered(server):
    said = "max_tokens is too large: {}. This model supports at most 2048 completion tokens."
    server.intercept = lambda call: (
        error(400, said.format(cap)) if (cap := call.body["max_tokens"]) > 2048 else None
    )
    talk("a", "b", reasoning_effort="low")
    assert [call.body["max_tokens"] for call in server.calls] == [4098, 2048, 2048]


def test_reasoning_that_shows_only_in_the_total_counts_against_the_budget(server):
    server.intercept = lambda call: Reply(
        "Yes.", usage={"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 1012}
    )
    prices = {"stand-in": {"input": 1, "output": 10}}
    assert talk("a", prices=prices)[1].client.usage.completion_tokens == 1002
    server.calls.clear()
    with pytest.raises(BudgetReached):
        talk(*"abcdefghijklmnop", prices=prices, max_cost=0.1)
    assert 0 < len(server.calls) * (10 + 10 * 1002) / 1e6 <= 0.1


def test_cache_reads_and_writes_have_their_own_prices(server, list_as_openai):
    list_as_openai(server)

    def cost(**details):
        server.intercept = lambda call: Reply(
            "Yes.", usage={"prompt_tokens": 2000, "completion_tokens": 1, "prompt_tokens_details": details}
        )
        return talk("a", model="gpt-5.6")[1].client.usage.cost

    assert cost(cached_tokens=2000) < cost() / 2
    assert cost(cache_write_tokens=2000) == pytest.approx(1.25 * cost(), rel=0.01)
    assert all(call.body["prompt_cache_options"] == {"mode": "explicit"} for call in server.calls)


def test_cache_writes_are_switched_off_once_they_are_seen(server):
    usage = {"prompt_tokens": 2000, "prompt_tokens_details": {"cache_write_tokens": 2000}}
    server.intercept = lambda call: Reply("Yes.", usage=usage)
    talk(*"abc")
    assert ["prompt_cache_options" in call.body for call in server.calls] == [False, True, True]


@pytest.mark.parametrize("said", ["Your input was flagged by moderation.", "Forbidden"])
def test_a_403_for_one_passage_is_one_failure_that_names_its_document(project, server, said):
    server.intercept = lambda call: (
        error(403, said) if call.task == "extract" and "toll" in call.prompt else None
    )
    mentions = extract(project.write(MILL), batch=False)
    failures = project.build.collection.read(mentions, "failures")
    [(document, reason)] = failures.select("document_id", "reason").rows()
    assert document == "bridge.txt" and said in reason


def test_a_403_for_everything_stops_the_run_and_names_the_key(server):
    server.intercept = lambda call: error(403, "Forbidden")
    with pytest.raises(GraphRAGError, match=r"Every call.*OPENAI_API_KEY"):
        talk(*"abcdef")


@pytest.mark.parametrize(
    "reason",
    ["error", "MAX_TOKENS", "RECITATION", "model_length", "content_filter: PROHIBITED_CONTENT", "novel"],
)
def test_only_a_finish_reason_that_means_complete_passes(server, reason):
    server.intercept = lambda call: Reply("Half an ans", reason)
    with pytest.raises(JobFailed):
        talk("a")
    server.intercept = lambda call: Reply("Whole.", "end_turn")
    assert talk("a")[0] == ["Whole."]


def test_a_finish_reason_that_a_proxy_renamed_to_stop_does_not_pass(server):
    choice = {"message": {"content": "Half an ans"}, "finish_reason": "stop"}
    choice["provider_specific_fields"] = {"native_finish_reason": "error"}
    server.intercept = lambda call: web.json_response({"choices": [choice]})
    with pytest.raises(JobFailed, match="broke off"):
        talk("a")
    assert len(server.calls) == 3


def test_a_429_inside_a_200_is_waited_out_like_any_other(server):
    inside = {"error": {"code": 429, "message": "Busy upstream."}}
    server.intercept = lambda call: (
        web.json_response(inside, headers={"retry-after-ms": "200"}) if len(server.calls) < 3 else None
    )
    assert talk("a", max_attempts=1)[0]
    assert server.calls[2].arrived - server.calls[0].arrived >= 0.4


@pytest.mark.parametrize(
    ("status", "said", "refused", "left"),
    [
        (500, "json_schema is not supported", "json_schema", "json_object"),
        (400, "Invalid schema for response_format: 'maxItems' is not permitted.", "maxItems", "json_schema"),
        (400, "Invalid schema for response_format.", "maxItems", "json_schema"),
    ],
)
def test_a_refused_schema_gets_the_smallest_change_and_later_runs_know_it(
    project, server, status, said, refused, left
):
    def has_it(call):
        return refused in json.dumps(call.body.get("response_format"))

    server.intercept = lambda call: error(status, said) if has_it(call) else None
    project.write(villages(1)).ask_model()
    assert any(map(has_it, server.calls))
    server.calls.clear()
    project.write(villages(2)).ask_model()
    assert {call.body["response_format"]["type"] for call in server.calls if call.task != "embed"} == {left}
    assert not any(map(has_it, server.calls)) and project.rows("FROM failures") == []


def test_a_server_that_is_still_writing_is_not_timed_out_again_and_the_user_is_told(server):
    async def write_slowly(call):
        await asyncio.sleep(0 if call.body.get("stream") else 5)
        return Reply("A word. " * 20, pause=0.05)

    server.intercept = write_slowly
    replies, scheduler = talk("a", timeout=0.3)
    assert replies == [("A word. " * 20).strip()] and len(server.asked("other")) <= 5
    assert [call.prompt for call in server.calls].count("a") == 2
    assert "raise the setting timeout" in scheduler.coordinator.warnings[0]


def test_a_server_that_is_silent_until_it_is_done_gets_longer(server):
    server.latency = 0.5
    assert talk("a", timeout=0.2)[0]


def test_a_prompt_that_is_cut_to_a_round_context_stops_the_run(server):
    server.intercept = lambda call: Reply("Yes.", prompt_tokens=4096)
    with pytest.raises(GraphRAGError, match="read only 4,096 of a prompt's 6,300 tokens"):
        talk("word " * 6300)


def test_a_thriftier_tokenizer_is_not_taken_for_a_small_context(server):
    server.intercept = lambda call: Reply("Yes.", prompt_tokens=len(call.prompt.split()) * 4096 // 6300)
    assert talk(*["word " * 6300] * 3)[0] == ["Yes."] * 3
    assert len(server.calls) == 4


def test_what_a_released_store_has_learnt_is_read_and_written_under_the_same_names():
    stored = {"server": {"answered": True, "reasoning_room": 8000}}
    assert load_capabilities(stored) == {"server": Capabilities(answered=True, reasoning_headroom=8000)}
    assert dump_capabilities(load_capabilities(stored)) == stored


LEARNT = st.builds(
    Capabilities,
    refused=st.frozensets(st.sampled_from(["stream", "maxItems"])),
    slow=st.booleans(),
    reasoning_headroom=st.integers(0, 9),
    batch_inputs=st.none() | st.integers(1, 9),
)


@given(LEARNT, LEARNT)
def test_what_two_clients_learnt_merges_in_any_order_and_travels(one, other):
    both = one.merged(other)
    assert both == other.merged(one) == both.merged(one) == pickle.loads(pickle.dumps(both))
    assert load_capabilities(json.loads(json.dumps(dump_capabilities({"a": both})))) == {"a": both}
