"""Building, reading and erasing a store in a bucket, from machines that share no disk."""

import zipfile

import duckdb
import pytest

from graphrag_assets import Index
from graphrag_assets.errors import StoreDamaged
from tests.project import MODEL_FLAGS, ROOT
from tests.stories import MILL, villages

QUESTION = "Who trained under Hugo Prell?"
SECRET = {"secret.txt": "The spy Zyxxaquil Voss hid in Orla Mill. Later Zyxxaquil Voss fled to Vexford."}


def test_every_command_works_from_an_empty_disk(remote, server):
    remote.write(MILL).ask_model()
    remote.write(SECRET)

    def run(*command):
        result = remote.on_an_empty_disk().cli(*command, "--json", dagster=False)
        assert result.returncode == 0, result.stderr
        return result.json

    keys = remote.objects()
    run("index", "--dry-run")
    assert remote.objects() == keys
    run("index", *MODEL_FLAGS)
    assert len(server.asked("extract")) == 4
    calls = len(server.calls)
    assert "secret.txt" in str(run("diff"))
    assert "marlow.txt" in str(run("query", QUESTION))
    assert run("sql", "SELECT count(*) AS n FROM documents") == [{"n": 4}]
    assert run("export", "graphml", "--out", remote.folder / "graph.graphml")["bytes"]
    run("rollback")
    status = run("status", "--download")
    assert status["store"] == remote.url and status["collections"][0]["damage"] == []
    with duckdb.connect(status["catalog"], read_only=True) as db:
        assert db.sql("SELECT id, text FROM documents ORDER BY 1").fetchall() == sorted(MILL.items())
        assert db.sql("SELECT sum(calls) FROM usage").fetchall() == [(calls,)]
    remote.on_an_empty_disk()
    assert Index.open(remote.url).retrieve(QUESTION)[0].document_id == "marlow.txt"


def test_an_update_downloads_no_text_or_vectors_of_unchanged_shards(remote, server, proxy, monkeypatch):
    monkeypatch.setattr("graphrag_assets.ingest.documents.MOST_BYTES", 1000)
    files = villages(8)
    before = remote.write(files).ask_model()
    proxy.downloaded.clear()
    assert remote.on_an_empty_disk().cli("status").returncode == 0
    assert not [path for path in proxy.downloaded if "/parts/" in path]
    server.calls.clear()
    remote.write({"village-00.txt": files["village-00.txt"] + " It rained."})
    after = remote.on_an_empty_disk().ask_model()
    assert len(server.asked("extract")) == 1
    for table in ("documents", "embeddings", "search_index"):
        old, new = (set(snapshot.manifest.outputs[table].parts(table)) for snapshot in (before, after))
        fetched = {part for part in old & new if any(path.endswith(part.file) for path in proxy.downloaded)}
        assert len(old & new) > 1 and not fetched, table
    replies = sum(meta["size"] for meta in remote.bucket.list("collections/default/replies/values").collect())
    assert sum(size for path, size in proxy.downloaded.items() if "/replies/values/" in path) < replies


def test_a_server_that_fails_a_third_of_its_requests_changes_nothing(remote, project, server, proxy):
    project.write(MILL).ask_model()
    calls, proxy.failing_share = len(server.calls), 1 / 3
    remote.write(MILL).ask_model()
    assert remote.on_an_empty_disk().cli("prune").returncode == 0
    assert remote.graph() == project.graph() and len(server.calls) == 2 * calls
    assert remote.column("SELECT sum(calls) FROM usage") == [calls]
    assert len(proxy.faults) == 3 and not remote.store.collection("default").is_being_written()


def test_prune_and_drop_erase_from_the_bucket_and_from_each_machines_copy(remote, server):
    remote.write(MILL | SECRET).ask_model()
    assert remote.copies_with("Zyxxaquil") and any("/replies/" in k for k in remote.objects_with("Zyxxaquil"))
    elsewhere = remote.cache
    remote.on_an_empty_disk().store.download()
    remote.write({"secret.txt": None}).ask_model()
    assert remote.cli("prune", "--json").json["replies"] > 0
    assert remote.objects_with("Zyxxaquil") == remote.copies_with("Zyxxaquil") == []
    assert len(remote.objects("collections/default/replies")) == 2
    here = remote.cache
    assert remote.copies_with("Orla Mill")
    assert remote.on_an_empty_disk(elsewhere).cli("status").returncode == 0
    assert remote.copies_with("Zyxxaquil") == []

    # What was kept still counts.
    server.calls.clear()
    remote.bucket.delete(remote.objects("collections/default/parts/mentions"))
    remote.ask_model()
    assert server.jobs == []

    assert remote.cli("drop", "--yes").returncode == 0
    assert remote.objects("collections") == remote.copies_with("Orla Mill") == []
    assert remote.on_an_empty_disk(here).cli("status").returncode == 0
    assert remote.copies_with("Orla Mill") == []


def test_a_changed_part_is_never_read_and_index_mends_it(remote, server):
    [part] = remote.write(MILL).ask_model().stored("entities").parts
    remote.bucket.put(f"collections/default/{part.file}", b"x" * part.bytes)
    with pytest.raises(StoreDamaged, match="has changed"):
        remote.on_an_empty_disk().store.snapshot("default").read("entities")
    assert f"{remote.url}/collections/default/{part.file}" in "".join(remote.cli("status").stderr.split())
    server.calls.clear()
    remote.ask_model()
    assert server.jobs == [] and remote.on_an_empty_disk().store.snapshot("default").read("entities").height


def test_a_store_of_format_1_that_is_copied_to_a_bucket_is_read_and_migrated(remote, server):
    with zipfile.ZipFile(ROOT / "tests" / "store" / "store-format-1.zip") as archive:
        for name in archive.namelist():
            if not name.endswith("/"):
                remote.bucket.put(name, archive.read(name))
    assert Index.open(remote.url).retrieve(QUESTION)[0].document_id == "marlow.txt"
    before, spent = remote.graph(), remote.column("SELECT sum(calls) FROM usage")
    remote.on_an_empty_disk().write(MILL).ask_model()
    assert server.asked("extract") == [] and remote.graph() == before
    assert remote.column("SELECT sum(calls) FROM usage") >= spent
    assert remote.cli("prune").returncode == 0
    assert not [key for key in remote.objects() if "ledger" in key or "/outputs/" in key]
    assert remote.objects("collections/default/replies/values")
