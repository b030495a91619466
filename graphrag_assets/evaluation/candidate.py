"""What is evaluated: one snapshot, with one method, model and settings."""

from collections.abc import Mapping
from typing import Any, Self, get_type_hints

from pydantic import TypeAdapter, ValidationError

from graphrag_assets.errors import UsageError, fix
from graphrag_assets.evaluation.questions import Question
from graphrag_assets.evaluation.scores import first_documents
from graphrag_assets.llm.budget import Budget, Prices
from graphrag_assets.llm.openai.endpoint import endpoint_for
from graphrag_assets.llm.task import Prompts, ReplyT, Task
from graphrag_assets.query.index import Index
from graphrag_assets.query.request import METHODS, AskOptions, Request, default_method
from graphrag_assets.query.results import Answer, Passage
from graphrag_assets.query.spending import QuestionMeter, Recorder
from graphrag_assets.query.writing import check_prompts
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.settings import Settings
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.store.store import Store

RETRIEVE = "retrieve"
"""In place of a method: score the retrieval, and write no answers."""
_OPTIONS = {
    name: kind
    for name, kind in (get_type_hints(AskOptions) | {"rerank": bool}).items()
    if name not in ("history", "where", *Settings.model_fields)
}
_PASSAGES_PER_DOCUMENT, _DEEPER = 6, 8


def check_method(method: str) -> None:
    if method not in (*METHODS, RETRIEVE):
        raise UsageError(f"There is no method {method!r}. Choose from: {', '.join((*METHODS, RETRIEVE))}.")


def check_model(settings: Settings, model: str | None) -> None:
    """Raises now what would stop the first call."""
    settings = _asking(settings, model)
    if model:
        endpoint_for(settings)
        check_prompts(Prompts(settings.prompts))
    if settings.embedding_model:
        endpoint_for(settings, embeddings=True)
    if settings.max_cost is not None:
        Prices(settings).require_all()


def _asking(settings: Settings, model: str | None) -> Settings:
    """The build's other models have no part in an evaluation, and so need no price."""
    others = {f"{role}_model": None for role in ("extraction", "resolution", "summary", "report")}
    return settings.model_copy(update={"model": model, "fields": {}, **others})


class Candidate(Index):
    method: str
    label = ""
    """What sets it apart from the other candidate."""
    budget: Budget
    """The whole evaluation's."""
    own_budget: Budget
    """It counts what this candidate spends of that."""
    _of_answers: dict[str, Any]
    _of_retrieval: dict[str, Any]

    @classmethod
    def published(
        cls, store: str, collection: str, snapshot: str | None, method: str | None, given: Mapping[str, Any]
    ) -> Self:
        """`given` holds settings, and options of `ask` and `retrieve`."""
        settings = {name: value for name, value in given.items() if name not in _OPTIONS}
        options = {name: _option(name, value) for name, value in given.items() if name in _OPTIONS}
        return cls.open(store, collection, snapshot=snapshot, **settings)._set_up(method, options)

    @classmethod
    def staged(cls, store: Store, snapshot: Snapshot, method: str, settings: Settings) -> Self:
        """With the settings of the run that built it, which no variable or file overrules."""
        candidate = cls(snapshot, _asking(settings, settings.evaluation_model))
        candidate._recorder = Recorder(store, snapshot.collection)
        return candidate._set_up(method, {})

    def _set_up(self, method: str | None, options: dict[str, Any]) -> Self:
        method = default_method(self._settings.model) if method is None else method
        check_method(method)
        self.method, self._of_answers, self._of_retrieval = method, options, {}
        self._settings = _asking(self._settings, self._settings.model)
        self.spend_from(
            Budget(
                self.settings.max_tokens,
                self.settings.max_cost,
                advice=fix("Raise {max_tokens} or {max_cost}."),
            )
        )
        has_rerank = "rerank" in options
        if options.pop("rerank", False):
            if not self.settings.model:
                raise UsageError("rerank needs a chat model. " + fix("Pass {model}."))
            self._of_retrieval = {"rerank": True, "relevance_budget": options.get("relevance_budget")}
        # In a comparison, the budget may be meant for the other side's reranking.
        if has_rerank and method != "lazy":
            options.pop("relevance_budget", None)
        if self.answers:
            Request("?", method, **options)
        elif options:
            raise UsageError(
                f"{min(options)} is an option of answers, and the method {RETRIEVE} writes none."
            )
        return self

    @property
    def settings(self) -> Settings:
        return self._settings

    def spend_from(self, budget: Budget) -> None:
        self.budget, self.own_budget = budget, Budget(parent=budget)
        # The evaluation's budget is no allowance for one question, but the agent must stay within it.
        self._agent_tokens, self._shared_budgets = None, [budget]

    @property
    def reader(self) -> Reader:
        return self._reader

    @property
    def answers(self) -> bool:
        return self.method != RETRIEVE

    @property
    def model(self) -> str | None:
        """The chat model that it asks, if any."""
        return self.settings.model if self.answers or self._of_retrieval else None

    def check_question(self, question: Question) -> None:
        self._filters.units(question.where)
        if self.answers:
            Request(question.text, self.method, where=question.where)

    async def passages_for(self, question: Question, k: int) -> list[Passage]:
        """Enough to hold k distinct documents, or all the gold ones."""
        # To rerank again would be to pay again.
        depth = k * _PASSAGES_PER_DOCUMENT * (_DEEPER if self._of_retrieval else 1)
        while True:
            passages = await self.aretrieve(
                question.text, depth, where=question.where, history=question.history, **self._of_retrieval
            )
            documents = first_documents(passages, k)
            if len(documents) == k or len(passages) < depth or set(question.gold_ids) <= set(documents):
                return passages
            depth *= _DEEPER

    async def answer_to(self, question: Question) -> Answer:
        return await self.aask(
            question.text, self.method, history=question.history, where=question.where, **self._of_answers
        )

    async def call(self, task: Task[ReplyT], model: str, **values: object) -> ReplyT:
        """A task of the evaluation's own, within its budget and recorded as a question is."""
        settings = _asking(self.settings, model)
        async with QuestionMeter(self._recorder, "evaluate") as meter:
            return await meter.client(settings, self.budget, self._capabilities).ask(task, **values)

    def _budget(self, settings: Settings) -> Budget:
        return self.own_budget


def _option(name: str, value: object) -> object:
    try:
        return None if value == "" else TypeAdapter(_OPTIONS[name]).validate_python(value)
    except ValidationError as error:
        raise UsageError(f"{name} = {value!r}: {error.errors()[0]['msg']}.") from None
