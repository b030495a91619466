"""The store beside analysts, other runs, full disks and other releases."""

import errno
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest

from graphrag_assets import Index
from graphrag_assets.errors import CollectionBusy, GraphRAGError, UsageError
from graphrag_assets.indexing.startup import open_build
from graphrag_assets.store.parts import encode
from graphrag_assets.store.snapshot import Shard
from graphrag_assets.store.sql import run_sql
from graphrag_assets.tables import TABLES
from tests.project import COMMAND, ROOT, Project
from tests.stories import MILL, villages

ANALYST = """
import duckdb, sys
db = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "reading")
if sys.argv[2] == "writing":
    db.execute("CREATE TABLE mine AS SELECT id FROM documents")
for _ in sys.stdin:
    print(db.execute("SELECT count(*) FROM documents").fetchone()[0], flush=True)
"""


@pytest.mark.parametrize("mode", ["reading", "writing"])
def test_an_analysts_open_connection_neither_blocks_a_publish_nor_breaks(project, server, mill, mode):
    command = [sys.executable, "-c", ANALYST, project.store.catalog, mode]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd="/"
    ) as analyst:

        def count():
            print(file=analyst.stdin, flush=True)
            return int(analyst.stdout.readline())

        assert count() == 3
        assert project.cli("sql", "SELECT count(*) AS n FROM documents", "--json").json == [{"n": 3}]
        project.write(villages(2)).ask_model()
        assert count() == 3
        assert project.column("SELECT count(*) FROM documents") == [5]
        analyst.kill()
    assert project.column("SELECT count(*) FROM documents") == [5]
    edited = list(project.store.root.glob("edited-catalogs/*.duckdb"))
    assert len(edited) == (mode == "writing")
    for file in edited:
        with duckdb.connect(file) as db:
            assert db.execute("SELECT count(*) FROM mine").fetchone() == (3,)


def test_a_connection_in_the_same_process_does_not_hide_a_new_snapshot(project, server, mill):
    with duckdb.connect(project.store.catalog, read_only=True) as old:
        project.write(villages(2)).ask_model()
        assert old.execute("SELECT count(*) FROM documents").fetchone() == (3,)
        assert project.column("SELECT count(*) FROM documents") == [5]


def test_a_second_run_on_one_collection_is_refused(project, server, mill):
    with open_build(project.store, "default", {}):
        for command in ("index", "prune", "drop --yes"):
            refused = project.cli(*command.split())
            assert refused.returncode == 1 and "Another run" in refused.stderr


def test_asking_whether_a_collection_is_being_written_never_turns_a_writer_away(project):
    collection, done = project.store.collection("default"), threading.Event()
    assert not collection.is_being_written() and not project.store.root.exists()

    def look():
        while not done.is_set():
            collection.is_being_written()

    project.store.create()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(look)
        try:
            for _ in range(20):
                with collection.writing():
                    assert collection.is_being_written()
                    with pytest.raises(CollectionBusy), project.store.collection("default").writing():
                        pass
                assert not collection.is_being_written()
        finally:
            done.set()


def test_runs_on_different_collections_all_reach_the_catalog(project, server):
    project.write(MILL)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: Project(project.folder).ask_model(collection=name), "abc"))
    assert project.rows("SELECT collection, count(*) FROM documents GROUP BY 1 ORDER BY 1") == [
        (name, 3) for name in "abc"
    ]


