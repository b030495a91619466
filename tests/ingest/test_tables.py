import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ingest.reading import items, metadata, read, refusal, rows, texts

EXPECTED = [("007", "Fram", "Built of oak, in Larvik;\nlaunched 1892."), ("8", "Nimrod", 'An "old" sealer.')]
CLEAN = 'id,title,text\n007,Fram,"Built of oak, in Larvik;\nlaunched 1892."\n8,Nimrod,"An ""old"" sealer."\n'


def saved(table, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(table)
    return stream.getvalue()


TABLE = [("id", "title", "text"), *EXPECTED]
FORMS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16 tabs": saved(TABLE, delimiter="\t").encode("utf-16"),
    "semicolons": saved(TABLE, delimiter=";"),
    "bars": saved(TABLE, delimiter="|"),
    "sep line": "sep=^\n" + saved(TABLE, delimiter="^"),
    "all quoted": saved(TABLE, quoting=csv.QUOTE_ALL),
    "title rows": "Ships, by year\nExported,1912\n\n" + CLEAN,
    "padded title rows": "Text;;\n;;\n" + saved(TABLE, delimiter=";"),
    "blank rows": "\n" + CLEAN.replace("\n8", "\n\n,,\n  \n8") + "\n\n",
    "header case": CLEAN.replace("id,title,text", " ID ,Title,TEXT "),
    "other names": CLEAN.replace("id,title,text", "Doc ID,headline,page_content"),
    "space after commas": CLEAN.replace(',"', ', "').replace("title,", " title, "),
    "empty columns": saved([("", *row, "", "") for row in TABLE]),
    "repeated header": saved([TABLE[0], TABLE[1], TABLE[0], TABLE[2]]),
    "ctrl-z": CLEAN + "\x1a",
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_table_reads_like_a_clean_one(tmp_path, form):
    reading = read(tmp_path, {"Ships [1].CSV": FORMS[form]})
    assert (rows(reading), metadata(reading), reading.problems) == (EXPECTED, [{}, {}], [])


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    st.lists(st.text('ab,;\t|"\n é𠮷', min_size=1).filter(str.strip), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_cell_survives_any_dialect(tmp_path_factory, cells, delimiter, quoting, end):
    table = [("id", "text"), *((str(number), cell) for number, cell in enumerate(cells))]
    content = saved(table, delimiter=delimiter, quoting=quoting, lineterminator=end)
    reading = read(tmp_path_factory.mktemp("table"), {"a.csv": content})
    assert (reading.documents["text"].to_list(), reading.problems) == (cells, [])


def test_a_cell_may_hold_200_kb(tmp_path):
    text = "Ice, and more ice.\n" * 11_000
    assert texts(read(tmp_path, {"a.csv": saved([("id", "text"), ("1", text)])})) == [text]


def test_a_header_may_follow_a_block_of_properties_as_wide_as_itself(tmp_path):
    content = "Ship,Fram\nKept by,Nilsen\n\ndate,text\n1911,Calm.\n"
    assert texts(read(tmp_path, {"a.csv": content})) == ["Calm."]


def test_spaces_after_the_separator_are_dropped_only_if_the_header_has_them(tmp_path):
    files = {"a.csv": "id, text\n1, Calm.\n", "b.csv": "id,text\n2, Cold.\n"}
    assert texts(read(tmp_path, files)) == [" Cold.", "Calm."]


def test_a_title_is_one_printable_line(tmp_path):
    reading = read(tmp_path, {"a.csv": 'id,title,text\n1," \x1b[32mThe\nFram\x1b[0m\0",A ship of oak.\n'})
    assert rows(reading) == [("1", "The Fram", "A ship of oak.")]


def test_a_made_id_survives_respacing_and_a_new_column(tmp_path):
    forms = ["text\nZoë sailed.\n", "text,seen\nZoe\u0308\u00a0sailed. ,yes\n"]
    assert len({read(tmp_path, {"a.csv": form}).documents["id"].item() for form in forms}) == 1


def test_an_unnamed_index_column_becomes_metadata(tmp_path):
    reading = read(tmp_path, {"a.csv": ",text\n0,Calm.\n"})
    assert (texts(reading), metadata(reading)) == (["Calm."], [{"column 1": "0"}])


def test_one_column_needs_no_quotes_around_commas(tmp_path):
    assert texts(read(tmp_path, {"a.csv": "text\nIce, snow\nWind\n"})) == ["Ice, snow", "Wind"]


def test_unquoted_tsv_may_begin_a_cell_with_a_quotation(tmp_path):
    assert texts(read(tmp_path, {"a.tsv": 'id\ttext\n1\t"Land!" he cried.\n'})) == ['"Land!" he cried.']


def test_other_columns_become_metadata_as_typed(tmp_path):
    reading = read(tmp_path, {"a.csv": "Date ,text,code,code\n01/02/1911,Calm.,007,1.10\n"})
    assert metadata(reading) == [{"Date": "01/02/1911", "code": "007", "code (4)": "1.10"}]
    assert reading.documents["title"].to_list() == [""]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("title,title,text\na,b,c\n", ["--title-column"]),
        ("doc_id,document_id,text\na,b,c\n", ["--id-column"]),
        ("id,text\n", ["no rows"]),
    ],
)
def test_an_ambiguous_table_names_the_cause_and_the_flag(tmp_path, content, words):
    reason = refusal(read(tmp_path, {"notes.csv": content}))
    assert all(word in reason for word in words), reason


