"""Lazy search: its points with no model, its tests with one, and the model's choice in `retrieve`."""

import json
import random
import re
import zipfile
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

from graphrag_assets import BudgetReached, GraphRAGError, Index, UsageError
from graphrag_assets.query.methods.lazy_exploration import Ranking, Traversal
from graphrag_assets.retrieval.lists import Lists
from tests.fake_answers import lazy_records
from tests.fake_openai import Reply, error
from tests.fake_replies import tagged
from tests.project import ROOT, Project
from tests.query.answers import assert_cited, chats

QUESTION = "Why was the ferry delayed?"
FOG = [
    "Thick fog over the northern harbour delayed the morning ferry for hours.",
    "The morning ferry was delayed again by thick fog in the northern harbour.",
    "Passengers said that fog lay thick on the northern harbour, and the morning ferry was delayed.",
    "Once more the northern harbour had thick fog, which delayed the ferry all morning.",
]
PUMP = [
    "A broken cooling pump in the engine room delayed the ferry at the pier.",
    "The ferry was delayed at the pier while the engine room crew replaced a broken cooling pump.",
    "Mechanics blamed a broken cooling pump in the engine room when the ferry was delayed.",
]
OTHERS = [
    "The choir rehearses hymns on Sundays in the old chapel.",
    "Barley ripened early on the southern slopes this summer.",
    "Our library lends atlases and novels to pupils without charge.",
]
ROWS = [
    *({"id": f"fog{n}", "text": f"{said} {OTHERS[n % 3]}", "desk": "port"} for n, said in enumerate(FOG)),
    *({"id": f"pump{n}", "text": f"{OTHERS[n]} {said}", "desk": "yard"} for n, said in enumerate(PUMP)),
    {"id": "fare1", "text": "The single adult ticket price rose to 14 crowns at the island kiosk."},
    {"id": "fare2", "text": "The single adult ticket price rose to 19 crowns at the island kiosk."},
    {"id": "safe1", "text": "Inspectors found that the wooden footbridge is safe for cyclists."},
    {"id": "safe2", "text": "Inspectors found that the wooden footbridge is not safe for cyclists."},
    {"id": "ship1", "text": "The cargo ships from Bergen sail weekly to Tromsø with timber."},
    {"id": "ship2", "text": "The cargo ships from Bodø sail weekly to Tromsø with timber."},
    {"id": "cap1", "text": "Our total liability for any indirect damages is limited to $500."},
    {"id": "cap2", "text": "Our total liability for any indirect damages is limited to your fees."},
    {"id": "plan1", "text": "Bicycle shed proposal\nStatus: Rejected"},
    {"id": "plan2", "text": "Bicycle shed proposal\nStatus: Accepted"},
    *({"id": f"twin{n}", "text": "The beekeepers sell heather honey."} for n in (1, 2)),
    {"id": "bad1", "text": "Das städtische Freibad ist im Oktober für Schulklassen geöffnet."},
    {"id": "bad2", "text": "Das städtische Freibad ist im Oktober nicht für Schulklassen geöffnet."},
    {"id": "roof1", "text": "The council painted the railway station roof green last autumn."},
    {"id": "roof2", "text": "The council painted the railway station roof purple last autumn."},
    {"id": "parcel1", "text": "Noisy dishwasher.", "desk": "post"},
    {"id": "parcel2", "text": "Dishwasher was noisy", "desk": "post"},
    {"id": "bill1", "text": "Where is my invoice?"},
    {"id": "mill", "text": "Orla Mill grinds rye. Edda Varnholt founded Orla Mill after the flood."},
    {"id": "edda", "text": "She grew up in Lillevik, where she was born.", "title": "Varnholt"},
    {"id": "de1", "text": "Der Winterdienst räumt die steile Bergstraße jeden Morgen vor sechs Uhr."},
    {"id": "de2", "text": "Jeden Morgen wird die steile Bergstraße vom Winterdienst geräumt und gestreut."},
    {
        "id": "talk",
        "text": "ANA LUND: The lighthouse needs a brighter lamp and a new foghorn.\n\n"
        "BO REHN: The lighthouse should become a museum for tourists.\n\n"
        "ANA LUND: I will write to the council.\n\nBO REHN: Then so will I.",
    },
]


