"""Periods, speakers, filters, copies and answers without a model, on one small mixed collection."""

import json
from datetime import date
from random import Random

import numpy as np
import pytest

from graphrag_assets import Index, UsageError
from graphrag_assets.query.methods.excerpts import excerpts_of
from graphrag_assets.retrieval.periods import periods_asked
from graphrag_assets.retrieval.speakers import speakers
from tests.project import Project

QUARTERS = {"First": ("2023-05-02", 11), "Second": ("2023-08-01", 14), "Third": ("2023-11-02", 19)}
QUARTERS |= {"Fourth": ("2024-02-01", 23)}
REPORTS = [
    {
        "id": f"report-{name.lower()}",
        "title": f"Norvane {name} Quarter 2023",
        "date": day,
        "text": f"Ferry revenue was ${figure} million. We expect ferry revenue to rise.",
        "pages": figure - 2,
    }
    for name, (day, figure) in QUARTERS.items()
]
ROWS = [
    *REPORTS,
    {"id": "old", "text": "Staff get 20 days of leave a year.", "date": "2019-01-10"},
    {"id": "new", "text": "Staff get 28 days of leave a year.", "date": "2025-01-10"},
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
    "other.txt": "The otters of Tarn eat crayfish in winter.",
} | {f"copy{n:02}.txt": "The otters of Tarn sleep in holts by the weir." for n in range(12)}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("mixed")).write(FILES)
    project.index(dagster=False)
    return Index.open(project.store.root)


def ids(found):
    return [each.document_id for each in found]


def quotes(answer):
    return [citation.quote for citation in answer.citations]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("TranscriptFY24Q1.docx", [(2024, 1, 0)]),
        ("in the first quarter of fiscal year 2024", [(2024, 1, 0)]),
        ("in the last quarter of 2023", [(2023, 4, 0)]),
        ("3Q23 against Q4'22", [(2023, 3, 0), (2022, 4, 0)]),
        ("Q1 and Q2 of 2024", [(2024, 1, 0), (2024, 2, 0)]),
        ("on 5 March 2023, im zweiten Quartal 2021", [(2023, 0, 3), (2021, 2, 0)]),
        ("You may march for $2000 in the 1990s, says FAQ1", []),
    ],
)
def test_a_period_is_read_however_it_is_written(text, parts):
    assert [(period.year, period.quarter, period.month) for period in periods_asked(text)] == parts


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


def test_an_answer_from_another_period_says_so(mixed):
    answer = mixed.ask("What was ferry revenue in Q3 2021?")
    assert answer.text.startswith("No document is from “Q3 2021”") and answer.citations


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


def test_a_document_is_found_by_its_id(mixed):
    for ticket in ("TCK-1042", "TCK-1043"):
        assert ids(mixed.ask(f"When does the printer jam in {ticket}?").citations) == [ticket]


@pytest.mark.parametrize("question", ["What did Bo say about hiring?", "What is bo's view on hiring?"])
def test_only_the_named_speaker_is_quoted(mixed, question):
    [citation] = mixed.ask(question).citations
    assert citation.speaker == "BO" and "warehouse" in citation.quote and "ANA" not in citation.quote


def test_the_words_that_ask_what_was_said_are_no_part_of_the_subject(mixed):
    question = "Was hat Bo zu den Schulen gesagt?"
    names, spans = speakers(mixed._reader).asked_for(question)
    assert names == ["BO"] and sorted(question[start:end] for start, end in spans) == ["gesagt?", "hat Bo"]


def test_a_speaker_who_said_nothing_on_it_is_not_given_another_speakers_words(mixed):
    answer = mixed.ask("What did Bo say about spending?")
    assert answer.text.startswith("Bo said nothing on this") and not answer.citations


def test_a_speaker_filter_keeps_to_the_speakers_own_turns(mixed):
    assert ids(mixed.retrieve("hiring", where={"speaker": "Bo"})) == ["call.txt"]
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
    assert quotes(mixed.ask("And in Q3?", history=history))[0] == "Ferry revenue was $19 million."
    assert set(ids(mixed.ask("Tell me more", history=history).citations)) == {"report-first"}


def test_any_text_divides_into_excerpts_within_one_turn():
    pieces = [
        "Rule:",
        "- item",
        "  - sub",
        "1. step",
        "| a | b |",
        "|---|---|",
        "```",
        "# Head",
        "",
        "It is. So",
    ]
    for seed in range(300):
        random = Random(seed)
        text = "\n".join(["Start", *random.choices(pieces, k=12)]).strip()
        cut = random.randrange(1, len(text))
        row = {
            "text": text,
            "start_char": 0,
            "speaker": "A",
            "outline": [{"start_char": cut, "speaker": "B"}],
        }
        for excerpt in excerpts_of(0, row):
            first, end = (0, cut) if excerpt.speaker == "A" else (cut, len(text))
            assert first <= excerpt.shown[0] <= excerpt.focus[0] < excerpt.focus[1] <= excerpt.shown[1] <= end


