import io
import random
import zipfile
from datetime import datetime

import docx
import openpyxl
import polars as pl
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml.ns import nsdecls
from docx.oxml.parser import parse_xml
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.formats import FORMATS
from tests.ingest.reading import items, metadata, read, refusal, rows, texts

PICTURE = b"q BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q"


def saved(save):
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


def pdf(*pages, title=None, **encryption):
    """Each page is its words, or raw drawing instructions."""

    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = PdfWriter()
    font = names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for content in pages:
        page = writer.add_blank_page(200, 200)
        page[NameObject("/Resources")] = names(Font=names(F1=font))
        stream = DecodedStreamObject()
        stream.set_data(content if isinstance(content, bytes) else f"BT /F1 9 Tf ({content}) Tj ET".encode())
        page.replace_contents(stream.flate_encode())
    if title:
        writer.add_metadata({"/Title": title})
    if encryption:
        writer.encrypt(**encryption, algorithm="AES-128")
    return saved(writer.write)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    return book


def word(text):
    document = docx.Document()
    document.add_paragraph(text)
    return document


SAMPLES = {
    ".pdf": lambda: pdf("Calm."),
    ".docx": lambda: saved(word("Calm.").save),
    ".xlsx": lambda: saved(workbook(Log=[["text"], ["Calm."]]).save),
    ".parquet": lambda: saved(pl.DataFrame({"text": ["Calm."]}).write_parquet),
}


@pytest.mark.parametrize("extension", SAMPLES)
def test_capitals_and_brackets_in_a_name_do_not_matter(tmp_path, extension):
    assert texts(read(tmp_path, {f"log [1] *{extension.upper()}": SAMPLES[extension]()})) == ["Calm."]