@pytest.fixture(scope="module")
def town(tmp_path_factory, clean_environment):
    built = Project(tmp_path_factory.mktemp("town"))
    built.write({"rows.jsonl": "\n".join(map(json.dumps, ROWS))}).index(dagster=False)
    return built


@pytest.fixture(scope="module")
def plain(town):
    return Index.open(town.store.root)


@pytest.fixture
def asking(town, server):
    return Index.open(town.store.root, model="stand-in")


@pytest.fixture
def broad(examples, server):
    return Index.open(examples.store.root, model="stand-in")


def lines(answer):
    """For each line with citations, its documents."""
    documents = {str(citation.number): citation.document_id for citation in answer.citations}
    marks = (re.findall(r"\[(\d+)\]", line) for line in answer.text.splitlines())
    return [{documents[number] for number in line} for line in marks if line]


def named(prefix):
    return {row["id"] for row in ROWS if row["id"].startswith(prefix)}


def shown(server):
    """Each passage that was tested, without its numbers."""
    prompts = (re.sub(r"(?m)^\d+\) ", "", tagged(c.prompt, "records")) for c in server.asked("relevance"))
    return [passage.strip() for prompt in prompts for passage in re.split(r"(?m)^Passage of ", prompt)[1:]]


def choosing(*phrases, follow_up=""):
    """A model that finds the sentences with these words relevant."""

    def reply(call):
        if call.task == "relevance":
            found = (re.findall(rf"(?m)^(\d+)\) .*{phrase}", call.prompt) for phrase in phrases)
            return Reply({"relevant": [int(n) for each in found for n in each], "follow_up": follow_up})
        return None

    return reply


@pytest.mark.parametrize("method", ["lazy", "global"])
def test_without_a_model_similar_sentences_share_a_line_and_each_has_its_own_quote(plain, town, method):
    answer = plain.ask(QUESTION, method)
    assert lines(answer) == [named("fog"), named("pump")]
    assert all(f"“{said}”" in answer.text for said in FOG + PUMP) and "documents**" not in answer.text
    assert answer.extractive and answer.coverage["reports_read"] == 0
    assert_cited(answer, town)


@pytest.mark.parametrize(
    ("question", "prefix"),
    [
        ("ticket price", "fare"),
        ("footbridge inspectors", "safe"),
        ("ships to Tromsø", "ship"),
        ("liability", "cap"),
        ("Freibad", "bad"),
    ],
)
def test_another_figure_a_denial_or_another_name_is_never_similar(plain, question, prefix):
    assert sorted(map(sorted, lines(plain.ask(question, "lazy")))) == [[f"{prefix}1"], [f"{prefix}2"]]


@pytest.mark.parametrize(("question", "prefix"), [("How is the dishwasher?", "parcel"), ("invoices", "bill")])
def test_a_row_of_two_words_or_of_one_question_makes_a_point(plain, question, prefix):
    assert lines(plain.ask(question, "lazy"))[0] == named(prefix)


def test_passages_without_concepts_have_themes_too(plain):
    assert lines(plain.ask("What are the main themes?", "lazy", where={"desk": "post"})) == [named("parcel")]


def test_a_hint_hides_no_passage_from_the_model(asking):
    assert asking.ask("What did Bo Rehn say about the lighthouse?", "lazy").coverage["passages"] == len(ROWS)


def test_the_model_reads_both_of_two_sentences_that_differ_in_a_word(asking, server):
    asking.ask("Which colour was the station painted?", "lazy")
    assert all(word in server.asked("lazy_points")[0].prompt for word in ("roof green", "roof purple"))


@pytest.mark.parametrize("budget", [1, None])
def test_a_point_is_credited_only_to_the_sentences_that_the_model_chose(asking, server, budget):
    server.intercept = choosing("roof green")
    answer = asking.ask("Was the station roof painted green?", "lazy", relevance_budget=budget)
    assert {citation.document_id for citation in answer.citations} == {"roof1"}
    assert "Point made in 1 document:" in server.asked("lazy_answer")[0].prompt


def test_the_one_sentence_with_the_figure_leads_what_many_documents_share(project):
    terms = {
        f"{n}.txt": f"Clause {name}. Our liability for indirect damages is excluded."
        for n, name in enumerate("ABCDEF")
    }
    project.write(terms | {"cap.txt": "Total liability shall not exceed $500."}).index(dagster=False)
    answer = Index.open(project.store.root).ask("Where is liability limited to $500?", "lazy")
    assert lines(answer)[0] == {"cap.txt"}


