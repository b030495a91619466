"""Budgets, the limit on questions at once, and clients that leave."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from graphrag_assets import Index
from graphrag_assets.llm.budget import Usage
from graphrag_assets.server.budget import DailySpending
from graphrag_assets.server.errors import ApiError
from graphrag_assets.server.limits import Limits
from tests.project import MODEL
from tests.server.running import ask_until_refused, billed, serving, stall_answers, until

QUESTION = "Who built Orla Mill?"


def code_of(response):
    return response.status_code, response.json()["error"]["code"]


def test_a_caller_can_lower_the_budget_but_not_lift_it_or_choose_the_model(written, server):
    with serving(written.store, limits=Limits(question_tokens=100), max_tokens=50_000) as running:
        assert code_of(running.query(QUESTION, max_tokens=50_001)) == (403, "budget_not_allowed")
        assert code_of(running.query(QUESTION, model="dearer")) == (403, "model_not_allowed")
        assert code_of(running.query(QUESTION, max_tokens=100)) == (400, "question_budget_reached")
        assert not server.asked("answer")
        assert running.query(QUESTION, max_tokens=50_000).json()["usage"]["calls"]


def test_a_question_has_a_budget_when_no_flag_gives_one(written, server, monkeypatch):
    monkeypatch.setenv("GRAPHRAG_MAX_TOKENS", "1000000")
    with serving(written.store, limits=Limits(question_tokens=100)) as running:
        assert code_of(running.query(QUESTION, stream=True)) == (400, "question_budget_reached")
    assert not server.asked("answer")


def test_questions_at_once_do_not_pass_the_daily_budget_of_a_model_with_no_price(copied, server):
    server.latency = 0.05
    with serving(copied, limits=Limits(daily_tokens=8000)) as running, ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(running.query, [QUESTION] * 16))
    refused = [response for response in responses if response.status_code != 200]
    assert 0 < len(refused) < 15 and billed(server) <= 8000
    assert set(map(code_of, refused)) == {(429, "daily_budget_reached")}
    with serving(copied, limits=Limits(daily_tokens=8000)) as restarted:
        assert code_of(restarted.query(QUESTION)) == (429, "daily_budget_reached")
        assert restarted.query(QUESTION, model="").json()["extractive"]


@pytest.mark.parametrize("limits", [Limits(daily_tokens=8000), Limits(daily_cost=0.008)])
def test_two_servers_on_one_store_share_the_daily_budget(copied, server, limits):
    prices = {model: {"input": 1, "output": 1} for model in MODEL.values()}
    with (
        serving(copied, limits=limits, prices=prices) as one,
        serving(copied, limits=limits, prices=prices) as other,
    ):
        assert ask_until_refused([one, other], QUESTION) > 1
    assert billed(server) <= 8000


def test_a_server_that_cannot_record_says_so_and_adds_what_others_spend_to_its_own(copied, server, caplog):
    limits, lock = Limits(daily_tokens=8000), copied.root / "locks" / ".question-usage.parquet.lock"
    with serving(copied, limits=limits) as running:
        lock.mkdir()
        assert running.query(QUESTION).status_code == running.query(QUESTION).status_code == 200
        lock.rmdir()
        Index.open(copied.root).ask(QUESTION)
        ask_until_refused([running], QUESTION)
    assert billed(server) <= 8000 and caplog.text.count("The daily budget is not shared") == 1


def test_a_daily_cost_is_not_kept_by_guessing_a_price(written, server):
    with serving(written.store, limits=Limits(daily_cost=5)) as running:
        assert code_of(running.query(QUESTION)) == (503, "model_unavailable")
    assert not server.calls


def test_what_the_store_does_not_know_of_counts_until_midnight(copied):
    now = datetime(2030, 1, 1, 23, 59, tzinfo=UTC)
    budget = DailySpending(Limits(daily_cost=1), copied, now=lambda: now).budget

    async def call():
        async with budget.hold(most := Usage(1, 10, 10, 0.6)):
            budget.charge(most)

    asyncio.run(call())
    with pytest.raises(ApiError) as raised:
        asyncio.run(call())
    assert raised.value.headers["Retry-After"] == "60"
    now += timedelta(minutes=1)
    asyncio.run(call())


def test_past_the_limit_a_question_is_refused_and_retrievals_are_not(written, server):
    release = stall_answers(server)
    with serving(written.store, limits=Limits(questions=1)) as running, ThreadPoolExecutor() as pool:
        slow = pool.submit(running.query, QUESTION)
        until(lambda: server.asked("answer"))
        refused, found = running.query(QUESTION, stream=True), running.retrieve(QUESTION)
        assert running.retrieve(QUESTION, rerank=True).status_code == 429
        release.set()
        assert code_of(refused) == (429, "server_busy") and found.json()["passages"]
        assert slow.result().status_code == running.query(QUESTION).status_code == 200


DRIFT = {"question": QUESTION, "method": "drift"}
CHAT = {"model": "default:drift", "messages": [{"role": "user", "content": QUESTION}]}
TOOL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "ask", "arguments": DRIFT}}


def test_a_question_that_outlasts_the_servers_stop_is_told_so(written, server, caplog):
    stall_answers(server)
    with ThreadPoolExecutor() as pool, serving(written.store) as running:
        url = f"{running.url}/v1/collections/default/query"
        slow = pool.submit(httpx.post, url, json=DRIFT, timeout=60, trust_env=False)
        until(lambda: server.asked("drift_sketch"))
    assert code_of(slow.result()) == (503, "server_stopping") and "Traceback" not in caplog.text


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/collections/default/query", DRIFT),
        ("/v1/collections/default/query", DRIFT | {"stream": True}),
        ("/v1/chat/completions", CHAT),
        ("/v1/chat/completions", CHAT | {"stream": True}),
        ("/mcp", TOOL),
    ],
)
def test_a_client_that_hangs_up_stops_its_model_calls(asking, server, path, fields):
    release, body = stall_answers(server), json.dumps(fields)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nAccept: */*\r\n"
    with socket.create_connection(("127.0.0.1", asking.http.base_url.port)) as client:
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        until(lambda: server.asked("drift_sketch"))
    until(lambda: not asking.service.questions.taken)
    release.set()
    # A whole question later, the first would have taken its next step.
    assert asking.query(QUESTION).status_code == 200
    assert not server.asked("drift_step")
