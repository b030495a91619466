"""Lazy search's choice of passages to test: by subqueries, and community by community, within a budget."""

import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from pydantic import Field

from graphrag_assets.errors import BudgetReached
from graphrag_assets.evidence.records import COUNTER
from graphrag_assets.evidence.sentences import defused
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.relevance_test import RelevanceTest
from graphrag_assets.query.search import Search
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.ranking import rank_plainly
from graphrag_assets.retrieval.reader import Mask, Reader, Rows, Scores, best, per_reader
from graphrag_assets.retrieval.signals import Signals

DEFAULT_PASSAGES, DEFAULT_TOKENS = 200, 36_000
"""With no relevance budget, the tests stop at whichever comes first."""
_SUBQUERIES = 4
_FOLLOW_UPS = 2
"""So many more subqueries may come from the tests, each for a missing link."""
_LONGEST_SUBQUERY = 60
"""In tokens."""
_CONCEPTS = 40
"""The model is shown so many, from as many of the best passages, to help it word the subqueries."""
_ASPECTS = 24
"""The most passages that are tested first, for a question that names several things."""
_ROUNDS = 4
"""About so many rounds of calls spend the budget."""
_CANDIDATES = 3
"""So many passages are ranked for each one that may be tested."""
_WITH_INSTRUCTIONS = 1.25
"""The tokens that are sent for each token of the passages."""
_TESTS_SHARE = 0.55
"""Of `max_tokens` and `max_cost`. The rest is kept for the points and the answer."""
PASSAGES_OF_VISIT = 3
_BARREN = 3
"""So many communities in a row without a relevant passage end a level. Twice as many end the search."""


class Subqueries(Salvageable):
    subqueries: list[Text] = Field(json_schema_extra={"maxItems": _SUBQUERIES})


EXPAND = Task("lazy_subqueries", Subqueries, cap=400)


@dataclass(frozen=True)
class Ranking:
    units: Rows
    """The best first. Copies of one text are there once."""
    scores: Scores
    """For every text unit, from 0 to 1."""


def rank_passages(question: Question, reader: Reader, inside: Mask, count: int) -> Ranking:
    signals = Signals(question, reader, inside)
    matches = np.where(signals.allowed, signals.matches, -np.inf)
    units = best(matches, count)
    scores = np.maximum(np.where(inside, signals.matches, 0), 0)
    return Ranking(units[signals.allowed[units]], scores / max(float(scores.max(initial=0)), 1e-9))


def concepts_in(units: Rows, reader: Reader, count: int) -> list[str]:
    """The entities that these text units mention often, and the others seldom."""
    entities, mentions = np.unique(reader.unit_entities.gather(units)[1], return_counts=True)
    rarity = np.log((len(reader.unit_documents) + 1) / reader.entity_units.sizes[entities])
    return list(
        dict.fromkeys(reader.entity_titles.gather(entities[best(rarity * mentions.astype(float), count)]))
    )


