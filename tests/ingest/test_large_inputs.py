"""What is too large is refused alone, and what is merely large takes work in proportion."""

import json

import polars as pl
import pytest

from graphrag_assets import Index
from graphrag_assets.ingest import decoding, input_file, limits
from graphrag_assets.ingest.chunking import split_text
from graphrag_assets.ingest.formats import delimited
from graphrag_assets.nlp.tokens import TokenCounter
from tests.ingest.reading import items, read, refusal, texts, write
from tests.ingest.test_binary_formats import saved, word, workbook
from tests.stories import MILL, names


def test_a_file_that_outgrows_the_limit_is_refused_and_keeps_its_last_version(project, server):
    project.write(MILL).ask_model()
    project.write({"mill.txt": "Ice. " * (limits.MAX_TEXT_BYTES // 5) + "x"}).ask_model()
    [(item, reason)] = project.rows("SELECT item, reason FROM failures")
    assert item == "mill.txt" and "11 MB, over the limit of 10 MB" in reason
    assert dict(project.rows("SELECT id, text FROM documents")) == MILL


def test_the_limit_on_a_document_holds_in_every_format(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 100)
    fits, long = "é" * 50, "é" * 51
    files = {
        "a.csv": f"text\n{fits}\n{long}",
        "b.jsonl": "\n".join(map(json.dumps, [{"text": fits}, {"text": "x", "note": long}])),
        "c.html": f"<p>{long}</p>",
        "d.docx": saved(word(long).save),
        "e.md": long,
    }
    reading = read(tmp_path, files)
    assert (texts(reading), items(reading)) == ([fits] * 2, ["a.csv:3", "b.jsonl:2", *list(files)[2:]])
    assert all("over the limit" in problem.reason for problem in reading.problems)


def test_a_small_file_that_repeats_a_long_string_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORKBOOK_CHARACTERS", 500_000)
    long = "ice " * 8000
    table = [["text"], *[[long]] * 10]
    files = {
        "a.xlsx": saved(workbook(May=table, June=table).save),
        "b.parquet": saved(pl.DataFrame({"text": [long] * 200}).write_parquet),
    }
    reading = read(tmp_path, files)
    assert items(reading) == list(files) and all("limit" in problem.reason for problem in reading.problems)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_csv_file_with_an_endless_line_is_refused(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 1000)
    monkeypatch.setattr(input_file, "STREAM_FROM_BYTES", 0)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 256)
    assert "A line of the file" in refusal(
        read(tmp_path, {"a.csv": ("text\n" + "x" * 5000).encode(encoding)})
    )


def test_a_run_of_headings_is_counted_a_few_times_and_not_once_for_each(monkeypatch):
    text, counted, count = "".join(f"## Heading {n}\n\n" for n in range(2000)), [], TokenCounter.count
    monkeypatch.setattr(TokenCounter, "count", lambda *given: counted.append(given[1]) or count(*given))
    chunks = list(split_text(text, 1200, 100, TokenCounter()))
    assert sum(map(len, counted)) < 10 * len(text)
    assert "\n\n".join(text[start:end] for start, end, _ in chunks) == text.strip()
    assert max(tokens for *_, tokens in chunks) <= 1200


def test_a_filter_may_list_thousands_of_values(project, server):
    rows = [f"{n},Anna Berg sailed to {town}.,{n}.0,2024-0{n}-15" for n, town in enumerate(names(6), 1)]
    write(project.source, {"log.csv": "\n".join(["id,text,trip,date", *rows])})
    project.ask_model()
    index, many = Index.open(project.store.root), list(range(5, 20_000))
    for where, expected in [
        ({"id": [2, *many]}, "256"),
        ({"id": ["2", *map(str, many)]}, "256"),
        ({"trip": {"$nin": many}}, "1234"),
        ({"date": ["2024-02", "2024-02-15", "2024-03-14", "2024-04-15", *map(str, range(1000, 2024))]}, "24"),
    ]:
        assert sorted(one.document_id for one in index.retrieve("Anna Berg", k=9, where=where)) == [*expected]