def test_a_status_is_shown_only_for_the_document_that_has_it(plain):
    answer = plain.ask("List all rejected proposals.", "lazy")
    assert {c.document_id for c in answer.citations if "Rejected" in c.quote} == {"plan1"}
    assert all("plan2" not in line for line in answer.text.splitlines() if "Rejected" in line)


def test_a_record_with_another_figure_does_not_count_for_the_models_point(asking, server):
    point = {"text": "The adult ticket rose to 14 crowns.", "records": ["1.1", "2.1"]}
    chooses = choosing("ticket price")
    server.intercept = lambda call: (
        Reply({"points": [point]}) if call.task == "lazy_points" else chooses(call)
    )
    asking.ask("What does a ticket cost?", "lazy")
    records = tagged(server.asked("lazy_answer")[0].prompt, "records")
    assert records.count("Point made in 1 document") == 2 and "19 crowns" in records


def test_copies_of_a_chosen_passage_count_as_documents(asking, server):
    server.intercept = choosing("heather honey")
    assert lines(asking.ask("Who sells honey?", "lazy")) == [named("twin")]
    assert "Point made in 2 documents" in server.asked("lazy_answer")[0].prompt
    assert lines(asking.ask("Who sells honey?", "lazy", where={"id": "twin2"})) == [{"twin2"}]


def test_an_excerpt_has_the_date_of_its_own_meeting(project, server):
    meetings = {"2024-01-09": "We hired a cook.", "2024-02-13": "We sold the barge.", "2024-03-12": "We met."}
    minutes = "\n\n".join(f"## {day}\n\n{text}" for day, text in meetings.items())
    project.write({"minutes.md": f"# Council\n\n{minutes}"}).index(dagster=False)
    server.intercept = choosing("barge")
    answer = Index.open(project.store.root, model="stand-in").ask("When was the barge sold?", "lazy")
    assert [citation.date for citation in answer.citations] == ["2024-02-13"]
    for task in ("lazy_points", "lazy_answer"):
        records = tagged(server.asked(task)[0].prompt, "records")
        assert "2024-02-13" in records and "2024-01-09" not in records


def test_sentences_without_vectors_are_grouped_too(plain):
    assert lines(plain.ask("Wann räumt der Winterdienst die Bergstraße?", "lazy"))[0] == named("de")


def test_a_hosted_embedder_is_not_paid_for_sentences(written, server):
    answer = Index.open(written.store.root, model="").ask("Which ships were trapped in the ice?", "lazy")
    assert_cited(answer, written)
    assert len(server.calls) == 1


@pytest.mark.parametrize("model", ["", "stand-in"])
def test_a_filter_on_the_speaker_keeps_to_that_speakers_turns(asking, model):
    answer = asking.ask("What of the lighthouse?", "lazy", model=model, where={"speaker": "Bo Rehn"})
    assert {citation.speaker for citation in answer.citations} == {"BO REHN"}


@pytest.mark.parametrize("model", ["", "stand-in"])
def test_a_question_on_nothing_in_the_documents_is_refused(asking, server, model):
    answer = asking.ask("Quantum chromodynamics?", "lazy", model=model)
    assert answer.refused and not answer.citations and not server.asked("lazy_answer")


def test_a_question_without_a_subject_gets_an_overview(local_index):
    answer = local_index.ask("What are the main themes?", "lazy")
    assert answer.coverage["reports_read"] > 1 and "###" in answer.text


@pytest.mark.parametrize("model", ["", "stand-in"])
@pytest.mark.parametrize("method", ["global", "drift"])
def test_a_filter_makes_global_and_drift_search_lazy(asking, server, method, model):
    answer = asking.ask(QUESTION, method, where={"desk": "yard"}, model=model)
    assert set().union(*lines(answer)) == named("pump") and answer.coverage["passages"] == 3
    assert any("lazy search" in warning for warning in answer.warnings)
    assert not any("thick fog" in call.prompt.lower() for call in server.calls)


