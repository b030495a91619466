"""`status`, `diff`, `rollback`, `prune` and `drop`."""

import pytest

from graphrag_assets.errors import BudgetReached
from tests.stories import MILL, villages

SECRET = {"secret.txt": "The heir Zyxxaquil Ormsby hid the deeds at Orla Mill in 1899."}


def files_with(project, words):
    """Parquet is compressed, so its rows are searched and not its bytes."""
    import polars as pl

    def content(path):
        return str(pl.read_parquet(path).rows()).encode() if path.suffix == ".parquet" else path.read_bytes()

    files = (path for path in project.store.root.rglob("*") if path.is_file())
    return [path.name for path in files if words.lower().encode() in content(path).lower()]


@pytest.fixture
def two(project, server):
    first = project.write(MILL | SECRET).ask_model(claims=True)
    second = project.write(
        {"secret.txt": None, "`new`.txt": "A cart took Hugo Prell to Quillon Abbey."}
    ).ask_model()
    return first.id, second.id


def test_status_lists_the_snapshots(project, two):
    [collection] = project.cli("status", "--json").json["collections"]
    assert [(row["id"], row["current"]) for row in collection["snapshots"]] == [
        (two[0], False),
        (two[1], True),
    ]
    assert f"{two[1]} (published)" in project.cli("status").stdout


def test_diff_names_what_changed_and_what_it_cost(project, two):
    changes = project.cli("diff", "--json").json
    assert changes["documents"] == {"added": 1, "changed": 0, "removed": 1, "unchanged": 3}
    assert changes["names"]["entities"]["added"] == ["Quillon Abbey"]
    assert changes["names"]["entities"]["removed"] == ["Zyxxaquil Ormsby"]
    assert changes["usage"]["calls"] == project.build.engine.client.usage.calls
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


def test_drop_removes_one_collection_only(project, server, two):
    project.write({"`new`.txt": None}).ask_model(collection="other")
    assert project.cli("drop").returncode == 0
    assert project.column("SELECT collection FROM documents UNION SELECT collection FROM usage") == ["other"]
    assert files_with(project, "Quillon") == []
    assert project.cli("drop").returncode == 2


def test_a_run_with_other_settings_does_not_give_up_an_unfinished_runs_replies(project, server):
    project.write(villages(10)).ask_model(model="")
    with pytest.raises(BudgetReached):
        project.ask_model(max_tokens=6000)
    project.ask_model(model="")
    assert project.cli("prune", "--json").json["unfinished"] == len(server.asked("extract")) > 0
    project.ask_model()
    assert len(server.asked("extract")) == 10


def test_an_empty_snapshot_id_is_no_way_back(project, two):
    assert project.cli("rollback", "").returncode == 2
    project.cli("prune")
    assert "was pruned" in project.cli("diff").stderr
