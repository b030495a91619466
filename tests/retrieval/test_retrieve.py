import asyncio
import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphrag_assets import GraphRAGError, Index, UsageError
from graphrag_assets.embeddings.local import MINILM
from graphrag_assets.retrieval.reader import Reader
from tests.fake_openai import error
from tests.project import MODEL, Project
from tests.query.answers import METHODS, QUESTION, assert_cited, chats

TOWNS = ["Brindle", "Calder", "Dunmore", "Eskdale", "Fenwick", "Garrow", "Hartley", "Ilford"]
DIRECTORS = [
    "Anna Reeve",
    "Boris Kalm",
    "Cora Lindt",
    "Dario Fenn",
    "Elke Voss",
    "Farid Oum",
    "Gina Pratt",
    "Hugo Sand",
]
FILMS = [
    "Silent Orchard",
    "Paper Moons",
    "Winter Ferry",
    "Glass Harbour",
    "Thistle Meadow",
    "Salt Crown",
    "Iron Lullaby",
    "Blue Quarry",
]
CINEMA = [
    row
    for town, person, film in zip(TOWNS, DIRECTORS, FILMS, strict=True)
    for row in (
        {"id": film, "title": film, "text": f"{film} is a drama film that was directed by {person}."},
        {"id": person, "title": person, "text": f"{person} was a potter and poet, born in {town}."},
    )
]
MILLS = [
    {"id": "a", "text": "The mill at Orla grinds oats.", "year": 1910, "tags": ["oats", "water"]},
    {"id": "b", "text": "The mill at Tarn grinds rye.", "year": 1921, "tags": ["rye", "water"]},
    {"id": "c", "text": "The choir at Orla sings on Sundays.", "year": 1921, "tags": []},
]


def ids(passages):
    return [passage.document_id for passage in passages]


@pytest.mark.parametrize("titled", [True, False])
def test_the_walk_reaches_a_passage_that_the_question_does_not_name(build, titled):
    index = build([row if titled else {"id": row["id"], "text": row["text"]} for row in CINEMA])
    for film, person in zip(FILMS, DIRECTORS, strict=True):
        question = f"Where was the director of the film {film} born?"
        first, second = index.retrieve(question, k=2)
        assert (first.document_id, second.document_id) == (film, person)
        assert second.via == (film, person)
        assert ids(index.retrieve(question.lower(), k=2)) == [film, person]
        assert person in ids(index.ask(question).citations)


def test_a_step_needs_a_link_and_not_only_the_missing_word(build):
    rows = [
        {"id": "wife", "title": "Ada Thorne", "text": "Ada Thorne was a potter who wed Colm Brack."},
        {"id": "spouse", "title": "Colm Brack", "text": "Colm Brack sailed barges out of Dunmore."},
        {"id": "play", "title": "Her Husband", "text": "Her Husband is a comedy about a husband."},
    ]
    assert ids(build(CINEMA + rows).retrieve("Who was Ada Thorne's husband?", k=2)) == ["wife", "spouse"]


def test_a_name_with_many_passages_does_not_crowd_out_another(build):
    rows = [{"id": f"orla{n}", "text": f"The old mill at Orla ground oats in {1900 + n}."} for n in range(12)]
    index = build([*rows, {"id": "tarn", "text": "A choir sings in Tarn, by the lake."}, *CINEMA])
    assert "tarn" in ids(index.retrieve("Did the old mill at Orla grind oats for Tarn?", k=2))


def test_passages_are_exact_distinct_and_in_order(local_index, examples):
    texts = dict(examples.rows("SELECT id, text FROM documents"))
    passages = local_index.retrieve(QUESTION, k=1000)
    assert sorted(p.text_unit_id for p in passages) == sorted(examples.column("SELECT id FROM text_units"))
    assert [p.score for p in passages] == sorted((p.score for p in passages), reverse=True)
    assert all(texts[p.document_id][p.start_char : p.end_char] == p.text for p in passages)
    assert local_index.retrieve(QUESTION, k=3) == passages[:3]


def test_word_scores_follow_the_bm25_formula(build, project):
    build([{"id": "a", "text": "oats oats rye"}, {"id": "b", "text": "rye"}])
    scores = Reader(project.store.snapshot("default")).unit_terms.scores(["oat"])
    assert sorted(scores) == pytest.approx([0, math.log(2) * 2 / (2 + 1.2 * (0.25 + 0.75 * 3 / 2))])


def test_other_scripts_are_found_by_their_words(build):
    index = build(
        [
            {"id": "tower", "text": "鑫淼灯塔守望着𠮷野河口。塔高三十米。"},
            {"id": "market", "text": "未庄的集市每逢初一开张，商人卖米和布。"},
            {"id": "sheep", "text": "Іван пас овець на полонині і грав на флоярі."},
            {"id": "river", "text": "Марічка втонула у Черемоші під час повені."},
            {"id": "cafe", "text": "Das Café Müller liegt an der Straße."},
        ]
    )
    for question, wanted in {
        "灯塔有多高？": "tower",
        "谁是商人？": "market",
        "商人在集市卖什么？": "market",
        "Що Іванові відомо про полонину?": "sheep",
        "Що сталося з Марічкою?": "river",
        "cafe muller strasse": "cafe",
    }.items():
        assert ids(index.retrieve(question, k=1)) == [wanted]
        assert index.ask(question).citations[0].document_id == wanted


