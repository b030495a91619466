"""`retrieve(rerank=True)`: the model chooses among the candidates, and asks for a missing link."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from warnings import warn

from graphrag_assets.errors import BudgetReached, GraphRAGError, fix
from graphrag_assets.evidence.quotes import Quoter
from graphrag_assets.evidence.records import COUNTER
from graphrag_assets.evidence.scorer import Scorer
from graphrag_assets.evidence.sentences import defused
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.relevance_test import RelevanceTest
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.ranking import Hit, rank
from graphrag_assets.retrieval.reader import Mask, Reader

DEFAULT_BUDGET = 40
_FURTHER_ROUNDS = 2
"""After the first, each for one more link of a chain of facts."""
_FOUND_SHARE = 0.1
"""Of a call, for telling the model what it has found."""


class Reranker:
    def __init__(
        self,
        reader: Reader,
        client: Client,
        read: Callable[[Sequence[str]], Awaitable[list[Question]]],
        values: dict[str, str],
        allowed: Mask | None,
    ) -> None:
        self._reader, self._read, self._allowed = reader, read, allowed
        self._quoter = Quoter(reader, allowed)
        self._test = RelevanceTest(
            client, Scorer(self._quoter, client.settings), values, client.settings.context_tokens
        )

    async def choose(self, question: Question, count: int, budget: int) -> list[Hit]:
        """Those that the model chose come first, with scores above 0.5. The rest keep their order."""
        test, ranked = self._test, rank(question, self._reader, max(count, budget), self._allowed)
        hits = {hit.unit: hit for hit in ranked}
        await test.run([hit.unit for hit in ranked[: (budget + 1) // 2]])
        asked = 0
        for rounds_left in range(_FURTHER_ROUNDS, 0, -1):
            if test.stopped or not test.read or not (room := budget - len(test.sent)):
                break
            follow_ups, asked = test.follow_ups[asked:], len(test.follow_ups)
            leads = await self._follow(follow_ups, budget)
            hits = {hit.unit: hit for hit in leads} | hits
            untested = [hit.unit for hit in (*leads, *ranked) if hit.unit not in test.sent]
            most = -(-room // rounds_left) if leads else room
            await test.run(list(dict.fromkeys(untested))[:most], self._found())
        self._report()
        chosen = self._chosen()
        return [
            *(replace(hits[unit], score=0.5 + 0.5 / place) for place, unit in enumerate(chosen, 1)),
            *(replace(hit, score=hit.score / 2) for hit in ranked if hit.unit not in chosen),
        ][:count]

    async def _follow(self, follow_ups: Sequence[str], count: int) -> list[Hit]:
        """Their passages in turns."""
        try:
            questions = await self._read(follow_ups) if follow_ups else []
        except (BudgetReached, JobFailed) as error:
            warn(f"The model's follow-up question could not be embedded: {error}", stacklevel=1)
            return []
        found = [rank(question, self._reader, count, self._allowed) for question in questions]
        return [hit for hit in chain.from_iterable(zip_longest(*found)) if hit]

    def _chosen(self) -> list[int]:
        """The best of each call before the second of any, since each may hold another link."""
        choices = sorted(self._test.choices, key=lambda choice: choice.place)
        return list(dict.fromkeys(choice.quote.unit for choice in choices))

    def _found(self) -> str:
        """A later link can only be recognised by the earlier ones."""
        lines = []
        for choice in sorted(self._test.choices, key=lambda choice: choice.place):
            title = self._reader.document_of(choice.quote.unit)["title"] or "a passage"
            lines.append(one_line(f"Already found, in {title}: {self._quoter.text(choice.quote)}"))
        return defused(COUNTER.clip("\n".join(lines), int(_FOUND_SHARE * self._test.tokens)))

    def _report(self) -> None:
        test = self._test
        if test.stopped and not test.read:
            raise BudgetReached(
                "The first relevance test could pass the budget. "
                + fix("Raise {max_tokens} or {max_cost}.")
                + " "
                + fix("A lower {relevance_budget} may also fit.")
            )
        if test.errors and not test.read:
            raise GraphRAGError(f"The model could test none of the passages: {test.errors[0]}.")
        if test.stopped or test.errors:
            cause = test.errors[0] if test.errors else "the budget was reached"
            warn(f"{len(test.sent - test.read)} passages keep their rank untested: {cause}.", stacklevel=1)
