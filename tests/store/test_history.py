"""`status`, `diff`, `rollback`, `prune` and `drop`."""

import errno
import os
import shutil
import subprocess

import duckdb
import pytest

from graphrag_assets.errors import BudgetReached
from graphrag_assets.store.storage import folder_size
from tests.fake_openai import StandIn
from tests.project import COMMAND, Project
from tests.store.erasure import files_with
from tests.stories import MILL, villages

SECRET = {"secret.txt": "The heir Zyxxaquil Ormsby hid the deeds at Orla Mill in 1899."}


@pytest.fixture(scope="module")
def built(tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("history"))
    with StandIn().running() as stand_in, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", stand_in.url)
        project.write(MILL | SECRET).ask_model(claims=True)
        project.write(
            {"secret.txt": None, "`new`.txt": "A cart took Hugo Prell to Quillon Abbey."}
        ).ask_model()
    return project


@pytest.fixture(scope="module")
def built_with_other(built, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("other"))
    shutil.copytree(built.folder, project.folder, symlinks=True, dirs_exist_ok=True)
    with StandIn().running() as stand_in, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", stand_in.url)
        project.write({"`new`.txt": None}).ask_model(collection="other")
    return project


@pytest.fixture
def two(built, project, server, monkeypatch):
    """The ids of two snapshots, in a copy of that store."""
    return copy(built, project, server, monkeypatch)


@pytest.fixture
def other(built_with_other, project, server, monkeypatch):
    """That store, with the collection `other`, which lacks the new document."""
    copy(built_with_other, project, server, monkeypatch)


def copy(built, project, server, monkeypatch):
    shutil.copytree(built.folder, project.folder, symlinks=True, dirs_exist_ok=True)
    project.store.refresh_catalog()
    monkeypatch.setenv("GRAPHRAG_BASE_URL", server.url)
    return project.store.histories()["default"].snapshots


def test_status_lists_the_snapshots(project, two):
    [collection] = project.cli("status", "--json").json["collections"]
    assert [(row["id"], row["current"]) for row in collection["snapshots"]] == [
        (two[0], False),
        (two[1], True),
    ]
    assert collection["earlier_release"] == {} and collection["damage"] == []
    assert f"{two[1]} (published)" in project.cli("status").stdout


def test_diff_names_what_changed_and_what_it_cost(project, built, two):
    changes = project.cli("diff", "--json").json
    assert changes["documents"] == {"added": 1, "changed": 0, "removed": 1, "unchanged": 3}
    assert changes["names"]["entities"]["added"] == ["Quillon Abbey"]
    assert changes["names"]["entities"]["removed"] == ["Zyxxaquil Ormsby"]
    assert changes["usage"]["calls"] == built.build.spent.calls
    assert project.cli("diff", two[1], two[0], "--json").json["names"]["documents"]["added"] == ["secret.txt"]
    markdown = project.cli("diff", "--markdown").stdout
    assert "| documents | 1 | 0 | 1 | 3 |" in markdown and "`` `new`.txt ``" in markdown


def test_rollback_goes_back_and_the_next_run_pays_nothing_again(project, server, two):
    assert project.cli("rollback", "--json").json["snapshot"] == two[0]
    assert "secret.txt" in project.column("SELECT id FROM documents")
    assert project.cli("rollback").returncode == 2
    server.calls.clear()
    project.ask_model()
    assert server.calls == [] and "secret.txt" not in project.column("SELECT id FROM documents")


def test_prune_erases_a_removed_document_and_keeps_every_reply_in_use(project, server, two):
    assert project.tables_with("Zyxxaquil") == [] and "ledger.sqlite" in files_with(project, "Zyxxaquil")
    assert project.cli("prune", "--keep", "2", "--json").json["snapshots"] == []
    assert project.cli("prune", "--json").json["snapshots"] == [two[0]]
    assert files_with(project, "Zyxxaquil") == []
    assert project.cli("rollback", two[0]).returncode == 2
    before = project.graph()
    server.calls.clear()
    project.ask_model(context_tokens=8001, chunk_size=1201)
    assert server.calls == [] and project.graph() == before


def test_prune_keeps_what_an_unfinished_run_has_paid_for_unless_told(project, server, two):
    with pytest.raises(BudgetReached):
        project.write(villages(10)).ask_model(max_tokens=5000)
    name = server.calls[-1].prompt.split(", ")[1].split()[0]
    assert "unfinished" in project.cli("prune").stdout
    assert files_with(project, name) == ["ledger.sqlite"]
    project.cli("prune", "--unfinished")
    assert files_with(project, name) == []


def test_drop_removes_one_collection_only(project, other):
    assert project.cli("drop", "--yes").returncode == 0
    assert project.column("SELECT collection FROM documents UNION SELECT collection FROM usage") == ["other"]
    assert files_with(project, "Quillon") == []
    assert project.cli("drop", "--yes").returncode == 2


