"""The Python interface to a published index."""

import json
import os
from functools import partial
from numbers import Integral
from typing import Any, Self, Unpack

from graphrag_assets.errors import UsageError
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.transport import Direct
from graphrag_assets.query.answering import answer
from graphrag_assets.query.embedder import read_questions
from graphrag_assets.query.filters import Filters, Where
from graphrag_assets.query.loop import OnText, arun, run
from graphrag_assets.query.query_settings import query_settings
from graphrag_assets.query.ranking import Hit, rank
from graphrag_assets.query.reader import Reader
from graphrag_assets.query.request import AskOptions, Request, check_question
from graphrag_assets.query.results import Answer, Passage
from graphrag_assets.settings import DEFAULT_STORE
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.store.store import Store


class Index:
    """One snapshot of one collection. Threads and event loops may share it."""

    def __init__(self, snapshot: Snapshot, **settings: Any) -> None:
        self._settings, self._warnings = query_settings(snapshot, settings)
        self._reader = Reader(snapshot)
        self._filters = Filters(self._reader)

    @classmethod
    def open(
        cls, store: str | os.PathLike[str] = DEFAULT_STORE, collection: str = "default", **settings: Any
    ) -> Self:
        """The snapshot that is published now; open again to see a later one.

        Keywords are settings: `model="NAME"` asks another chat model, and `model=""` none.
        """
        return cls(Store(store).snapshot(collection), **settings)

    @property
    def snapshot(self) -> str:
        """The id of the snapshot that this reads."""
        return self._reader.snapshot.id

    def __repr__(self) -> str:
        return f"<Index of {self._reader.snapshot.collection!r}, snapshot {self.snapshot}>"

    def retrieve(self, question: str, k: int = 5, *, where: Where | None = None) -> list[Passage]:
        """The best passages, by words, meaning and the entity graph. It calls no chat model.

        `where` keeps to documents whose metadata has these values; a list means any of them.
        """
        return run(partial(self._retrieve, question, k, where))

    async def aretrieve(self, question: str, k: int = 5, *, where: Where | None = None) -> list[Passage]:
        """`retrieve`, without blocking the event loop."""
        return await arun(partial(self._retrieve, question, k, where))

    def ask(
        self,
        question: str,
        method: str = "local",
        *,
        on_text: OnText | None = None,
        **options: Unpack[AskOptions],
    ) -> Answer:
        """An answer with citations, by `local`, `global`, `drift` or `basic` search.

        `on_text` is called with each piece of the answer's text as it is written. The options are `history`,
        `style`, `where`, `level`, `exhaustive` and `context_tokens`.
        """
        return run(partial(self._ask, Request(question, method, **options)), on_text)

    async def aask(
        self,
        question: str,
        method: str = "local",
        *,
        on_text: OnText | None = None,
        **options: Unpack[AskOptions],
    ) -> Answer:
        """`ask`, without blocking the event loop. `on_text` may be async."""
        return await arun(partial(self._ask, Request(question, method, **options)), on_text)

    async def _retrieve(
        self, text: str, k: int, where: Where | None, transport: Direct, _: OnText | None
    ) -> list[Passage]:
        if not isinstance(k, Integral) or k < 1:
            raise UsageError(f"k is the number of passages, and must be 1 or more, not {k!r}.")
        allowed = self._filters.units(where)
        client = Client(self._settings.model_copy(update={"prompts": None}), transport=transport)
        [question] = await read_questions([check_question(text)], self._reader, client)
        return [self._passage(hit) for hit in rank(question, self._reader, k, allowed)]

    async def _ask(self, request: Request, transport: Direct, on_text: OnText | None) -> Answer:
        client = Client(self._settings, transport=transport)
        allowed = self._filters.units(request.where)
        return await answer(request, self._reader, client, allowed, on_text, self._warnings)

    def _passage(self, hit: Hit) -> Passage:
        unit, document = self._reader.units.row(hit.unit, named=True), self._reader.document_of(hit.unit)
        return Passage(
            document_id=document["id"],
            text=unit["text"],
            score=hit.score,
            title=document["title"] or "",
            start_char=unit["start_char"],
            end_char=unit["end_char"],
            text_unit_id=unit["id"],
            metadata=json.loads(document["metadata"] or "{}"),
            via=tuple(self._reader.entity_titles[entity] for entity in hit.via),
        )
