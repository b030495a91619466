"""The Python interface to a published index."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import Any, Self, Unpack

from graphrag_assets.errors import GraphRAGError, UsageError, as_keyword, errors_worded, fix
from graphrag_assets.llm.budget import Budget
from graphrag_assets.llm.openai.capabilities import STATE_KEY, ServerCapabilities, load_capabilities
from graphrag_assets.llm.task import Prompts
from graphrag_assets.query.answering import answer, prompt_values
from graphrag_assets.query.communities import Report
from graphrag_assets.query.conversation import History, checked, read_in_turn
from graphrag_assets.query.embedder import QuestionEmbedder
from graphrag_assets.query.graph import Entity, Neighbour, Path
from graphrag_assets.query.listing import DocumentList, Selection
from graphrag_assets.query.loop import (
    ANSWERS,
    HOSTED_RETRIEVALS,
    LOCAL_RETRIEVALS,
    OnText,
    QuestionPool,
    arun,
    run,
)
from graphrag_assets.query.query_settings import for_one_question, query_settings
from graphrag_assets.query.request import (
    AGENT_STEPS,
    AGENT_TOKENS,
    AskOptions,
    Request,
    check_count,
    check_question,
    default_method,
)
from graphrag_assets.query.rerank import DEFAULT_BUDGET, Reranker
from graphrag_assets.query.results import Answer, OnStep, Passage, Step, passage_of
from graphrag_assets.query.search import AgentLimits
from graphrag_assets.query.spending import QuestionMeter, Recorder
from graphrag_assets.query.tools import Tools
from graphrag_assets.retrieval.filters import Where
from graphrag_assets.retrieval.ranking import rank
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.settings import DEFAULT_STORE, GIVEN, Settings
from graphrag_assets.store.history import find_snapshot
from graphrag_assets.store.settings_record import read_record
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.store.store import Store


class Index:
    """One snapshot of one collection. Threads and event loops may share it."""

    def __init__(self, snapshot: Snapshot, settings: Settings, warnings: Sequence[str] = ()) -> None:
        """Use `open`."""
        self._settings, self._warnings = settings, warnings
        self._reader = Reader(snapshot)
        self._embedder = QuestionEmbedder(self._reader)
        self._capabilities: ServerCapabilities = {}
        self._tools = Tools(self._reader)
        self._filters = self._tools.filters
        self._recorder = Recorder(None, snapshot.collection)
        # A limit in the file or the environment may be meant for a whole build, so it raises nothing.
        self._agent_tokens = settings.max_tokens if settings.origin_of("max_tokens") == GIVEN else None
        self._shared_budgets: list[Budget] = []
        """Those that the agent must also leave headroom in."""

    @classmethod
    @errors_worded(as_keyword)
    def open(
        cls,
        store: str | os.PathLike[str] = DEFAULT_STORE,
        collection: str = "default",
        *,
        snapshot: str | None = None,
        **settings: Any,
    ) -> Self:
        """The snapshot that is published now, or the one whose id is `snapshot`.

        Other keywords are settings: `model="NAME"` asks another chat model, and `model=""` none.
        """
        opened = Store(store)
        found = (
            opened.snapshot(collection) if snapshot is None else find_snapshot(opened, collection, snapshot)
        )
        record = read_record(opened, collection)
        index = cls(found, *query_settings(found, record, settings, as_built=snapshot is not None))
        index._recorder = Recorder(opened, collection)
        # What indexing learnt of the servers. Questions can do without it.
        with suppress(GraphRAGError, OSError, ValueError):
            index._capabilities = load_capabilities(opened.collection(collection).recall(STATE_KEY))
        return index

    @property
    def snapshot(self) -> str:
        """The id of the snapshot that this reads."""
        return self._reader.snapshot.id

    def __repr__(self) -> str:
        return f"<Index of {self._reader.snapshot.collection!r}, snapshot {self.snapshot}>"

    @errors_worded(as_keyword)
    def retrieve(
        self,
        question: str,
        k: int = 5,
        *,
        where: Where | None = None,
        history: History | None = None,
        rerank: bool = False,
        relevance_budget: int | None = None,
    ) -> list[Passage]:
        """The best passages, by words, meaning and the entity graph.

        `where` keeps to documents whose metadata or fields have these values; a list means any of them.
        `history` holds the earlier turns of a conversation, as for `ask`.
        No chat model is called, unless `rerank` has it choose among up to `relevance_budget` candidates.
        """
        tests = self._tests(rerank, relevance_budget)
        return run(self._pool(tests), partial(self._retrieve, question, k, where, history, tests))

    async def aretrieve(
        self,
        question: str,
        k: int = 5,
        *,
        where: Where | None = None,
        history: History | None = None,
        rerank: bool = False,
        relevance_budget: int | None = None,
    ) -> list[Passage]:
        """`retrieve`, without blocking the event loop."""
        with errors_worded(as_keyword):
            tests = self._tests(rerank, relevance_budget)
            return await arun(self._pool(tests), partial(self._retrieve, question, k, where, history, tests))

    @errors_worded(as_keyword)
    def ask(
        self,
        question: str,
        method: str | None = None,
        *,
        on_text: OnText | None = None,
        on_step: OnStep | None = None,
        model: str | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        **options: Unpack[AskOptions],
    ) -> Answer:
        """An answer with citations, by a search method: by default `agent`, or `local` without a model.

        `on_text` is called with each piece of the answer's text as it is written, and `on_step` with each
        step that the agent has taken. The options are `history`, `style`, `where`, `level`, `exhaustive`,
        `context_tokens`, `relevance_budget` and `max_steps`.
        `model`, `max_tokens` and `max_cost` replace the index's settings for this question.
        """
        settings = for_one_question(self._settings, model=model, max_tokens=max_tokens, max_cost=max_cost)
        request = Request(question, default_method(settings.model) if method is None else method, **options)
        job = partial(self._ask, request, settings, max_tokens, bool(on_text))
        return run(ANSWERS, job, partial(_deliver, on_text, on_step))

    async def aask(
        self,
        question: str,
        method: str | None = None,
        *,
        on_text: OnText | None = None,
        on_step: OnStep | None = None,
        model: str | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        **options: Unpack[AskOptions],
    ) -> Answer:
        """`ask`, without blocking the event loop. A callback may be async. Cancelling it stops its calls."""
        with errors_worded(as_keyword):
            settings = for_one_question(self._settings, model=model, max_tokens=max_tokens, max_cost=max_cost)
            method = default_method(settings.model) if method is None else method
            job = partial(
                self._ask, Request(question, method, **options), settings, max_tokens, bool(on_text)
            )
            return await arun(ANSWERS, job, partial(_deliver, on_text, on_step))

    @errors_worded(as_keyword)
    def documents(
        self,
        where: Where | None = None,
        *,
        contains: str | None = None,
        order_by: str | None = None,
        group_by: str | None = None,
        aggregate: str | None = None,
        limit: int | None = 100,
        offset: int = 0,
    ) -> DocumentList:
        """An exact list and count of the documents that meet `where` and hold the phrase `contains`.

        `order_by`, `group_by` and `aggregate` each name a field; `order_by="-date"` puts the newest first.
        `aggregate` gives the sum, mean, least and most of a number. `limit` and `offset` page only the rows,
        and `limit=None` gives them all. No model is called.
        """
        check_count("limit", limit, 0)
        check_count("offset", offset, 0)
        rows = slice(offset, None if limit is None else (offset or 0) + limit)
        return self._tools.lister.documents(Selection(where, contains, order_by, group_by, aggregate), rows)

    def entity(self, name: str) -> Entity:
        """The entity with this id or title, in any case, or else with this alias."""
        return self._tools.graph.entity(name)

    def neighbours(self, name: str, *, limit: int | None = None) -> list[Neighbour]:
        """The entities related to one, strongest first."""
        return self._tools.graph.neighbours(name, limit)

    def paths(self, source: str, target: str, *, max_hops: int = 6, limit: int = 100) -> list[Path]:
        """The shortest paths between two entities, in the order of their titles. Empty if there is none."""
        return self._tools.graph.paths(source, target, max_hops, limit)

    def report(self, community_id: str) -> Report:
        """A community's report. An entity lists its `community_ids`."""
        return self._tools.communities.report(community_id)

    def _budget(self, settings: Settings) -> Budget:
        """Of one question. The server's also counts towards its daily one."""
        return Budget(settings.max_tokens, settings.max_cost)

    def _pool(self, tests: int) -> QuestionPool:
        """Where a retrieval runs. One that asks a chat model counts as an answer."""
        if tests:
            return ANSWERS
        return HOSTED_RETRIEVALS if self._settings.embedding_model else LOCAL_RETRIEVALS

    def _tests(self, rerank: bool, relevance_budget: int | None) -> int:
        """How many passages the model may test for a retrieval."""
        check_count("relevance_budget", relevance_budget, 1)
        if relevance_budget and not rerank:
            raise UsageError(
                fix("{relevance_budget} is the most passages that a model tests. Pass {rerank=True}.")
            )
        if rerank and not self._settings.model:
            raise UsageError("Reranking needs a chat model. " + fix("Pass {model} to Index.open."))
        return (relevance_budget or DEFAULT_BUDGET) if rerank else 0

    async def _retrieve(
        self,
        text: str,
        k: int,
        where: Where | None,
        history: History | None,
        tests: int,
        _: OnText | None,
    ) -> list[Passage]:
        if not isinstance(k, Integral) or k < 1:
            raise UsageError(f"k is the number of passages, and must be 1 or more, not {k!r}.")
        allowed = self._filters.units(where)
        meter = QuestionMeter(self._recorder, "retrieve")
        # A plain retrieval uses no prompt, so the user's folder is not read.
        prompts = None if tests else Prompts()
        client = meter.client(self._settings, self._budget(self._settings), self._capabilities, prompts)
        text, turns, reader = check_question(text), checked(history), self._reader
        read = partial(self._embedder.read, client=client)
        question = await read_in_turn(text, turns, read)
        if tests:
            if self._settings.max_cost is not None:
                client.prices.require_all()
            values = prompt_values(text, turns, self._settings.context_tokens, client, reader)
            async with meter:
                hits = await Reranker(reader, client, read, values, allowed).choose(question, k, tests)
        else:
            hits = rank(question, reader, k, allowed)
        return [passage_of(hit, reader) for hit in hits]

    async def _ask(
        self,
        request: Request,
        settings: Settings,
        max_tokens: int | None,
        streams_text: bool,
        emit: Callable[[str | Step], object] | None,
    ) -> Answer:
        warnings = list(self._warnings) if settings.model else []
        meter = QuestionMeter(self._recorder, request.method)
        budget, on_text = self._budget(settings), emit if streams_text else None
        client = meter.client(settings, budget, self._capabilities, on_warning=warnings.append)
        tokens = settings.max_tokens if max_tokens else self._agent_tokens
        limits = AgentLimits(
            request.max_steps or AGENT_STEPS, tokens or AGENT_TOKENS, [budget, *self._shared_budgets]
        )
        async with meter:
            return await answer(request, self._tools, self._embedder, client, limits, on_text, emit, warnings)


def _deliver(on_text: OnText | None, on_step: OnStep | None, piece: str | Step) -> object:
    return (on_text and on_text(piece)) if isinstance(piece, str) else (on_step and on_step(piece))
