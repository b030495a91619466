"""A ready graph's files to facts, and those to documents."""

import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.ingest.graphs.documents import graph_documents, with_facts
from graphrag_assets.ingest.graphs.reading import read_graph
from graphrag_assets.ingest.spill import NARROW, open_spill
from graphrag_assets.settings import Settings

GRAPHML = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n{}\n</graphml>'


def read(folder, name, text):
    (folder / name).write_text(text, "utf-8")
    return read_graph(folder / name, Settings())


def triples(graph):
    return graph.facts.drop_nulls("target").select("name", "type", "target").rows()


def documents_of(graph):
    with open_spill() as spill:
        imported = graph_documents(graph, NARROW.to_frame(), spill)
        return with_facts(spill.load(imported.documents), imported.facts, spill).sort("id").to_dicts()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.csv", "source,relation,target\nrye,feeds,007\n"),
        ("g.csv", "My graph\n\nObject;Predicate;Subject;Source\n007;feeds;rye;almanac\n"),
        ("g.csv", ":START_ID,:END_ID,:TYPE\nrye,007,feeds\n"),
        ("g.csv", "Source,Target,Type,Id,Label\nrye,007,Directed,1,feeds\n"),
        ("g.csv", "subject,source,target,type\nfarming,rye,007,feeds\n"),
        ("g.jsonl", '{"text": "Rye.", "start": 0, "end": 4, "triples": [["rye", "feeds", "007"]]}'),
        ("g.json", '{"nodes": [{"id": 1, "name": "rye"}], "links": [[1, "feeds", "007"]]}'),
        ("g.tsv", "head\trelation\ttail\nrye\tfeeds\t007\n"),
        ("g.jsonl", '{"from": "rye", "type": "feeds", "to": "007"}\n'),
        ("g.jsonl", '["rye", "feeds", "007"]\n'),
        ("g.jsonl", '{"id": 1, "triples": [{"head": "rye", "relation": "feeds", "tail": "007"}]}\n'),
        ("g.json", '{"nodes": [{"id": 1, "label": "rye"}], "links": [[1, "feeds", "007"]]}'),
        (
            "g.json",
            '{"nodes": [{"name": "007"}, {"name": "rye"}], "links": [{"source": 1, "r": "feeds", "to": 0}]}',
        ),
        ("g.jsonl", '["1", "feeds", "2"]\n{"id": 1, "name": "rye"}\n{"id": 2, "name": "007"}\n'),
        ("g.jsonl", '{"id": 1, "name": "rye"}\n{"id": 2, "name": "rye"}\n["rye", "feeds", "007"]\n'),
        ("g.csv", "id,name,source,relation,target\n1,rye,,,\n2,007,,,\n,,1,feeds,2\n"),
        ("g.csv", "_TYPE, _END, _START,name,_ID\n,,,rye,0\n,,,007,1\nfeeds,1,0,,\n"),
        ("g.csv", "_id,name,type,_start,_end,_type\n0,rye,crop,,,\n1,007,spy,,,\n,,,0,1,feeds\n"),
        ("g.json", '[\n["rye", "feeds", "007"]\n]'),
    ],
)
def test_a_triple_is_found_under_the_usual_names(tmp_path, name, text):
    graph = read(tmp_path, name, text)
    assert (triples(graph), graph.problems) == ([("rye", "feeds", "007")], [])


def test_numbers_are_names_if_their_columns_say_so(tmp_path):
    graph = read(tmp_path, "g.csv", "source_name,relation,target_name\n4711,replaces,4710\n")
    assert triples(graph) == [("4711", "replaces", "4710")]


def test_the_ids_of_one_record_among_several_hold_only_within_it(tmp_path):
    lines = [{"entities": [{"id": 1, "name": name}], "triples": [[1, "feeds", "geese"]]} for name in "ab"]
    graph = read(tmp_path, "g.jsonl", "\n".join(map(json.dumps, lines)))
    assert triples(graph) == [("a", "feeds", "geese"), ("b", "feeds", "geese")]


def test_a_neo4j_node_without_a_name_is_a_failure_and_so_are_its_edges(tmp_path):
    rows = ["0,:Person,Ada,,,,", "1,:Film,,Rye,,,", "2,:Order,,,,,", ",,,,0,1,MADE", ",,,,0,2,PLACED"]
    graph = read(tmp_path, "g.csv", "\n".join(["_id,_labels,name,title,_start,_end,_type", *rows]))
    assert triples(graph) == [("Ada", "MADE", "Rye")]
    assert [problem.line for problem in graph.problems] == [4, 6]


@pytest.mark.parametrize(
    ("nodes", "names"),
    [
        ({"n0": ("Jo", ""), "n1": ("Jo", "")}, ["Jo (n0)", "Jo (n1)"]),
        ({"1": ("Mercury", "Planet"), "2": ("mercury", "Metal")}, ["Mercury (planet)", "mercury (metal)"]),
        ({"a-1": ("Jo", ""), "a_1": ("Jo", ""), "b": ("Al", "")}, ["Jo (a-1)", "Jo (a_1, 2)", "Al"]),
        ({"smith": ("Jo", ""), "jones": ("Jo", "")}, ["Jo (smith)", "Jo (jones)"]),
    ],
)
def test_namesakes_get_their_type_or_else_their_id(tmp_path, nodes, names):
    body = "".join(
        f'<node id="{key}"><data key="name">{name}</data><data key="type">{kind}</data></node>'
        for key, (name, kind) in nodes.items()
    )
    assert (
        read(tmp_path, "g.graphml", GRAPHML.format(f"<graph>{body}</graph>")).facts["name"].to_list() == names
    )


