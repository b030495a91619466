import csv
import io
import json
import subprocess
from decimal import Decimal

import psutil
import pytest

from tests.analysis.graphs import AWKWARD
from tests.project import COMMAND


def strict_json(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout, parse_float=Decimal, parse_constant=pytest.fail)


def test_json_holds_every_type_of_duckdb(written):
    least, most, nulls = strict_json(written.cli("sql", "FROM test_all_types()", "--json"))
    assert (least["hugeint"], most["dec38_10"]) == (-(2**127), Decimal("9" * 28 + "." + "9" * 10))
    assert most["double_array"] == [42, None, None, None, None, -42]
    assert set(nulls.values()) == {None}


def test_json_keeps_repeated_names_and_text_that_looks_like_a_number(written):
    query = """SELECT 1 a, 2 a, 3 a_1, DATE '1911-12-14' AS day, 'nan'::DOUBLE AS nan, '\\xFF'::BLOB AS blob,
        {'NaN': ['say "NaN"', 'Infinity']} AS nested; -- and a comment"""
    assert strict_json(written.cli("sql", query, "--json")) == [
        {"a": 1, "a_2": 2, "a_1": 3, "day": "1911-12-14", "nan": None, "blob": "\\xFF"}
        | {"nested": {"NaN": ['say "NaN"', "Infinity"]}}
    ]


def test_no_rows_are_an_empty_list_or_a_header(written):
    assert written.cli("sql", "SELECT 1 AS n WHERE false", "--json").json == []
    assert written.cli("sql", "SELECT 1 AS n WHERE false", "--csv").stdout == '"n"\n'


def test_an_error_in_a_late_row_leaves_one_json_document(written):
    query = "SELECT if(n < 150000, n, error('too far')) FROM range(200000) t(n)"
    result = written.cli("sql", query, "--json")
    assert result.returncode == 2
    assert "too far" in result.json["error"]


def test_csv_guards_formulas_but_not_numbers(written):
    query = (
        """SELECT '=1+1' AS "@a", ' +1' b, '-x' c, -1 d, -0.5 e, 'a;=1' f, 'say "hi"' || chr(10) g, NULL h"""
    )
    text = written.cli("sql", query, "--csv").stdout
    header, row = csv.reader(io.StringIO(text))
    assert header[0] == "'@a"
    assert row == ["'=1+1", "' +1", "'-x", "-1", "-0.5", "a;=1", 'say "hi"\n', ""]
    assert '"a;=1"' in text


def test_users_text_stays_text_in_the_terminal_and_in_json(known):
    query = ["sql", "SELECT title, chr(27) || chr(155) AS c FROM entities", "--collection", "awkward"]
    table, listed = known.cli(*query).stdout, known.cli(*query, "--json")
    assert all(name in table for name in AWKWARD)
    assert not {"\x1b", "\x9b"} & {*table, *listed.stdout}
    assert sorted((row["title"], row["c"]) for row in listed.json) == [
        (n, "\x1b\x9b") for n in sorted(AWKWARD)
    ]


def test_a_table_says_that_it_stops_early(written):
    result = written.cli("sql", "SELECT n FROM range(1000000000000) t(n)")
    assert result.stdout.split()[-1] == "999"
    assert "first 1,000 rows" in result.stderr


def test_a_result_larger_than_memory_streams(written):
    query = "SELECT repeat('x', 1000) || n FROM range(1000000000) t(n)"
    arguments = [*COMMAND, *written.arguments(["sql", query, "--csv"])]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert len(process.stdout.read(5_000_000)) == 5_000_000
            assert psutil.Process(process.pid).memory_info().rss < 600e6
            process.stdout.close()
            assert process.stderr.read() == b""
        finally:
            process.kill()


def test_pivot_counts_as_a_query(known):
    query = "/* é */ PIVOT (SELECT type, collection FROM entities) ON collection USING count(*)"
    [row] = known.cli("sql", query, "--json").json
    assert (row["default"], row["other"]) == (9, 5)


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("SELECT 1; DROP VIEW entities", "read-only"),
        ("COPY (PIVOT entities ON type) TO '{store}/copy.csv'", "read-only"),
        ("", "one statement"),
        ("SELECT titel FROM entities", "title"),
        ("FROM read_text('{outside}')", "reads only the store"),
        ("SELECT '\udcff'", "UTF-8"),
    ],
)
def test_a_wrong_query_is_a_usage_error(written, tmp_path, query, told):
    (tmp_path / "own.txt").write_text("mine")
    result = written.cli("sql", query.format(store=written.store.root, outside=tmp_path / "own.txt"))
    assert (result.returncode, result.stdout) == (2, "")
    assert told in result.stderr
    assert not (written.store.root / "copy.csv").exists()
