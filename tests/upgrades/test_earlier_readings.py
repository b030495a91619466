"""A file that this release reads better than an earlier one did, where reading it again could cost money."""

import os
from functools import partial

import pytest

from graphrag_assets import GraphRAGError
from graphrag_assets.ingest import source as source_module
from graphrag_assets.ingest.formats import plain
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.problems import Unreadable
from tests.ingest.reading import read
from tests.ingest.test_workbooks import staff
from tests.stories import MILL

TEXT = "SELECT text FROM documents WHERE id = 'tolls.html'"


@pytest.mark.parametrize("modified", [0, 2**32], ids=["old file", "fresh checkout"])
def test_an_unchanged_page_stays_as_the_first_release_read_it(released, server, modified):
    released.cli("status")
    page = released.source / "tolls.html"
    os.utime(page, (modified, modified))
    [then], [now] = released.column(TEXT), read(page).documents["text"]
    assert then != now
    for _ in range(2):
        warnings = released.index(dagster=False).manifest.warnings
        assert released.column(TEXT) == [then] and server.calls == []
        assert any("reads 1 unchanged file differently" in line and "tolls.html" in line for line in warnings)
    released.write({"tolls.html": page.read_text() + "\n"}).index(dagster=False)
    assert released.column(TEXT) == [now]


def test_a_fix_to_a_reader_reaches_a_collection_that_costs_nothing(project, earlier_release):
    with earlier_release("ingest/formats/plain.py") as patch:
        patch.setattr(plain, "read", lambda file: [file.whole(file.text()[:-3])])
        project.write(MILL).index(dagster=False)
    project.index(dagster=False)
    assert dict(project.rows("SELECT id, text FROM documents")) == MILL


def test_a_file_that_a_fixed_reader_can_read_waits_for_retry_failed(project, server, earlier_release):
    def refusing(file):
        if file.path == "mill.txt":
            raise Unreadable("The file is odd.")
        return [file.whole(file.text())]

    with earlier_release("ingest/formats/plain.py") as patch:
        patch.setattr(plain, "read", refusing)
        project.write(MILL).ask_model()
    server.calls.clear()
    os.utime(project.source / "mill.txt", (2**32, 2**32))
    for _ in range(2):
        project.ask_model()
        [reason] = project.column("SELECT reason FROM failures")
        assert server.calls == [] and "--retry-failed" in reason
    assert project.ask_model(retry_failed=True).manifest.failures == 0 and server.asked("extract")


@pytest.mark.parametrize("rows", [[3], [2, 3]], ids=["some rows", "all rows"])
def test_hidden_cells_that_were_paid_for_stay_with_a_warning_until_a_refresh(
    project, server, earlier_release, rows
):
    staff(hidden_rows=rows).save(project.write(MILL).source / "staff.xlsx")
    with earlier_release("ingest/formats/workbook.py") as patch:
        patch.setattr(source_module, "InputFile", partial(InputFile, reads_hidden=True))
        project.ask_model()
    before = project.graph(("documents", "entities", "failures", "discards"))
    server.calls.clear()
    for _ in range(2):
        [warning] = [line for line in project.ask_model().manifest.warnings if "staff.xlsx" in line]
        assert "still holds hidden rows or columns" in warning and "--refresh" in warning
        assert server.calls == [] and project.graph(before) == before
    project.ask_model(refresh=True)
    assert project.tables_with("Ida Vik") == project.tables_with("91000") == []


TICKETS = "id,body,fix\n1,Ida Vik saw smoke.,Bo Lind put it out.\n2,Cleo Dahl fell.,Erik Moe helped her.\n"
FAQ = "id,question,answer\n1,Who rows?,Anna Berg rows.\n"


def test_edited_tables_are_read_as_before_until_a_refresh(project, server, earlier_release):
    def documents():
        return dict(project.rows("SELECT id, text FROM documents WHERE path LIKE '%.csv'"))

    with earlier_release("ingest/tabular.py") as patch:
        patch.setattr(source_module, "InputFile", partial(InputFile, text_only=True))
        project.write(MILL | {"tickets.csv": TICKETS, "faq.csv": FAQ}).ask_model()
    expected = {"1": "Ida Vik saw smoke.", "2": "Cleo Dahl fell.", "3": "Joel Dahl left."}
    for edit in [
        {"tickets.csv": TICKETS + "3,Joel Dahl left.,He came back.\n"},
        {"tickets.csv": "\0\1" * 50, "faq.csv": FAQ + "2,Who sails?,Hugo Prell sails.\n"},
        {},
        {"tickets.csv": TICKETS + "3,Joel Dahl left.,He stayed away.\n"},
    ]:
        server.calls.clear()
        warnings = project.write(edit).ask_model().manifest.warnings
        assert documents() == expected
        assert not any("smoke" in call.prompt or "rows." in call.prompt for call in server.asked("extract"))
    assert any("tickets.csv" in line and "--refresh" in line for line in warnings)
    project.ask_model(retry_failed=True)
    assert "Anna Berg rows." in documents()["faq.csv#1"] and "Ida Vik saw smoke." in documents().values()
    project.ask_model(refresh=True)
    assert "fix: Bo Lind put it out." in documents()["tickets.csv#1"]


def test_rows_that_get_other_ids_from_a_better_reader_are_no_removal(project, earlier_release):
    rows = "body,fix\nIda Vik saw smoke.,Bo Lind put it out.\nCleo Dahl fell.,Erik Moe helped her.\n"
    with earlier_release("ingest/tabular.py") as patch:
        patch.setattr(source_module, "InputFile", partial(InputFile, text_only=True))
        project.write({"tickets.csv": rows}).index(dagster=False)
    project.index(dagster=False)
    assert len(project.column("SELECT id FROM documents WHERE contains(text, 'fix: ')")) == 2
    with pytest.raises(GraphRAGError, match="would remove 2"):
        project.index(dagster=False, text_column="fix")
