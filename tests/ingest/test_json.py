import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ingest.reading import items, metadata, read, refusal, rows, texts

RECORDS = [{"id": "007", "text": "Calm."}, {"id": "8", "text": "Cold\u2028air."}]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
FORMS = {
    "lines": "\n".join(LINES),
    "blank lines and marks": "".join(f"\ufeff{line}\r\n\r\n" for line in LINES),
    "lines with commas": ",\n".join(LINES),
    "array": json.dumps(RECORDS, indent=2),
    "indented records": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped": json.dumps({"count": 2, "links": [{"next": None}], "data": RECORDS}),
    "wrapped as content": json.dumps({"page": 1, "content": RECORDS}),
    "keyed by id": json.dumps({record["id"]: {"text": record["text"]} for record in RECORDS}),
    "column lists": json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]}),
    "column objects": json.dumps({key: dict(enumerate(row[key] for row in RECORDS)) for key in RECORDS[0]}),
    "mixed keys": '{"ID": "007", "Text": "Calm."}\n{"body": "Cold\\u2028air.", "_id": {"$oid": "8"}}',
}


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("form", FORMS)
def test_each_usual_shape_gives_the_same_documents(tmp_path, name, form):
    reading = read(tmp_path, {name: FORMS[form]})
    assert (rows(reading), reading.problems) == ([("007", "", "Calm."), ("8", "", "Cold\u2028air.")], [])


def test_one_object_and_plain_strings_are_documents(tmp_path):
    files = {"a.json": '{"text": ["One.", "Two."], "tags": [{"a": 1}]}', "b.json": '["Three.", "Four."]'}
    assert texts(read(tmp_path, files)) == ["Four.", "One.\n\nTwo.", "Three."]


def test_numeric_ids_stay_as_typed_and_metadata_stays_valid_json(tmp_path):
    content = '{"id": 1.10, "text": "a", "n": NaN}\n{"id": 1.1, "title": null, "text": "b", "n": [1.5, true]}'
    reading = read(tmp_path, {"a.jsonl": content})
    assert rows(reading) == [("1.1", "", "b"), ("1.10", "", "a")]
    assert metadata(reading) == [{"n": [1.5, True]}, {"n": None}]


def test_broken_lines_are_listed_and_the_rest_is_read(tmp_path):
    bad = [
        '{"text": "cut',
        "[1]",
        '{"id": "x"}',
        '{"text": null}',
        '{"text": {}}',
        '{"n": ' + "9" * 5000,
    ]
    reading = read(tmp_path, {"a.jsonl": "\n".join([LINES[0], "", *bad, LINES[1]])})
    assert items(reading) == [f"a.jsonl:{line}" for line in range(3, 9)]
    assert reading.documents.height == 2


def test_a_bad_record_in_an_array_is_listed_with_its_line(tmp_path):
    content = '{"data": [\n{"text": "a"},\n\n{"text": ""},\n7]}'
    assert items(read(tmp_path, {"a.json": content})) == ["a.json:4", "a.json:5"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", '[\n{"text": "a"},\n{"text": "b', "Line 3"),
        ("a.json", "[]", "no rows"),
        ("a.jsonl", "not\njson", "Line 1"),
    ],
)
def test_a_file_with_no_readable_record_is_refused_whole(tmp_path, name, content, words):
    assert words in refusal(read(tmp_path, {name: content}))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r")).filter(str.strip)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.tuples(TEXTS, VALUES), min_size=1, max_size=4), st.booleans(), st.booleans())
def test_any_record_survives(tmp_path_factory, pairs, as_array, escaped):
    records = [{"id": number, "text": text, "extra": extra} for number, (text, extra) in enumerate(pairs)]
    parts = [json.dumps(part, ensure_ascii=escaped) for part in ([records] if as_array else records)]
    reading = read(tmp_path_factory.mktemp("json"), {"a.json": "\n".join(parts)})
    assert reading.documents["text"].to_list() == [text for text, _ in pairs]
    assert metadata(reading) == [{"extra": extra} for _, extra in pairs]


def test_prose_beside_the_records_is_not_passed_over_in_silence(tmp_path):
    story = {"story": "Amundsen sailed south.", "comments": [{"text": "Nice one"}]}
    [warning] = read(tmp_path, {"a.json": json.dumps(story)}).warnings
    assert "'story'" in warning and "--text-column" in warning


def test_among_records_keyed_by_id_one_may_lack_the_text(tmp_path):
    keyed = {"a": {"text": "Calm."}, "b": {"note": "none"}, "c": {"text": "Cold."}}
    reading = read(tmp_path, {"a.json": json.dumps(keyed)})
    assert texts(reading) == ["Calm.", "Cold.", "id: b\n\nnote: none"]
