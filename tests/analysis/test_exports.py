import csv
import json
import re
from collections import Counter

import igraph
import polars as pl
import pytest

from graphrag_assets.analysis.export.microsoft import _with_unique_titles
from tests.analysis.graphs import AWKWARD, COLLECTIONS
from tests.ingest.test_binary_formats import pdf


def export(project, kind, folder, collection="default"):
    result = project.cli("export", kind, "--out", folder / kind, "--collection", collection)
    assert result.returncode == 0, result.stderr
    return folder / kind


def test_igraph_reads_back_the_same_graph(examples, tmp_path):
    graph = igraph.Graph.Read_GraphML(str(export(examples, "graphml", tmp_path)))
    assert graph.is_directed()
    assert sorted((v["id"], v["label"], v["description"], v.degree()) for v in graph.vs) == examples.rows(
        "SELECT id, title, description, degree FROM entities ORDER BY id"
    )
    assert sorted(
        (graph.vs[e.source]["id"], graph.vs[e.target]["id"], e["weight"], e["type"]) for e in graph.es
    ) == examples.rows("SELECT source_id, target_id, weight, type FROM relationships ORDER BY ALL")
    for level in (0, 1):
        assert {v["id"]: v[f"community_{level}"] for v in graph.vs if v.degree()} == dict(
            examples.rows("SELECT unnest(entity_ids), id FROM communities_at(?)", level)
        )


def test_graphml_keeps_awkward_names(known, tmp_path):
    graph = igraph.Graph.Read_GraphML(str(export(known, "graphml", tmp_path, "awkward")))
    assert sorted(graph.vs["label"]) == sorted(AWKWARD)
    assert all("A bell \ufffd and" in text for text in graph.vs["description"])


def loaded(folder):
    """Each file's rows, with the script's own `replace` calls applied to each field."""
    script, tables = (folder / "load.cypher").read_text("utf-8"), {}
    for name, body in re.findall(r"'file:///(\w+)\.csv' AS row\n(.*?) ROWS;", script, re.S):
        with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            reader = csv.DictReader(file)
            tables[name] = rows = list(reader)
            assert set(re.findall(r"row\.(\w+)", body)) == set(reader.fieldnames)
        for field, steps in re.findall(r"replace\(row\.(\w+)((?:, '[^']*', '[^']*'\))+)", body):
            for old, new in re.findall(r"'([^']*)', '([^']*)'", steps.replace("\\\\", "\\")):
                for row in rows:
                    row[field] = row[field].replace(old, new)
    assert {f"{name}.csv" for name in tables} == {file.name for file in folder.glob("*.csv")}
    return tables


def test_neo4j_gets_text_unchanged_whatever_it_makes_of_backslashes(known, tmp_path):
    folder = export(known, "neo4j", tmp_path, "awkward")
    tables = loaded(folder)
    assert sorted(row["name"] for row in tables["entities"]) == sorted(AWKWARD)
    assert {row["end"]: tables["chunks"][0]["text"] for row in tables["part_of"]} == COLLECTIONS["awkward"]
    assert not any(b"\\" in file.read_bytes() for file in folder.glob("*.csv"))
    assert not any(name in (folder / "load.cypher").read_text("utf-8") for name in AWKWARD)


def test_no_neo4j_cell_is_a_formula_in_a_spreadsheet(known, tmp_path):
    cells = set()
    for file in export(known, "neo4j", tmp_path, "awkward").glob("*.csv"):
        with file.open(encoding="utf-8", newline="") as opened:
            cells.update(*csv.reader(opened))
    assert any(cell.endswith("=1+1") for cell in cells) and any(cell.endswith("=cmd.txt") for cell in cells)
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


