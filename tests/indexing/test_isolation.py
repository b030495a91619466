"""Damage to one collection stays inside it."""

import shutil

import pytest

from tests.analysis.conftest import serving
from tests.fake_openai import StandIn
from tests.project import MODEL_FLAGS, Project
from tests.stories import MILL, villages

READ_ALL = "SELECT collection, max(text) AS text FROM documents GROUP BY 1 ORDER BY 1"


def overwrite(pattern, change):
    def harm(folder):
        [*files] = folder.glob(pattern)
        assert files
        for file in files:
            file.write_bytes(change(file.read_bytes()))

    return harm


def scramble(content):
    """The footer stays whole, so the file opens and fails only when its rows are read."""
    rows = len(content) - 12 - int.from_bytes(content[-8:-4], "little")
    return content[:4] + b"\xff" * rows + content[4 + rows :]


HARMS = {
    "folder": shutil.rmtree,
    "manifest": overwrite("snapshots/*.json", lambda content: content[:40]),
    "table": overwrite("parts/documents/*", lambda content: content[:-20]),
    "rows": overwrite("parts/documents/*", scramble),
    "usage": overwrite("usage.parquet", lambda content: b""),
    "state": overwrite("state.json", lambda content: b""),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    built = Project(tmp_path_factory.mktemp("pair"))
    with serving(StandIn()):
        built.write(MILL).ask_model()
        built.ask_model(collection="other")
    return built


@pytest.fixture
def pair(original, project, server, monkeypatch):
    """Two collections of the same documents."""
    monkeypatch.setenv("GRAPHRAG_BASE_URL", server.url)
    shutil.copytree(original.store.root, project.store.root, symlinks=True)
    return project.write(MILL)


def damaged(project):
    status = project.cli("status", "--json")
    assert status.returncode == 0
    return [row["name"] for row in status.json["collections"] if row["damage"]]


@pytest.mark.parametrize("harm", HARMS)
def test_the_other_collection_works_and_index_mends_the_damaged_one(pair, server, harm):
    before = pair.rows(READ_ALL)
    HARMS[harm](pair.store.collection("default").folder)
    assert damaged(pair) == ["default"]
    read = pair.cli("sql", READ_ALL, "--json")
    readable = ["default", "other"] if harm in ("usage", "state") else ["other"]
    assert [row["collection"] for row in read.json] == readable
    assert ("Warning" in read.stderr) == (harm != "state")

    grown = Project(pair.folder / "grown").write(MILL | villages(1))
    pair.ask_model(collection="other", source=grown.source)
    assert pair.column("SELECT count(*) FROM documents WHERE collection = 'other'") == [4]
    assert pair.cli("prune", "--collection", "other").returncode == 0

    server.calls.clear()
    pair.ask_model()
    assert damaged(pair) == [] and pair.rows(READ_ALL)[0] == before[0]
    assert bool(server.calls) == (harm == "folder")


def test_two_damaged_collections_are_shown_to_analysts_and_can_both_be_dropped(pair):
    folder = pair.store.collection("default").folder
    shutil.rmtree(folder)
    folder.write_text("no folder")
    HARMS["manifest"](pair.store.collection("other").folder)
    assert "'other' (damaged)" in pair.cli("status").stdout
    assert pair.column("SELECT collection FROM damaged_collections") == ["default", "other"]
    assert pair.cli("sql", "SELECT 1", "--collection", "other").returncode == 1
    assert [pair.cli("drop", "--yes", "--collection", name).returncode for name in ("default", "other")] == [
        0,
        0,
    ]
    assert "The store is empty" in pair.cli("status").stdout


def test_a_lost_snapshot_is_replaced_only_when_the_source_is_named(pair, server):
    HARMS["manifest"](pair.store.collection("default").folder)
    refused = pair.cli("index")
    assert refused.returncode == 1 and "index SOURCE" in refused.stderr
    rebuilt = pair.cli("index", pair.source, "--json", dagster=False)
    assert rebuilt.json["model"] == "stand-in" and "built as a first run" in rebuilt.stderr


def test_lost_settings_are_asked_for_and_never_guessed(pair):
    HARMS["manifest"](folder := pair.store.collection("default").folder)
    (folder / "settings.json").unlink()
    assert pair.cli("index", pair.source).returncode == 1
    assert pair.cli("index", pair.source, *MODEL_FLAGS, dagster=False).returncode == 0


def test_lost_entity_types_are_not_chosen_again_unasked(project, server):
    project.write(MILL).ask_model(entity_types=["auto"])
    HARMS["state"](project.store.collection("default").folder)
    server.calls.clear()
    refused = project.cli("index")
    assert refused.returncode == 1 and "state.json is damaged" in refused.stderr and server.calls == []


def test_rollback_leaves_a_damaged_snapshot_and_prune_erases_it(project, mill):
    second = project.write(villages(1)).ask_model()
    overwrite(f"snapshots/{second.id}.json", lambda content: b"{}")(
        project.store.collection("default").folder
    )
    assert project.cli("rollback", mill.id).returncode == 0
    assert "`prune` erases them" in project.cli("status").stderr
    assert project.cli("prune", "--json").json["snapshots"] == [second.id] and damaged(project) == []