def test_a_filter_keeps_to_matching_documents(build):
    index = build(MILLS)
    assert ids(index.retrieve("Which mill grinds oats?", where={"year": "1921"})) == ["b", "c"]
    assert ids(index.retrieve("mill", where={"year": [1910, 1921], "tags": "rye"})) == ["b"]
    assert index.retrieve("oats", k=1)[0].metadata == {"year": 1910, "tags": ["oats", "water"]}
    assert index.retrieve("mill", where={"year": 1800}) == []
    assert index.ask("mill", where={"year": 1800}).warnings == ["No document matches the filter."]
    with pytest.raises(UsageError, match=r"'yaer'.*tags, year"):
        index.retrieve("mill", where={"yaer": 1910})


def test_nothing_outside_a_filter_reaches_the_model(build, project, server):
    build(MILLS)
    Index.open(project.store.root, model="stand-in").ask("What is at Orla?", where={"year": 1921})
    [call] = chats(server)
    assert "choir" in call.prompt and "oats" not in call.prompt


def test_retrieve_calls_no_chat_model(index, server):
    assert index.retrieve(QUESTION)
    assert [call.task for call in server.calls] == ["embed"]


@pytest.mark.parametrize("question", ["", " \n", None])
def test_an_empty_question_is_refused(local_index, question):
    for call in (local_index.retrieve, local_index.ask):
        with pytest.raises(UsageError, match="question"):
            call(question)


@pytest.mark.parametrize("question", ["?", "the", "🐧", "a\udcff\x00b", "Scott " * 3000])
def test_any_text_can_be_searched_for(local_index, question):
    assert len(local_index.retrieve(question)) == 5
    for method in METHODS:
        assert local_index.ask(question, method).text


def test_a_missing_index_or_collection_is_named(examples, tmp_path):
    with pytest.raises(UsageError, match="no index at"):
        Index.open(tmp_path / "none")
    with pytest.raises(UsageError, match=r"'other'.*default"):
        Index.open(examples.store.root, collection="other")


def test_another_embedder_is_refused_however_it_is_asked_for(written, examples, monkeypatch, tmp_path):
    both = r"stand-in-embedder.*same-width"
    with pytest.raises(UsageError, match=both):
        Index.open(written.store.root, embedding_model="same-width")
    with pytest.raises(UsageError, match=f"{MINILM}.*same-width"):
        Index.open(examples.store.root, embedding_model="same-width")
    assert Index.open(examples.store.root, embedding_model=MINILM).retrieve(QUESTION)
    (tmp_path / "graphrag.toml").write_text('embedding_model = "same-width"')
    for name, value in {"CONFIG": tmp_path / "graphrag.toml", "EMBEDDING_MODEL": "same-width"}.items():
        with monkeypatch.context() as patch, pytest.raises(UsageError, match=both):
            patch.setenv(f"GRAPHRAG_{name}", str(value))
            Index.open(written.store.root)


def test_a_server_that_swapped_the_embedder_is_noticed(index, server):
    from aiohttp import web

    server.intercept = lambda call: web.json_response({"data": [{"embedding": [0.6, 0.8]}] * 2})
    with pytest.raises(GraphRAGError, match=r"width 2.*1536"):
        index.retrieve(QUESTION)


def test_a_passage_whose_embedding_failed_is_found_by_its_words(build, server):
    server.intercept = lambda call: error(500, "no") if "Sundays" in call.prompt else None
    index = build(MILLS, embedding_model=MODEL["embedding_model"], max_attempts=2)
    assert ids(index.retrieve("choir", k=1)) == ["c"]


def test_an_index_without_entities_answers_by_every_method(build, project, server):
    index = build([{"id": "a", "text": "the mill grinds corn."}, {"id": "b", "text": "the choir sings."}])
    assert project.column("SELECT count(*) FROM entities") == [0]
    for asked in (index, Index.open(project.store.root, model="stand-in")):
        for method in METHODS:
            answer = asked.ask("what does the mill grind?", method)
            assert_cited(answer, project)
            assert answer.citations[0].document_id == "a"


def test_an_open_index_outlives_a_new_snapshot_and_its_own_pruning(build, project):
    old = build(MILLS)
    new = build([*MILLS[1:], {"id": "a", "text": "The mill at Orla grinds barley."}])
    assert project.cli("prune").returncode == 0
    assert old.snapshot != new.snapshot
    assert "oats" in old.ask("What does the mill at Orla grind?").text
    assert "barley" in new.ask("What does the mill at Orla grind?").text


def test_a_damaged_search_index_says_how_to_mend_it(build, project):
    build(MILLS)
    for part in project.store.collection("default").folder.glob("parts/search_index/*"):
        part.write_bytes(b"")
    with pytest.raises(GraphRAGError, match="Run `index`"):
        Index.open(project.store.root)


def test_the_search_index_is_the_same_byte_for_byte(tmp_path):
    parts = []
    for name, rows in (("one", CINEMA), ("two", CINEMA[::-1])):
        project = Project(tmp_path / name).write({"rows.jsonl": "\n".join(map(json.dumps, rows))})
        parts.append(project.index(dagster=False).manifest.outputs["search_index"].parts())
    one, two = parts
    assert one and one == two


def test_threads_and_running_loops_can_share_an_index(index):
    wanted = index.retrieve(QUESTION)

    async def as_in_a_notebook():
        return index.retrieve(QUESTION), await index.aretrieve(QUESTION)

    assert asyncio.run(as_in_a_notebook()) == (wanted, wanted)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(index.retrieve, [QUESTION] * 8)) == [wanted] * 8


def test_a_question_loads_neither_dagster_nor_ray(examples):
    script = (
        "import sys, graphrag_assets; assert 'polars' not in sys.modules;"
        "graphrag_assets.Index.open(sys.argv[1]).ask('Who was Scott?', 'drift');"
        "assert not {'dagster', 'ray', 'openai', 'tiktoken'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, examples.store.root], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
