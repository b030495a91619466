import io

import pytest
from pypdf import PdfWriter
from pypdf.generic import (
    DecodedStreamObject,
    DictionaryObject,
    NameObject,
    NumberObject,
    RectangleObject,
    TextStringObject,
)

from tests.ingest.reading import items, metadata, read, refusal, texts
from tests.ingest.test_binary_formats import pdf, saved

SCAN = b"q 200 0 0 200 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q "
PROSE = ["The ship left the harbour at dawn", "and met the ice within a week."]


def at(x, y, text, size=6):
    return f"BT /F1 {size} Tf {x} {y} Td ({text}) Tj ET ".encode("latin-1")


def lines(*words, top=150):
    return b"".join(at(10, top - 7 * number, text) for number, text in enumerate(words))


def pages_of(tmp_path, *pages):
    (text,) = texts(read(tmp_path, {"a.pdf": pdf(*pages)}))
    return [page.strip() for page in text.split("\f")]


@pytest.mark.parametrize(
    "stamp",
    [at(95, 8, "12"), at(60, 100, "Page 1 of 2"), at(5, 190, "Case 1:20-cv-01 Filed with the county clerk")],
)
def test_a_scan_with_a_stamp_asks_for_ocr(tmp_path, stamp):
    reading = read(tmp_path, {"a.pdf": pdf(SCAN + stamp), "b.pdf": pdf(lines(*PROSE), SCAN + stamp)})
    assert items(reading) == ["a.pdf", "b.pdf:2"]
    assert all("OCR" in problem.reason for problem in reading.problems)


def test_a_scan_that_has_been_through_ocr_is_read(tmp_path):
    reading = read(tmp_path, {"a.pdf": pdf(SCAN + b"3 Tr " + lines(*PROSE * 5))})
    assert (texts(reading), reading.problems, reading.warnings) == (["\n".join(PROSE * 5)], [], [])


def mapped(content, letters):
    """The PDF with a font that claims to show these letters for `a` to `z`."""
    writer = PdfWriter(io.BytesIO(content))
    pairs = " ".join(f"<{97 + n:02x}> <{ord(letters[n % len(letters)]):04x}>" for n in range(26))
    table = DecodedStreamObject()
    table.set_data(f"begincmap\n26 beginbfchar\n{pairs}\nendbfchar\nendcmap".encode())
    writer.pages[0]["/Resources"]["/Font"]["/F1"][NameObject("/ToUnicode")] = writer._add_object(table)
    return saved(writer.write)


@pytest.mark.parametrize("letters", ["\ue001\ue002", "\x03\x04K", "\ufffd", "Ïðèâåò", "ӝ߸ചীࠁې", "!\"#$%&'"])
def test_a_garbled_text_layer_asks_for_ocr(tmp_path, letters):
    assert "OCR" in refusal(read(tmp_path, {"a.pdf": mapped(pdf(lines(*PROSE)), letters)}))


@pytest.mark.parametrize("letters", ["привет", "灯塔守望", "þaðerégá", "नमस्ते", "việtnữ"])
def test_other_languages_are_not_taken_for_garbled(tmp_path, letters):
    reading = read(tmp_path, {"a.pdf": mapped(pdf(lines(*PROSE)), letters)})
    assert (reading.problems, reading.warnings) == ([], [])


@pytest.mark.parametrize(
    ("broken", "whole"),
    [
        (["They are con-", "firming it now."], "They are confirming\nit now."),
        (["An ice-free sea is ice-", "free all year."], "An ice-free sea is ice-free\nall year."),
        (["The Anglo-", "Irish crew of 1914-", "1917"], "The Anglo-Irish\ncrew of 1914-1917"),
        (["Both pre-", "and post-war"], "Both pre-\nand post-war"),
    ],
)
def test_a_word_broken_at_a_lines_end_is_joined(tmp_path, broken, whole):
    assert pages_of(tmp_path, lines(*broken)) == [whole]


def test_running_headers_are_left_out_and_a_word_is_joined_across_them(tmp_path):
    bodies = ["They are con-", "firming it now.", "All is well."]
    pages = [
        at(10, 190, "Polar Review") + lines(body) + at(90, 8, f"Page {number} of 9")
        for number, body in enumerate(bodies, 4)
    ]
    assert pages_of(tmp_path, *pages) == ["They are confirming", "it now.", "All is well."]
    assert metadata(read(tmp_path)) == [{"running_headers": "Polar Review", "page_labels": ["4", "5", "6"]}]


