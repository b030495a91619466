"""Workers that lease from one driver in blocks, over real links. Only Ray's transport is left out."""

import asyncio
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from graphrag_assets.cluster.link import Attendant, Link
from graphrag_assets.errors import BudgetReached
from graphrag_assets.indexing.coordinator import Coordinator
from graphrag_assets.indexing.driver_port import DriverPort
from graphrag_assets.llm.budget import Budget, Usage
from graphrag_assets.llm.limiter import CallResult, Limiter, Limits
from graphrag_assets.store.reply_cache import CacheEntry, ReplyCache

REPLY = CacheEntry("reply", b"{}")


@pytest.fixture
def run():
    return Coordinator(ReplyCache(), Budget(1000), lambda quota: Limiter(), {}, print, print)


def with_workers(run, scenario):
    """Gives the scenario's result, and how many messages of each kind the two workers sent."""
    messages, errors = Counter(), []

    def port(stack, trips):
        link = Link()

        async def exchange(answers):
            found = await link.exchange(answers)
            messages.update(method.__name__ for _, method, _ in found)
            return found

        actor = SimpleNamespace(
            exchange=SimpleNamespace(remote=exchange), deliver=SimpleNamespace(remote=link.deliver)
        )
        session = stack.enter_context(run.session())
        stack.callback(asyncio.create_task(Attendant(actor, session, errors.append).serve(trips)).cancel)
        return DriverPort(link, {})

    async def main():
        with ExitStack() as stack:
            trips = asyncio.Lock()
            return await asyncio.wait_for(scenario(port(stack, trips), port(stack, trips)), 30)

    result = asyncio.run(main())
    assert not errors
    return result, messages


def test_calls_that_wait_together_share_their_messages(run):
    async def call(port, key):
        await port.claim(key)
        await port.reserve(Usage(1, 10))
        permit = await port.acquire("quota", 10, Limits(concurrency=50))
        port.free(Usage(1, 10))
        port.release("quota", permit, CallResult("answered"))
        port.save({key: REPLY})
        port.unclaim(key)

    async def scenario(port, _):
        await asyncio.gather(*(call(port, str(number)) for number in range(50)))
        await port.finish_shard()
        return len(run.cache.get_many(list(map(str, range(50)))))

    saved, messages = with_workers(run, scenario)
    assert saved == 50 and set(messages.values()) == {1}


def test_a_budget_is_used_up_and_never_passed_though_one_worker_stops_calling(run):
    async def call(port):
        await port.reserve(most := Usage(1, 100))
        assert (run.budget.counted + run.budget.held).tokens <= 1000
        port.charge(Usage(1, 30))
        port.free(most)

    async def scenario(brief, busy):
        calls = [call(port) for port in [brief] * 3 + [busy] * 40]
        return await asyncio.gather(*calls, return_exceptions=True)

    outcomes, _ = with_workers(run, scenario)
    # After 30 calls 900 tokens are spent, and one more still fits.
    assert outcomes.count(None) == 31 and run.budget.spent.tokens == 930
    assert all(isinstance(outcome, BudgetReached) for outcome in outcomes if outcome)


def test_a_worker_with_many_calls_does_not_starve_one_with_few(run):
    order = []

    async def call(port):
        permit = await port.acquire("quota", 1, Limits(concurrency=2))
        order.append(port)
        port.release("quota", permit, CallResult("answered"))

    async def scenario(many, few):
        await asyncio.gather(*(call(port) for port in [many] * 40 + [few] * 4))
        return order[:16].count(few)

    assert with_workers(run, scenario)[0] == 4


def test_equal_jobs_wait_for_one_reply_and_hold_up_no_other(run):
    async def again(port):
        entry = await port.claim("same")
        port.unclaim("same")
        return entry

    async def scenario(first, second):
        assert await first.claim("same") is None
        waiting = asyncio.gather(again(first), again(second), again(second))
        await asyncio.sleep(0)
        assert await second.claim("other") is None and not waiting.done()
        first.save({"same": REPLY})
        first.unclaim("same")
        return await waiting

    assert with_workers(run, scenario)[0] == [REPLY] * 3


def test_a_permit_for_a_cancelled_call_goes_to_the_next(run):
    async def scenario(port, _):
        def acquire():
            return asyncio.create_task(port.acquire("quota", 1, Limits(concurrency=1)))

        permit, cancelled = await acquire(), acquire()
        await asyncio.sleep(0.02)
        cancelled.cancel()
        port.release("quota", permit, CallResult("answered"))
        return permit != await acquire()

    assert with_workers(run, scenario)[0]
