"""A question's periods, speakers and documents move passages up, and cost it none of its words."""

import numpy as np
import pytest

from graphrag_assets.nlp.terms import terms
from graphrag_assets.retrieval.question import read_question
from graphrag_assets.retrieval.timeline import periods_asked
from tests.retrieval.corpora import REPORTS, ids, indexed, lines

MEETINGS = {
    "2016-11-04": "Ada Thorne, Colm Brack and Elke Voss",
    "2017-07-07": "Ada Thorne, Colm Brack and Hugo Sand",
    "2025-10-10": "Ada Thorne, Gina Pratt and Hugo Sand",
    "2025-11-14": "Farid Oum, Gina Pratt and Hugo Sand",
}
MINUTES = [
    {"id": day, "date": day, "text": f"The council's members are {names}. All attended the meeting. {note}"}
    for (day, names), note in zip(
        MEETINGS.items(),
        [
            "The current members thanked the former members. Dues were 40 crowns.",
            "Dues were 55 crowns in 2017, more than before.",
            "Dues were 70 crowns.",
            "Those who attended approved the minutes of the meeting on 2025-10-10.",
        ],
        strict=True,
    )
]
DATED = [
    {"id": "old", "text": "Staff get 20 days of leave a year.", "date": "2019-01-10"},
    {"id": "new", "text": "Staff get 28 days of leave a year.", "date": "2025-01-10"},
    {"id": "q3", "text": "The Audi Q3 costs 38,000 euros.", "date": "2024-02-10"},
    {"id": "q5", "text": "The Audi Q5 costs 51,000 euros.", "date": "2024-08-10"},
    {"id": "coppola", "text": "Apocalypse Now was directed by Francis Coppola.", "date": "1979-08-15"},
    {"id": "gerretsen", "text": "Apocalypse was directed by Peter Gerretsen.", "date": "1998-01-20"},
    *(
        {"id": f"trip{n}", "text": f"Guests at the hotel in room {n} praised it.", "date": f"2025-02-{n}"}
        for n in range(10, 22)
    ),
]
UNDATED = [
    {"id": "policy", "text": "Guests may stay at the hotel for five nights."},
    {"id": "man", "text": "Iron Man will die in the last film."},
    {"id": "ore", "text": "Iron is smelted from ore."},
    {"id": "TCK-1042", "text": "The printer jams on thick card."},
    {
        "id": "TCK-1043",
        "text": "The printer jams in damp weather, unlike the printer jams in TCK-1042.",
    },
    {"id": "travel", "title": "Travel Policy", "text": "Receipts are due within ten days."},
    {"id": "meals", "title": "Meals Policy", "text": "Receipts are due within three days."},
]
FILES = {
    "rows.jsonl": lines(REPORTS + MINUTES + DATED + UNDATED),
    "board.txt": "ANA: Hiring is paused.\nCY: Bo wants hiring.\nANA: Bo may ask about hiring.\nCY: Yes.\n",
    "floor.txt": "BO: We are hiring two packers.\nCY: Good.\nBO: Margins were flat.\nCY: A pity.\n",
    "other.txt": "The otters of Tarn eat crayfish in winter.",
} | {f"copy{n}.txt": "The otters of Tarn sleep in holts by the weir." for n in range(3)}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, clean_environment):
    return indexed(tmp_path_factory.mktemp("mixed"), FILES)


def read(index, text):
    return read_question(text, np.zeros(0), index._reader)


def first(index, question, **options):
    return index.retrieve(question, k=1, **options)[0].document_id


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("TranscriptFY24Q1.docx", [(2024, 1, 0)]),
        ("in the first quarter of fiscal year 2024", [(2024, 1, 0)]),
        ("in the last quarter of 2023", [(2023, 4, 0)]),
        ("3Q23 against Q4'22", [(2023, 3, 0), (2022, 4, 0)]),
        ("Q1 and Q2 of 2024", [(2024, 1, 0), (2024, 2, 0)]),
        ("on 5 March 2023, am 12. Mai 2021", [(2023, 0, 3), (2021, 0, 5)]),
        ("You may march for $2000 in the 1990s, says FAQ1", []),
    ],
)
def test_a_period_is_read_however_it_is_written(text, parts):
    assert [(period.year, period.quarter, period.month) for period in periods_asked(text)] == parts


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("What was ferry revenue in Q1?", "report-first"),
        ("What was ferry revenue in Q2 2023?", "report-second"),
        ("What was ferry revenue in the third quarter of FY23?", "report-third"),
        ("What was ferry revenue in February 2024?", "report-fourth"),
        ("Who attended the meeting on 2025-10-10?", "2025-10-10"),
        ("Who attended the meeting on 10 October 2025?", "2025-10-10"),
        ("What were the dues before 2017?", "2016-11-04"),
        ("What were the dues after 2017?", "2025-10-10"),
    ],
)
def test_the_passage_from_a_named_period_comes_first(mixed, question, wanted):
    assert first(mixed, question) == wanted


