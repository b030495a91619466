"""Against the real packages."""

import asyncio
import importlib
import sys

import pytest

from tests.query.answers import QUESTION


def test_langchain_gets_the_passages_as_documents(local_index):
    from graphrag_assets.integrations.langchain import GraphRAGRetriever

    retriever, passages = GraphRAGRetriever(index=local_index, k=3), local_index.retrieve(QUESTION, k=3)
    documents = retriever.invoke(QUESTION)
    assert [(d.page_content, d.metadata["document_id"], d.metadata["score"]) for d in documents] == [
        (p.text, p.document_id, p.score) for p in passages
    ]
    assert asyncio.run(retriever.ainvoke(QUESTION, k=2)) == documents[:2]
    assert (retriever | len).batch([QUESTION, "Who was Scott?"]) == [3, 3]


def test_llamaindex_gets_the_passages_as_nodes(local_index):
    from graphrag_assets.integrations.llamaindex import GraphRAGRetriever

    retriever, passages = GraphRAGRetriever(local_index, k=3), local_index.retrieve(QUESTION, k=3)
    nodes = retriever.retrieve(QUESTION)
    assert [(n.text, n.node.ref_doc_id, n.node.start_char_idx, n.score) for n in nodes] == [
        (p.text, p.document_id, p.start_char, p.score) for p in passages
    ]
    assert asyncio.run(retriever.aretrieve(QUESTION)) == nodes


@pytest.mark.parametrize(
    ("extra", "needed"),
    [("langchain", "langchain_core.documents"), ("llamaindex", "llama_index.core.retrievers")],
)
def test_a_missing_framework_names_its_extra(monkeypatch, extra, needed):
    monkeypatch.setitem(sys.modules, needed, None)
    monkeypatch.delitem(sys.modules, f"graphrag_assets.integrations.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf"graphrag-assets\[{extra}\]"):
        importlib.import_module(f"graphrag_assets.integrations.{extra}")
