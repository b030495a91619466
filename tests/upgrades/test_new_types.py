"""Types of file that an earlier release skipped, in a collection where reading them costs money."""

import pytest

from graphrag_assets.ingest import formats
from tests.stories import MILL

DOCUMENTS = "SELECT id FROM documents WHERE id LIKE '%.text' ORDER BY id"


@pytest.fixture
def skipping(project, server, monkeypatch):
    """Builds as a release that cannot read `.text` would."""

    def build(index):
        project.write(MILL | {"notes/a.text": "Ida Vik met Bo Lind.", "b.text": "Bo Lind left Tenby."})
        with monkeypatch.context() as patch:
            patch.delitem(formats.FORMATS, ".text")
            index()
        server.calls.clear()

    return build


def test_a_paid_collection_lists_them_until_a_refresh(project, server, skipping):
    skipping(project.ask_model)
    for _ in range(2):
        [warning] = [line for line in project.ask_model().manifest.warnings if "b.text" in line]
        assert "--refresh" in warning and "notes/a.text" in warning
        assert server.calls == [] and project.column(DOCUMENTS) == []
    assert project.column("SELECT item FROM discards WHERE stage = 'documents' ORDER BY 1") == [
        "b.text",
        "notes/a.text",
    ]
    project.ask_model(refresh=True)
    project.write({"c.text": "Cleo Dahl runs the mill."}).ask_model()
    assert project.column(DOCUMENTS) == ["b.text", "c.text", "notes/a.text"]


def test_include_takes_in_what_it_names_and_a_folder_names_none(project, server, skipping):
    skipping(project.ask_model)
    project.ask_model(include=["*.txt", "notes", "b.text"])
    assert project.column(DOCUMENTS) == ["b.text"]
    project.ask_model(include="")
    assert project.column(DOCUMENTS) == ["b.text"]


def test_a_collection_that_costs_nothing_takes_them_at_once(project, skipping):
    skipping(lambda: project.index(dagster=False))
    project.index(dagster=False)
    assert project.column(DOCUMENTS) == ["b.text", "notes/a.text"]


def test_naming_a_text_extension_is_the_users_word(project, server):
    project.write(MILL | {"run.LOG": "Ida Vik restarted the mill."}).ask_model()
    project.ask_model(text_extensions="*.log")
    assert project.column("SELECT text FROM documents WHERE id = 'run.LOG'") == [
        "Ida Vik restarted the mill."
    ]
