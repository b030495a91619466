"""A budget and its parent."""

import asyncio

import pytest

from graphrag_assets.errors import BudgetReached
from graphrag_assets.llm.budget import Budget, Usage
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.task import Prose, Task
from graphrag_assets.settings import Settings


async def call(budget, most, used):
    async with budget.hold(Usage(1, most)):
        await asyncio.sleep(0)
        budget.charge(Usage(1, used))


def test_children_share_their_parents_limit_and_each_counts_its_own():
    parent = Budget(100)
    one, other = Budget(parent=parent), Budget(1000, parent=parent)

    async def spend():
        # The second fits only once the first has used less than it set aside.
        await asyncio.gather(call(one, 60, 30), call(other, 60, 50))
        await call(other, 21, 0)

    with pytest.raises(BudgetReached, match="100 tokens, after 80 tokens"):
        asyncio.run(spend())
    assert [budget.spent.tokens for budget in (one, other, parent)] == [30, 50, 80]
    assert other.held == parent.held == Usage()


def test_a_childs_own_limit_holds_under_a_generous_parent():
    parent = Budget(1000)
    with pytest.raises(BudgetReached, match="budget of 10 tokens"):
        asyncio.run(call(Budget(10, parent=parent), 11, 11))
    assert parent.refusal is None and parent.held == Usage()


def test_a_call_of_unknown_cost_does_not_lift_the_limit_on_cost():
    budget = Budget(max_cost=1)
    budget.charge(Usage(1, cost=0.9))
    budget.charge(Usage(1, cost=None))
    assert budget.spent.cost is None and not budget.allows(Usage(1, cost=0.2))


def test_a_cancelled_call_counts_in_full_if_it_was_sent_and_else_not_at_all(server):
    parent = Budget()
    client = Client(Settings(model="stand-in", concurrency=1), budget=Budget(parent=parent))
    task, messages = Task("answer", Prose, cap=1000), [{"role": "user", "content": "Well?"}]
    server.intercept = lambda call: asyncio.Event().wait()

    async def cancel_both():
        calls = asyncio.gather(*(client.complete(task, messages) for _ in range(2)), return_exceptions=True)
        while not server.calls:
            await asyncio.sleep(0.01)
        calls.cancel()
        await asyncio.wait([calls])
        await client.close()

    asyncio.run(cancel_both())
    assert (parent.spent.calls, parent.spent.completion_tokens, parent.held) == (1, 1000, Usage())
