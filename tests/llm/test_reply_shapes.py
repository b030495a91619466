"""Replies in another shape than was asked for: what is valid is kept, and the rest is accounted for."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.graph.extraction.claims import FoundClaims
from graphrag_assets.graph.extraction.model_mentions import EXTRACT, Extraction
from graphrag_assets.graph.merging.descriptions import Summaries
from graphrag_assets.graph.reports.writing import WrittenReport
from graphrag_assets.graph.resolution.judging import Verdicts
from graphrag_assets.llm.errors import Unreadable
from graphrag_assets.llm.replies.parsing import parse_reply
from graphrag_assets.query.methods.drift_search import Step
from graphrag_assets.query.methods.global_search import Notes
from tests.fake_openai import Reply
from tests.fake_replies import claims

TEXT = "In 1910, Tessa Marlow built Orla Mill beside Tarn Bridge."
TESSA, MILL = (
    {"name": name, "type": kind, "description": TEXT}
    for name, kind in (("Tessa Marlow", "person"), ("Orla Mill", "place"))
)
BUILT = {"source": "Tessa Marlow", "target": "Orla Mill", "type": "built", "description": TEXT, "strength": 7}
GOOD = {"entities": [TESSA, MILL], "relationships": [BUILT]}
WHOLE, EMPTY = json.dumps(GOOD), '{"entities":[],"relationships":[]}'
DRAFT = '{"entities":[{"name":"Tarn Bridge"}]}'
REPORT = {"title": "The mill", "summary": TEXT, "rating": 7, "findings": []}


def as_json(*values, between="\n"):
    return between.join(map(json.dumps, values))


def replying(server, **by_task):
    server.intercept = lambda call: Reply(by_task[call.task]) if call.task in by_task else None


OTHER_SHAPES = [
    as_json({"entities": [TESSA, MILL], "relations": [BUILT]}),
    as_json({"entities": [TESSA, MILL]}, {"relationships": [BUILT]}),
    f"{WHOLE}\nHad it named nothing, I would give {EMPTY}",
    as_json({"result": {"graph": GOOD}}),
    as_json([TESSA, MILL, BUILT]),
    f"<thinking>Say {DRAFT} or {{ 'x</thinking>\n<reasoning>{DRAFT}</reasoning>{WHOLE}",
    as_json({"nodes": [TESSA, MILL], "edges": [BUILT]}),
    as_json({"Entitäten": [TESSA, MILL], "Beziehungen": [BUILT]}),
    as_json({"Entities": [TESSA, MILL], "relationships": [], "links": [BUILT]}),
    as_json(
        GOOD | {"relationships": [], "entities": [TESSA]}, {"entities": [MILL], "relationships": [BUILT]}
    ),
    as_json({"entities": {"Tessa Marlow": TESSA, "Orla Mill": MILL}, "relationships": BUILT}),
    as_json([GOOD]),
    as_json([{"entities": [TESSA, MILL]}, {"relationships": [BUILT]}]),
    as_json({"name": "extract", "arguments": WHOLE}),
    as_json(WHOLE),
    as_json(TESSA, MILL, BUILT),
    "Entities: " + as_json([TESSA, MILL], [BUILT], between="\nRelationships [1]: "),
    WHOLE.replace('"name"', '"entity_name"')
    .replace('"source"', '"from"')
    .replace('"target"', '"targetEntity"'),
    WHOLE.replace('], "relationships"', ']}, "relationships"') + " ",
    WHOLE[:-1] + ', "entities": []}',
    WHOLE.replace('"strength": 7', '"strength": "7/10"').replace('"person"', '["person"]'),
    WHOLE.replace('"', "'"),
    f"{EMPTY} is the format. {WHOLE}",
    f"{WHOLE} <reasoning>I left out {DRAFT}.</reasoning>",
    f"{WHOLE}\n{WHOLE}",
    WHOLE + ' The format was {"entities":[…],"relationships":[...]}',
    as_json(GOOD | {"metadata": {"title": "Tarn Bridge"}}),
]


def test_a_reply_in_another_shape_is_read_whole_from_one_call(project, server):
    replying(server, extract=as_json([TESSA, MILL, BUILT]))
    project.write({"a.txt": TEXT}).ask_model(gleanings=0)
    assert project.rows("SELECT title, type FROM entities ORDER BY 1") == [
        ("Orla Mill", "place"),
        ("Tessa Marlow", "person"),
    ]
    assert project.rows("SELECT source, type, target FROM relationships") == [
        ("Tessa Marlow", "built", "Orla Mill")
    ]
    assert len(server.asked("extract")) == 1
    assert project.rows("FROM discards") == project.rows("FROM failures") == []


@pytest.mark.parametrize("content", OTHER_SHAPES)
def test_other_shapes_give_the_same_extraction(content):
    assert parse_reply(content, Extraction) == Extraction.model_validate(GOOD)


def test_bad_parts_are_discards_that_cost_no_call_and_outlive_the_run(project, server):
    def sloppy(call):
        if call.task == "extract" and TEXT in call.prompt:
            typed = TESSA | {"type": ["person", "miller"]}
            relationships = [{"source": "Tarn Bridge"}, BUILT, BUILT | {"target": "Tarn Bridge"}]
            return Reply({"entities": [typed, MILL], "relationships": relationships})
        if call.task == "extract":
            return Reply({"entities": [{"name": "Vexford"}], "relationships": None})
        if call.task == "claims" and TEXT in call.prompt:
            return Reply([*claims(call.prompt)["claims"], {"quote": "beside Tarn Bridge"}])
        return Reply(REPORT | {"rating": "7/10", "findings": [TEXT, 3]}) if call.task == "report" else None

    server.intercept = sloppy
    for files in ({"a.txt": TEXT}, {"b.txt": "They left Vexford."}):
        project.write(files).ask_model(gleanings=0, claims=True)
        assert project.rows("SELECT type FROM relationships") == [("built",)] * 2
        assert project.column("SELECT type FROM entities WHERE title = 'Tessa Marlow'") == ["person"]
        assert project.column("SELECT source_text FROM claims") == [TEXT]
        assert project.rows("SELECT rating, findings[1].summary FROM community_reports") == [(7, TEXT)]
        [community] = project.column("SELECT community_id FROM community_reports")
        assert project.rows("SELECT stage, document_id, item FROM discards ORDER BY ALL") == [
            ("claims", "a.txt", '{"quote": "beside Tarn Bridge"}'),
            ("community_reports", None, f"{community}: 3"),
            ("mentions", "a.txt", '["miller"]'),
            ("mentions", "a.txt", '{"source": "Tarn Bridge"}'),
        ]
    assert "Vexford" in project.column("SELECT title FROM entities")
    assert [len(server.asked(task)) for task in ("extract", "claims", "report")] == [2, 2, 1]


@pytest.mark.parametrize(
    "value",
    [
        {},
        {"error": "overloaded"},
        {"text": "I cannot help."},
        ["I cannot help."],
        {"entities": "I could not read the text", "relationships": [["a", "b"], ["b", "c"]]},
        {"entities": [{"nom": "Orla Mill"}]},
        {"entities": [TESSA], "relationships": [{"von": "a", "nach": "b"}] * 2},
        {"entities": [TESSA], "Beziehungen": [{"von": "a", "nach": "b"}] * 2},
        {"entities": [TESSA], "triples": [["a", "built", "b"]] * 2},
        {"entities": [], "Dinge": [{"nom": "Orla Mill"}]},
        EXTRACT.schema,
    ],
)
def test_what_cannot_be_read_does_not_pass_for_nothing(value):
    with pytest.raises(Unreadable):
        parse_reply(json.dumps(value), Extraction)


def test_a_revised_reply_replaces_its_draft_and_says_what_went():
    read = parse_reply(as_json(GOOD, {"entities": [MILL]}, between=" No, rather: "), Extraction)
    assert [entity.name for entity in read.entities] == ["Orla Mill"]
    assert ["Tessa Marlow" in item for item, _ in read.skipped] == [True]


@pytest.mark.parametrize(
    ("kind", "good"),
    [
        (FoundClaims, {"claims": [{"subject": "Orla Mill", "quote": TEXT}]}),
        (Summaries, {"results": [{"id": 1, "description": TEXT}]}),
        (Verdicts, {"results": [{"id": 1, "groups": [[1, 2]]}, {"id": 2, "groups": []}]}),
        (WrittenReport, REPORT | {"findings": [{"summary": "Built", "explanation": TEXT, "records": [1]}]}),
        (Notes, {"points": [{"text": TEXT, "records": [1], "score": 80}]}),
        (Step, {"answer": [{"text": TEXT, "records": [1]}], "score": 80, "follow_ups": ["Why?"]}),
    ],
)
def test_every_task_is_read_the_same_way(kind, good):
    blank = {key: type(value)() for key, value in good.items()}
    shouted = {key.upper(): value for key, value in good.items()}
    for content in (as_json({"reply": good}), as_json(good, blank), as_json([good]), as_json(shouted)):
        assert parse_reply(content, kind) == kind.model_validate(good)


def test_what_is_skipped_is_neither_asked_of_the_model_nor_needed_in_the_cache():
    assert list(EXTRACT.schema["properties"]) == ["entities", "relationships", "aliases"]
    assert Extraction.model_validate_json(WHOLE).skipped == []


def test_unescaped_latex_is_intact_beside_real_escapes(project, server):
    latex = r"Its flow is \theta \times \rho \nu."
    found = {"entities": [TESSA, MILL], "relationships": [BUILT, BUILT | {"target": "Tarn Bridge"}]}
    content = json.dumps(found).replace(TEXT, latex)
    report = json.dumps(REPORT).replace(TEXT, rf"{latex}\nnext:\tthe \alpha\n\nto come")
    replying(server, extract=content, report=report)
    project.write({"a.txt": TEXT}).ask_model(gleanings=0)
    assert project.column("SELECT description FROM relationships") == [latex] * 2
    assert project.column("SELECT summary FROM community_reports") == [
        f"{latex}\nnext:\tthe \\alpha\n\nto come"
    ]


LATEX = r"\theta \times \rho \nu \nabla \text{x} \frac{a}{b} \beta \alpha \right) \tau_1"
LATEX += r" \underline{x} C:\temp\new docs\data\new"
PIECES = [(command, command) for command in LATEX.split()] + [
    (json.dumps(text)[1:-1], text)
    for text in ("a\nnew line", "a\tthe tab", "é", '"so"', "\\rho", "x\r\ny", "7")
]


@given(st.lists(st.sampled_from(PIECES), min_size=1))
def test_any_mix_of_latex_and_escapes_is_read_as_meant(pieces):
    written, meant = (" ".join(side) for side in zip(*pieces, strict=True))
    assert parse_reply(WHOLE.replace(TEXT, written), Extraction).entities[0].description == meant


KEYS = st.sampled_from([*GOOD, *BUILT, *REPORT, "name", "results", "id", "groups", "points", "skipped", "x"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@given(st.lists(JSON, min_size=1, max_size=2))
def test_any_json_is_unreadable_or_comes_back_from_the_cache_as_it_was_read(values):
    for kind in (Extraction, WrittenReport, Verdicts, Summaries, Notes):
        try:
            read = parse_reply(as_json(*values), kind)
        except Unreadable:
            continue
        assert kind.model_validate_json(read.model_dump_json()) == read


@given(st.lists(JSON, max_size=4), st.integers(0, 4))
def test_each_item_is_kept_or_skipped_and_none_harms_another(others, at):
    read = parse_reply(as_json(GOOD | {"relationships": [*others[:at], BUILT, *others[at:]]}), Extraction)
    assert BUILT in [relationship.model_dump(exclude={"sentences"}) for relationship in read.relationships]
    assert len(read.entities) == 2
    assert len(read.relationships) + len(read.skipped) >= len(others) + 1


def test_replies_that_name_only_placeholders_are_refused_as_an_empty_graph(project, server):
    nameless = [{"name": name} for name in ("", "Unknown", "N/A")]
    replying(server, extract={"entities": nameless, "relationships": [{"source": "", "target": "Unknown"}]})
    files = {"a.txt": f"{TEXT} The cost is unknown. Unknown men paid.", "b.txt": "Він повернувся до Києва."}
    with pytest.raises(GraphRAGError, match="graph is empty"):
        project.write(files).ask_model(gleanings=0)
    assert project.store.published("default") is None


def test_a_looped_name_is_discarded(project, server):
    loops = [{"name": "Orla Mill " * times} for times in (300, 5)]
    replying(server, extract={"entities": [TESSA, *loops]})
    project.write({"a.txt": TEXT}).ask_model(gleanings=0)
    assert project.column("SELECT title FROM entities") == ["Tessa Marlow"]
    assert [len(item) <= 300 for item in project.column("SELECT item FROM discards")] == [True, True]


def test_short_names_are_kept_where_the_text_has_their_full_form_or_plural(project, server):
    text = "The United Nations told us: the United States has DVDs on artificial intelligence, and Unknown."
    short = ["AI", "DVD", "UN", "US", "Unknown"]
    replying(server, extract={"entities": [{"name": name} for name in [*short, "EU"]]})
    project.write({"a.txt": text}).ask_model(gleanings=0)
    assert project.column("SELECT title FROM entities ORDER BY 1") == short
    assert project.column("SELECT item FROM discards") == ["EU"]
