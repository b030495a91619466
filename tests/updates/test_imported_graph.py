"""A ready graph through the whole pipeline."""

from unittest.mock import patch

from graphrag_assets import Index
from graphrag_assets.analysis.export.graphml import graphml
from graphrag_assets.assets.automation.watching import _fingerprint
from graphrag_assets.ingest.graphs.reading import read_graph
from graphrag_assets.settings import Settings

HEADER = "source,relation,target,weight,document_id\n"
ROWS = [
    "aspirin,treats,headache,2.5,",
    "Aspirin,INTERACTS_WITH,warfarin,,",
    "Ada Moss,prescribes,aspirin,,",
    "Ada Moss,works at,Moss,,",
    "Winter,worsens,headache,,",
    "Bo Lind,founded,Orla Mill,,mill",
]
FILLER = "In winter the wheel stands still, as in every winter. " * 8


def test_a_graph_joins_the_documents_and_its_edits_are_followed(project, server):
    project.write(
        {
            "mill.txt": f"{FILLER}\n\nBo Lind founded Orla Mill with Tove Dahl.",
            "clinic.txt": "Ada Moss met Eva Strand in Lillevik.",
            "graph.csv": HEADER + "\n".join([*ROWS, "broken,row"]),
        }
    )
    local = {"model": "", "chunk_size": 60}
    snapshot = project.ask_model(graph=project.source / "graph.csv", **local)

    assert project.column("SELECT item FROM failures") == ["graph.csv:8"]
    titles = set(project.column("SELECT lower(title) FROM entities"))
    assert titles >= {"aspirin", "headache", "winter", "moss", "eva strand"}
    assert "tove dahl" not in titles
    assert project.rows("SELECT frequency FROM entities WHERE title = 'Ada Moss'") == [(2,)]
    assert project.column("SELECT weight FROM relationships WHERE type = 'treats'") == [2.5]
    [(document, text)] = project.rows(
        "SELECT u.document_id, u.text FROM relationship_mentions m JOIN text_units u ON u.id = text_unit_id "
        "WHERE type = 'founded'"
    )
    assert document == "mill.txt"
    assert "Bo Lind founded" in text
    assert "warfarin" in Index.open(project.store.root).retrieve("What interacts with aspirin?")[0].text

    (exported := project.folder / "export.graphml").write_text("".join(graphml(snapshot)), "utf-8")
    edges = read_graph(exported, Settings()).facts.drop_nulls("target").select("name", "type", "target")
    assert sorted(edges.rows()) == sorted(project.rows("SELECT source, type, target FROM relationships"))

    with patch("graphrag_assets.ingest.graphs.importing.read_graph", side_effect=AssertionError):
        project.ask_model(**local)
    assert project.build.outputs["documents"].digest == snapshot.manifest.outputs["documents"].digest
    assert project.column("SELECT item FROM failures") == ["graph.csv:8"]

    project.write({"graph.csv": HEADER + "\n".join([*ROWS[1:5], "Bo Lind,sold,Orla Mill,,mill"])})
    project.ask_model(**local)
    counts = project.build.outputs["documents"].notes["documents"]
    assert counts == {"added": 0, "changed": 1, "removed": 1, "unchanged": 4}
    assert set(project.column("SELECT type FROM relationships")) & {"treats", "founded", "sold"} == {"sold"}


def test_a_graph_alone_gets_reports_and_no_model_extracts_from_it(project, server):
    project.write({"graph.csv": HEADER + "\n".join(ROWS)})
    project.ask_model(source=None, graph=project.source / "graph.csv")
    paid = set(project.column("SELECT stage FROM usage"))
    assert "community_reports" in paid
    assert "mentions" not in paid


def test_the_sensor_sees_an_edit_to_the_graph(project):
    settings = Settings(graph=project.write({"graph.csv": HEADER}).source / "graph.csv")
    before = _fingerprint(settings, project.store)
    project.write({"graph.csv": HEADER + ROWS[0]})
    assert _fingerprint(settings, project.store) != before
