"""Embedding servers: their limits, and one name that comes to mean another model."""

import json

import numpy as np
import pytest
from aiohttp import web

from graphrag_assets import Index
from graphrag_assets.errors import GraphRAGError
from tests.fake_openai import embed, error
from tests.stories import MILL, villages

QUESTION = "Who built Orla Mill?"
LIMITS = {
    "input (900 tokens) is too large to process. batch size: 512": (500, lambda body: longest(body) > 300),
    "Internal error": (500, lambda body: longest(body) > 300),
    "Only float is available": (400, lambda body: "encoding_format" in body),
    "At most 20 requests can be in one batch": (400, lambda body: len(body["input"]) > 20),
    "Bad request": (413, lambda body: len(body["input"]) > 20),
}


def longest(body):
    return max(len(text.split()) for text in body["input"])


def another_embedder(change):
    def intercept(call):
        data = [{"embedding": change(embed(text)).tolist()} for text in call.body.get("input", [])]
        return web.json_response({"data": data}) if data else None

    return intercept


def vectors(project):
    return np.array(project.column("SELECT vector FROM embeddings ORDER BY kind, id"))


def forget_fingerprints(project):
    """As a store from before there were any."""
    folder = project.store.root / "collections" / "default"
    state = json.loads((folder / "state.json").read_text())
    del state["embedder stand-in-embedder"]
    (folder / "state.json").write_text(json.dumps(state))
    snapshot = project.store.snapshot("default")
    del snapshot.manifest.outputs["embeddings"].notes["embedder_fingerprint"]
    project.store.collection("default").save(snapshot.manifest)


@pytest.mark.parametrize("said", LIMITS)
def test_a_limit_is_found_before_any_chat_call_and_never_met_again(project, server, said):
    status, is_over = LIMITS[said]

    def refused(call):
        return call.task == "embed" and is_over(call.body)

    server.intercept = lambda call: error(status, said) if refused(call) else None
    long = "It rained on the fields all day. " * 100 + "Then came a zeppelin."
    project.write(MILL | {"long.txt": long}).ask_model()
    project.write({"longer.txt": "At first it was dry. " + long}).ask_model()
    first_chat = next(at for at, call in enumerate(server.calls) if call.task != "embed")
    assert any(map(refused, server.calls[:first_chat])) and not any(map(refused, server.calls[first_chat:]))
    assert project.rows("FROM failures") == []
    # The end of a long passage is in its vector.
    [vector] = project.column(
        "SELECT vector FROM embeddings JOIN text_units t USING (id) WHERE t.document_id = 'long.txt'"
    )
    assert vector @ embed("zeppelin") > 0.05


def test_an_embedder_that_does_not_work_costs_no_chat_call(project, server):
    server.intercept = lambda call: error(404, "No such model.") if call.task == "embed" else None
    with pytest.raises(GraphRAGError, match="stand-in-embedder"):
        project.write(MILL).ask_model()
    assert [call.task for call in server.calls] == ["embed"]


@pytest.mark.parametrize(
    ("change", "old_store"), [(np.flip, False), (np.flip, True), (lambda vector: vector[:700], True)]
)
def test_another_embedder_under_the_same_name_is_refused_and_leaves_nothing(
    project, server, change, old_store
):
    project.write(MILL).ask_model()
    if old_store:
        forget_fingerprints(project)
    index = Index.open(project.store.root)
    server.intercept = another_embedder(change)
    with pytest.raises(GraphRAGError, match="refresh=True"):
        index.retrieve(QUESTION)
    with pytest.raises(GraphRAGError, match="refresh"):
        project.write(villages(1)).ask_model()

    server.intercept = lambda call: None
    assert index.retrieve(QUESTION)
    project.ask_model()
    after = project.column("SELECT vector FROM embeddings e JOIN text_units t USING (id) ORDER BY t.text")
    texts = project.column("SELECT text FROM text_units ORDER BY text")
    assert len(after) == 4 and all(v @ embed(text) > 0.8 for v, text in zip(after, texts, strict=True))


def test_refresh_embeds_everything_by_the_new_embedder_and_only_once(project, server):
    project.write(MILL).ask_model()
    before = vectors(project)
    server.intercept, server.calls = another_embedder(np.flip), []
    project.ask_model(refresh=True)
    assert np.allclose(vectors(project), np.flip(before, axis=1), atol=1e-3)
    assert {call.task for call in server.calls} == {"embed"}
    assert Index.open(project.store.root).retrieve(QUESTION)
    server.calls.clear()
    project.ask_model()
    assert server.calls == []


def test_the_same_embedder_on_other_hardware_passes(project, server):
    project.write(MILL).ask_model()
    server.intercept = another_embedder(lambda vector: vector + np.sin(np.arange(len(vector))) / 500)
    project.write(villages(1)).ask_model()
    assert Index.open(project.store.root).retrieve(QUESTION)


def test_a_rollback_to_the_old_embedders_snapshot_mixes_no_vectors(project, server):
    project.write(MILL | {"rain.txt": "It rained all day."}).ask_model()
    server.intercept = another_embedder(lambda vector: np.roll(vector, 7)[:-3])
    project.ask_model(refresh=True)
    assert project.cli("rollback").returncode == 0
    project.write({"rain.txt": "It rained all night."}).ask_model()
    assert project.column("SELECT DISTINCT len(vector) FROM embeddings") == [1533]
