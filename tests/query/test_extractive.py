"""Answers without a model, on one small mixed collection: they find and quote, and assert nothing."""

import json

import pytest

from graphrag_assets import Index
from tests.project import Project
from tests.query.answers import quotes
from tests.retrieval.corpora import QUARTERS, REPORTS

ROWS = [
    *REPORTS,
    {"id": "old", "text": "Staff get 20 days of leave a year.", "date": "2019-01-10"},
    {"id": "new", "text": "Staff get 28 days of leave a year.", "date": "2025-01-10"},
    {"id": "car", "title": "Audi Q3", "date": "2024-03-05", "text": "The Audi Q3 costs 38,000 euros."},
    {"id": "isla", "text": "Isla Voe is a glassblower who makes lighthouse lenses."},
    {"id": "form", "text": "Please give some further details about your claim on the form."},
    {"id": "TCK-1042", "text": "The printer jams on thick card."},
    {"id": "TCK-1043", "text": "The printer jams in damp weather."},
]
MANUAL = """\
---
title: Kelp manual
summary: versions supported, timeouts and installing
---
# Kelp manual

## Versions

These versions are supported:

- 3.11
- 3.12

## Limits

| Setting | Default |
|---|---|
| Retries | 4 |
| Timeout | 90 seconds |
| Groups | 7 |
| File groups | 30 |

## Installing

To install the plugin, run this:

```sh
kelp add --name my_plugin \\
    --from "$HOME"/*.zip
```

The cache folder is set by `KELP_CACHE_DIR` at start-up.
"""
STATUTE = """\
# Gartengesetz

## § 3 Kündigung

Der Verpächter kann den Pachtvertrag kündigen, wenn

1. der Pächter drei Monate keine Pacht zahlt oder
2. die Laube dauernd bewohnt wird.

## § 4 Lauben

Die Grundfläche einer Gartenlaube beträgt höchstens 24 Quadratmeter.
"""
CALL = """\
ANA: Spending will follow demand.
BO: Margins were flat.
ANA: Hiring is paused until the spring.
BO: Hiring in the warehouse goes on as planned.
"""
FILES = {
    "rows.jsonl": "\n".join(map(json.dumps, ROWS)),
    "manual.md": MANUAL,
    "gesetz.md": STATUTE,
    "call.txt": CALL,
    "mail.txt": "From: Bo <bo@example.org>\nSubject: Launch\n\nThe launch must wait until June.",
    "faq.md": "# Help\n\nCan I bring a dog aboard?\n\nOnly on a lead."
    "\n\n# Sums\n\nKelp calls __init__ with 2*3*4."
    "\n\nBerths are listed below:\n\n# Snacks\n\n- Salted herring",
    "other.txt": "The otters of Tarn eat crayfish in winter.",
} | {f"copy{n:02}.txt": "The otters of Tarn sleep in holts by the weir." for n in range(12)}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("mixed")).write(FILES)
    project.index(dagster=False)
    return Index.open(project.store.root)


def ids(found):
    return [each.document_id for each in found]


@pytest.mark.parametrize(
    ("period", "quarter"),
    [
        ("Q1", "First"),
        ("Q2 2023", "Second"),
        ("the third quarter of FY23", "Third"),
        ("February 2024", "Fourth"),
    ],
)
def test_a_named_period_gets_its_own_figure_and_no_other(mixed, period, quarter):
    question = f"What was ferry revenue in {period}?"
    assert ids(mixed.retrieve(question, k=1)) == [f"report-{quarter.lower()}"]
    for method in ("basic", "local", "drift"):
        answer = mixed.ask(question, method)
        assert set(ids(answer.citations)) == {f"report-{quarter.lower()}"}
        assert f"${QUARTERS[quarter][1]} million" in quotes(answer)[0]
        assert answer.text.startswith("*Extractive answer") and QUARTERS[quarter][0] in answer.text


def test_a_period_that_no_document_has_is_not_denied_and_each_quote_shows_its_own(mixed):
    answer = mixed.ask("What was ferry revenue in Q3 2021?")
    assert answer.citations and "No document" not in answer.text
    assert all(citation.date in answer.text for citation in answer.citations)


def test_a_guessed_period_is_never_stated(mixed):
    assert "**Audi Q3, 2024-03-05**: “The Audi Q3 costs" in mixed.ask("What does the Audi Q3 cost?").text


def test_each_of_several_things_gets_a_quote(mixed):
    found = " ".join(quotes(mixed.ask("What is known of otters, printers and glassblowers?")))
    assert all(word in found for word in ("otters", "printer", "glassblower"))


def test_change_over_time_has_every_period_in_order(mixed):
    question = "How did ferry revenue change over time?"
    assert ids(mixed.retrieve(question, k=4)) == [row["id"] for row in REPORTS]
    assert quotes(mixed.ask(question)) == [f"Ferry revenue was ${n} million." for _, n in QUARTERS.values()]
    between = mixed.ask("How did ferry revenue change from Q2 2023 to Q3 2023?")
    assert ids(between.citations) == ["report-second", "report-third"]


