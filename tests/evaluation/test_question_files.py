import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets.errors import UsageError
from graphrag_assets.evaluation.questions import NAMES, question_from, read_questions

RECORDS = [
    {"question": "Où est le moulin?", "gold_ids": ["007", "b"], "answer": "Orla"},
    {"question": "Who, then?", "gold_ids": ["c"], "answer": "1911"},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table(separator):
    out = io.StringIO()
    rows = [["Questions"], [], ["Question", "Gold IDs", "Answer"], *(record.values() for record in RECORDS)]
    csv.writer(out, delimiter=separator).writerows(rows)
    return out.getvalue()


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_questions(folder / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.jsonl", LINES),
        ("q.jsonl", LINES.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("q.txt", LINES),
        ("q.json", json.dumps(RECORDS, indent=2)),
        ("q.json", json.dumps({"version": 1, "data": RECORDS})),
        ("q.csv", table(",").encode("utf-8-sig")),
        ("q.csv", table(";").encode("cp1252")),
        ("q.tsv", table("\t")),
    ],
)
def test_each_form_of_a_file_gives_the_same_questions(tmp_path, name, content):
    found = [(q.text, q.gold_ids, q.answers) for q in read(tmp_path, name, content).questions]
    assert found == [("Où est le moulin?", ("007", "b"), ("Orla",)), ("Who, then?", ("c",), ("1911",))]


@pytest.mark.parametrize(
    ("labels", "answerable"),
    [
        ({"type": "unanswerable", "answer": "The documents do not say.", "gold_ids": []}, False),
        ({"answerable": "No"}, False),
        ({"is_impossible": True}, False),
        ({"unanswerable": False}, True),
        ({"answer": 0}, True),
        ({"answer": None, "gold_ids": []}, None),
        ({"type": "underspecified", "answer": "Which one do you mean?"}, None),
    ],
)
def test_labels_say_whether_a_refusal_is_right(labels, answerable):
    question = question_from(1, {"question": "Who?", **labels}.items())
    assert question.answerable is answerable
    assert answerable or not question.answers


def test_aliases_are_further_answers_and_a_triple_is_its_two_ends():
    record = {
        "query": "Who?",
        "answer": "A",
        "answer_aliases": ["B"],
        "evidence": [["A", "mother", "C"], "x"],
    }
    question = question_from(1, record.items())
    assert (question.answers, question.evidence) == (("A", "B"), (("A", "C"), ("x",)))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"question": "Who?', "JSON is broken"),
        ('{"text": "Who?"}', "no question"),
        ('{"question": "Who?", "history": "hello"}', "list of turns"),
        ('{"question": "Who?", "where": "year=2024"}', "must be an object"),
        ('{"question": "Who?", "answerable": "perhaps"}', "true or false"),
        ('{"question": "Who?", "answerable": true, "type": "unanswerable"}', "both"),
        ('{"question": "Who?", "gold_spans": [[1, 5]]}', "one gold id"),
        ('{"question": "Who?", "exact_count": -1}', "whole number"),
        ('{"question": "Who?", "exact_count": "1.000"}', "whole number"),
        ('{"question": "Who?", "exact_count": true}', "whole number"),
        ('{"question": "Who?", "exact_items": "Fram, Nimrod"}', "semicolons"),
        ('{"question": "Who?", "exact_count": 0, "unanswerable": true}', "exact set or count"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, line, cause):
    with pytest.raises(UsageError, match=f"q.jsonl, line 3: .*{cause}"):
        read(tmp_path, "q.jsonl", LINES + line)


def test_exact_labels_are_read_from_a_tables_cells(tmp_path):
    rows = 'question,kind,Exact items,exact_count,count\nWho?,list,"Acme, Inc.; Orla",2.0,\nWhy?,,[],0,many\n'
    found = [(q.type, q.exact_items, q.exact_count) for q in read(tmp_path, "q.csv", rows).questions]
    assert found == [("list", ("Acme, Inc.", "Orla"), 2), (None, (), 0)]


def test_a_misspelt_field_is_pointed_out(tmp_path):
    misspelt, unlabelled = read(
        tmp_path, "q.jsonl", '{"question": "Who?", "evidense": "x", "topic": "y"}'
    ).warnings
    assert "Did you mean evidence?" in misspelt
    assert "1 of 1 questions, from line 1, count in no score" in unlabelled


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "text"]), inner),
    max_leaves=5,
)


@settings(max_examples=50)
@given(st.dictionaries(st.sampled_from(sorted(set(NAMES.values()) - {"question"})), VALUES, max_size=3))
def test_any_labels_give_a_question_or_a_usage_error(labels):
    try:
        question = question_from(1, {"question": " Who? ", **labels}.items())
    except UsageError as error:
        assert str(error).endswith(".")
    else:
        assert question.text == "Who?"
        assert all(isinstance(text, str) and text for text in question.gold_ids + question.answers)