def test_flags_name_the_columns(tmp_path):
    files = {"a.csv": "Nr;Schiff;Bericht;text\n01;Fram;Ruhig.;x\n"}
    reading = read(tmp_path, files, id_column="nr", title_column="Schiff", text_column="BERICHT")
    assert (rows(reading), metadata(reading)) == ([("01", "Fram", "Ruhig.")], [{"text": "x"}])


def test_a_flag_serves_the_tables_that_have_its_column(tmp_path):
    reading = read(tmp_path, {"a.csv": "summary\nCalm.\n", "b.csv": "text\nCold.\n"}, text_column="summary")
    assert texts(reading) == ["Calm.", "Cold."]
    assert reading.warnings[0].startswith("b.csv")


@pytest.mark.parametrize("role", ["text", "title", "id"])
def test_a_flag_that_no_table_has_is_not_ignored(tmp_path, role):
    reason = refusal(read(tmp_path, {"a.csv": CLEAN}, **{f"{role}_column": "slip"}))
    assert "'slip'" in reason
    assert f"--{role}-column" in reason


def test_broken_rows_are_listed_by_line_and_the_rest_is_read(tmp_path):
    content = 'id,text\n1,"two\nlines"\n2,\n3,ice, snow\n1,again\n4,"open\n5,fine\n6,"quoted"\n7,"cut'
    reading = read(tmp_path, {"a.csv": content})
    assert texts(reading) == ["fine", "quoted", "two\nlines"]
    assert items(reading) == ["a.csv:4", "a.csv:5", "a.csv:6", "a.csv:7", "a.csv:10"]
    assert [problem.document_id for problem in reading.problems[:3]] == ["2", "3", "1"]
    assert "repeated from line 2" in reading.problems[2].reason


def test_rows_without_ids_keep_theirs_through_sorting_and_inserting(tmp_path):
    table = [("Log", "1911", "Calm."), ("Log", "1912", "Calm."), ("Log", "1911", "Cold."), ("", "", "Wind.")]

    def documents(body):
        return set(read(tmp_path, {"a.csv": saved([("title", "date", "text"), *body])}).documents.rows())

    before = documents(table)
    assert len({row[0] for row in before}) == 4
    assert before < documents([("Log", "1910", "Fog."), *reversed(table)])


def test_an_id_that_files_share_is_qualified_by_path(tmp_path):
    files = {"a.csv": "id,text\n1,A\n2,B\nc.txt,C\n", "b/b.jsonl": '{"id": 1, "text": "D"}', "c.txt": "E"}
    ids = dict(read(tmp_path, files).documents.select("text", "id").rows())
    assert ids == {"A": "a.csv#1", "B": "2", "C": "a.csv#c.txt", "D": "b/b.jsonl#1", "E": "c.txt"}


def test_a_qualified_id_never_takes_one_that_the_user_typed(tmp_path):
    reading = read(tmp_path, {"a.csv": "id,text\n1,A\n", "b.csv": "id,text\n1,B\na.csv#1,C\n"})
    assert reading.documents["id"].n_unique() == 3
    assert ("a.csv#1", "", "C") in rows(reading)


def test_a_quotation_that_swallows_rows_of_a_tsv_is_warned_of(tmp_path):
    [warning] = read(tmp_path, {"a.tsv": 'id\ttext\n1\t"Go, he said.\n2\tThe nail was 5"\n'}).warnings
    assert "line 2" in warning