def test_a_models_point_cites_every_document_and_a_detail_only_its_own(asking, server, town):
    def reply(call):
        numbers = {text: n for n, _, text in lazy_records(call.prompt)}
        if call.task == "lazy_points":
            told = "Weather and faults delayed the ferry."
            return Reply({"points": [{"text": told, "records": list(numbers.values())}]})
        if call.task == "lazy_answer":
            assert "Point made in 7 documents" in call.prompt
            return Reply(
                "Weather and faults delayed the ferry (7 documents) [cite:1].\n"
                "Mechanics blamed a broken cooling pump [cite:1].\nThe mayor resigned in disgrace [cite:1]."
            )
        return None

    server.intercept, pieces = reply, []
    answer = asking.ask(QUESTION, "lazy", on_text=pieces.append)
    whole, detail = lines(answer)
    assert whole == named("fog") | named("pump") and "pump2" in detail <= named("pump")
    assert "".join(pieces) == answer.text and not answer.extractive
    assert f"read {len(shown(server))} of {len(ROWS)} passages" in answer.text
    assert answer.coverage["passages_relevant"] == 7
    assert_cited(answer, town)


@pytest.mark.parametrize("budget", [1, 7, 20])
def test_no_passage_is_tested_twice_or_beyond_the_budget(broad, server, budget):
    answer = broad.ask("Which expedition went south?", "lazy", relevance_budget=budget)
    assert len(set(shown(server))) == len(shown(server)) == answer.coverage["passages_read"] == budget
    assert len(server.asked("relevance")) <= 1 + budget // 5


def test_subqueries_are_helped_by_concepts_and_lead_to_their_own_passages(broad, server):
    planned = Reply({"subqueries": ["Tom Crean's public house in Annascaul"]})
    server.intercept = lambda call: planned if call.task == "lazy_subqueries" else None
    broad.ask("Who designed the Fram?", "lazy", relevance_budget=8)
    assert "Nansen" in server.asked("lazy_subqueries")[0].prompt
    assert any(passage.startswith("Tom Crean") for passage in shown(server))


def test_barren_communities_end_the_search_and_fruitful_ones_are_read_to_the_end(broad, server):
    server.intercept = lambda call: (
        Reply({"subqueries": []}) if call.task == "lazy_subqueries" else nothing(call)
    )
    nothing = choosing()
    barren = broad.ask("Which expedition went south?", "lazy").coverage
    nothing = choosing("")
    fruitful = broad.ask("Which expedition went south?", "lazy").coverage
    assert barren["passages_read"] < fruitful["passages_read"] == fruitful["passages"]


def test_after_three_barren_communities_the_search_descends_into_the_fruitful_one():
    # Units 0 to 5 lie in community 0, which has two parts. Each later unit has a community of its own.
    rows = np.arange(12)
    members = [(0, rows[:6]), *((0, [row]) for row in rows[6:]), (1, rows[:4]), (1, rows[4:6])]
    graph = Mock(
        communities=pl.DataFrame(
            [{"level": level, "entity_ids": list(map(int, ids))} for level, ids in members]
        ),
        unit_entities=(own := Lists.of(rows, rows, np.ones(12), 12)),
        entity_units=own,
        names=Mock(count=12),
        entity_rows=np.array,
    )
    traversal, taken, visits = Traversal(Ranking(rows, 1 - rows / 12), graph), set(), []
    for _ in range(7):
        visits.append(traversal.visit(taken))
        taken.update(visits[-1])
        traversal.learn({0})
    assert visits == [[0, 1, 2], [6], [7], [8], [4, 5], [3], [9]]


def test_a_store_of_the_first_release_is_searched_as_it_is(project, server):
    with zipfile.ZipFile(ROOT / "tests/upgrades/first-release.zip") as archive:
        archive.extractall(project.folder)
    index = Index.open(project.store.root)
    assert all(index.ask("Who built Orla Mill?", "lazy", model=model).citations for model in (None, ""))


@pytest.mark.parametrize("content", ['{"relevant": "1-2"}', "[1, 2, 999]", '{"relevant": [{"id": 1}]}'])
def test_a_sloppy_verdict_is_understood(asking, server, content):
    server.intercept = lambda call: Reply(content) if call.task == "relevance" else None
    assert asking.ask(QUESTION, "lazy", relevance_budget=2).citations