def test_a_malformed_row_names_its_line_and_the_rest_is_read(tmp_path):
    rows = ["a,r,b,2", "a,r,,1", "a,r,c,heavy", "a,r,d,1,extra", "a,r,e,-1", '"a,r,f,1', "a,r,g,"]
    graph = read(tmp_path, "g.csv", "\n".join(["source,relation,target,weight", *rows]))
    assert graph.facts.select("target", "weight").rows() == [("b", 2), ("g", None)]
    assert [problem.item for problem in graph.problems] == [f"g.csv:{line}" for line in range(3, 8)]


def test_a_malformed_triple_does_not_take_its_passage_with_it(tmp_path):
    lines = ['{"id": "p", "triples": [["a", "r"], ["a", "r", "b"]]}', '{"id": "q", "trip', '["c", "r", "d"]']
    graph = read(tmp_path, "g.jsonl", "\n".join(lines))
    assert triples(graph) == [("a", "r", "b"), ("c", "r", "d")]
    assert [problem.line for problem in graph.problems] == [1, 2]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.csv", "rye,feeds,geese\n", "no source and target columns"),
        ("g.csv", "source,target\n", "holds no facts"),
        ("g.csv", ":START_ID,:END_ID,:TYPE\n0,1,FOUNDED\n", "join ids, such as '0'"),
        ("g.parquet", "not Parquet", "damaged"),
        ("g.graphml", "<graphml>\n<graph>", "Line 2: The XML is broken"),
        ("g.graphml", '<!DOCTYPE g [<!ENTITY a "b">]><graphml>&a;</graphml>', "declares an entity"),
        ("g.txt", "rye", "not a file of these types"),
    ],
)
def test_a_file_that_gives_nothing_is_refused_with_the_cause(tmp_path, name, text, cause):
    with pytest.raises(GraphRAGError, match=cause):
        read(tmp_path, name, text)


def test_graphml_nodes_are_named_by_their_labels_and_a_loose_edge_is_a_failure(tmp_path):
    body = """<key id="d0" for="node" attr.name="label"/><key id="d1" for="edge" attr.name="Edge Label"/>
    <key id="d2" for="edge" attr.name="weight"><default>3</default></key><graph>
    <edge source="n0" target="n1"><data key="d1">feeds</data></edge>
    <edge source="n0" target="n9"/>
    <node id="n0"><data key="d0">rye &amp; oats</data></node><node id="n1"><data key="d0">geese</data></node>
    </graph>"""
    graph = read(tmp_path, "g.graphml", GRAPHML.format(body))
    assert triples(graph) == [("rye & oats", "feeds", "geese")]
    assert graph.facts["weight"].max() == 3
    assert [problem.line for problem in graph.problems] == [5]


def test_a_graphml_label_that_nodes_share_is_their_type(tmp_path):
    nodes = "".join(f'<node id="{name}"><data key="label">Person</data></node>' for name in ("Ada", "Bo"))
    graph = read(tmp_path, "g.graphml", GRAPHML.format(f"<graph>{nodes}</graph>"))
    assert graph.facts.select("name", "type").rows() == [("Ada", "Person"), ("Bo", "Person")]


def test_microsofts_facts_cite_their_text_units_within_the_document(tmp_path):
    tables = {
        "documents": {"id": ["d"], "title": ["Mill"], "text": ["Ada mills rye. Bo buys from Ada."]},
        "text_units": {
            "id": ["u", "v"],
            "text": ["Ada mills rye.", "title: Mill.\nBo buys from Ada."],
            "document_id": ["d", "d"],
        },
        "entities": {"title": ["ADA"], "type": ["PERSON"], "text_unit_ids": [["u"]]},
        "relationships": {
            "source": ["BO"],
            "target": ["ADA"],
            "weight": [8.0],
            "text_unit_ids": [["u", "v"]],
        },
    }
    for name, columns in tables.items():
        pl.DataFrame(columns).write_parquet(tmp_path / f"{name}.parquet")
    [document] = documents_of(read_graph(tmp_path, Settings()))
    passages = json.loads(document["facts"])
    cited = [document["text"][passage["start_char"] : passage["end_char"]] for passage in passages]
    assert cited == ["Ada mills rye.", "Bo buys from Ada."]
    assert [passage["facts"][-1]["weight"] for passage in passages] == [4, 4]
    assert documents_of(read_graph(tmp_path / "entities.parquet", Settings())) == [document]


NAMES = st.text('ab é😀"', min_size=1, max_size=3).map(lambda name: " ".join(name.split())).filter(bool)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(rows=st.lists(st.tuples(NAMES, st.just("feeds"), NAMES), min_size=1, max_size=8))
def test_each_row_is_cited_at_its_own_line_whatever_the_order(tmp_path_factory, rows):
    forwards, backwards = (
        documents_of(read(tmp_path_factory.mktemp("graph"), "g.jsonl", "\n".join(map(json.dumps, order))))
        for order in (rows, rows[::-1])
    )
    cited = [
        (fact["name"], fact["target"], document["text"][passage["start_char"] : passage["end_char"]])
        for document in forwards
        for passage in json.loads(document["facts"])
        for fact in passage["facts"]
        if "target" in fact
    ]
    assert sorted(cited) == sorted(
        (source, target, f"{source} feeds {target}.") for source, _, target in rows
    )
    assert forwards == backwards