@pytest.mark.parametrize("finisher", [["drop"], ["prune", "--collection", "other"], ["index", "{}"]])
def test_an_interrupted_drop_is_reported_and_finished_by_the_next_writer(
    project, other, monkeypatch, finisher
):
    rmdir = os.rmdir

    def interrupt(*arguments, **options):
        rmdir(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(os, "rmdir", interrupt)
        assert project.cli("drop", "--yes").returncode == 130
    assert files_with(project, "Quillon")
    status = project.cli("status", "--json").json
    assert (status["dropping"], [row["name"] for row in status["collections"]]) == (["default"], ["other"])
    assert "has not finished" in project.cli("status", "--collection", "default").stdout
    assert project.cli(*(word.format(project.source) for word in finisher), dagster=False).returncode == 0
    assert files_with(project, "Quillon") == [] and project.cli("status", "--json").json["dropping"] == []


def test_what_the_first_releases_interrupted_drop_left_is_erased_and_its_namesake_kept(project, two):
    shutil.copytree(project.store.collection("default").folder, project.store.root / "dropped" / "default")
    assert project.cli("status", "--json").json["dropping"] == ["default"]
    assert project.cli("prune").returncode == 0
    assert files_with(project, "Zyxxaquil") == [] and project.tables_with("Quillon")


@pytest.mark.parametrize("command", ["prune", "drop"])
def test_a_full_disk_can_be_freed(project, other, monkeypatch, command):
    folder, fsync = project.store.collection("default").folder, os.fsync
    capacity = folder_size(folder)

    def full_until_freed(descriptor):
        if folder_size(folder) >= capacity:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full_until_freed)
    refused = project.cli("rollback")
    assert refused.returncode == 1 and "No space left" in refused.stderr
    assert project.cli(command, "--yes").returncode == 0
    assert files_with(project, "Zyxxaquil") == [] and project.tables_with("Orla Mill")


def test_a_run_with_other_settings_does_not_give_up_an_unfinished_runs_replies(project, server):
    project.write(villages(10)).ask_model(model="")
    with pytest.raises(BudgetReached):
        project.ask_model(max_tokens=6000)
    project.ask_model(model="")
    assert project.cli("prune", "--json").json["unfinished"] == len(server.asked("extract")) > 0
    project.ask_model(max_tokens="")
    assert len(server.asked("extract")) == 10


def test_an_empty_snapshot_id_is_no_way_back(project, two):
    assert project.cli("rollback", "").returncode == 2
    project.cli("prune")
    assert "was pruned" in project.cli("diff").stderr


def test_prune_after_a_rollback_erases_the_newer_snapshot_only_with_yes(project, two):
    project.cli("rollback")
    refused = project.cli("prune")
    assert refused.returncode == 2 and all(words in refused.stderr for words in (two[1], "--yes", "--keep 2"))
    assert project.cli("prune", "--keep", "2", "--json").json["replies"] == 0
    assert "ledger.sqlite" in files_with(project, "Quillon")
    assert project.cli("prune", "--yes", "--json").json["snapshots"] == [two[1]]
    assert files_with(project, "Quillon") == []


def test_drop_erases_nothing_unless_someone_agrees(project):
    (folder := project.store.collection("default").folder).mkdir(parents=True)
    project.store.create()
    keyboard, terminal = os.openpty()

    def drop(answer, **streams):
        os.write(keyboard, answer)
        return subprocess.run([*COMMAND, *project.arguments(["drop"])], stdin=terminal, timeout=60, **streams)

    assert drop(b"n\n", stderr=terminal).returncode == 1
    refused = drop(b"y\n", stderr=subprocess.PIPE)
    assert refused.returncode == 2 and b"--yes" in refused.stderr
    assert project.cli("drop").returncode == 2 and folder.exists()
    # The last answer is still unread.
    assert drop(b"", stderr=terminal).returncode == 0 and not folder.exists()
    os.close(keyboard)
    os.close(terminal)


def test_prune_and_drop_name_the_collections_and_catalogs_that_still_hold_a_document(project, server):
    project.write(SECRET | {"mill.txt": MILL["mill.txt"], "bridge.txt": MILL["bridge.txt"]}).ask_model()
    with duckdb.connect(project.store.catalog) as db:
        db.execute("CREATE TABLE mine AS FROM documents")
    project.write({"secret.txt": None, "old/copy.txt": SECRET["secret.txt"]}).ask_model(collection="trial")
    project.write({"old/copy.txt": None}).ask_model()
    pruned = project.cli("prune", "--json")
    [catalog] = (project.store.root / "edited-catalogs").glob("*.duckdb")
    assert pruned.json["copies"] == {"trial": ["old/copy.txt"]}
    assert pruned.json["edited_catalogs"] == [str(catalog)]
    assert "'trial' still holds old/copy.txt" in pruned.stderr and str(catalog) in pruned.stderr
    dropped = project.cli("drop", "--yes", "--collection", "trial", "--json")
    assert dropped.json["copies"] == {"default": ["bridge.txt", "mill.txt"]}
