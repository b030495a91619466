"""A collection borrows what another of its store has paid for."""

import pytest

from tests.fake_openai import StandIn, embed
from tests.project import MODEL_FLAGS
from tests.stories import MILL


def embedded(snapshot):
    return snapshot.manifest.outputs["embeddings"].notes["embedded"]


@pytest.fixture
def first(project, server):
    snapshot = project.write(MILL).ask_model()
    server.calls.clear()
    return snapshot


def test_a_second_collection_pays_for_nothing_that_the_first_has_and_outlives_it(project, server, first):
    damaged = project.store.collection("damaged")
    damaged.folder.mkdir()
    damaged.reply_cache.write_text("Not a database. " * 100)
    estimate = project.cli(
        "index", project.source, *MODEL_FLAGS, "--collection", "trial", "--dry-run", "--json"
    )
    assert estimate.json["estimate"]["calls"] == 0
    second = project.ask_model(collection="trial")
    # Only the embedder's limits are probed again.
    assert {call.task for call in server.calls} == {"embed"} and embedded(second) == 0
    server.calls.clear()
    assert second.read("entities").equals(first.read("entities"))

    assert (
        project.cli("drop", "--yes").returncode
        == project.cli("prune", "--collection", "trial").returncode
        == 0
    )
    project.store.collection("trial").parts.erase_all_but([])
    project.ask_model(collection="trial")
    assert server.jobs == []
    assert project.cli("drop", "--yes", "--collection", "trial").returncode == 0
    assert not [p for p in project.store.root.rglob("*") if p.is_file() and b"Orla Mill" in p.read_bytes()]


def test_nothing_is_borrowed_from_another_endpoint(project, first, monkeypatch):
    with StandIn().running() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert embedded(project.ask_model(collection="trial")) == embedded(first)
    assert len(other.asked("extract")) == len(MILL)


def test_no_vector_is_borrowed_from_another_embedder_of_the_same_name(project, server, first, monkeypatch):
    monkeypatch.setattr("tests.fake_openai.embed", lambda text: embed(f"another {text[::-1]}"))
    assert embedded(project.ask_model(collection="trial")) == embedded(first) > 0
    assert server.asked("extract") == []