def test_now_shows_conflicting_rows_with_their_dates_the_later_first(mixed):
    question = "How many days of leave do staff get now?"
    answer = mixed.ask(question)
    assert ids(answer.citations) == ids(mixed.retrieve(question, k=2)) == ["new", "old"]
    assert 0 < answer.text.index("2025-01-10") < answer.text.index("2019-01-10")
    assert "latest" not in answer.text


def test_a_document_is_found_by_its_id(mixed):
    for ticket in ("TCK-1042", "TCK-1043"):
        assert ids(mixed.ask(f"When does the printer jam in {ticket}?").citations) == [ticket]


@pytest.mark.parametrize("question", ["What did Bo say about hiring?", "What is bo's view on hiring?"])
def test_the_named_speaker_is_quoted_first(mixed, question):
    citation = mixed.ask(question).citations[0]
    assert citation.speaker == "BO" and "warehouse" in citation.quote and "ANA" not in citation.quote


def test_nobody_is_said_to_have_said_nothing(mixed):
    answer = mixed.ask("What did Bo say about spending?")
    assert "said nothing" not in answer.text
    assert "ANA**: “ANA: Spending will follow demand.”" in answer.text


def test_a_speakers_turns_do_not_hide_a_better_match_elsewhere(mixed):
    assert "The launch must wait until June." in mixed.ask("What did Bo say about the launch?").text


def test_a_quoted_question_comes_with_what_follows_it(mixed):
    assert "Can I bring a dog aboard? Only on a lead." in mixed.ask("May dogs come aboard?").text


def test_no_sign_is_lost_as_emphasis(mixed):
    assert r"\_\_init\_\_ with 2\*3\*4" in mixed.ask("What does Kelp call with init?").text


def test_a_list_is_not_read_under_a_line_of_another_section(mixed):
    assert quotes(mixed.ask("Is there salted herring?")) == ["- Salted herring"]


def test_a_speaker_filter_keeps_to_the_speakers_own_turns(mixed):
    assert ids(mixed.retrieve("hiring", where={"speaker": "Bo"})) == ["call.txt", "mail.txt"]
    assert {c.speaker for c in mixed.ask("Is hiring paused?", where={"speaker": "Bo"}).citations} == {"BO"}


def test_copies_count_once_and_list_their_documents(mixed):
    question, copies = "What do the otters of Tarn do?", [f"copy{n:02}.txt" for n in range(12)]
    other, copy = sorted(mixed.retrieve(question, k=2), key=lambda passage: len(passage.copies))
    assert other.document_id == "other.txt" and sorted([copy.document_id, *copy.copies]) == copies
    answer = mixed.ask(question, "basic")
    assert len(answer.citations) == 2 and all(name in answer.text for name in copy.copies)
    [only] = mixed.retrieve(question, where={"id": "copy07.txt"})
    assert (only.document_id, only.copies) == ("copy07.txt", ())


@pytest.mark.parametrize("more", ["Please give some further details about that", "Thanks. Tell me more"])
def test_a_follow_up_keeps_its_subject(mixed, more):
    history = [{"role": "user", "content": "Who is Isla Voe?"}, {"role": "assistant", "content": "A maker."}]
    assert ids(mixed.ask(more, history=history).citations)[0] == "isla"


def test_a_follow_up_that_names_another_period_moves_to_it(mixed):
    first = "What was ferry revenue in Q1 2023?"
    history = [{"role": "user", "content": first}, {"role": "assistant", "content": mixed.ask(first).text}]
    assert set(ids(mixed.ask("And in Q3?", history=history).citations)) == {"report-third"}
    assert set(ids(mixed.ask("Tell me more", history=history).citations)) == {"report-first"}


def test_a_list_comes_with_the_line_that_introduces_it(mixed):
    answer = mixed.ask("Which versions are supported?")
    assert quotes(answer)[0] == "These versions are supported:\n\n- 3.11\n- 3.12"
    assert "summary:" not in answer.text and "Versions" in answer.text


def test_a_table_row_comes_with_its_header(mixed):
    text = mixed.ask("What is the default timeout?").text
    assert "| Setting | Default |\n| Timeout | 90 seconds |" in text


def test_a_word_such_as_file_counts_when_it_is_part_of_the_subject(mixed):
    assert quotes(mixed.ask("What is the default for file groups?"))[0] == "| File groups | 30 |"


def test_code_can_be_pasted(mixed):
    assert (
        'kelp add --name my_plugin \\\n    --from "$HOME"/*.zip'
        in mixed.ask("How do I install the plugin?").text
    )
    assert "`KELP_CACHE_DIR`" in mixed.ask("What sets the cache folder?").text


def test_german_in_everyday_words_is_answered_and_another_subject_is_not(mixed):
    assert "24 Quadratmeter" in mixed.ask("Wie groß darf die Grundfläche meiner Gartenlaube sein?").text
    rule = mixed.ask("Wann darf mir der Verpächter den Vertrag kündigen?")
    assert rule.text.startswith("*Extractive answer") and quotes(rule)[0].endswith("bewohnt wird.")
    assert mixed.ask("Wie backe ich einen Apfelkuchen?").text.startswith("The search found nothing")
