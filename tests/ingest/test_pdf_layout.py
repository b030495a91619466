"""A PDF is read as it looks. The files in pdfs/ are model-written."""

import io
import json
import random
import textwrap
from pathlib import Path

import pytest
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DecodedStreamObject, DictionaryObject, FloatObject, NameObject

from graphrag_assets.ingest import limits
from tests.ingest.reading import items, metadata, read, refusal, texts
from tests.ingest.test_binary_formats import pdf, saved
from tests.ingest.test_pdf import PROSE, at, lines, mapped, pages_of

STORY = "the ship left the harbour at dawn and met the ice within a week, where it stayed until the thaw came"


@pytest.fixture(scope="module")
def samples():
    reading = read(Path(__file__).with_name("pdfs"))
    assert (reading.problems, reading.warnings) == ([], [])
    return {row["path"]: row for row in reading.documents.iter_rows(named=True)}


@pytest.mark.parametrize(
    ("name", "passages"),
    [
        ("tex-accents.pdf", ["Jürgen Möller and Inés Galán in Zürich"]),
        ("leave-ar.pdf", ["لا يجوز", "مدة الإجازة 30 يوما"]),
        ("policy.pdf", ["# Refunds\n\nMoney", "# Exchanges\n\nGoods"]),
        ("bill.pdf", ["not more than\ntwo hundred euros"]),
        ("storage.pdf", ["at −20 degrees", "below −15 degrees"]),
        ("allergens.pdf", ["Free of nuts", "lentil soup", "Contains nuts", "satay skewers"]),
        ("lease.pdf", ["give ~~ninety~~ thirty days", "is ~~not~~\nrefundable"]),
        ("leave.pdf", ["\f\n| Employee | Days taken | Days left |\n| --- | --- | --- |\n| Finn Cole |"]),
    ],
)
def test_a_sample_has_these_passages_in_order(samples, name, passages):
    places = [samples[name]["text"].index(passage) for passage in passages]
    assert places == sorted(places)


def test_page_labels_are_kept_where_they_are_not_the_pages_numbers(samples):
    assert json.loads(samples["journal.pdf"]["metadata"])["page_labels"] == ["211", "212"]
    assert "page_labels" not in json.loads(samples["leave.pdf"]["metadata"])


def column(x, name, top=170):
    wrapped = textwrap.wrap(f"{name} {STORY}.", 28)
    return [(x, top - 5 * number, line, 4) for number, line in enumerate(wrapped)]


def drawn(pieces):
    return b"".join(at(*piece) for piece in pieces)


def table(rows, top=150, step=9):
    cells = ((10 + 60 * x, top - step * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row))
    return drawn(cell for cell in cells if cell[2])


def grid(xs, ys):
    across = [f"{xs[0]} {y} m {xs[-1]} {y} l S " for y in ys]
    return "".join(across + [f"{x} {ys[0]} m {x} {ys[-1]} l S " for x in xs]).encode()


@pytest.mark.parametrize("order", [lambda one: one[0], lambda one: -one[0], lambda one: -one[1]])
@pytest.mark.parametrize("turn", [b"", b"0 1 -1 0 200 0 cm "], ids=["upright", "sideways"])
def test_columns_are_read_in_turn_however_they_are_drawn(tmp_path, order, turn):
    pieces = sorted([*column(5, "First"), *column(70, "Second"), *column(135, "Third")], key=order)
    (page,) = pages_of(tmp_path, turn + drawn(pieces) + at(60, 185, "News from the south", 8))
    stories = " ".join(f"{name} {STORY}." for name in ("First", "Second", "Third"))
    assert " ".join(page.split()) == f"# News from the south {stories}"


def test_a_footnote_comes_after_both_columns(tmp_path):
    page = drawn([*column(5, "First"), (5, 30, "* By the log.", 3), *column(100, "Second")])
    assert pages_of(tmp_path, page)[0].endswith("thaw came.\n\n* By the log.")


def test_wide_blanks_after_sentences_make_no_table(tmp_path):
    rows = [
        "it was late.   Then all of us went",
        "to the ship.   There it was warm",
        "at the fire.   So we slept in",
    ]
    assert pages_of(tmp_path, lines(*rows))[0].split() == " ".join(rows).split()


