"""What an agent may still spend. It stops short of each budget, so that there is headroom for its answer."""

from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.task import Message, ReplyT, Task
from graphrag_assets.query.search import Search


class Allowance:
    def __init__(self, search: Search) -> None:
        self._client, self._limits = search.client, search.limits
        self.for_answer = Usage()
        """What the call that writes the answer could use."""

    def most(self, task: Task[ReplyT], messages: list[Message]) -> Usage:
        """What a budget would have to hold for a call."""
        client = self._client
        return client.retrier(client.model(task)).sender.most(client.request(task, messages))

    def fits(self, most: Usage) -> bool:
        return self._client.usage.tokens + most.tokens <= self._limits.tokens and all(
            budget.allows(most) for budget in self._limits.budgets
        )

    def fits_before_answer(self, most: Usage) -> bool:
        return self.fits(most + self.for_answer)
