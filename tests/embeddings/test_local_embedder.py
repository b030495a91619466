import json
import pickle
import shutil
import sys

import numpy as np
import pytest

from graphrag_assets import Index
from graphrag_assets.embeddings.local import MINILM, _minilm_file, load_embedder, load_minilm
from graphrag_assets.embeddings.model_files import find_model
from graphrag_assets.errors import UsageError
from graphrag_assets.settings import resolve_settings
from graphrag_assets.tables import content_id
from tests.project import Project

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FILES = {
    "ferry.txt": "The ferry leaves the harbour at dawn, and it carries twelve passengers to the island.",
    "bread.txt": "The baker kneads the dough at night, and she sells the loaves from a stall.",
    "snow.txt": "Im Winter fällt in den Bergen so viel Schnee, dass die Schule geschlossen bleibt.",
}
BOAT = "Which boat takes people across the water?"


def model_in(folder, pooling=None):
    """The default model's files, as a user's own."""
    (folder / "1_Pooling").mkdir(parents=True)
    (folder / "tokenizer.json").symlink_to(_minilm_file("tokenizer.json"))
    (folder / "model.onnx").symlink_to(_minilm_file("onnx/model_quantized.onnx"))
    if pooling:
        (folder / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{pooling}": True}))
    return str(folder)


def embedded(snapshot):
    return snapshot.manifest.outputs["embeddings"].notes.get("embedded", 0)


@pytest.fixture(scope="module")
def built(tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("embedder")).write(FILES)
    project.index(dagster=False, local_embedder=model_in(project.folder / "model"))
    return project


def test_a_named_embedder_gets_every_language_and_is_remembered_for_questions(built):
    assert built.column("SELECT count(*) FROM embeddings WHERE kind = 'text_unit'") == [3]
    assert Index.open(built.store.root).retrieve(BOAT, k=1)[0].document_id == "ferry.txt"


def test_questions_take_the_same_files_from_another_folder_and_refuse_others(built, tmp_path):
    moved = Index.open(built.store.root, local_embedder=model_in(tmp_path / "moved"))
    assert moved.retrieve(BOAT, k=1)[0].document_id == "ferry.txt"
    other = Index.open(built.store.root, local_embedder=model_in(tmp_path / "other", "cls_token"))
    with pytest.raises(UsageError, match="are not those"):
        other.retrieve(BOAT)
    with pytest.raises(UsageError, match="cannot be compared"):
        Index.open(built.store.root, local_embedder="")


def test_changed_files_embed_again_and_the_default_keeps_its_released_cache_keys(built, tmp_path):
    project = Project(tmp_path).write(FILES)
    shutil.copytree(built.store.root, project.store.root, symlinks=True)
    vectors = "SELECT vector FROM embeddings WHERE kind = 'text_unit' ORDER BY id"
    folder = built.folder / "model"
    (note := folder / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    try:
        assert embedded(project.index(dagster=False)) >= 3
    finally:
        note.unlink()
    assert all(new != old for new, old in zip(project.column(vectors), built.column(vectors), strict=True))
    project.index(dagster=False, local_embedder="")
    key = content_id("vector", MINILM, f"ferry\n{FILES['ferry.txt']}")
    collection = project.store.collection("default")
    assert key in collection.keys_of([project.store.snapshot("default").manifest.outputs["embeddings"]])


def test_an_onnx_embedder_reaches_a_worker_with_its_files(tmp_path):
    sent = pickle.dumps(load_embedder(model_in(tmp_path / "model")))
    shutil.rmtree(tmp_path / "model")
    assert np.array_equal(pickle.loads(sent).embed([BOAT]), load_minilm().embed([BOAT]))


def test_a_folder_is_remembered_by_its_full_path_and_a_hub_name_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models/small").mkdir(parents=True)
    for given, kept in [("models/small", str(tmp_path / "models/small")), ("owner/small", "owner/small")]:
        assert resolve_settings("default", {"local_embedder": given}).local_embedder == kept


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (None, "is not a folder"),
        ({}, "has no model"),
        ({"modules.json": "{"}, "cannot be read"),
        ({"tokenizer.json": "{}", "model.onnx": "damaged"}, "cannot embed a text"),
        ({"model.safetensors": ""}, r"graphrag-assets\[sentence-transformers\]"),
    ],
)
def test_an_unusable_embedder_is_refused_before_anything_is_written(project, monkeypatch, files, message):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    folder = project.folder / "model"
    if files is not None:
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_text(text)
    with pytest.raises(UsageError, match=message):
        project.write(FILES).index(dagster=False, local_embedder=folder)
    assert not project.store.root.exists()


def test_a_model_that_onnx_alone_would_get_wrong_is_left_to_sentence_transformers(tmp_path):
    folder = model_in(tmp_path / "model", "lasttoken")
    (tmp_path / "model/model.safetensors").touch()
    assert find_model(folder).onnx is None


def test_a_multilingual_embedder_finds_passages_in_another_language(project):
    pytest.importorskip("sentence_transformers")
    project.write(FILES).index(dagster=False, local_embedder=MULTILINGUAL)
    index = Index.open(project.store.root)
    asked = {
        "Wann fährt das Schiff ab?": "ferry",
        "谁在卖面包？": "bread",
        "Why are classes cancelled?": "snow",
    }
    for question, name in asked.items():
        assert index.retrieve(question, k=1)[0].document_id == f"{name}.txt"
