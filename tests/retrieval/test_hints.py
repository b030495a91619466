"""Periods, speakers, filters, copies and answers without a model, on one small mixed collection."""

import json
from datetime import date

import numpy as np
import pytest

from graphrag_assets import Index, UsageError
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


def test_the_words_that_ask_what_was_said_are_no_part_of_the_subject(mixed):
    question = "Was hat Bo zu den Schulen gesagt?"
    names, spans = speakers(mixed._reader).asked_for(question)
    assert names == ["BO"] and sorted(question[start:end] for start, end in spans) == ["gesagt?", "hat Bo"]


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
