"""A LlamaIndex retriever."""

from typing import Any

from graphrag_assets.errors import UsageError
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
    from llama_index.core.vector_stores.types import MetadataFilter, MetadataFilters
except ModuleNotFoundError as error:
    raise ImportError("This retriever needs LlamaIndex. Install graphrag-assets[llamaindex].") from error

_OPERATORS = {"==": "$eq", "!=": "$ne", ">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}
_OPERATORS |= {"in": "$in", "any": "$in", "contains": "$in", "nin": "$nin"}


class GraphRAGRetriever(BaseRetriever):
    """`Index.retrieve` as nodes. `filters` may stand in for `where`, and `similarity_top_k` for `k`.

    Other keywords go to LlamaIndex's own retriever.
    """

    def __init__(self, index: Index, k: int = 5, where: dict[str, Any] | None = None, **options: Any) -> None:
        k = options.pop("similarity_top_k", k)
        if (filters := options.pop("filters", None)) is not None:
            if where:
                raise UsageError("Pass `where` or `filters`, not both.")
            where = _where(filters)
        super().__init__(**options)
        self.index, self.k, self.where = index, k, where

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(map(_node, self.index.retrieve(query_bundle.query_str, self.k, where=self.where)))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(map(_node, await self.index.aretrieve(query_bundle.query_str, self.k, where=self.where)))


def _where(filters: MetadataFilters) -> dict[str, Any]:
    where: dict[str, dict[str, Any]] = {}
    for condition in _conditions(filters):
        operator, known = _OPERATORS.get(condition.operator.value), where.setdefault(condition.key, {})
        if operator is None:
            raise UsageError(
                f"The operator {condition.operator.value!r} is not among: {', '.join(_OPERATORS)}."
            )
        is_equality = operator in ("$eq", "$in")
        if operator in known or (is_equality and known.keys() & {"$eq", "$in"}):
            raise UsageError(f"Two filters of one kind are on {condition.key!r}. Give one, with a list.")
        known[operator] = condition.value
    return where


def _conditions(filters: MetadataFilters | MetadataFilter) -> list[MetadataFilter]:
    if isinstance(filters, MetadataFilter):
        return [filters]
    if not isinstance(filters, MetadataFilters):
        raise UsageError(
            f"`filters` takes MetadataFilters, not {type(filters).__name__}. Pass a dict as `where`."
        )
    if filters.condition == "not" or (filters.condition == "or" and len(filters.filters) > 1):
        raise UsageError("Filters can be joined only by AND. For several values of one field, use IN or NIN.")
    return [condition for inner in filters.filters for condition in _conditions(inner)]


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
