from tests.project import Project
from tests.stories import MILL
from tests.upgrades.conftest import released  # noqa: F401 - a fixture

OVERRIDES = """
drop = ["Tessa Marlow"]
drop_relationships = [["Orla Mill", "Tarn Bridge"]]
rename = { Vexford = "Old Vexford" }
retype = { "Dunmere Guild" = "union" }

[[glossary]]
term = "Toll"
type = "fee"
description = "What a carter pays."
"""
LOOSE_CLAIMS = """SELECT count(*) FROM claims
    WHERE subject_id NOT IN (SELECT id FROM entities) OR object_id NOT IN (SELECT id FROM entities)"""


def tasks(server):
    return {call.task for call in server.calls} - {"embed"}


def test_an_edit_costs_no_extraction_and_an_update_equals_a_fresh_build(project, server):
    (path := project.folder / "names.toml").write_text("")
    project.write(MILL | {"left.txt": "In 1911, Tessa Marlow left."}).ask_model(claims=True, overrides=path)
    claims = project.column("SELECT count(*) FROM claims")
    server.calls.clear()
    path.write_text(OVERRIDES)
    assert project.ask_model().manifest.warnings == []
    assert tasks(server) <= {"summarise", "report"}
    assert project.rows("SELECT type, description FROM entities WHERE title = 'Toll'") == [
        ("fee", "What a carter pays.")
    ]
    assert project.column("SELECT count(*) FROM claims") < claims and project.column(LOOSE_CLAIMS) == [0]

    project.write({"more.txt": "In 1921, Tessa Marlow paid a TOLL to Edda Ferrow."}).ask_model()
    fresh = Project(project.folder / "fresh")
    fresh.ask_model(source=project.source, claims=True, overrides=path)
    tables = ("entities", "relationships", "claims", "entity_aliases", "discards")
    assert project.graph(tables) == fresh.graph(tables)
    assert project.column("SELECT title FROM entities WHERE title IN ('Tessa Marlow', 'Toll')") == ["Toll"]


def test_an_earlier_releases_rows_are_corrected_without_being_extracted_again(released, server):  # noqa: F811
    entries = OVERRIDES.replace("Tessa Marlow", "Barholtavros") + 'aliases = ["Duncorfeltav"]'
    (path := released.folder / "names.toml").write_text(entries)
    released.index(dagster=False, overrides=path)
    assert tasks(server) <= {"summarise", "report"}
    assert released.column(LOOSE_CLAIMS) == [0]
    assert released.column("SELECT count(*) > 0 FROM discards WHERE stage = 'claims'") == [True]
    subjects = released.column("SELECT title FROM claims JOIN entities e ON e.id = subject_id")
    assert "Toll" in subjects and "Barholtavros" not in subjects

    path.write_text('retype = { "Ilse Brandt" = "pilot" }\nglossary = [{ term = "Toll" }]')
    released.index(dagster=False)
    assert tasks(server) <= {"summarise", "report"} and released.tables_with("What a carter pays") == []
    assert released.column("SELECT aliases FROM entities WHERE type = 'pilot'") == [["Ilse Brand"]]
    assert released.tables_with("listed under drop") == []
