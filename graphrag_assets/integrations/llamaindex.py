"""A LlamaIndex retriever."""

from typing import Any

from graphrag_assets.integrations.metadata import metadata_of
from graphrag_assets.query.index import Index
from graphrag_assets.query.results import Passage

try:
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import (
        NodeRelationship,
        NodeWithScore,
        QueryBundle,
        RelatedNodeInfo,
        TextNode,
    )
except ModuleNotFoundError as error:
    raise ImportError("This retriever needs LlamaIndex. Install graphrag-assets[llamaindex].") from error


class GraphRAGRetriever(BaseRetriever):
    """`Index.retrieve` as nodes. Other keywords go to LlamaIndex's own retriever."""

    def __init__(self, index: Index, k: int = 5, where: dict[str, Any] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.index, self.k, self.where = index, k, where

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(map(_node, self.index.retrieve(query_bundle.query_str, self.k, where=self.where)))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(map(_node, await self.index.aretrieve(query_bundle.query_str, self.k, where=self.where)))


def _node(passage: Passage) -> NodeWithScore:
    node = TextNode(
        id_=passage.text_unit_id,
        text=passage.text,
        metadata=metadata_of(passage),
        start_char_idx=passage.start_char,
        end_char_idx=passage.end_char,
        excluded_llm_metadata_keys=["start_char", "end_char", "via"],
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=passage.document_id)},
    )
    return NodeWithScore(node=node, score=passage.score)