def test_a_ruled_table_keeps_wrapped_and_merged_cells(tmp_path):
    rules = grid([5, 65, 185], [160, 145, 125, 110]) + b"125 160 m 125 125 l S "
    words = [
        (10, 150, "Ship"),
        (70, 150, "Out"),
        (130, 150, "Home"),
        (10, 137, "Aurora"),
        (70, 137, "Port of"),
    ]
    words += [(70, 130, "Hobart"), (130, 137, "Sydney"), (10, 115, "Endurance"), (115, 115, "Lost at sea")]
    assert pages_of(tmp_path, rules + drawn(words))[0].split("\n")[2:] == [
        "| Aurora | Port of Hobart | Sydney |",
        "| Endurance | Lost at sea | Lost at sea |",
    ]


def test_rows_between_ruled_columns_stay_rows(tmp_path):
    rows = [["Item", "Count", "Price"], ["Rope", "2", "30.00"], ["Tar", "5", "12.50"]]
    (page,) = pages_of(tmp_path, grid([5, 65, 125, 185], [158, 147, 100]) + table(rows))
    assert page.split("\n")[2:] == ["| Rope | 2 | 30.00 |", "| Tar | 5 | 12.50 |"]


def test_a_borderless_table_keeps_wrapped_cells_and_its_header_on_the_next_page(tmp_path):
    first = [
        ["Item", "Use", "Price"],
        ["Rope", "For the", "30"],
        ["", "main mast", ""],
        ["Tar", "Hull", "12"],
    ]
    pages = pages_of(tmp_path, table(first, step=7), table([["Oil", "Lamps", "4"], ["Tea", "Crew", "9"]]))
    header = "| Item | Use | Price |\n| --- | --- | --- |\n"
    assert pages == [
        header + "| Rope | For the main mast | 30 |\n| Tar | Hull | 12 |",
        header + "| Oil | Lamps | 4 |\n| Tea | Crew | 9 |",
    ]


def test_a_row_of_figures_is_no_header_but_a_row_of_years_is(tmp_path):
    totals, years = (
        [["Net", "100"], ["Tax", "20"], ["Due", "120"]],
        [["Year", "2023"], ["In", "5"], ["Out", "3"]],
    )
    assert pages_of(tmp_path, table(totals))[0].startswith("|  |  |\n| --- | --- |\n| Net | 100 |")
    assert pages_of(tmp_path, table(years))[0].startswith("| Year | 2023 |")


def test_numbered_rows_are_not_line_numbers(tmp_path):
    rows = [["No", "Name"], *([str(number), f"Crate {number}"] for number in range(1, 6))]
    assert "| 4 | Crate 4 |" in pages_of(tmp_path, table(rows))[0]


def test_an_underline_and_a_line_across_the_page_strike_nothing(tmp_path):
    assert pages_of(tmp_path, lines(*PROSE) + b"10 149 m 60 149 l S 0 145 m 200 145 l S") == [
        "\n".join(PROSE)
    ]


def test_a_reviewers_strike_is_marked(tmp_path):
    writer = PdfWriter(io.BytesIO(pdf(lines("not paid"))))
    corners = ArrayObject(map(FloatObject, [10, 155, 19, 155, 10, 149, 19, 149]))
    note = {NameObject("/Subtype"): NameObject("/StrikeOut"), NameObject("/QuadPoints"): corners}
    writer.add_annotation(0, DictionaryObject(note))
    assert texts(read(tmp_path, {"a.pdf": saved(writer.write)})) == ["~~not~~ paid"]


def test_a_glyph_without_a_letter_is_marked_and_reported(tmp_path):
    reading = read(tmp_path, {"a.pdf": mapped(pdf(lines("KEEP AT a20 DEGREES")), "\x03")})
    assert texts(reading) == ["KEEP AT \ufffd20 DEGREES"]
    assert "could not be read" in reading.warnings[0]


def test_a_bookmark_makes_a_heading_at_its_level(tmp_path):
    writer = PdfWriter(io.BytesIO(pdf(at(10, 180, "Voyage") + at(10, 165, "1.1 Departure") + lines(*PROSE))))
    voyage = writer.add_outline_item(title="Voyage", page_number=0)
    writer.add_outline_item(title="Departure", page_number=0, parent=voyage)
    (text,) = texts(read(tmp_path, {"a.pdf": saved(writer.write)}))
    assert text.startswith("# Voyage\n\n## 1.1 Departure\n\nThe ship")


