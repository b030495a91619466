import errno
import os

import pytest

from graphrag_assets.analysis.destination import write_file, write_folder
from graphrag_assets.errors import GraphRAGError


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_an_export_replaces_an_earlier_one_and_leaves_other_files(known, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    known.cli("export", "neo4j", "--out", tmp_path)
    result = known.cli("export", "neo4j", "--out", tmp_path, "--collection", "other", "--json")
    assert str(tmp_path / "entities.csv") in result.json["files"]
    assert "Ivy" not in (tmp_path / "entities.csv").read_text()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_users_file_of_the_same_name_stops_the_export(known, tmp_path):
    (tmp_path / "documents.parquet").write_text("my corpus")
    result = known.cli("export", "graphrag", "--out", tmp_path)
    assert result.returncode == 2
    assert "already holds documents.parquet" in result.stderr
    assert contents(tmp_path) == {"documents.parquet": b"my corpus"}


def test_a_full_disk_leaves_the_earlier_export_whole(known, tmp_path):
    def lines():
        yield "half"
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill(folder):
        (folder / "a.csv").write_text("new")
        list(lines())

    write_file(tmp_path / "page.html", known.store, ["old"])
    write_folder(tmp_path, known.store, lambda folder: (folder / "a.csv").write_text("old"))
    before = contents(tmp_path)
    with pytest.raises(GraphRAGError, match="No space left"):
        write_file(tmp_path / "page.html", known.store, lines())
    with pytest.raises(GraphRAGError, match="No space left"):
        write_folder(tmp_path, known.store, fill)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("kind", "out", "told"),
    [
        ("graphml", ".", "is a folder"),
        ("graphml", "pipe", "not an ordinary file"),
        ("graphml", "file/graph.graphml", "part of its path is a file"),
        ("neo4j", "file", "is a file"),
        ("graphml", "{store}/index.duckdb", "part of the store"),
        ("graphrag", "{store}/collections/default", "part of the store"),
    ],
)
def test_an_unfit_destination_is_refused(known, tmp_path, kind, out, told):
    (tmp_path / "file").write_text("mine")
    os.mkfifo(tmp_path / "pipe")
    result = known.cli("export", kind, "--out", tmp_path / out.format(store=known.store.root))
    assert result.returncode == 2
    assert told in result.stderr
    assert contents(tmp_path) == {"file": b"mine", "pipe": False}
