import pytest

from graphrag_assets.ingest.changes import with_last_versions
from tests.ingest.reading import read

OPENING = "The harbour committee met on Monday to discuss"
TABLES = {
    "its id in another cell": (
        "id,text,stars",
        "2,Ida Vik left.,5",
        "4,Erik Moe came.,2",
        "4,Erik Moe came, saw.,2",
    ),
    "the same opening": ("id,text", f"2,{OPENING} a", f"4,{OPENING} b", f'4,"{OPENING} a'),
    "the id last": ("stars,text,id", "5,Ida left.,2", "2,Erik came.,4", "2,Erik came, saw.,4"),
    "a stray cell": ("text,id", f"{OPENING} a,2", f"{OPENING} the new pier,4", f"{OPENING} the new pier,4,x"),
    "no ids": ("text,stars", f"{OPENING} a,2", f'"{OPENING} a, b",2', f"{OPENING} a, b,2"),
    "no ids, many lines": ("text", f"{OPENING} a", f'"{OPENING} b\nand c"', f'"{OPENING} b\nand c'),
    "JSON": (
        "",
        '{"id": 2, "text": "Ida left."}',
        '{"by": {"id": 2}, "id": 4, "text": "Erik came."}',
        '{"by": {"id": 2}, "id": 4, "text": "Ida left.',
    ),
    "JSON without ids": (
        "",
        f'{{"text": "{OPENING} a"}}',
        f'{{"text": "{OPENING}\\n\\u00e9"}}',
        f'{{"text": "{OPENING}\\n\\u00e9"',
    ),
}


def reading_of(tmp_path, header, *rows):
    sound = ",".join("9" * len(header.split(","))) if header else '{"text": "9"}'
    return read(tmp_path, {"a.csv" if header else "a.jsonl": "\n".join([header, sound, *rows])})


@pytest.mark.parametrize("case", TABLES)
def test_a_broken_row_keeps_its_last_version_and_a_deleted_row_like_it_goes(tmp_path, case):
    header, deleted, before, broken = TABLES[case]
    known = reading_of(tmp_path, header, deleted, before).documents
    expected = reading_of(tmp_path, header, before).documents
    reading = reading_of(tmp_path, header, broken)
    documents, [problem] = with_last_versions(reading, known)
    [kept] = set(expected["id"]) - set(reading.documents["id"])
    assert set(documents["id"]) == {kept, *reading.documents["id"]}
    assert problem.document_id == kept and f"last version is kept, as the document {kept!r}" in problem.reason


@pytest.mark.parametrize("case", TABLES)
def test_a_new_row_that_is_broken_keeps_no_deleted_row(tmp_path, case):
    header, deleted, _, broken = TABLES[case]
    known = reading_of(tmp_path, header, deleted).documents
    reading = reading_of(tmp_path, header, broken)
    documents, [problem] = with_last_versions(reading, known)
    assert documents.equals(reading.documents) and "last version" not in problem.reason


@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize(
    "table", ['id,text\n1,"Open\n2,Calm\n3,A pipe of 12"\n4,x', 'text,id\n"Open,1\nCalm,2\nA pipe of 12",3']
)
def test_rows_that_an_open_quote_swallows_give_a_warning(tmp_path, separator, table):
    [warning] = read(tmp_path, {"a.csv": table.replace(",", separator)}).warnings
    assert "from line 2 as one cell" in warning


def test_a_cell_of_several_lines_of_prose_gives_no_warning(tmp_path):
    table = 'id,text\n1,"Dear Ida,\nwe came, saw and left.\nYours, Erik"\n2,"Dear Erik,\nThanks,\nIda"'
    assert read(tmp_path, {"a.csv": table}).warnings == []