def test_a_list_comes_with_the_line_that_introduces_it(mixed):
    answer = mixed.ask("Which versions are supported?")
    assert quotes(answer)[0] == "These versions are supported:\n\n- 3.11\n- 3.12"
    assert "summary:" not in answer.text and "Versions" in answer.text


def test_a_table_row_comes_with_its_header(mixed):
    text = mixed.ask("What is the default timeout?").text
    assert "| Setting | Default |\n|---|---|\n| Timeout | 90 seconds |" in text


def test_a_word_such_as_file_counts_when_it_is_part_of_the_subject(mixed):
    assert quotes(mixed.ask("What is the default for file groups?"))[0] == "| File groups | 30 |"


def test_code_can_be_pasted(mixed):
    assert (
        'kelp add --name my_plugin \\\n    --from "$HOME"/*.zip'
        in mixed.ask("How do I install the plugin?").text
    )
    assert "`KELP_CACHE_DIR`" in mixed.ask("What sets the cache folder?").text


def test_german_in_everyday_words_is_answered_and_another_subject_is_not(mixed):
    assert "24 Quadratmeter" in quotes(mixed.ask("Wie groß darf meine Laube im Garten eigentlich sein?"))[0]
    rule = mixed.ask("Wann darf mir der Verpächter den Vertrag kündigen?")
    assert rule.text.startswith("*Extractive answer") and quotes(rule)[0].endswith("bewohnt wird.")
    assert mixed.ask("Wie backe ich einen Apfelkuchen?").text.startswith("The documents do not answer")


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ({"date": {"$gte": "2024-01-01"}}, "new report-fourth"),
        ({"date": {"$gt": "2019", "$lte": "2023-08"}}, "report-first report-second"),
        ({"date": {"$lt": date(2020, 1, 1)}}, "old"),
        ({"pages": {"$lt": "12"}}, "report-first"),
        ({"pages": {"$gt": 9, "$ne": ["17", 21]}}, "report-second"),
        ({"pages": range(9, 10**15, 8)}, "report-first report-third"),
        ({"pages": np.array([9, 12])}, "report-first report-second"),
        ({"pages": {"$in": (9.0,)}}, "report-first"),
        ({"id": {"old", "isla"}}, "isla old"),
        ({"title": "kelp manual"}, "manual.md"),
        ({"path": "call.txt"}, "call.txt"),
        ({"section": "Limits"}, "manual.md"),
    ],
)
def test_filters_compare_numbers_as_numbers_and_dates_as_dates(mixed, where, wanted):
    assert sorted(set(ids(mixed.retrieve("anything", k=50, where=where)))) == wanted.split()


@pytest.mark.parametrize(
    "wanted", [{"$gte": "last week"}, {"$near": 1}, {}, {"$gt": [1, 2]}, [["2019"]], iter(["2019"]), object()]
)
def test_a_filter_that_cannot_be_applied_is_an_error(mixed, wanted):
    with pytest.raises(UsageError, match="'date'"):
        mixed.retrieve("leave", where={"date": wanted})


def test_langchain_filters_are_applied_or_refused(mixed):
    from graphrag_assets.integrations.langchain import GraphRAGRetriever

    old = {"id": "old"}
    for own, given in [
        ({"filter": old}, {}),
        ({"search_kwargs": {"filter": old}}, {}),
        ({}, {"filter": old}),
    ]:
        [document] = GraphRAGRetriever(index=mixed, **own).invoke("leave", **given)
        assert document.metadata["date"] == "2019-01-10"
    with pytest.raises(UsageError, match="score_threshold"):
        GraphRAGRetriever(index=mixed, search_kwargs={"score_threshold": 1}).invoke("leave")
    with pytest.raises(ValueError, match="filters"):
        GraphRAGRetriever(index=mixed, filters=old)


def test_llamaindex_filters_are_applied_or_refused(mixed):
    from llama_index.core.vector_stores.types import MetadataFilter, MetadataFilters

    from graphrag_assets.integrations.llamaindex import GraphRAGRetriever

    both = [MetadataFilter(key="pages", value=n, operator=sign) for sign, n in ((">", 9), ("<", 17))]
    [node] = GraphRAGRetriever(mixed, filters=MetadataFilters(filters=both)).retrieve("revenue")
    assert node.node.ref_doc_id == "report-second"
    with pytest.raises(UsageError, match="AND"):
        GraphRAGRetriever(mixed, filters=MetadataFilters(filters=both, condition="or"))
