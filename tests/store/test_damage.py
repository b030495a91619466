"""Rows, sheets and files of the store that were whole at the last run, and no longer are."""

import shutil

import openpyxl
import pytest

ROWS = {"a1": "All love Orla Mill.", "b2": "A cart took Hugo Prell to Vexford.", "c3": "We saw Tarn Bridge."}
CSV = "id,text\n" + "".join(f"{name},{text}\n" for name, text in ROWS.items())
JSONL = "".join(f'{{"id": "{name}", "text": "{text}"}}\n' for name, text in ROWS.items())


@pytest.mark.parametrize(
    ("name", "whole", "broken"),
    [
        ("t.csv", CSV, CSV.replace("A cart", "Then, a cart")),
        ("t.csv", CSV, CSV.replace("A cart", '"A cart')),
        ("t.jsonl", JSONL, JSONL.replace('Vexford."}', "Vexford.")),
        (
            "t.csv",
            CSV.replace("id,", "code,"),
            CSV.replace("id,", "code,").replace("Vexford.", "Vexford., too"),
        ),
    ],
    ids=["comma", "quote", "brace", "no ids"],
)
def test_a_row_that_broke_keeps_its_last_version_and_one_that_was_deleted_goes(
    project, server, name, whole, broken
):
    project.write({name: whole}).ask_model()
    project.write({name: "".join(broken.splitlines(keepends=True)[:-1])}).ask_model()
    assert set(project.column("SELECT text FROM documents")) == {ROWS["a1"], ROWS["b2"]}
    [reason] = project.column("SELECT reason FROM failures")
    assert "last version is kept" in reason


def test_a_blanked_row_is_removed(project, server):
    project.write({"t.csv": CSV}).ask_model()
    project.write({"t.csv": CSV.replace(ROWS["b2"], "")}).ask_model()
    assert project.tables_with("Hugo Prell") == []
    assert project.column("SELECT document_id FROM failures") == ["b2"]


def test_a_sheet_whose_columns_became_ambiguous_keeps_its_documents(project, server):
    def save(header):
        book = openpyxl.Workbook()
        for sheet, rows in {
            "May": [("id", "text"), (1, ROWS["a1"])],
            "June": [header, (1, ROWS["b2"])],
        }.items():
            for row in rows:
                (book[sheet] if sheet in book else book.create_sheet(sheet)).append(row)
        book.save(project.source / "t.xlsx")
        project.ask_model()
        return project.rows("SELECT id, text FROM documents ORDER BY 1")

    assert save(("id", "text")) == save(("id", "text", "id"))
    [reason] = project.column("SELECT reason FROM failures")
    assert "'June'" in reason and "last version is kept" in reason


@pytest.mark.parametrize(
    ("asset", "harm"),
    [
        ("documents", "lost"),
        ("entities", "cut short"),
        ("communities", "lost"),
        ("search_index", "cut short"),
    ],
)
def test_index_rebuilds_a_damaged_table_without_a_call(project, server, mill, asset, harm):
    part = mill.files(asset)[0]
    before = project.graph()
    shutil.rmtree(part.parent) if harm == "lost" else part.write_bytes(b"PAR1")
    server.calls.clear()
    project.ask_model()
    assert project.graph() == before and server.calls == []
    assert project.cli("query", "Who built Orla Mill?").returncode == 0


@pytest.mark.parametrize(
    ("pattern", "command", "words"),
    [
        ("parts/mentions/*", ["prune"], "Nothing is erased"),
        ("usage.parquet", ["diff"], "index --collection default"),
        ("ledger.sqlite", ["prune"], "ledger"),
        ("snapshots/*.json", ["prune"], "drop --collection default"),
        ("parts/entities/*", ["export", "graphml", "--out", "{}/g.xml"], "run `index`"),
    ],
)
def test_a_damaged_file_is_named_with_its_mend(project, server, mill, pattern, command, words):
    for file in project.store.collection("default").folder.glob(pattern):
        file.write_text("garbage " * 100)
    done = project.cli(*(word.format(project.folder) for word in command))
    assert done.returncode == 1 and words in done.stderr
    assert project.cli("drop", "--yes").returncode == 0
