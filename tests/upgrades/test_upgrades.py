"""An upgrade spends no money by itself."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from graphrag_assets import Index
from graphrag_assets.llm import task
from tests.fake_openai import Reply, StandIn
from tests.project import MODEL_FLAGS, ROOT, Project
from tests.store.erasure import files_with
from tests.stories import MILL, villages

TABLES = ("documents", "text_units", "entities", "relationships", "claims", "community_reports")
NEW = {"dam.txt": "In 1921, Edda Ferrow sold a dam to Piet Ostrel for the Lake Board."}


def chat(server):
    return [call for call in server.calls if call.task != "embed"]


def is_about_the_dam(call):
    return any(name in call.prompt for name in ("Ferrow", "Ostrel", "Lake Board"))


def index(project, *flags, dagster=False):
    done = project.cli("index", project.source, "--json", "--allow-gaps", *flags, dagster=dagster)
    assert done.returncode == 0, done.stderr
    return done.json


def test_the_first_releases_store_opens_whole(released):
    [collection] = released.cli("status", "--json").json["collections"]
    assert [snapshot["documents"] for snapshot in collection["snapshots"]] == [11, 12]
    assert released.column("SELECT count(*) > 0 FROM claims") == [True]
    assert released.column("SELECT document_id FROM failures") == ["sealed.txt"]
    found = Index.open(released.store.root).retrieve("Who trained under Hugo Prell?")
    assert found[0].document_id == "marlow.txt"
    assert released.cli("diff", "--json").json["documents"]["added"] == 1


def test_an_unchanged_source_costs_nothing_after_an_upgrade(released, server, reword):
    released.cli("status")
    before = released.graph(TABLES)
    reword()
    assert index(released, "--dry-run")["estimate"]["calls"] == 0
    for _ in range(2):
        summary = index(released)
        assert server.calls == [] and released.graph(TABLES) == before
        assert summary["documents"]["unchanged"] == 12 and summary["failures"] == 1
    assert released.cli("rollback", released_first(released)).returncode == 0
    assert Index.open(released.store.root).retrieve("Orla Mill")


def test_the_second_releases_store_opens_whole(second_release):
    status = second_release.cli("status", "--json").json
    [collection] = status["collections"]
    assert [snapshot["documents"] for snapshot in collection["snapshots"]] == [14, 15]
    assert collection["damage"] == [] and collection["question_usage"]
    assert second_release.column("SELECT count(*) > 0 FROM claims") == [True]
    assert second_release.column("SELECT document_id FROM failures") == ["sealed.txt"]
    index = Index.open(second_release.store.root)
    assert index.retrieve("Who trained under Hugo Prell?")[0].document_id == "marlow.txt"
    assert index.entity("sluice gate").description == "A gate that lets water on to the wheel."
    assert second_release.cli("diff", "--json").json["documents"]["added"] == 1


@pytest.mark.parametrize("reworded", [False, True], ids=["with its prompts", "with other prompts"])
def test_the_second_releases_store_reindexes_with_no_call(second_release, server, reword, reworded):
    second_release.cli("status")
    before = second_release.graph(TABLES)
    if reworded:
        reword()
    assert index(second_release, "--dry-run")["estimate"]["calls"] == 0
    summary = index(second_release, dagster=not reworded)
    assert server.calls == [] and second_release.graph(TABLES) == before
    assert summary["documents"]["unchanged"] == 15 and summary["failures"] == 1
    assert second_release.cli("rollback", released_first(second_release)).returncode == 0
    assert Index.open(second_release.store.root).retrieve("Orla Mill")


@pytest.mark.parametrize("release", ["released", "second_release"])
def test_an_earlier_releases_rows_have_null_evidence_beside_new_rows_that_have_it(request, release, server):
    project = request.getfixturevalue(release)
    project.cli("status")
    for table in ("relationships", "relationship_mentions"):
        assert project.column(f"SELECT DISTINCT evidence FROM {table}") == [None]
    assert project.column("SELECT DISTINCT unnest(findings).evidence FROM community_reports") == [None]
    project.write(NEW).ask_model()
    for view in ("relationship_evidence", "finding_evidence"):
        assert project.column(f"SELECT quote FROM {view} WHERE document_id = 'dam.txt'")[0] == NEW["dam.txt"]
    assert project.column("SELECT count(quote) FROM relationship_mentions WHERE evidence IS NULL") > [10]


def move(project, folder, pattern):
    files = list(project.source.glob(pattern))
    (project.source / folder).mkdir()
    for file in files:
        file.rename(project.source / folder / file.name)


PAID = (
    "SELECT title, description FROM entities",
    "SELECT parse_filename(document_id), description FROM claims",
    "SELECT parse_filename(document_id) FROM failures",
    "SELECT full_content, len(findings) FROM community_reports",
    "SELECT kind, vector FROM embeddings",
)


def paid_for(project):
    return [project.rows(f"{query} ORDER BY ALL") for query in PAID]


@pytest.mark.parametrize("release", ["released", "second_release"])
def test_files_move_for_nothing_after_an_upgrade(request, release, server, reword):
    project = request.getfixturevalue(release)
    project.cli("status")
    before = paid_for(project)
    reword()
    # The villages, and tolls.html, which the first release read differently.
    move(project, "archive", "[tv]*")
    project.index(dagster=False)
    assert project.cli("prune").returncode == 0
    move(project, "all", "[!h]*")
    for _ in range(2):
        project.index(dagster=False)
    assert server.calls == [] and paid_for(project) == before
    assert project.column("SELECT id FROM documents WHERE NOT contains(path, '/')") == []


def test_files_move_between_shards_and_swap_names_for_nothing(project, server, reword, monkeypatch):
    monkeypatch.setattr("graphrag_assets.ingest.documents.MOST_BYTES", 1200)
    files = {name.replace(".txt", "/notes.txt"): text for name, text in villages(6).items()}
    assert len(project.write(files).ask_model(claims=True).stored("mentions").shards) > 2
    before, names = paid_for(project), list(files)
    reword()
    server.calls.clear()
    project.write(dict(zip([*names[1:], "new/notes.txt"], files.values(), strict=True)) | {names[0]: None})
    project.ask_model()
    assert server.calls == [] and paid_for(project) == before
    fresh = Project(project.folder / "fresh")
    fresh.ask_model(source=project.source, claims=True)
    assert project.graph() == fresh.graph()


def released_first(project):
    return project.cli("status", "--json").json["collections"][0]["snapshots"][0]["id"]


def test_one_more_document_pays_for_itself_alone_even_after_a_prune(released, server, reword):
    reword()
    index(released)
    assert released.cli("prune").returncode == 0
    index(released.write(NEW))
    assert {call.task for call in chat(server)} >= {"extract", "claims", "report"}
    assert all(map(is_about_the_dam, chat(server)))
    assert sum(len(call.body["input"]) for call in server.asked("embed")) < 15
    assert released.column("SELECT aliases FROM entities WHERE title = 'Ilse Brandt'") == [["Ilse Brand"]]
    server.calls.clear()
    index(released)
    assert server.calls == []


def test_a_removed_document_leaves_the_kept_results_and_the_disk(released, reword):
    reword()
    index(released.write({"marlow.txt": None}))
    assert released.tables_with("trained under") == []
    released.cli("prune")
    assert files_with(released, "trained under") == []


def test_an_edit_at_the_time_of_the_upgrade_is_followed(released):
    page = released.source / "tolls.html"
    index(released.write({"tolls.html": page.read_text().replace("1912", "1913")}))
    assert released.column("SELECT contains(text, '1913') FROM documents WHERE id = 'tolls.html'") == [True]


def test_refresh_is_priced_and_then_equals_a_fresh_build(released, server, reword):
    reword()
    assert released.cli("status", "--json").json["collections"][0]["earlier_release"]["mentions"] > 0
    planned = index(released, "--dry-run", "--refresh")
    assert server.calls == []
    index(released, "--refresh")
    assert planned["stages"]["mentions"]["likely"]["calls"] == len(server.asked("extract")) > 12
    assert released.cli("status", "--json").json["collections"][0]["earlier_release"] == {}
    fresh = Project(released.folder / "fresh")
    fresh.ask_model(source=released.source, claims=True, chunk_size=150)
    assert released.graph() == fresh.graph()
    server.calls.clear()
    index(released, "--refresh")
    assert server.jobs == []


def test_the_users_own_change_of_a_setting_still_applies_to_everything(released, server, reword):
    reword()
    index(released, "--set", "claim_subject=tolls")
    assert len(server.asked("claims")) > 10 and server.asked("extract") == []


def test_what_an_earlier_release_failed_on_waits_for_retry_failed(released, server, reword):
    reword()
    server.intercept = lambda call: None
    assert index(released, "--retry-failed")["failures"] == 0
    assert ["sealed letter" in call.prompt for call in server.asked("extract")] == [True]


def test_this_releases_results_outlast_the_next_ones_prompts(project, server, reword):
    project.write(MILL | villages(3, sentences=30)).ask_model(claims=True, chunk_size=150)
    reword()
    server.calls.clear()
    project.write(NEW).ask_model()
    assert chat(server) and all(map(is_about_the_dam, chat(server)))


def test_prompts_copied_from_the_first_release_still_work(project, server):
    kept = json.loads(next(Path(task.PROMPTS.parent).rglob("first_release.json")).read_bytes())
    (folder := project.folder / "prompts").mkdir()
    for stage in kept["stages"].values():
        for name, text in stage["prompts"].items():
            (folder / f"{name}.md").write_text(text, "utf-8")
    snapshot = project.write(MILL).ask_model(claims=True, prompts=folder)
    assert snapshot.manifest.failures == 0 and project.column("SELECT count(*) > 0 FROM claims") == [True]


def test_another_endpoint_warns_until_a_refresh_asks_it(project, server, monkeypatch):
    index(project.write(MILL), *MODEL_FLAGS)
    with StandIn().running() as other:
        for name in ("OPENAI_BASE_URL", "GRAPHRAG_BASE_URL"):
            monkeypatch.setenv(name, other.url)
        for _ in range(2):
            assert any(server.url in text and "--refresh" in text for text in index(project)["warnings"])
        assert other.calls == []
        index(project, "--refresh")
        assert len(other.asked("extract")) == len(MILL)
        assert index(project)["warnings"] == []


FINGERPRINTS = """
import json
from graphrag_assets.indexing.upgrades import STAGES
from graphrag_assets.settings import Settings
print(json.dumps({name: stage.code(Settings(model="m")) for name, stage in STAGES.items()}))
"""


def test_a_stages_fingerprint_covers_its_code_and_data_and_no_more(tmp_path):
    package = shutil.copytree(ROOT / "graphrag_assets", tmp_path / "graphrag_assets")
    # Git leaves such a folder behind when a package becomes a module.
    (package / "graph" / "communities" / "__pycache__").mkdir(parents=True, exist_ok=True)

    def changed_by(*names):
        for name in names:
            with next(package.rglob(name)).open("a") as file:
                file.write("\n# An edit.\n")
        done = subprocess.run([sys.executable, "-c", FINGERPRINTS], cwd=tmp_path, capture_output=True)
        seen.append(json.loads(done.stdout))
        return {name for name in seen[-1] if seen[-1][name] != seen[max(0, len(seen) - 2)][name]}

    seen = []
    changed_by()
    assert changed_by("cli/index.py", "query/index.py") == set()
    assert changed_by("graph/communities.py", "report.md") == {"communities", "community_reports"}
    lexicon = changed_by("lexicon.toml")
    assert "mentions" in lexicon and "communities" not in lexicon


def test_an_earlier_releases_failed_summary_stays_a_failure_until_it_is_retried(project, server, reword):
    server.intercept = lambda call: Reply(None, refusal="No.") if call.task == "summarise" else None
    project.write(villages(1, people=3, sentences=80)).ask_model(chunk_size=100, max_failure_share=1)
    failed = project.column("SELECT item FROM failures ORDER BY 1")
    reword()
    server.intercept, server.calls = lambda call: None, []
    project.ask_model()
    assert failed and project.column("SELECT item FROM failures ORDER BY 1") == failed and server.calls == []
    assert project.ask_model(retry_failed=True).manifest.failures == 0 and server.asked("summarise")


def test_a_graph_that_comes_to_cite_a_document_has_nothing_extracted_again(released, server):
    count = "SELECT count(*) FROM mentions"
    released.ask_model()
    [before] = released.column(count)
    (released.folder / "g.csv").write_text("source,relation,target,document_id\nrye,feeds,geese,bridge.txt\n")
    released.ask_model(graph=released.folder / "g.csv")
    assert released.column(count) == [before + 3]
    released.ask_model(graph="")
    assert released.column(count) == [before] and not server.asked("extract")