@pytest.mark.parametrize(
    ("question", "wanted", "word"),
    [
        ("What does the Audi Q3 cost?", "q3", "Q3"),
        ("how much is an audi q3", "q3", "Q3"),
        ("Who directed Apocalypse Now?", "coppola", "Apocalypse"),
        ("who directed apocalypse now", "coppola", "Apocalypse"),
        ("Will Iron Man die?", "man", "Man die"),
    ],
)
def test_a_name_that_looks_like_a_hint_is_searched_for(mixed, question, wanted, word):
    asked = read(mixed, question)
    assert first(mixed, question) == wanted
    assert set(terms(word)) <= asked.subject.keys()
    assert (asked.hints.order, asked.language) == (None, "en")


def test_a_hint_removes_no_word_and_hides_no_passage(mixed):
    question = "What did Bo say about hiring in Q3 2023, in floor.txt?"
    asked = read(mixed, question)
    assert list(asked.terms) == list(dict.fromkeys(terms(question)))
    assert list(asked.subject) == terms("hiring")
    assert {p.text for p in mixed.retrieve(question, k=99)} == {
        p.text for p in mixed.retrieve("hiring", k=99)
    }


def test_a_period_that_nothing_is_from_costs_no_match(mixed):
    assert first(mixed, "What was ferry revenue in Q3 2021?").startswith("report-")


def test_change_over_time_has_every_period_in_order(mixed):
    assert ids(mixed.retrieve("How did ferry revenue change over time?", k=4)) == [r["id"] for r in REPORTS]
    between = mixed.retrieve("How did ferry revenue change from Q2 2023 to Q3 2023?", k=2)
    assert ids(between) == ["report-second", "report-third"]


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("How many days of leave do staff get now?", ["new", "old"]),
        ("Who are the current members?", ["2025-11-14", "2016-11-04"]),
    ],
)
def test_the_latest_rival_comes_just_before_the_best_match(mixed, question, wanted):
    assert ids(mixed.retrieve(question, k=2)) == wanted


def test_asking_for_the_latest_does_not_cost_an_undated_match_its_place(mixed):
    assert first(mixed, "How long may guests currently stay at the hotel?") == "policy"


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("When does the printer jam in TCK-1042?", "TCK-1042"),
        ("When does the printer jam in TCK-1043?", "TCK-1043"),
        ("When are receipts due, according to the Travel Policy?", "travel"),
        ("When are receipts due, according to the Meals Policy?", "meals"),
    ],
)
def test_a_named_document_comes_first(mixed, question, wanted):
    assert first(mixed, question) == wanted


@pytest.mark.parametrize("question", ["What did Bo say about hiring?", "What is bo's view on hiring?"])
def test_a_speakers_own_turn_comes_before_talk_about_them(mixed, question):
    assert first(mixed, question) == "floor.txt"
    assert read(mixed, question).hints.speakers == ("BO",)


def test_a_speaker_who_is_only_talked_about_is_no_hint(mixed):
    assert read(mixed, "Does Bo want hiring?").hints.speakers == ()


def test_copies_count_once_and_list_their_documents(mixed):
    question = "What do the otters of Tarn do?"
    other, copy = sorted(mixed.retrieve(question, k=2), key=lambda passage: len(passage.copies))
    assert other.document_id == "other.txt"
    assert sorted([copy.document_id, *copy.copies]) == ["copy0.txt", "copy1.txt", "copy2.txt"]
    [only] = mixed.retrieve(question, where={"id": "copy1.txt"})
    assert (only.document_id, only.copies) == ("copy1.txt", ())


def test_each_meeting_in_one_file_goes_by_its_own_date(tmp_path):
    minutes = "".join(f"## {day}\n\nPresent were {names}.\n\n" for day, names in MEETINGS.items())
    index = indexed(tmp_path, {"minutes.md": f"# Council minutes\n\n{minutes}"})
    assert MEETINGS["2017-07-07"] in index.retrieve("Who was present in July 2017?")[0].text
    assert MEETINGS["2025-11-14"] in index.retrieve("Who was present at the latest meeting?")[0].text
    assert [p.date for p in index.retrieve("present", where={"date": "2025-10"})] == ["2025-10-10"]
