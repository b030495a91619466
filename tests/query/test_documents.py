"""Exact lists and counts, comparisons and outlines."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets import Index, UsageError
from graphrag_assets.query.documents import changes_between
from graphrag_assets.query.listing import Aggregate, Selection
from graphrag_assets.query.phrases import Phrase
from graphrag_assets.query.results import source_line
from tests.project import Project
from tests.retrieval.corpora import ids, lines

ROWS = [
    {
        "id": "a",
        "Team Name": "Sales",
        "fee": "9",
        "date": "2023-05-01",
        "text": "🐟 Fines stop at $500. A Lock\nFile helps.",
    },
    {
        "id": "b",
        "Team Name": "sales",
        "fee": 10,
        "date": "2024-02-01",
        "text": "Fines stop at $500,000. Use lock files.",
    },
    {
        "id": "c",
        "Team Name": "Legal",
        "fee": 0.1,
        "tags": ["x", "y"],
        "text": "Orla Finch pays $500.00 to Hugo Prell.",
    },
    {
        "id": "d",
        "fee": "n/a",
        "tags": ["x"],
        "page_labels": ["ii"],
        "text": "The lantern is under the stairs.",
    },
]
MINUTES = "# Minutes\n\n## 2024-03-04\n\nThe ferry is late.\n\n"
MINUTES += "## 2024-04-08\n\nThe bridge is open. The ferry is sold.\n"


@pytest.fixture(scope="module")
def index(tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("listed")).write({"rows.jsonl": lines(ROWS), "m.md": MINUTES})
    project.index(dagster=False)
    return Index.open(project.store.root)


def listed(index, **asked):
    return [row.id for row in index.documents(**asked).rows]


@pytest.mark.parametrize(
    ("phrase", "text", "quotes"),
    [
        ("$500", "$5000, $500,000, $500.25, $500k, US$500, $500.00 or $500.", ["$500"] * 3),
        ("500", "1,500 and 2.500 but (500)", ["500"]),
        ("art", "party, arts, _Art_", ["Art"]),
        ("lock file", "block file, Lock files", ["Lock file"]),
        ("Type A", "Type Annotations, type a.", ["type a"]),
        ("licen*", "sublicense, Licence", ["Licen"]),
        ("*licen*", "sublicense", ["licen"]),
        ("don't  go", "Don’t\r\n  go", ["Don’t\r\n  go"]),
        ("a.c (x)", "abc (x), a.c (x)", ["a.c (x)"]),
        ("ÉTÉ", "e\u0301te\u0301, étés", ["e\u0301te\u0301"]),
        ("保密协议", "本保密\n协议自签署", ["保密\n协议"]),
        ("500元", "支付500 元或1500元", ["500 元"]),
    ],
)
def test_a_phrase_is_whole_words_in_any_case_across_lines(phrase, text, quotes):
    assert [text[start:end] for start, end in Phrase(phrase).spans(text)] == quotes


def test_a_phrase_gives_exact_offsets_and_says_what_it_left_out(index):
    [row, plural] = index.documents(contains="lock file").rows
    [match] = row.matches
    assert ROWS[0]["text"][match.start_char : match.end_char] == match.quote == "Lock\nFile"
    assert plural.id == "b"
    [warning] = index.documents(contains="$500").warnings
    assert "1 document with the phrase only inside a longer word or number" in warning
    assert listed(index, contains="$500") == ["a", "c"]


def test_a_filter_on_passages_binds_the_phrase(index):
    assert listed(index, contains="bridge", where={"date": "2024-03"}) == []
    assert index.documents(contains="ferry", where={"date": "2024-04"}).rows[0].match_count == 1


def test_a_page_has_the_total_of_all_pages(index):
    found = index.documents(where={"id": {"$ne": "a"}}, limit=2, offset=1)
    assert (found.total, [row.id for row in found.rows]) == (4, ["c", "d"])


def test_values_are_ordered_by_type_and_those_without_come_last(index):
    assert listed(index, order_by="fee") == ["c", "a", "b", "d", "m.md"]
    assert listed(index, order_by="-fee") == ["b", "a", "c", "d", "m.md"]
    assert listed(index, order_by="-date", where={"path": "rows.jsonl"}) == ["b", "a", "c", "d"]


def test_groups_ignore_case_and_count_each_item_of_a_list(index):
    groups = index.documents(group_by="team_name").groups
    assert [(value and value.lower(), count) for value, count in groups] == [
        ("sales", 2),
        (None, 2),
        ("legal", 1),
    ]
    assert index.documents(group_by="tags").groups == [(None, 3), ("x", 2), ("y", 1)]
    assert index.documents({"path": "rows.jsonl"}, group_by="year").groups == [
        (None, 2),
        ("2023", 1),
        ("2024", 1),
    ]
    assert listed(index, where={"tags": None}) == ["a", "b", "m.md"]


def test_an_aggregate_says_how_many_documents_have_no_number(index):
    found = index.documents(aggregate="fee", group_by="Team Name")
    assert found.aggregate == Aggregate(3, 2, 19.1, pytest.approx(19.1 / 3), 0.1, 10)
    assert found.group_aggregates[:2] == [Aggregate(2, 0, 19, 9.5, 9, 10), Aggregate(0, 2)]
    nothing = index.documents(
        {"id": "z"}, aggregate="fee", group_by="tags", contains="lantern", order_by="id"
    )
    assert (nothing.total, nothing.groups, nothing.aggregate) == (0, [], Aggregate(0, 0))


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"group_by": "colour"}, "The fields are: Team Name, date, fee, tags."),
        ({"where": {"page_labels": "ii"}}, "No document has"),
        ({"aggregate": "tags"}, "needs numbers"),
        ({"order_by": ["id"]}, "one field"),
        ({"order_by": "-"}, "No document has"),
        ({"contains": " * "}, "is a phrase"),
        ({"contains": "a" * 1001}, "up to 1,000"),
        ({"limit": -1}, "0 or more"),
    ],
)
def test_a_bad_request_names_its_cause(index, asked, said):
    with pytest.raises(UsageError, match=said):
        index.documents(**asked)


def test_an_agent_gets_groups_in_pages_and_an_outline(index):
    page = index._tools.list_documents(Selection(group_by="tags"), 2, 0)
    assert (page.total, page.group_count, len(page.groups), page.next_offset) == (5, 3, 2, 2)
    april = index._tools.outline("m.md", 0).outline[-1]
    assert (april.date, april.start_char) == ("2024-04-08", MINUTES.index("## 2024-04-08"))


def test_a_comparison_ignores_line_breaks_and_pairs_what_changed():
    old = "Meals are paid by the firm\nin full. The limit is 12 euros. Keep receipts."
    new = "Meals are paid by the firm in full. The limit is 15 euros. Keep receipts. Ask first."
    assert [(old[slice(*a)], new[slice(*b)]) for a, b in changes_between(old, new)] == [
        ("The limit is 12 euros.", "The limit is 15 euros."),
        ("", "Ask first."),
    ]


TEXTS = st.lists(st.sampled_from(["Red.", "Green.", "Blue.", "Long " * 150 + "one."])).map(" ".join)


@settings(max_examples=30)
@given(old=TEXTS, new=TEXTS)
def test_the_changes_turn_one_text_into_the_other(old, new):
    for (start, end), span in reversed(changes_between(old, new)):
        old = f"{old[:start]} {new[slice(*span)]} {old[end:]}"
    assert old.split() == new.split()


def test_a_passage_and_its_citation_give_the_printed_page(project):
    row = {"id": "r", "page_labels": ["i", "ii"], "text": "Orla Finch wrote this.\fThe lantern is red."}
    project.write({"rows.jsonl": lines([row])}).index(dagster=False)
    index = Index.open(project.store.root)
    answer, [passage] = index.ask("What colour is the lantern?"), index.retrieve("lantern")
    assert (passage.page_label, passage.metadata) == ("i", {})
    assert source_line(answer.citations[0]).endswith("p. ii") and "p. ii" in answer.text
    assert "page_labels" not in answer.context[0]["text"]


def test_declared_fields_filter_by_their_types(project, server):
    texts = {
        "a": "The cap is 900 dollars. It is mutual. The term ends on 2024-03-05. The law is Danish.",
        "b": "The cap is 1000 dollars. The term ends in 2021. The law is unclear.",
        "c": "Orla Finch signs." + " A barge left at dawn." * 100,
    }
    fields = {
        "cap": {"type": "number", "description": "The cap"},
        "mutual": {"type": "boolean", "description": "It binds both"},
        "signs": {"many": True, "description": "Who signs"},
        "term": {"type": "date"},
        "law": {"choices": ["Danish", "Irish"]},
    }
    project.write({f"{name}.txt": text for name, text in texts.items()})
    project.index(dagster=False, fields=fields, fields_model="stand-in", context_tokens=500)
    index = Index.open(project.store.root)
    found = index.documents(order_by="-cap", aggregate="cap")
    assert [row.fields["cap"] for row in found.rows] == [1000, 900, None]
    assert found.rows[2].fields == dict.fromkeys(fields) | {"signs": ["Orla Finch signs."]}
    assert (found.aggregate.sum, found.aggregate.missing) == (1900, 1)
    assert (
        ids(index.retrieve("cap", where={"cap": {"$gt": "950"}}))
        == listed(index, where={"cap": "1,000"})
        == ["b.txt"]
    )
    assert index.documents(group_by="mutual").groups == [(None, 2), (True, 1)]
    assert listed(index, where={"mutual": False}) == []
    with pytest.raises(UsageError, match="true or false"):
        index.documents({"mutual": "yes"})
    assert listed(index, where={"term": range(2020, 2025)}) == ["a.txt", "b.txt"]
    with pytest.raises(UsageError, match="needs numbers"):
        index.documents(aggregate="term")
    assert [listed(index, where={"law": law}) for law in ("danish", "Irish")] == [["a.txt"], []]
    with pytest.raises(UsageError, match="one of 'Danish', 'Irish', not 'Dansh'"):
        index.documents({"law": {"$ne": "Dansh"}})
    failed, unread = index.documents({"law": "Danish"}).warnings
    assert "failed to read 'law' in 1 document" in failed and "read only in part" in unread
    assert index.ask("What is the cap?", where={"Law": "Danish"}).warnings == [failed, unread]
    assert "'signs' may be incomplete in 1 document" in index.documents(group_by="signs").warnings[0]