def test_a_watermark_is_no_heading_and_is_kept_once(tmp_path):
    stamp = b"q 0.7 0.7 -0.7 0.7 60 40 cm " + at(0, 0, "DRAFT", 30) + b"Q "
    assert pages_of(tmp_path, *(stamp + lines(line) for line in PROSE)) == PROSE
    assert metadata(read(tmp_path)) == [{"running_headers": "DRAFT"}]


def test_no_word_is_lost_wherever_it_stands(tmp_path):
    chance, pages, words = random.Random(0), [], []
    for page in range(60):
        places = chance.sample([(x, y) for x in range(5, 180, 30) for y in range(50, 150, 8)], 30)
        words.append([f"w{page}x{number}z" for number in range(30)])
        rules = grid(sorted(chance.sample(range(2, 200, 30), 3)), sorted(chance.sample(range(47, 160, 8), 4)))
        pages.append(
            rules * (page % 2)
            + drawn((*place, word, 5) for place, word in zip(places, words[-1], strict=True))
        )
    for page, expected in zip(pages_of(tmp_path, *pages), words, strict=True):
        assert [word for word in expected if word not in page] == []


def nested(depth, uses):
    """Each part draws the one below so many times."""
    writer = PdfWriter(io.BytesIO(pdf(b"/X Do")))
    holder = writer.pages[0]
    for level in range(depth):
        form = DecodedStreamObject()
        form.set_data(b"/X Do " * uses if level < depth - 1 else b"0 0 m 9 9 l S")
        form[NameObject("/Subtype")] = NameObject("/Form")
        parts = DictionaryObject({NameObject("/X"): writer._add_object(form)})
        holder[NameObject("/Resources")] = DictionaryObject({NameObject("/XObject"): parts})
        holder = form
    return saved(writer.write)


@pytest.mark.parametrize(("depth", "uses", "reason"), [(12, 10, "unpacks to more"), (150, 1, "nest deeper")])
def test_parts_that_multiply_or_nest_past_the_limits_are_refused(tmp_path, depth, uses, reason):
    assert reason in refusal(read(tmp_path, {"a.pdf": nested(depth, uses)}))


def test_too_many_pages_refuse_the_file_and_too_many_characters_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PAGES", 2)
    monkeypatch.setattr(limits, "MAX_PAGE_CHARACTERS", 10)
    reading = read(tmp_path, {"a.pdf": pdf("A", "B", "C"), "b.pdf": pdf("Calm.", lines(*PROSE))})
    assert items(reading) == ["a.pdf", "b.pdf:2"]
    assert all("limit" in problem.reason for problem in reading.problems)


@pytest.mark.parametrize(("remark", "is_table"), [("# in ", False), ("// in ", False), ("#", True)])
def test_code_with_aligned_comments_is_no_table(tmp_path, remark, is_table):
    units = {"speed": "rpm", "flow": "litres", "age": "hours"}
    (page,) = pages_of(tmp_path, table([(name, remark + unit) for name, unit in units.items()]))
    assert page.startswith("|") == is_table and f"{remark}litres" in page


def test_a_browsers_header_and_footer_are_no_rows_of_a_table(tmp_path):
    def page(number):
        rims = [(10, 194, "Printed today", 4), (70, 194, "Fares", 4), (10, 4, "example.org", 4)]
        body = table([(f"Stop {number}{row}", str(row)) for row in range(21)], top=186, step=8.7)
        return drawn([*rims, (70, 4, f"{number}/2", 4)]) + body

    for text in pages_of(tmp_path, page(1), page(2)):
        assert text.count("| Stop") == 21 and "Printed" not in text and "example" not in text


def test_a_flag_that_only_its_replacement_text_names_is_kept(tmp_path):
    flag = b"/Span <</ActualText <FEFF%s>>> BDC " % "🇳🇴".encode("utf-16-be").hex().encode()
    content = at(10, 150, "Made in") + flag + at(34, 150, "W") + b"EMC " + at(42, 150, "today.")
    assert pages_of(tmp_path, content) == ["Made in 🇳🇴 today."]