@pytest.mark.parametrize("task", ["lazy_subqueries", "relevance", "lazy_points", "lazy_answer"])
def test_any_step_may_fail_and_there_is_still_an_answer(asking, server, town, task):
    server.intercept = lambda call: Reply("", refusal="No.") if call.task == task else None
    answer = asking.ask(QUESTION, "lazy")
    assert any("refused" in warning for warning in answer.warnings)
    assert set().union(*lines(answer)) == named("fog") | named("pump")
    assert_cited(answer, town)


def test_a_filtered_passage_does_not_cost_the_rest_of_its_batch(asking, server):
    blocked = Reply("", finish_reason="content_filter")
    server.intercept = lambda call: (
        blocked if call.task == "relevance" and "Mechanics" in call.prompt else None
    )
    answer = asking.ask(QUESTION, "lazy")
    assert answer.coverage["passages_relevant"] == 6 and not answer.extractive
    assert any(re.match(r"1 of \d+ passages went untested", warning) for warning in answer.warnings)


def test_a_small_context_gets_smaller_batches_and_loses_no_passage(broad, server, examples):
    server.intercept = lambda call: error(400, "context length exceeded") if len(call.prompt) > 4000 else None
    answer = broad.ask("Which expedition went south?", "lazy", relevance_budget=20)
    assert answer.coverage["passages_read"] == 20 and any("too small" in w for w in answer.warnings)
    assert_cited(answer, examples)


@pytest.mark.parametrize("limit", [4000, 16_000])
def test_a_budget_that_is_reached_midway_still_gives_what_was_found(broad, examples, limit):
    answer = broad.ask("Which expedition went south?", "lazy", max_tokens=limit)
    assert answer.usage.tokens <= limit and any("budget" in warning for warning in answer.warnings)
    assert_cited(answer, examples)


def test_a_budget_too_small_for_one_test_is_an_error(asking):
    with pytest.raises(BudgetReached):
        asking.ask(QUESTION, "lazy", max_tokens=300)


def test_any_numbers_from_the_model_give_true_quotes(asking, server, town):
    chance = random.Random(7)

    def reply(call):
        numbers = [chance.randint(-2, 14) for _ in range(chance.randint(1, 9))]
        points = [{"text": chance.choice([*FOG, ""]), "records": numbers}]
        return {"relevance": Reply({"relevant": numbers}), "lazy_points": Reply({"points": points})}.get(
            call.task
        )

    server.intercept = reply
    texts = dict(town.rows("SELECT id, text FROM documents"))
    citations = [citation for _ in range(8) for citation in asking.ask(QUESTION, "lazy").citations]
    assert citations and all(texts[c.document_id][c.start_char : c.end_char] == c.quote for c in citations)


def test_the_command_takes_a_relevance_budget(town, server):
    flags = ["--method", "lazy", "--model", "stand-in", "--relevance-budget", "3", "--json"]
    assert town.cli("query", QUESTION, *flags).json["coverage"]["passages_read"] == 3


def test_the_models_choice_leads_and_a_missing_link_is_searched_for(asking, server):
    question = "What is the home town of the founder of Orla Mill?"
    asking.retrieve(question)
    assert not chats(server)
    server.intercept = choosing("founded Orla", "Lillevik", follow_up="Where was Varnholt born?")
    passages = asking.retrieve(question, 4, rerank=True, relevance_budget=2)
    assert [passage.document_id for passage in passages[:2]] == ["mill", "edda"] and len(passages) == 4
    assert [passage.score for passage in passages] == sorted((p.score for p in passages), reverse=True)
    assert "Edda Varnholt founded" in server.asked("relevance")[1].prompt and len(shown(server)) == 2


def test_the_model_chooses_only_within_the_filter(asking, server):
    server.intercept = choosing("Mechanics", "fog", follow_up="Was there thick fog?")
    found = [p.document_id for p in asking.retrieve(QUESTION, where={"desk": "yard"}, rerank=True)]
    assert found[0] == "pump2" and set(found) == named("pump")


def test_a_choice_that_cannot_be_made_is_an_error(plain, asking, server):
    with pytest.raises(UsageError, match="needs a chat model"):
        plain.retrieve(QUESTION, rerank=True)
    with pytest.raises(UsageError, match="rerank=True"):
        asking.retrieve(QUESTION, relevance_budget=5)
    server.intercept = lambda call: Reply("", refusal="No.")
    with pytest.raises(GraphRAGError, match="could test none"):
        asking.retrieve(QUESTION, rerank=True)