@pytest.mark.parametrize("extension", SAMPLES)
def test_a_file_cut_short_is_refused(tmp_path, extension):
    content = SAMPLES[extension]()
    assert "damaged" in refusal(read(tmp_path, {f"a{extension}": content[: len(content) // 2]}))


@pytest.mark.parametrize("extension", FORMATS)
def test_empty_and_random_files_of_any_type_spare_the_rest(tmp_path, extension):
    reading = read(
        tmp_path, {f"a{extension}": b"", f"b{extension}": random.Random(1).randbytes(999), "c.txt": "x"}
    )
    assert (items(reading), texts(reading)) == ([f"a{extension}", f"b{extension}"], ["x"])


@pytest.mark.parametrize("extension", [".docx", ".xlsx"])
def test_an_encrypted_office_file_is_named_as_such(tmp_path, extension):
    assert "encrypted" in refusal(
        read(tmp_path, {f"a{extension}": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)})
    )


def test_a_pdf_gives_its_pages_and_a_real_title(tmp_path):
    files = {
        "a.pdf": pdf("One.", b"", "Two.", title="Log"),
        "b.pdf": pdf("x", title="Microsoft Word - b.doc"),
    }
    reading = read(tmp_path, files)
    assert (rows(reading), reading.problems) == (
        [("a.pdf", "Log", "One.\n\f\n\n\f\nTwo."), ("b.pdf", "b", "x")],
        [],
    )


def test_a_scan_is_refused_and_a_scanned_page_is_listed(tmp_path):
    reading = read(tmp_path, {"a.pdf": pdf(PICTURE), "b.pdf": pdf("One.", PICTURE)})
    assert (items(reading), texts(reading)) == (["a.pdf", "b.pdf:2"], ["One.\n\f\n"])
    assert all("OCR" in problem.reason for problem in reading.problems)


def test_a_pdf_is_refused_only_if_it_needs_a_password_to_open(tmp_path):
    files = {
        "a.pdf": pdf("One.", user_password="x"),
        "b.pdf": pdf("Two.", user_password="", owner_password="x"),
    }
    reading = read(tmp_path, files)
    assert (items(reading), texts(reading)) == (["a.pdf"], ["Two."])
    assert "encrypted" in reading.problems[0].reason


def test_a_word_file_gives_all_its_text_in_order(tmp_path):
    document = word("One.\tTwo.")
    document.core_properties.title = "Log"
    cells = document.add_table(1, 3).rows[0].cells
    cells[0].merge(cells[1]).text, cells[2].text = "1911", "Ross Sea"
    controlled = f"""<w:sdt {nsdecls("w")}><w:sdtContent><w:p>
        <w:del><w:r><w:delText>Old.</w:delText></w:r></w:del><w:ins><w:r><w:t>New.</w:t></w:r></w:ins>
        <w:r><w:pict><w:txbxContent><w:p><w:r><w:t>Boxed.</w:t></w:r></w:p></w:txbxContent></w:pict></w:r>
        </w:p></w:sdtContent></w:sdt>"""
    document.element.body.append(parse_xml(controlled))
    notes = f"""<w:footnotes {nsdecls("w")}>
        <w:footnote><w:p><w:r><w:t>Note.</w:t></w:r></w:p></w:footnote></w:footnotes>"""
    part = Part(
        PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes.encode(), document.part.package
    )
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    text = "One.\tTwo.\n\n| 1911 | Ross Sea |\n| --- | --- |\n\nNew.\n\nBoxed.\n\nNote."
    assert rows(read(tmp_path, {"a.docx": saved(document.save)})) == [("a.docx", "Log", text)]


def test_parquet_values_of_any_type_become_metadata(tmp_path):
    frame = pl.DataFrame({"ID": [7.0, None], "Text": ["Calm.", None], "crew": [[{"name": "Wild"}], []]})
    frame = frame.with_columns(at=pl.lit(datetime(1911, 12, 14, 15), pl.Datetime("ns")))
    reading = read(tmp_path, {"a.parquet": saved(frame.write_parquet)})
    assert (rows(reading), items(reading)) == ([("7", "", "Calm.")], ["a.parquet:2"])
    assert metadata(reading) == [{"at": "1911-12-14T15:00:00", "crew": [{"name": "Wild"}]}]


@pytest.mark.parametrize(
    ("name", "limit"), [("a.txt", limits.MAX_TEXT_BYTES), ("a.html", limits.MAX_MARKUP_BYTES)]
)
def test_a_file_past_the_size_limit_is_refused(tmp_path, name, limit):
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(limit + 1)
    assert "over the limit" in refusal(read(tmp_path))


@pytest.mark.parametrize("extension", [".docx", ".xlsx"])
def test_an_archive_is_refused_by_its_unpacked_size(tmp_path, extension):
    with zipfile.ZipFile(tmp_path / f"a{extension}", "w") as archive:
        archive.writestr("part.xml", "x")
        archive.getinfo("part.xml").file_size = limits.MAX_UNPACKED_BYTES * 2
    assert "unpacks to 2,000 MB" in refusal(read(tmp_path))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_pdf_pages_and_a_parquet_row_count_at_their_unpacked_size(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 500_000)
    monkeypatch.setattr(limits, "MAX_MARKUP_BYTES", 500_000)
    one, many = (
        saved(pl.DataFrame({"text": values}, {"text": dtype}).write_parquet)
        for values in (["ice " * 200_000], ["ice " * 1000] * 1100)
    )
    files = {"a.parquet": one, "b.pdf": pdf(b" " * 300_000, b" " * 300_000), "c.parquet": many}
    reading = read(tmp_path, files)
    assert ["unpack" in problem.reason for problem in reading.problems] == [True, True]
    assert reading.documents.height == 1100


def test_the_row_limit_is_for_sheets_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    book = openpyxl.Workbook()
    for value in ("text", "a", "b", "c"):
        book.active.append([value])
    reading = read(tmp_path, {"a.csv": "text\na\nb\nc\n", "b.xlsx": saved(book.save)})
    assert texts(reading) == ["a", "b", "c"] and "more rows" in reading.problems[0].reason


@pytest.mark.parametrize(("depth", "problems"), [(100, []), (101, ["a.jsonl:2"]), (200_000, ["a.jsonl:2"])])
def test_json_may_nest_a_hundred_levels(tmp_path, depth, problems):
    deep = '{"text": "b", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
    reading = read(tmp_path, {"a.jsonl": '{"text": "a"}\n' + deep})
    assert items(reading) == problems
    assert all("100 levels" in problem.reason for problem in reading.problems)
