"""An `Index` as the server holds it: read in advance, and spending within the server's budgets."""

from collections.abc import Mapping
from copy import copy
from importlib import import_module
from typing import Any, Self

import numpy as np

from graphrag_assets.errors import UsageError
from graphrag_assets.llm.budget import Budget, Prices
from graphrag_assets.llm.openai.endpoint import endpoint_for
from graphrag_assets.llm.task import Prompts
from graphrag_assets.query.embedder import QuestionEmbedder
from graphrag_assets.query.index import Index
from graphrag_assets.query.request import AGENT_TOKENS
from graphrag_assets.query.tools import Tools
from graphrag_assets.query.writing import check_prompts
from graphrag_assets.retrieval.question import read_question
from graphrag_assets.retrieval.ranking import rank
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.server.budget import DailySpending
from graphrag_assets.server.errors import SEE_LOG, ApiError, log
from graphrag_assets.server.limits import Limits
from graphrag_assets.settings import GIVEN, Settings

_NOT_ENGLISH = "Quién escribió estos documentos y cuándo los publicaron?"
_READ_IN_ADVANCE = (
    *("documents", "units", "entities", "relationships", "claims", "reports"),
    *("unit_vectors", "entity_vectors", "report_vectors", "report_terms"),
)


class ServedIndex(Index):
    @property
    def collection(self) -> str:
        return self._reader.snapshot.collection

    @property
    def reader(self) -> Reader:
        return self._reader

    @property
    def tools(self) -> Tools:
        return self._tools

    @property
    def model(self) -> str | None:
        return self._settings.model

    def prepare(self, limits: Limits, daily: DailySpending) -> None:
        """Do what the first question would have to, but call no endpoint. Damage shows here too."""
        settings, reader = self._settings, self._reader
        self._daily, self._recorder = daily, daily.recorder(self.collection)
        self._shared_budgets = [daily.budget]
        self._most_tokens = limits.question_tokens
        if settings.max_tokens is not None:
            # A limit in the file or the environment may be meant for a whole build.
            given = settings.origin_of("max_tokens") == GIVEN
            self._most_tokens = settings.max_tokens if given else min(settings.max_tokens, self._most_tokens)
        self._can_embed = not settings.embedding_model or self._is_set_up(limits, embeddings=True)
        self._can_chat = not settings.model or self._is_set_up(limits, embeddings=False)
        for name in _READ_IN_ADVANCE:
            getattr(reader, name)
        # The first use of each would stall a request for about a second.
        reader.languages.of_question(_NOT_ENGLISH)
        if settings.model or settings.embedding_model:
            import_module("openai")
        text = f"What is the latest on {reader.entity_titles.first()!s}?"
        if settings.embedding_model:
            rank(read_question(text, np.zeros(reader.vector_width, np.float32), reader), reader, 5, None)
        else:
            self.retrieve(text)

    def without_hosted_embedder(self) -> Self:
        """The same index, for when its endpoint is down or its budget is spent."""
        index = copy(self)
        if self._settings.embedding_model:
            index._embedder, index._can_embed = QuestionEmbedder(self._reader, by_words=True), True
        return index

    def can_raise(self, max_tokens: int | None) -> bool:
        """Whether a request could give the agent a larger budget than this."""
        return (max_tokens or self._agent_tokens or AGENT_TOKENS) < self._most_tokens

    def check(self, options: Mapping[str, Any], chat: bool) -> None:
        """A caller may do without the model and lower the budget, and no more."""
        if options.get("model") not in (None, "", self.model):
            raise ApiError(403, "model_not_allowed", 'The server chooses the model. `model` can only be "".')
        for name, most in (("max_tokens", self._most_tokens), ("max_cost", self._settings.max_cost)):
            if most is not None and (options.get(name) or 0) > most:
                raise ApiError(
                    403, "budget_not_allowed", f"`{name}` can lower this server's {most:,}, but not raise it."
                )
        if not self._can_embed or (chat and options.get("model") != "" and not self._can_chat):
            raise ApiError(
                503, "model_unavailable", f"The server is not set up for this collection's model. {SEE_LOG}"
            )

    def _budget(self, settings: Settings) -> Budget:
        tokens = (
            self._most_tokens if settings.max_tokens is None else min(settings.max_tokens, self._most_tokens)
        )
        return Budget(tokens, settings.max_cost, self._daily.budget)

    def _is_set_up(self, limits: Limits, embeddings: bool) -> bool:
        """Found during a question, these errors would look like the caller's."""
        settings = self._settings
        model = (settings.embedding_model if embeddings else settings.model) or ""
        try:
            endpoint_for(settings, embeddings)
            if not embeddings:
                check_prompts(Prompts(settings.prompts))
            if not embeddings and settings.max_cost is not None:
                Prices(settings).require_all()
            if Prices(settings).usage(model, 1, 1).cost is None and limits.daily_cost is not None:
                raise UsageError(
                    f'--daily-cost needs its price. Add prices."{model}" to graphrag.toml, or use '
                    "--daily-tokens alone."
                )
        except UsageError as error:
            log.warning("Collection %r cannot use %s: %s", self.collection, model, error)
            return False
        return True
