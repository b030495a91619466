"""A LangChain retriever."""

from typing import Any

from graphrag_assets.integrations.metadata import metadata_of
from graphrag_assets.query.index import Index
from graphrag_assets.query.results import Passage

try:
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
except ModuleNotFoundError as error:
    raise ImportError("This retriever needs LangChain. Install graphrag-assets[langchain].") from error


class GraphRAGRetriever(BaseRetriever):
    """`Index.retrieve` as documents. `k` and `where` may also be passed to `invoke`."""

    index: Index
    k: int = 5
    where: dict[str, Any] | None = None

    def _get_relevant_documents(self, query: str, *, run_manager: object, **options: Any) -> list[Document]:
        return list(map(_document, self.index.retrieve(query, **self._options(options))))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: object, **options: Any
    ) -> list[Document]:
        return list(map(_document, await self.index.aretrieve(query, **self._options(options))))

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        return {"k": given.get("k", self.k), "where": given.get("where", self.where)}


def _document(passage: Passage) -> Document:
    metadata = metadata_of(passage) | {"score": passage.score}
    return Document(passage.text, id=passage.text_unit_id, metadata=metadata)
