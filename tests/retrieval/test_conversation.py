import asyncio

import numpy as np
import pytest

from graphrag_assets.query.conversation import checked, read_in_turn
from graphrag_assets.retrieval.question import read_question
from tests.retrieval.corpora import REPORTS, ids, indexed, lines

ROWS = [
    *REPORTS,
    {"id": "early", "date": "2016-10-20", "text": "Ferry revenue was $3 million."},
    {"id": "choir", "date": "2016-10-21", "text": "Before 2017, and since January, the choir sang."},
    {"id": "late-choir", "date": "2024-03-01", "text": "Since January 2024 the choir has a new hall."},
    {"id": "isla", "text": "Isla Voe is a glassblower who makes lighthouse lenses."},
    {"id": "form", "text": "Please give some further details about your claim on the form."},
    {"id": "formular", "text": "Bitte gib weitere Einzelheiten auf dem Formular an, wenn du sie hast."},
    {"id": "verein", "text": "Der Verein darf kündigen, wenn die Pacht nicht gezahlt wird."},
    {"id": "pine", "title": "青松数据库", "text": "青松数据库由财务部使用。端口号是5433。"},
    {"id": "crane", "title": "白鹤数据库", "text": "白鹤数据库由销售部使用。端口号是6021。"},
    {"id": "desk", "title": "帮助台", "text": "如需详细说明，请再联系帮助台。"},
]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, clean_environment):
    return indexed(tmp_path_factory.mktemp("mixed"), {"rows.jsonl": lines(ROWS)})


def turns(question, answer="I see."):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def read(index, question, history):
    async def without_vectors(texts):
        return [read_question(text, np.zeros(0), index._reader) for text in texts]

    return asyncio.run(read_in_turn(question, checked(history), without_vectors))


@pytest.mark.parametrize(
    ("earlier", "question", "wanted"),
    [
        ("Who is Isla Voe?", "Please give some further details about that", "isla"),
        ("Who is Isla Voe?", "I would like to hear a lot more background, if possible", "isla"),
        ("Who is Isla Voe?", "Gib mir bitte weitere Einzelheiten", "isla"),
        ("白鹤数据库由谁使用？", "请再详细说明一下", "crane"),
        ("白鹤数据库由谁使用？", "它的端口号是多少？", "crane"),
        ("Who is Isla Voe?", "Wann darf der Verein kündigen?", "verein"),
        ("白鹤数据库由谁使用？", "怎样联系帮助台？", "desk"),
    ],
)
def test_a_request_for_more_keeps_the_subject_and_a_new_subject_does_not(mixed, earlier, question, wanted):
    assert ids(mixed.retrieve(question, k=1, history=turns(earlier))) == [wanted]


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("And in Q3?", "report-third"),
        ("And before 2017?", "early"),
        ("And since January 2024?", "report-fourth"),
        ("Tell me more", "report-first"),
    ],
)
def test_a_follow_up_keeps_the_subject_and_moves_to_a_period_that_it_names(mixed, question, wanted):
    history = turns("What was ferry revenue in Q1 2023?", "It was $11 million on 2023-05-02.")
    assert ids(mixed.retrieve(question, k=1, history=history)) == [wanted]


@pytest.mark.parametrize(
    "question",
    ["What are the main themes?", "Summarize the topics in these documents", "主要主题是什么？"],
)
def test_a_question_on_the_whole_collection_takes_nothing_from_the_conversation(mixed, question):
    asked = read(mixed, question, turns("Who is Isla Voe?"))
    assert (asked.text, asked.subject, asked.follow_up) == (question, {}, None)


@pytest.mark.parametrize("question", ["What are her main themes?", "What happened?"])
def test_another_question_without_a_subject_takes_the_earlier_one(mixed, question):
    assert "isla" in read(mixed, question, turns("Who is Isla Voe?")).subject


def test_a_pronoun_is_searched_for_with_the_turns_before_it(local_index):
    history = [{"role": "user", "content": "Who was Tom Crean?"}]
    assert "Crean" in local_index.retrieve("Where was he born?", k=1, history=history)[0].title


@pytest.mark.parametrize("name", ["Tom Crean", "Douglas Mawson"])
def test_a_short_question_takes_its_subject_from_the_conversation_without_a_pronoun(local_index, name):
    history = turns(f"Who was {name}?", "An explorer.")
    [found] = local_index.retrieve("What year of birth is given, and what place?", k=1, history=history)
    assert found.title == name


def test_a_long_history_does_not_drown_a_new_subject(local_index):
    history = turns("Who was Tom Crean?", local_index.retrieve("Who was Tom Crean?")[0].text)
    [found] = local_index.retrieve("Is it true that Douglas Mawson studied geology?", k=1, history=history)
    assert found.title == "Douglas Mawson"
