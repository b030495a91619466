"""A ready graph through the whole pipeline."""

import json
import re
import zipfile
from pathlib import Path
from unittest.mock import patch

import pytest

from graphrag_assets import Index, UsageError
from graphrag_assets.analysis.export.graphml import graphml
from graphrag_assets.assets.automation.triggers import _fingerprint
from graphrag_assets.ingest.graphs.reading import read_graph
from graphrag_assets.settings import Settings
from tests.fake_openai import Reply
from tests.fake_replies import jobs, tagged
from tests.stories import MILL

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
    assert titles >= {"aspirin", "headache", "winter", "moss", "eva strand", "tove dahl"}
    assert project.rows("SELECT frequency FROM entities WHERE title = 'Ada Moss'") == [(2,)]
    assert project.column("SELECT weight FROM relationships WHERE type = 'treats'") == [2.5]
    [(document, text)] = project.rows(
        "SELECT u.document_id, u.text FROM mentions m JOIN text_units u ON u.id = text_unit_id "
        "WHERE type = 'founded' AND is_imported"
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
    assert set(project.column("SELECT type FROM mentions WHERE is_imported")) & {"treats", "founded"} == set()
    assert "sold" in project.column("SELECT unnest(types) FROM relationships")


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


TITLES = "SELECT title FROM entities WHERE collection = ? ORDER BY ALL"
EDGES = "SELECT source, type, target FROM relationships WHERE collection = ? ORDER BY ALL"
CITING = HEADER + "Orla Mill,grinds,rye,,mill.txt\n"
NODES = {"n0": "John Smith", "n1": "John Smith", "n2": "Acme", "n3": "Acme Inc."}
LINKS = [("n0", "founded", "n2"), ("n1", "sued", "n3"), ("n0", "met", "n1")]
NAMESAKES = {
    "g.graphml": "<graphml><graph>"
    + "".join(f'<node id="{key}"><data key="name">{name}</data></node>' for key, name in NODES.items())
    + "".join(f'<edge source="{a}" target="{b}"><data key="type">{r}</data></edge>' for a, r, b in LINKS)
    + "</graph></graphml>",
    "g.json": json.dumps(
        {"nodes": [{"id": key, "name": name} for key, name in NODES.items()], "links": LINKS}
    ),
}
APART = [
    ("John Smith (n0)", "founded", "Acme"),
    ("John Smith (n0)", "met", "John Smith (n1)"),
    ("John Smith (n1)", "sued", "Acme Inc."),
]
NEO4J = """"_id","_labels","name","_start","_end","_type"
"0",":Person","Ada Moss",,,
"1",":Company","Orla Mill",,,
,,,"0","1","FOUNDED"
"""


def test_a_fact_adds_to_what_a_model_extracted_from_the_document_that_it_cites(project, server):
    project.write({"mill.txt": MILL["mill.txt"]}).ask_model()
    titles, asked = project.column(TITLES, "default"), len(server.asked("extract"))
    project.write({"graph.csv": CITING}).ask_model(graph=project.source / "graph.csv")
    assert "Tessa Marlow" in titles and project.column(TITLES, "default") == [*titles, "rye"]
    assert len(server.asked("extract")) == asked


@pytest.mark.parametrize("name", NAMESAKES)
def test_nodes_with_distinct_ids_stay_distinct_though_the_model_would_merge_them(project, server, name):
    def merge_all(call):
        if call.task == "resolve":
            found = [(job, re.findall(r"^(\d+)\.", text, re.M)) for job, text in jobs(call.prompt)]
            return Reply({"results": [{"id": job, "groups": [list(map(int, own))]} for job, own in found]})
        return None

    server.intercept = merge_all
    project.write(NAMESAKES).ask_model(source=None, graph=project.source / name)
    assert project.rows(EDGES, "default") == APART


def test_a_neo4j_export_is_read_by_its_names(project, server):
    project.write({"export.csv": NEO4J}).ask_model(source=None, graph=project.source / "export.csv", model="")
    assert project.rows(EDGES, "default") == [("Ada Moss", "FOUNDED", "Orla Mill")]
    assert project.column("SELECT type FROM entities ORDER BY title") == ["person", "company"]
    assert project.column("SELECT item FROM failures") == []


@pytest.fixture
def upgraded(project, server):
    """Indexes a collection that commit 4253ba3 built with the stand-in, from the inputs above.

    `citing` has MILL and CITING, `namesakes` the GraphML file, and `neo4j` NEO4J.
    """
    with zipfile.ZipFile(Path(__file__).with_name("imported-graphs.zip")) as archive:
        archive.extractall(project.folder)
    project.write(MILL)
    graphs = {"citing": ("g.csv", CITING), "neo4j": ("export.csv", NEO4J)}
    graphs["namesakes"] = "g.graphml", NAMESAKES["g.graphml"]
    for name, text in graphs.values():
        (project.folder / name).write_text(text)

    def index(collection, **settings):
        paths = {"source": project.source if collection == "citing" else ""}
        paths["graph"] = project.folder / graphs[collection][0]
        project.index(collection, dagster=False, model="stand-in", base_url=server.url, **paths, **settings)
        return " ".join(project.build.outputs["documents"].warnings)

    return index


def test_an_upgrade_extracts_a_cited_document_only_once_it_changes(project, upgraded, server):
    assert "--refresh extracts them" in upgraded("citing")
    assert not server.calls
    project.write({"ferry.txt": "The ferry of Ness Harbour sank."})
    upgraded("citing")
    assert ["Ness Harbour" in call.prompt for call in server.asked("extract")] == [True]
    project.write({"mill.txt": MILL["mill.txt"] + " It was sold to Ines Varga."})
    assert not upgraded("citing")
    assert set(project.column(TITLES, "citing")) >= {"Ines Varga", "rye"}


def test_a_refresh_extracts_a_cited_document(upgraded, server):
    assert not upgraded("citing", refresh=True)
    assert any(MILL["mill.txt"] == tagged(call.prompt, "text") for call in server.asked("extract"))


def test_an_upgrade_parts_namesakes_only_once_the_graph_changes(project, upgraded, server):
    assert all("'John Smith', stay one entity" in upgraded("namesakes") for _ in range(2))
    assert not server.calls
    (project.folder / "g.graphml").write_text(NAMESAKES["g.graphml"] + "\n")
    assert not upgraded("namesakes", allow_removals=True)
    assert set(project.column(TITLES, "namesakes")) >= {"John Smith (n0)", "John Smith (n1)"}


def test_an_upgrade_does_not_pay_unasked_to_replace_ids_with_names(project, upgraded, server):
    with pytest.raises(UsageError, match=r"'0' for 'Ada Moss'.*--refresh and --allow-removals"):
        upgraded("neo4j")
    assert not server.calls
    upgraded("neo4j", refresh=True, allow_removals=True)
    assert project.column(TITLES, "neo4j") == ["Ada Moss", "Orla Mill"]