def test_a_disk_that_fills_at_any_write_leaves_a_whole_snapshot(project, server, mill, monkeypatch):
    before, fsync, room = project.graph(), os.fsync, [0]

    def filling(descriptor):
        room[0] -= 1
        if room[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    project.write(villages(2))
    server.calls.clear()
    monkeypatch.setattr(os, "fsync", filling)
    seen = []
    for writes in range(0, 1000, 3):
        room[0] = writes
        try:
            project.ask_model()
            break
        except GraphRAGError as error:
            assert "No space left" in str(error)
            seen.append(project.graph())
    after = project.graph()
    assert len(seen) > 5 and after != before and all(graph in (before, after) for graph in seen)
    prompts = [call.prompt for call in server.jobs]
    assert len(set(prompts)) == len(prompts)


@pytest.mark.parametrize(
    ("links", "command"), [(True, ["status"]), (False, ["diff"]), (True, ["query", "Who built Orla Mill?"])]
)
def test_a_moved_or_copied_store_works_after_any_command(project, server, mill, links, command):
    before, moved = project.graph(), Project(project.folder / "o'brien [2] *")
    shutil.copytree(project.store.root, moved.store.root, symlinks=links)
    shutil.rmtree(project.store.root)
    assert moved.cli(*command).returncode == 0
    assert moved.graph() == before
    server.calls.clear()
    moved.ask_model(source=project.source)
    assert server.calls == []


def test_a_read_only_copy_answers_and_forecasts_from_its_own_files(project, server, mill):
    # Root ignores permissions unless it gives up that right.
    as_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if as_user and not shutil.which("setpriv"):
        pytest.skip("needs setpriv, or a user other than root")
    copy = Project(project.folder / "copy #1?")
    shutil.copytree(project.store.root, copy.store.root, symlinks=True)
    shutil.rmtree(project.store.root)

    def run(*arguments):
        done = subprocess.run(
            [*as_user, *COMMAND, *copy.arguments(arguments)], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    changed = project.source, "--dry-run", "--json", "--set", "chunk_size=1201"
    subprocess.run(["chmod", "-R", "a-w", copy.store.root], check=True)
    try:
        counted = run("sql", "SELECT count(*) AS n FROM documents", "--json")
        assert json.loads(counted.stdout) == [{"n": 3}] and "read-only" in counted.stderr
        forecast = run("index", *changed).stdout
    finally:
        subprocess.run(["chmod", "-R", "u+w", copy.store.root], check=True)
    assert forecast == copy.cli("index", *changed).stdout


def test_a_query_under_way_keeps_its_snapshot_through_a_publish_and_a_prune(project, server, mill):
    with run_sql(project.store, "SELECT id FROM documents ORDER BY id", None, pytest.fail) as result:
        project.write(villages(2)).ask_model()
        assert len(project.cli("prune", "--json").json["snapshots"]) == 1
        assert [name for (name,) in result.as_text()] == sorted(MILL)


@pytest.mark.parametrize("url", ["gs://bucket", "https://host.test/x", "file:///x"])
def test_a_url_other_than_s3_is_refused_as_a_store_and_makes_no_folder(project, monkeypatch, url):
    project.write(MILL)
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(project, "arguments", lambda words: [*map(str, words), "--store", url])
    for command in (["index", project.source], ["status"], ["sql", "SELECT 1"], ["query", "Who?"], ["drop"]):
        refused = project.cli(*command)
        assert refused.returncode == 2 and "is neither" in refused.stderr
    for given in (url, Path(url)):
        with pytest.raises(UsageError, match="is neither"):
            Index.open(given)
    assert list(project.folder.iterdir()) == [project.source]


@pytest.mark.parametrize(("platform", "code", "words"), [("win32", 1, "WSL"), ("darwin", 0, "never tested")])
def test_another_platform_is_named_before_any_work(examples, monkeypatch, platform, code, words):
    monkeypatch.setattr("graphrag_assets.store.location.sys", SimpleNamespace(platform=platform))
    done = examples.cli("status")
    assert done.returncode == code and words in done.stderr


def test_a_newer_format_is_refused_and_left_alone(project, server, mill):
    register = project.store.root / "graphrag-store.json"
    register.write_text(newer := json.dumps(json.loads(register.read_text()) | {"format": 99}))
    for command in (["index", project.source], ["status"], ["sql", "SELECT 1"], ["query", "Who?"], ["drop"]):
        refused = project.cli(*command)
        assert refused.returncode == 1 and "format 99" in refused.stderr
    assert register.read_text() == newer


def test_a_store_of_format_1_opens_whole_and_its_replies_still_count(project, server):
    """The archive is `MILL`, built with the stand-in and claims. No release may change it."""
    with zipfile.ZipFile(ROOT / "tests" / "store" / "store-format-1.zip") as archive:
        archive.extractall(project.store.root)
    assert "index --refresh" in project.cli("status").stdout
    [listed] = project.cli("status", "--json").json["collections"]
    assert listed["damage"] == []
    assert [listed["earlier_release"]["entities"]] == project.column("SELECT count(*) FROM entities")
    assert project.rows("SELECT id, text FROM documents ORDER BY 1") == sorted(MILL.items())
    filled = {table for table in TABLES if project.rows(f"FROM {table} LIMIT 1")}
    assert filled >= {"entities", "relationships", "claims", "community_reports", "embeddings", "usage"}
    assert (
        Index.open(project.store.root).retrieve("Who trained under Hugo Prell?")[0].document_id
        == "marlow.txt"
    )
    before = project.graph()
    project.write(MILL).ask_model()
    assert server.asked("extract") == [] and project.graph() == before


@pytest.mark.parametrize("older", [0, 1], ids=["the first part", "the last part"])
def test_a_column_that_only_some_parts_have_is_null_in_the_others(project, mill, older):
    collection, manifest = project.store.collection("default"), mill.manifest
    halves = [mill.read("relationships").head(1), mill.read("relationships").slice(1)]
    expected = [None if n == older else kind for n, half in enumerate(halves) for kind in half["type"]]
    halves[older] = halves[older].drop("type")
    manifest.outputs["relationships"].shards = [
        Shard(name=str(n), parts={"relationships": collection.parts.put("relationships", encode(half))})
        for n, half in enumerate(halves)
    ]
    project.store.publish("default", manifest)
    assert any(expected) and project.column("SELECT type FROM relationships") == expected
    assert project.store.snapshot("default").read("relationships")["type"].to_list() == expected
