"""Pacing and concurrency, as a server sees them. A slow machine can only make calls later, never earlier."""

import asyncio

from graphrag_assets.llm.limiter import CallResult, Limiter, Limits
from tests.indexing.batches.builds import extract
from tests.stories import villages

# The limiter may make up this much of its schedule, and calls may overtake each other on the way.
SLACK = 0.5


def span(calls):
    return calls[-1].arrived - calls[0].arrived


def test_requests_are_paced_evenly(project, server):
    extract(project.write(villages(40, sentences=2)), batch=False, requests_per_minute=1200)
    assert span(server.asked("extract")) >= 39 / 20 - SLACK


def test_tokens_are_paced_by_the_larger_of_prompt_and_cap(project, server):
    extract(project.write(villages(20)), batch=False, tokens_per_minute=600_000)
    calls = server.asked("extract")
    assert span(calls) >= sum(call.body["max_tokens"] for call in calls[:-1]) / 10_000 - SLACK


def test_the_quota_is_learnt_from_headers(project, server):
    server.headers = {"x-ratelimit-limit-requests": "1200"}
    extract(project.write(villages(40, sentences=2)), batch=False)
    assert span(server.asked("extract")) >= 35 / 20 - SLACK


def test_concurrency_is_a_ceiling_and_is_reached(project, server):
    server.latency = 0.1
    extract(project.write(villages(24, sentences=2)), batch=False, concurrency=6)
    assert server.most_in_flight == 6


def test_a_quick_provider_is_given_more_and_more_calls(project, server):
    server.latency = 0.5
    extract(project.write(villages(80, sentences=2)), batch=False)
    assert server.most_in_flight >= 16


def test_a_server_that_works_off_a_queue_is_not_flooded(project, server):
    one_at_a_time = asyncio.Lock()

    async def serve(call):
        async with one_at_a_time:
            await asyncio.sleep(0.06)

    server.intercept = serve
    extract(project.write(villages(60, sentences=2)), batch=False, timeout=3)
    assert server.most_in_flight < 30
    assert len(server.asked("extract")) == 60


def test_throttling_halves_the_calls_in_flight():
    async def permits_granted(limiter):
        granted = []
        try:
            while True:
                granted += await asyncio.wait_for(limiter.acquire([1] * 3, Limits()), 0.2)
        except TimeoutError:
            return granted

    async def scenario():
        limiter = Limiter()
        first = await permits_granted(limiter)
        limiter.release(dict.fromkeys(first, CallResult("throttled")))
        return len(first), len(await permits_granted(limiter))

    before, after = asyncio.run(scenario())
    assert after == before // 2