class Explorer:
    def __init__(self, search: Search, inside: Mask) -> None:
        budget = search.relevance_budget or (int(inside.sum()) if search.exhaustive else None)
        self._search, self._inside = search, inside
        usual = search.reader.units["n_tokens"].to_numpy()[inside].mean()
        default = min(DEFAULT_PASSAGES, math.ceil(DEFAULT_TOKENS / max(usual, 1)))
        self._passages = min(budget or default, int(inside.sum()))
        self._tokens = np.inf if budget else DEFAULT_TOKENS
        self.spent = 0
        self._subqueries: list[str] = []
        self._traversals: list[Traversal] = []
        self.test = RelevanceTest(search.client, search.scorer, search.values, search.context_tokens // 2)
        self.is_short_of_money = self._is_spent = False

    async def explore(self, question: Question) -> None:
        ranking = self._rank(question)
        self._traversals.append(Traversal(ranking, self._search.reader))
        # The closest passages come first, whatever their communities.
        closest = max(1, self._passages // (2 * _ROUNDS))
        first = ranking.units[: None if self._search.exhaustive else closest].tolist()
        # So does the best on each thing that the question names, which the others might crowd out.
        hits = rank_plainly(question, self._search.reader, _ASPECTS, self._inside)
        first = [hit.unit for hit in hits if hit.aspect] + first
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
        search = self._search
        near = search.question.subject
        units = ranking.units[:_CONCEPTS] if near else np.flatnonzero(self._inside)
        concepts = "; ".join(concepts_in(units, search.reader, _CONCEPTS))
        concepts = defused(COUNTER.clip(one_line(concepts), search.context_tokens // 4))
        try:
            reply = await search.client.ask(EXPAND, **search.values, concepts=concepts)
        except JobFailed as error:
            search.warn(f"The question was searched for as it stands, without subqueries: {error}.")
            return []
        return [COUNTER.clip(one_line(text), _LONGEST_SUBQUERY) for text in reply.subqueries]

    async def _add(self, texts: Sequence[str]) -> None:
        search = self._search
        # A weak model repeats a prompt's example.
        prompts = "".join(search.client.prompts.texts[name] for name in (EXPAND.name, "relevance"))
        texts = [text for text in dict.fromkeys(texts) if text and f'"{text}"' not in prompts]
        self._subqueries += texts
        try:
            questions = await search.read(texts) if texts else []
        except BudgetReached as error:
            self.test.stopped = error
        except JobFailed as error:
            search.warn(f"Some subqueries were not searched for: {error}.")
        else:
            # Where to look stays as the user said.
            hinted = (replace(each, hints=search.question.hints) for each in questions)
            self._traversals += [Traversal(self._rank(question), search.reader) for question in hinted]

    def _rank(self, question: Question) -> Ranking:
        return rank_passages(question, self._search.reader, self._inside, _CANDIDATES * self._passages)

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
        client = self._search.client
        limits, used = client.settings, client.usage
        if limits.max_cost is not None:
            more = client.prices.usage(client.model(EXPAND), tokens, 0).cost
            self.is_short_of_money |= (used.cost or 0) + (more or 0) > _TESTS_SHARE * limits.max_cost
        if limits.max_tokens is not None:
            self.is_short_of_money |= used.tokens + tokens > _TESTS_SHARE * limits.max_tokens
        # A model whose replies must be asked for again uses the tokens up sooner.
        sent = max(self.spent, used.prompt_tokens / _WITH_INSTRUCTIONS)
        return not self.is_short_of_money and sent + tokens <= self._tokens


@dataclass(frozen=True)
class Visit:
    units: list[int]
    """The community's passages, the best first."""
    level: int
    tested: Sequence[int] = ()


class Traversal:
    """For one subquery."""

    def __init__(self, ranking: Ranking, reader: Reader) -> None:
        self._scores, self._reader = ranking.scores, reader
        self._waiting = deque(self._divided([Visit(ranking.units.tolist(), -1)]))
        self._visited: list[Visit] = []
        self._fruitful: list[Visit] = []
        self._barren = 0

    def visit(self, taken: Collection[int]) -> list[int]:
        """The best passages of the next community that are not taken yet. Empty when the search is over."""
        while True:
            if self._fruitful and (self._barren >= _BARREN or not self._waiting):
                self._descend(taken)
            if not self._waiting or self._barren >= 2 * _BARREN:
                return []
            community = self._waiting.popleft()
            untested = [unit for unit in community.units if unit not in taken][:PASSAGES_OF_VISIT]
            # What another subquery found here counts too.
            known = [unit for unit in community.units[:PASSAGES_OF_VISIT] if unit in taken]
            if untested:
                self._visited.append(Visit(community.units, community.level, known + untested))
                return untested

    def learn(self, relevant: Collection[int]) -> None:
        """After the passages of its visits have been tested."""
        for visit in self._visited:
            if any(unit in relevant for unit in visit.tested):
                self._fruitful.append(visit)
                self._barren = 0
            else:
                self._barren += 1
        self._visited = []

    def _descend(self, taken: Collection[int]) -> None:
        """The communities of the level above that are still unvisited wait behind these."""
        rest = (Visit([u for u in each.units if u not in taken], each.level) for each in self._fruitful)
        if parts := self._divided(rest):
            self._waiting.extendleft(reversed(parts))
            self._barren = 0
        self._fruitful = []

    def _divided(self, communities: Iterable[Visit]) -> list[Visit]:
        """Their sub-communities, ranked by their best passages."""
        parts = []
        for community in communities:
            homes: dict[int, list[int]] = {}
            for unit in community.units:
                homes.setdefault(self._home(unit, community.level + 1), []).append(unit)
            parts += [Visit(units, community.level + 1) for units in homes.values()]
        return sorted(parts, key=lambda part: -self._scores[part.units[:PASSAGES_OF_VISIT]].sum())

    def _home(self, unit: int, level: int) -> int:
        """The community with most of its entities. Where it has none, its document stands in for one."""
        reader, levels = self._reader, _memberships(self._reader)
        entities = reader.unit_entities[unit][0]
        if level < len(levels) and len(members := entities[levels[level][entities] >= 0]):
            # An entity that is everywhere would make one community the home of every passage.
            weights = 1 / np.log(1 + reader.entity_units.sizes[members])
            communities, places = np.unique(levels[level][members], return_inverse=True)
            return int(communities[np.bincount(places, weights).argmax()])
        return -1 - int(reader.unit_documents[unit])


@per_reader
def _memberships(reader: Reader) -> list[Rows]:
    """For each level, each entity's community, or -1."""
    members = reader.communities.select("level", "entity_ids").with_row_index("row").explode("entity_ids")
    levels = []
    for _, own in members.drop_nulls().sort("level").group_by("level", maintain_order=True):
        rows = np.full(reader.names.count, -1, np.int32)
        rows[reader.entity_rows(own["entity_ids"])] = own["row"].to_numpy()
        levels.append(rows)
    return list(levels)
