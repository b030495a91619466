"""Past the size of a scan, an approximate index proposes text units, and filters stay exact."""

import numpy as np
import pytest

from graphrag_assets import Index
from graphrag_assets.embeddings.quantisation import to_codes
from graphrag_assets.llm.embedder import unit_rows
from graphrag_assets.retrieval.vectors import VectorIndex

QUESTIONS = [
    "Who led the expedition that first reached the South Pole?",
    "Which ship was crushed by the ice?",
    "Where did Tom Crean and Frank Wild wait for rescue?",
]


@pytest.fixture
def small_limits(monkeypatch):
    """Two vectors of the default embedder are scanned, and ten are proposed."""
    monkeypatch.setattr("graphrag_assets.retrieval.vectors._MOST_SCANNED", 2 * 384)
    for module in ("vectors", "signals"):
        monkeypatch.setattr(f"graphrag_assets.retrieval.{module}.SHORTLIST", 10)


@pytest.mark.parametrize("width", [100, 384])
@pytest.mark.parametrize("every", [1, 3, 1499])
def test_the_nearest_allowed_rows_are_proposed_and_no_others(small_limits, monkeypatch, width, every):
    monkeypatch.setattr("graphrag_assets.retrieval.vectors.SHORTLIST", 100)
    monkeypatch.setattr("graphrag_assets.retrieval.vectors._ADDED", 1000)
    random = np.random.default_rng(0)
    centres = 1 + random.standard_normal((30, width), dtype=np.float32)
    vectors = unit_rows(centres[random.integers(30, size=3001)] + random.standard_normal((3001, width), "f4"))
    asked, allowed = vectors[3].copy(), np.arange(3001) % every == 0
    vectors[3] = 0
    found, again = (VectorIndex(to_codes(vectors)).nearest(asked, allowed) for _ in range(2))
    wanted = [row for row in np.argsort(-vectors @ asked) if allowed[row]][:5]
    assert set(wanted) <= set(found) and allowed[found].all() and 3 not in found and len(found) <= 100
    assert found.tolist() == again.tolist()


def test_retrieval_by_the_index_finds_what_a_scan_finds(examples, request):
    def found(index):
        narrow = {"id": ["tom-crean.md", "ross-island.md"]}
        wide = {"id": examples.column("SELECT id FROM documents WHERE id LIKE '%expedition%'")}
        asked = [(question, where) for question in QUESTIONS for where in (None, wide, narrow)]
        return [[hit.text_unit_id for hit in index.retrieve(text, 2, where=where)] for text, where in asked]

    scanned = found(Index.open(examples.store.root))
    request.getfixturevalue("small_limits")
    index = Index.open(examples.store.root)
    assert all(scanned) and found(index) == scanned and not index._reader.unit_vectors.is_exact
    assert "Amundsen" in index.ask(QUESTIONS[0]).text
