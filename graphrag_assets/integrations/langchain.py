"""A LangChain retriever."""

from typing import Any

from pydantic import ConfigDict, Field

from graphrag_assets.errors import UsageError
from graphrag_assets.integrations.metadata import metadata_of
from graphrag_assets.query.index import Index
from graphrag_assets.query.results import Passage

try:
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
except ModuleNotFoundError as error:
    raise ImportError("This retriever needs LangChain. Install graphrag-assets[langchain].") from error


class GraphRAGRetriever(BaseRetriever):
    """`Index.retrieve` as documents. `k` and `where` (or `filter`) also go in `search_kwargs` or `invoke`."""

    # LangChain would drop a keyword that it does not know, and with it a filter.
    model_config = ConfigDict(extra="forbid")

    index: Index
    k: int = 5
    where: dict[str, Any] | None = None
    filter: dict[str, Any] | None = None
    search_kwargs: dict[str, Any] = Field(default_factory=dict)

    def _get_relevant_documents(self, query: str, *, run_manager: object, **options: Any) -> list[Document]:
        return list(map(_document, self.index.retrieve(query, **self._options(options))))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: object, **options: Any
    ) -> list[Document]:
        return list(map(_document, await self.index.aretrieve(query, **self._options(options))))

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        """Those given to `invoke` replace the retriever's own."""
        filters = {"where": self.where, "filter": self.filter}
        own = _settled({name: value for name, value in filters.items() if value}, self.search_kwargs)
        direct = {name: value for name, value in given.items() if name not in ("search_kwargs", "verbose")}
        return {"k": self.k} | own | _settled(direct, given.get("search_kwargs", {}))


def _settled(direct: dict[str, Any], search_kwargs: dict[str, Any]) -> dict[str, Any]:
    settled: dict[str, Any] = {}
    for name, value in (*direct.items(), *search_kwargs.items()):
        if name not in ("k", "where", "filter"):
            raise UsageError(f"This retriever has no option {name!r}. It takes k, and where or filter.")
        if (key := "k" if name == "k" else "where") in settled:
            raise UsageError(f"`{name}` is given twice. Pass k once, and one of where and filter.")
        settled[key] = value
    return settled


def _document(passage: Passage) -> Document:
    metadata = metadata_of(passage) | {"score": passage.score}
    return Document(passage.text, id=passage.text_unit_id, metadata=metadata)