def test_lines_that_only_resemble_each_other_are_not_running_headers(tmp_path):
    pages = [
        at(10, 190, f"Invoice {1000 + n}") + lines(*PROSE) + at(9, 8, f"Total {n * 7}0") for n in range(3)
    ]
    for n, page in enumerate(pages_of(tmp_path, *pages)):
        assert page.startswith(f"Invoice {1000 + n}") and page.endswith(f"Total {n * 7}0")


def test_raised_text_is_kept_apart(tmp_path):
    raised = "/F1 4 Tf 2.5 Ts ({}) Tj /F1 6 Tf 0 Ts".format
    page = f"BT /F1 6 Tf 10 100 Td (Tom Crean) Tj {raised(2)} ( hauled 10) Tj {raised(6)} ( g.) Tj ET"
    assert pages_of(tmp_path, page.encode()) == ["Tom Crean^2 hauled 10^6 g."]


@pytest.mark.parametrize("turn", [b"", b"0 1 -1 0 200 0 cm "], ids=["upright", "sideways"])
def test_a_blank_cell_keeps_the_others_in_their_columns(tmp_path, turn):
    table = [
        ["Person", "Approved by", "Rejected by"],
        ["Dora Lund", "", "Carl Holm"],
        ["Erik Moe", "Ida Vik", ""],
    ]
    page = b"".join(
        at(10 + 60 * x, 150 - 9 * y, cell)
        for y, row in enumerate(table)
        for x, cell in enumerate(row)
        if cell
    )
    table.insert(1, ["---"] * 3)
    assert pages_of(tmp_path, turn + page) == ["\n".join(f"| {' | '.join(row)} |" for row in table)]


def test_a_list_with_hanging_numbers_is_no_table(tmp_path):
    page = b"".join(at(10, 150 - 7 * n, f"{n}.") + at(30, 150 - 7 * n, "Stores") for n in (1, 2, 3))
    assert pages_of(tmp_path, page) == ["1. Stores\n2. Stores\n3. Stores"]


def test_filled_form_fields_are_read(tmp_path):
    writer = PdfWriter(io.BytesIO(pdf(lines("Claim"))))
    text, button = {"/FT": NameObject("/Tx")}, {"/FT": NameObject("/Btn")}
    fields = {
        "Name": text | {"/V": TextStringObject("Dora Lund")},
        "Blank": text,
        "PIN": text | {"/V": TextStringObject("1234"), "/Ff": NumberObject(1 << 13)},
        "Insured": button | {"/AS": NameObject("/Yes")},
        "Paid": button | {"/AS": NameObject("/Off")},
    }
    for name, field in fields.items():
        field = field | {"/Subtype": NameObject("/Widget"), "/T": TextStringObject(name)}
        field["/Rect"] = RectangleObject([50, 148, 90, 158])
        writer.add_annotation(0, DictionaryObject({NameObject(key): value for key, value in field.items()}))
    reading = read(tmp_path, {"a.pdf": saved(writer.write)})
    assert texts(reading) == ["Claim\nName: Dora Lund\nInsured: ticked\nPaid: not ticked"]


def test_texts_side_by_side_are_not_read_across(tmp_path):
    page = b"".join(at(x, y, word) for x in (10, 70, 130) for y, word in ((150, "Signed"), (143, "today")))
    assert pages_of(tmp_path, page)[0].split() == ["Signed", "today"] * 3


@pytest.mark.parametrize("word", ["مرحبا", "שלומך"])
def test_a_right_to_left_word_is_read_from_the_right(tmp_path, word):
    plain = at(10, 100, "edcba")
    spelt = b"".join(
        f"/Span <</ActualText <feff{ord(letter):04x}>>> BDC ".encode() + at(10 + 3.3 * n, 100, "a") + b"EMC "
        for n, letter in enumerate(reversed(word))
    )
    files = {"a.pdf": mapped(pdf(plain), word), "b.pdf": pdf(spelt)}
    assert texts(read(tmp_path, files)) == [word, word]


def test_text_written_downwards_is_joined(tmp_path):
    page = b"".join(at(100, 150 - 7 * n, letter) for n, letter in enumerate("abc"))
    assert texts(read(tmp_path, {"a.pdf": mapped(pdf(page), "日本語")})) == ["日本語"]


def test_a_page_that_cannot_be_unpacked_is_a_failure(tmp_path):
    content = pdf(lines("One."), lines("Two.")).replace(b"/FlateDecode", b"/FlateDecodx", 1)
    reading = read(tmp_path, {"a.pdf": content})
    assert (items(reading), texts(reading)) == (["a.pdf:1"], ["\n\f\nTwo."])