def test_every_export_takes_documents_with_headings_speakers_and_pages(project, tmp_path):
    turns = "".join(
        f"[00:0{n}] Ada Moss: Is it {n}?\n\n[00:0{n}] Bo Lind: Yes, I see {n}.\n\n" for n in range(4)
    )
    project.write(
        {"notes.md": '# Mill\n\nAda Moss met Bo Lind.\n\n## The "wheel"\n\nIt turns.', "talk.txt": turns}
    )
    (project.source / "scan.pdf").write_bytes(pdf("Ada Moss runs Orla Mill.", "Bo Lind buys the flour."))
    project.index(dagster=False)
    chunks = loaded(export(project, "neo4j", tmp_path))["chunks"]
    outlines = {row["id"]: json.loads(row["outline"] or "null") for row in chunks}
    assert outlines == dict(project.rows("SELECT id, outline FROM text_units"))
    changes = {
        value for outline in outlines.values() for change in outline or () for value in change.values()
    }
    assert changes >= {'Mill > The "wheel"', "Bo Lind", 2}
    assert "Bo Lind" in igraph.Graph.Read_GraphML(str(export(project, "graphml", tmp_path))).vs["label"]
    assert pl.read_parquet(export(project, "graphrag", tmp_path) / "text_units.parquet").height == len(chunks)
    assert project.cli("explore", "--out", tmp_path / "page.html").returncode == 0
    assert "Bo Lind" in project.cli("sql", "--csv", "SELECT outline FROM text_units").stdout


def test_every_neo4j_edge_and_vector_finds_its_nodes(written, tmp_path):
    folder = export(written, "neo4j", tmp_path)
    tables, script = loaded(folder), (folder / "load.cypher").read_text("utf-8")
    made = re.findall(r"(\w+)\.csv' AS row\nCALL \(row\) \{\n  MERGE \(x:(\w+)", script)
    nodes = {label: {row["id"] for row in tables[name]} for name, label in made}
    assert set(nodes) == {"__Document__", "__Chunk__", "__Entity__", "__Community__"}
    for name, body in re.findall(r"(\w+)\.csv(.*?) ROWS;", script, re.S):
        for label, field in re.findall(r"MATCH \(\w:(\w+) .*?row\.(\w+)", body):
            assert tables[name]
            assert {row[field] for row in tables[name]} <= nodes[label]
    assert [(len(tables["mentions"]), len(tables["entity_in_community"]))] == written.rows(
        "SELECT sum(frequency), count(*) FILTER (degree > 0) FROM entities"
    )
    row = tables["entity_embeddings"][0]
    [vector] = written.column("SELECT vector FROM embeddings WHERE id = ?", row["id"])
    assert [float(part) for part in row["embedding"].split("|")] == pytest.approx(vector)
    assert script.count(f"`vector.dimensions`: {len(vector)},") == 3


def test_microsofts_tables_refer_to_each_other_as_its_own_do(written, tmp_path):
    folder = export(written, "graphrag", tmp_path)
    tables = {file.stem: pl.read_parquet(file).to_dicts() for file in folder.glob("*.parquet")}
    entities = {row["title"]: row for row in tables["entities"]}
    ends = {row["id"]: (entities[row["source"]], entities[row["target"]]) for row in tables["relationships"]}
    assert all(
        row["combined_degree"] == sum(e["degree"] for e in ends[row["id"]]) for row in tables["relationships"]
    )
    assert set() < {row["subject_id"] for row in tables["covariates"]} <= set(entities)
    numbered = {row["community"]: row for row in tables["communities"]}
    assert len({row["title"] for row in numbered.values()}) == len(numbered)
    for number, row in numbered.items():
        assert row["parent"] == -1 if row["level"] == 0 else number in numbered[row["parent"]]["children"]
        inside = {key for key, pair in ends.items() if all(e["id"] in row["entity_ids"] for e in pair)}
        assert set(row["relationship_ids"]) == inside
    ours = dict(written.rows("SELECT community_id, full_content FROM community_reports"))
    assert {
        numbered[row["community"]]["id"]: row["full_content"] for row in tables["community_reports"]
    } == ours
    report = tables["community_reports"][0]
    assert json.loads(report["full_content_json"])["findings"] == report["findings"]
    mentioned = Counter(key for row in tables["text_units"] for key in row["entity_ids"])
    assert mentioned == {row["id"]: row["frequency"] for row in entities.values()}


def test_namesakes_stay_apart_in_microsofts_tables():
    entities = pl.DataFrame({"id": ["a", "b", "c"], "title": ["Scott", "Scott", "Fram"]})
    assert _with_unique_titles(entities)["title"].to_list() == ["Scott (a)", "Scott (b)", "Fram"]


def test_an_index_without_entities_exports(known, tmp_path):
    assert igraph.Graph.Read_GraphML(str(export(known, "graphml", tmp_path, "empty"))).vcount() == 0
    assert loaded(export(known, "neo4j", tmp_path, "empty"))["entities"] == []
    folder = export(known, "graphrag", tmp_path, "empty")
    assert pl.read_parquet(folder / "text_units.parquet")["entity_ids"].to_list() == [[]]
