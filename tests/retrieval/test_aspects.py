"""A question that names several things gets evidence on each."""

import numpy as np
import pytest

from graphrag_assets.retrieval.question import read_question
from graphrag_assets.retrieval.ranking import rank, rank_plainly
from tests.retrieval.corpora import ids, indexed, lines

FACTS = {
    "margin": "The operating margin was {} percent.",
    "tax": "We paid a tax rate of {} percent.",
    "stores": "We opened {} stores.",
}
COMPANIES = ["Norvane", "Tarn Mills, Inc.", "Brack Ferries"]
ROWS = [
    {
        "id": f"{company[0]}{quarter} {fact}",
        "title": f"{company} Q{quarter} 2024",
        "text": f"At {company} it went well. " + text.format(10 * place + quarter),
    }
    for place, company in enumerate(COMPANIES)
    for quarter in (1, 2, 3)
    for fact, text in FACTS.items()
] + [
    {"id": f"N1 talk {n}", "title": "Norvane Q1 2024", "text": f"Norvane's operating margin, on day {n}."}
    for n in range(6)
]


@pytest.fixture(scope="module")
def calls(tmp_path_factory, clean_environment):
    return indexed(tmp_path_factory.mktemp("calls"), {"rows.jsonl": lines(ROWS)})


def hits(index, text, count, method=rank):
    reader = index._reader
    question = read_question(text, np.zeros(reader.vector_width, np.float32), reader)
    return [(hit.aspect, reader.document_of(hit.unit)["id"]) for hit in method(question, reader, count)]


@pytest.mark.parametrize("method", [rank, rank_plainly])
def test_each_listed_name_takes_its_turn_however_well_another_matches(calls, method):
    question = "What were the operating margins of Norvane, Tarn Mills, Inc., and Brack Ferries in Q1 2024?"
    found = hits(calls, question, 6, method)
    labels = [label for label, _ in found]
    assert sorted(labels[:3]) == sorted(COMPANIES) == sorted(labels[3:])
    assert {("Tarn Mills, Inc.", "T1 margin"), ("Brack Ferries", "B1 margin")} < set(found[:3])


def test_each_listed_measure_is_retrieved(calls):
    found = calls.retrieve("What were Norvane's operating margin, tax rate and new stores in Q1 2024?", k=3)
    assert {"N1 tax", "N1 stores"} < set(ids(found))
    assert [passage.score for passage in found] == sorted((passage.score for passage in found), reverse=True)


@pytest.mark.parametrize("method", [rank, rank_plainly])
@pytest.mark.parametrize("when", ["over time", "in each quarter", "in Q3, Q1 and Q2 of 2024"])
def test_each_period_is_an_aspect_and_the_earliest_comes_first(calls, method, when):
    found = hits(calls, f"What was Norvane's tax rate {when}?", 3, method)
    assert found == [(f"Q{quarter} 2024", f"N{quarter} tax") for quarter in (1, 2, 3)]


def test_neighbouring_periods_share_a_place_when_there_are_too_few(calls):
    found = hits(calls, "What was Norvane's tax rate over time?", 2)
    assert [label for label, _ in found] == ["Q1 2024 to Q2 2024", "Q3 2024"]


def test_each_name_is_paired_with_each_period(calls):
    found = calls.retrieve("Compare the tax rate of Norvane and Tarn Mills in Q1 and Q3 2024.", k=4)
    assert sorted(ids(found)) == ["N1 tax", "N3 tax", "T1 tax", "T3 tax"]


@pytest.mark.parametrize(
    "question",
    [
        "What tax rate did Tarn Mills, Inc. pay in Q1 2024?",
        "What tax rate did Norvane pay in Q1 2024, and why?",
        "Well, Norvane, in Q1 2024: how many stores?",
        "What tax rate did Norvane and Zyxxo pay in Q1 2024?",
    ],
)
def test_a_question_on_one_known_thing_has_no_aspects(calls, question):
    assert {label for label, _ in hits(calls, question, 5)} == {""}
