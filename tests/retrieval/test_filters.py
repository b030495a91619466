from datetime import date, datetime

import numpy as np
import pytest

from graphrag_assets import UsageError
from tests.retrieval.corpora import REPORTS, ids, indexed, lines

ROWS = [
    *REPORTS,
    {"id": "old", "text": "Staff get 20 days of leave a year.", "date": "2019-01-10"},
    {"id": "new", "text": "Staff get 28 days of leave a year.", "date": "2025-01-10"},
    {"id": "isla", "text": "Isla Voe is a glassblower who makes lighthouse lenses."},
]
MANUAL = "# Kelp manual\n\nKelp runs jobs.\n\n## Limits\n\nA job may run for 90 seconds.\n"
CALL = """\
ANA BERG: Spending will follow demand.
ROBERT LIND: Margins were flat.
ANA BERG: Hiring is paused until the spring.
ROBERT LIND: Hiring in the warehouse goes on as planned.
ANA: Thank you all.
"""
HEARING = """\
OLA DAHL: We object to the road.
PER DAHL: We welcome the road.
OLA DAHL: It crosses our field.
PER DAHL: It shortens our way.
"""
INVOICES = """\
id;date;due;amount;text
a;31/01/2024;29/02/2024;1200,50;An invoice for rope.
b;15/02/2024;03/04/2024;99,90;An invoice for tar.
c;20/12/2023;15/01/2024;1.300;An invoice for sails.
"""
ALARMS = {
    "north": "2025-01-01T00:00:00",
    "south": "2025-03-01T10:00:00+02:00",
    "west": "2025-03-01T09:00:00Z",
    "east": "2025-03-01T23:30:00-08:00",
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory, clean_environment):
    files = {"rows.jsonl": lines(ROWS), "manual.md": MANUAL, "call.txt": CALL, "hearing.txt": HEARING}
    files |= {f"{path}.txt": f"A rule of {path}." for path in ("policies/pay", "policies/[old]/pay", "pay")}
    folder = tmp_path_factory.mktemp("reports")
    (folder / "names.toml").write_text('[[glossary]]\nterm = "Robert Lind"\naliases = ["Bob"]')
    return indexed(folder, files, overrides=folder / "names.toml")


@pytest.fixture(scope="module")
def tables(tmp_path_factory, clean_environment):
    alarms = [
        {"id": gate, "text": f"Alarm at the {gate} gate.", "at": at, "release": release, "size": size}
        for (gate, at), release, size in zip(
            ALARMS.items(), ["2.1", "2.10", "3", "3"], ["1,200", "1.5", "7", "7"], strict=True
        )
    ]
    return indexed(tmp_path_factory.mktemp("tables"), {"due.csv": INVOICES, "alarms.jsonl": lines(alarms)})


def kept(index, where):
    return " ".join(sorted(set(ids(index.retrieve("anything", k=50, where=where)))))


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
def test_filters_compare_numbers_as_numbers_and_dates_as_dates(reports, where, wanted):
    assert kept(reports, where) == wanted


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ({"date": "2024-01"}, "a"),
        ({"date": "31/01/2024"}, "a"),
        ({"date": {"$ne": "2024"}, "path": "due.csv"}, "c"),
        ({"due": "2024-04"}, "b"),
        ({"due": {"$lt": "2024-03"}}, "a c"),
        ({"amount": {"$gt": 100}}, "a c"),
        ({"amount": {"$lte": "99,90"}}, "b"),
        ({"amount": "1200.5"}, "a"),
    ],
)
def test_dates_with_the_day_first_and_decimal_commas_are_read_as_such(tables, where, wanted):
    assert kept(tables, where) == wanted


def test_other_commas_and_points_are_left_alone(tables):
    assert kept(tables, {"size": {"$gt": 1000}}) == "north"
    assert kept(tables, {"release": "2.1"}) == "north"


@pytest.mark.parametrize(
    ("at", "wanted"),
    [
        ("2025-03-01T08:00:00Z", "south"),
        (datetime.fromisoformat("2025-03-01T10:00:00+01:00"), "west"),
        ({"$gt": "2025-03-01T08:30:00Z"}, "east west"),
        ("2025-03-01", "east south west"),
    ],
)
def test_times_compare_as_instants_and_fall_on_the_day_that_they_name(tables, at, wanted):
    assert kept(tables, {"at": at}) == wanted


def test_a_star_in_a_path_stands_for_any_characters(reports):
    assert kept(reports, {"path": "policies/*"}) == "policies/[old]/pay.txt policies/pay.txt"
    assert kept(reports, {"path": "*/[old]/*"}) == "policies/[old]/pay.txt"
    assert kept(reports, {"path": {"$ne": ["policies/*", "*.jsonl", "*l.*"]}}) == "hearing.txt pay.txt"


@pytest.mark.parametrize("name", ["Ana Berg", "ANA", "Ms. Berg", "Bob"])
def test_a_speaker_is_found_under_each_name_that_was_merged(reports, name):
    assert kept(reports, {"speaker": name}) == "call.txt"


def test_a_surname_that_two_speakers_share_means_neither(reports):
    assert (kept(reports, {"speaker": "Dahl"}), kept(reports, {"speaker": "Ola"})) == ("", "hearing.txt")


@pytest.mark.parametrize(
    "wanted", [{"$gte": "last week"}, {"$near": 1}, {}, {"$gt": [1, 2]}, [["2019"]], iter(["2019"]), object()]
)
def test_a_filter_that_cannot_be_applied_is_an_error(reports, wanted):
    with pytest.raises(UsageError, match="'date'"):
        reports.retrieve("leave", where={"date": wanted})


def test_langchain_filters_are_applied_or_refused(reports):
    from graphrag_assets.integrations.langchain import GraphRAGRetriever

    old = {"id": "old"}
    for own, given in [
        ({"filter": old}, {}),
        ({"search_kwargs": {"filter": old}}, {}),
        ({}, {"filter": old}),
    ]:
        [document] = GraphRAGRetriever(index=reports, **own).invoke("leave", **given)
        assert document.metadata["date"] == "2019-01-10"
    with pytest.raises(UsageError, match="score_threshold"):
        GraphRAGRetriever(index=reports, search_kwargs={"score_threshold": 1}).invoke("leave")
    with pytest.raises(ValueError, match="filters"):
        GraphRAGRetriever(index=reports, filters=old)


def test_llamaindex_filters_are_applied_or_refused(reports):
    from llama_index.core.vector_stores.types import MetadataFilter, MetadataFilters

    from graphrag_assets.integrations.llamaindex import GraphRAGRetriever

    both = [MetadataFilter(key="pages", value=n, operator=sign) for sign, n in ((">", 9), ("<", 17))]
    [node] = GraphRAGRetriever(reports, filters=MetadataFilters(filters=both)).retrieve("revenue")
    assert node.node.ref_doc_id == "report-second"
    with pytest.raises(UsageError, match="AND"):
        GraphRAGRetriever(reports, filters=MetadataFilters(filters=both, condition="or"))
