"""A large table is read a block at a time, and gives what it would give if it were read whole."""

import json
import tempfile
import tracemalloc
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets.context.context import Driver
from graphrag_assets.ingest import decoding, input_file, limits
from graphrag_assets.ingest import source as source_module
from graphrag_assets.ingest.listing import list_files
from graphrag_assets.ingest.parsing import ParsedFiles
from graphrag_assets.ingest.source import Source
from graphrag_assets.ingest.spill import open_spill
from graphrag_assets.settings import Settings
from tests.ingest.reading import items, read, refusal, texts

CSV = ["1,Calm", '2,"Два\nряди, 終"', '3,"Open', "4,a,b", "", ",No id 🐧", '5,"Say ""ice"""']
JSONL = ['{"text": "Два 終"}', '{"id": 1, "text": "🐧"}', '{"text": "cut', '"Bare"', "", '{"text":\n"Two"}']


def streamed(folder, files=None, block=64, **chosen):
    with patch.object(input_file, "STREAM_FROM_BYTES", 0), patch.object(decoding, "BLOCK_BYTES", block):
        return read(folder, files, **chosen)


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(CSV), max_size=12),
    st.lists(st.sampled_from(JSONL), max_size=12),
    st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.integers(1, 12),
)
def test_a_streamed_table_reads_as_a_whole_one_does(rows, records, end, encoding, block):
    files = {"a.csv": ["id,text", *rows], "b.jsonl": ['{"text": "First"}', *records]}
    files = {name: "\n".join(lines).replace("\n", end).encode(encoding) for name, lines in files.items()}
    with tempfile.TemporaryDirectory() as folder:
        whole, in_blocks = read(Path(folder), files), streamed(Path(folder), block=4 * block)
    assert in_blocks.documents.equals(whole.documents)
    assert (in_blocks.problems, in_blocks.warnings) == (whole.problems, whole.warnings)


@pytest.mark.parametrize(
    ("last", "raw", "warning"),
    [
        ("Le café de la gare était fermé", lambda text: text.encode("cp1252"), "a guess"),
        ("Крига скресла café", lambda text: text[:-1].encode() + b"\xe9", "stray bytes"),
    ],
)
def test_the_encoding_is_told_from_evidence_late_in_the_file(tmp_path, last, raw, warning):
    head = "text\n" + "".join(f"Row {number}\n" for number in range(200))
    reading = streamed(tmp_path, {"a.csv": raw(head + last) + b"\n"})
    assert last in texts(reading) and warning in reading.warnings[0]


def test_a_wide_file_that_is_cut_off_is_refused_with_its_line(tmp_path):
    table = ("text\n" + "Ice\n" * 99).encode("utf-16") + b"x"
    assert "line 101" in refusal(streamed(tmp_path, {"a.csv": table}))


def test_records_may_span_and_share_lines_after_some_that_do_not(tmp_path):
    lines = '{"text": "a"}\n{"text": "b"}\n{\n"text":\n"c\nd"} {"text": "e"}\n\n{"text": ""}\n"f"'
    reading = streamed(tmp_path, {"a.jsonl": lines})
    assert (texts(reading), items(reading)) == (["a", "b", "c\nd", "e", "f"], ["a.jsonl:8"])


def test_the_size_limit_is_for_json_that_must_be_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 200)
    records = [{"text": f"Row {number}"} for number in range(30)]
    files = {"a.json": json.dumps(records, indent=1), "b.jsonl": "\n".join(map(json.dumps, records))}
    reading = streamed(tmp_path, files)
    assert (reading.documents.height, items(reading)) == (30, ["a.json"])


@pytest.mark.parametrize(
    ("name", "head", "row"), [("a.csv", "text\n", "%s\n"), ("a.jsonl", "", '{"text": "%s"}\n')]
)
def test_a_table_is_never_in_memory_whole(tmp_path, monkeypatch, name, head, row):
    monkeypatch.setattr(source_module, "_MOST_SENT", 0)
    monkeypatch.setattr(input_file, "STREAM_FROM_BYTES", 0)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 2**14)
    read(tmp_path, {name: head + row % "A first reading loads the modules."})
    (tmp_path / name).write_text(head + "".join(row % (f"{number}" + "x" * 10_000) for number in range(1000)))
    tracemalloc.start()
    try:
        with open_spill() as spill:
            settings = Settings(source=tmp_path)
            source = Source(
                list_files(settings, tmp_path / "store"), settings, Driver(), spill, ParsedFiles()
            )
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert source.reading().documents.height == 1000 and peak < 3_000_000
