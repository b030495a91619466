"""A model's search for relevant passages: subqueries first, then tests until a budget is spent."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from pydantic import Field

from graphrag_assets.errors import BudgetReached
from graphrag_assets.evidence.sentences import defused
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.lazy.candidates import (
    Ranking,
    best_of_each_period,
    concepts_in,
    has_subject,
    rank_passages,
    read_in_scope,
)
from graphrag_assets.query.methods.lazy.communities import PASSAGES_OF_VISIT, Traversal
from graphrag_assets.query.methods.lazy.relevance_test import RelevanceTest
from graphrag_assets.query.records import COUNTER
from graphrag_assets.retrieval.derived import Mask
from graphrag_assets.retrieval.question import Question

DEFAULT_PASSAGES, DEFAULT_TOKENS = 200, 36_000
"""With no relevance budget, the tests stop at whichever comes first."""
_SUBQUERIES, _FOLLOW_UPS, _LONGEST_SUBQUERY = 4, 2, 60
_CONCEPTS, _CONCEPT_PASSAGES = 40, 40
_ROUNDS, _CANDIDATES = 4, 3
"""About how many rounds of calls spend the budget; and the passages that are ranked for each one tested."""
_WITH_INSTRUCTIONS = 1.25
"""The tokens that are sent for each token of the passages."""
_TESTS_SHARE = 0.55
"""Of `max_tokens` and `max_cost`. The rest is kept for the points and the answer."""


class Subqueries(Salvageable):
    subqueries: list[Text] = Field(json_schema_extra={"maxItems": _SUBQUERIES})


EXPAND = Task("lazy_subqueries", Subqueries, cap=400)


class Explorer:
    def __init__(self, context: QueryContext, inside: Mask, budget: int | None) -> None:
        self._context, self._inside = context, inside
        usual = context.reader.units["n_tokens"].to_numpy()[inside].mean()
        default = min(DEFAULT_PASSAGES, math.ceil(DEFAULT_TOKENS / max(usual, 1)))
        self._passages = min(budget or default, int(inside.sum()))
        self._tokens = np.inf if budget else DEFAULT_TOKENS
        self.spent = 0
        self._subqueries: list[str] = []
        self._traversals: list[Traversal] = []
        quoter = context.sources.quoter
        self.test = RelevanceTest(context.client, context.reader, quoter, context.values, context.budget // 2)
        self.is_short_of_money = self._is_spent = False

    async def explore(self, question: Question, exhaustive: bool) -> None:
        """`exhaustive` tests every passage, however many are barren."""
        ranking = self._rank(question)
        self._traversals.append(Traversal(ranking, self._context.reader))
        # The closest passages come first, whatever their communities.
        first = ranking.units[: None if exhaustive else max(1, self._passages // (2 * _ROUNDS))].tolist()
        if question.hints.order:
            first = best_of_each_period(ranking, self._context.reader) + first
        await self._add((await self._expand(ranking))[:_SUBQUERIES])
        most = len(self._subqueries) + _FOLLOW_UPS
        while not self.test.stopped and (units := self._next_round(first)):
            failures, read = len(self.test.errors), len(self.test.read)
            await self.test.run(units, self._notes())
            has_failed = len(self.test.errors) > failures and len(self.test.read) == read
            if has_failed or self.test.stopped or self._is_spent:
                return
            for traversal in self._traversals:
                traversal.learn(self.test.relevant)
            follow_ups = [text for text in self.test.follow_ups if text not in self._subqueries]
            await self._add(follow_ups[: min(1, most - len(self._subqueries))])

    async def _expand(self, ranking: Ranking) -> list[str]:
        context = self._context
        near = has_subject(context.question)
        units = ranking.units[:_CONCEPT_PASSAGES] if near else np.flatnonzero(self._inside)
        concepts = "; ".join(concepts_in(units, context.reader, _CONCEPTS))
        concepts = defused(COUNTER.clip(one_line(concepts), context.budget // 4))
        try:
            reply = await context.client.ask(EXPAND, **context.values, concepts=concepts)
        except JobFailed as error:
            context.warn(f"The question was searched for as it stands, without subqueries: {error}.")
            return []
        return [COUNTER.clip(one_line(text), _LONGEST_SUBQUERY) for text in reply.subqueries]

    async def _add(self, texts: Sequence[str]) -> None:
        context = self._context
        # A weak model repeats a prompt's example.
        prompts = "".join(context.client.prompts.texts[name] for name in (EXPAND.name, "relevance"))
        texts = [text for text in dict.fromkeys(texts) if text and f'"{text}"' not in prompts]
        self._subqueries += texts
        try:
            questions = await read_in_scope(texts, context)
        except BudgetReached as error:
            self.test.stopped = error
        except JobFailed as error:
            context.warn(f"Some subqueries were not searched for: {error}.")
        else:
            self._traversals += [Traversal(self._rank(question), context.reader) for question in questions]

    def _rank(self, question: Question) -> Ranking:
        return rank_passages(question, self._context.reader, self._inside, _CANDIDATES * self._passages)

    def _notes(self) -> str:
        return "".join(f"Part of the question: {defused(text)}\n" for text in self._subqueries)

    def _next_round(self, first: Sequence[int]) -> list[int]:
        taken, units, tokens = set(self.test.sent), list[int](), 0
        most = max(self._passages // _ROUNDS, PASSAGES_OF_VISIT * len(self._traversals))
        for visit in chain([first], self._visits(taken)):
            for unit in (unit for unit in visit if unit not in taken):
                size = self.test.size(unit)
                if len(taken) >= self._passages or (taken and not self._affords(tokens + size)):
                    self.spent, self._is_spent = self.spent + tokens, True
                    return units
                taken.add(unit)
                units.append(unit)
                tokens += size
            if len(units) >= most or tokens >= self._tokens / _ROUNDS:
                break
        self.spent += tokens
        return units

    def _visits(self, taken: set[int]) -> Iterator[list[int]]:
        """The subqueries take turns, and the next round goes on where this one stops."""
        idle = 0
        while idle < len(self._traversals):
            self._traversals.append(traversal := self._traversals.pop(0))
            units = traversal.visit(taken)
            idle = 0 if units else idle + 1
            yield units

    def _affords(self, tokens: int) -> bool:
        client = self._context.client
        limits, used = client.settings, client.usage
        if limits.max_cost is not None:
            more = client.prices.usage(client.model(EXPAND), tokens, 0).cost
            self.is_short_of_money |= (used.cost or 0) + (more or 0) > _TESTS_SHARE * limits.max_cost
        if limits.max_tokens is not None:
            self.is_short_of_money |= used.tokens + tokens > _TESTS_SHARE * limits.max_tokens
        # A model whose replies must be asked for again uses the tokens up sooner.
        sent = max(self.spent, used.prompt_tokens / _WITH_INSTRUCTIONS)
        return not self.is_short_of_money and sent + tokens <= self._tokens
