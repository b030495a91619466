"""Slides, OpenDocument, RTF, EPUB and Office 97.

In office_files, python-pptx wrote deck.pptx.
LibreOffice wrote the other decks from it, one lease in three formats, and styled.doc.
"""

import gzip
import io
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrag_assets.ingest.formats.office97 import converter
from graphrag_assets.ingest.formats.rtf import rtf_text
from tests.ingest.reading import items, metadata, read, refusal, rows, texts

FILES = Path(__file__).parent / "office_files"
ODF = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "text", "table", "style", "form", "drawing")
)


def sample(name):
    packed = FILES / f"{name}.gz"
    return gzip.decompress(packed.read_bytes()) if packed.exists() else (FILES / name).read_bytes()


def zipped(parts, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return stream.getvalue()


def edited(name, part, old, new):
    with zipfile.ZipFile(FILES / name) as archive:
        parts = {one: archive.read(one) for one in archive.namelist()}
    assert old.encode() in parts[part]
    return zipped(parts | {part: parts[part].replace(old.encode(), new.encode())})


def odt(body, styles="", prolog=""):
    inside = (
        f"<office:styles>{styles}</office:styles><office:body><office:text>{body}</office:text></office:body>"
    )
    return zipped({"content.xml": f"{prolog}<office:content {ODF}>{inside}</office:content>"})


def odt_table(row, cell, text="x"):
    cells = f"<table:table-cell {cell}><text:p>{text}</text:p></table:table-cell>"
    return f"<table:table><table:table-row {row}>{cells}</table:table-row></table:table>"


def epub(chapters, **more):
    listed = "".join(
        f'<item id="{n}" href="{n}%20.xhtml" media-type="text/xhtml"/>' for n in sorted(chapters)
    )
    spine = "".join(f'<itemref idref="{name}"/>' for name in chapters)
    about = "<metadata><title>Fram</title><creator>Polar Press</creator><date>1897</date></metadata>"
    head = '<head><title/><link rel="stylesheet" href="../a.css"/></head>'
    parts = {
        "META-INF/container.xml": '<container><rootfile full-path="b/book.opf"/></container>',
        "b/book.opf": f"<package>{about}<manifest>{listed}</manifest><spine>{spine}</spine></package>",
        "a.css": "/* } */ p { margin: 0 } span.up, .high { vertical-align: super }",
    }
    parts |= {
        f"b/{name} .xhtml": f"<html>{head}<body>{body}</body></html>" for name, body in chapters.items()
    }
    return zipped(parts | {f"META-INF/{name}.xml": content for name, content in more.items()})


def text_of(tmp_path, name, content):
    reading = read(tmp_path, {name: content})
    assert reading.problems == []
    return texts(reading)[0]


@pytest.mark.parametrize("name", ["lease.odt", "lease.rtf", "lease.doc"])
def test_a_document_keeps_its_meaning_and_properties_in_each_format(tmp_path, name):
    reading = read(tmp_path, {name: sample(name)})
    [(_, title, text)] = rows(reading)
    assert title == "Lease of Quay Lane"
    assert metadata(reading) == [
        {"author": "Fähre Ltd", "subject": "Rent", "keywords": "lease", "file_created": "2021-03-04"}
    ]
    assert text.startswith("SOP-114 WITHDRAWN\n\n# Terms\n\nPets are ~~not~~ ~~never~~ allowed.")
    for kept in ("10^6 of CO2 at −20 °C.", "Rent is now due", "Tromsø, Москва, 東京 😀", "BOXED"):
        assert kept in text
    assert "| Dora |  | Carl |\n| Dora | pending | pending |" in text
    assert not any(word in text for word in (" HIDDEN", "DELETED", "COMMENT"))


@pytest.mark.parametrize("name", ["lease.odt", "lease.rtf"])
def test_numbers_notes_and_symbols_are_read(tmp_path, name):
    text = text_of(tmp_path, name, sample(name))
    for kept in (
        "due[^1].",
        "[^1]: In",
        "3. Three\n\n   (a) Inner\n\n4. Four",
        "☑ Yes ☐ No, 5 μg",
        "Risk: High",
    ):
        assert kept in text
    assert not any(word in text for word in ("HIDDEN", "Page"))


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("lease.odt", "☐Approved☒Rejected"),
        ("lease.rtf", "[?]Approved[?]Rejected"),  # This file does not hold the state.
        ("lease.doc", "[?]Approved[?]Rejected"),
    ],
)
def test_a_check_box_shows_its_state_or_a_mark_with_a_warning(tmp_path, name, shown):
    reading = read(tmp_path, {name: sample(name)})
    assert shown in texts(reading)[0].replace(" ", "")
    assert any("check boxes" in warning for warning in reading.warnings) == ("?" in shown)


@pytest.mark.parametrize("name", ["deck.pptx", "deck.odp", "deck.ppt"])
def test_a_slide_is_a_page_with_its_notes_and_a_hidden_one_is_listed(tmp_path, name):
    reading = read(tmp_path, {name: sample(name)})
    [(_, title, text)] = rows(reading)
    first, hidden, last = (page.strip() for page in text.split("\f"))
    assert (title, hidden, [one.item for one in reading.discards]) == ("Ferry plan", "", [f"{name}:2"])
    assert first.startswith("# Limits") and "Limit 10^6 is" in first
    assert first.endswith("Notes on this slide:\n\nMention the tide.")
    assert last.startswith("# Routes") and last.endswith("Grouped")


@pytest.mark.parametrize(
    ("name", "chart"),
    [("deck.pptx", "25% |  |\n| South | 50% | 75% |"), ("deck.odp", "0.25 |  |\n| South | 0.5 | 0.75 |")],
)
def test_a_slide_keeps_struck_text_tables_and_the_data_of_charts(tmp_path, name, chart):
    text = text_of(tmp_path, name, sample(name))
    assert "- Limit 10^6 is ~~not~~ met" in text
    assert "| Maud | Ulvik |\n| Maud | Tenby |" in text
    assert f"Chart: Share\n\n|  | 2023 | 2024 |\n| --- | --- | --- |\n| North | {chart}" in text


def test_a_slide_without_a_title_is_not_filed_under_the_one_before(tmp_path):
    deck = edited("deck.pptx", "ppt/slides/slide3.xml", "Routes", "")
    assert text_of(tmp_path, "a.pptx", deck).split("\f\n")[2].startswith("# Slide 3\n\n| Ship")


def test_arrows_join_shapes_and_a_hidden_shape_is_left_out(tmp_path):
    def shape(number, text, more=""):
        body = f"<p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody>"
        return f'<p:sp><p:nvSpPr><p:cNvPr id="{number}" {more}/></p:nvSpPr>{body}</p:sp>'

    arrow = '<p:cxnSp><a:stCxn id="71"/><a:endCxn id="70"/><a:tailEnd type="arrow"/></p:cxnSp>'
    shapes = shape(70, "Review") + shape(71, "Draft") + shape(72, "Old", 'hidden="1"') + arrow
    deck = edited("deck.pptx", "ppt/slides/slide3.xml", "</p:spTree>", f"{shapes}</p:spTree>")
    assert text_of(tmp_path, "a.ppsx", deck).endswith("Review\n\nDraft\n\nDraft → Review")


def test_opendocument_numbers_headings_and_continued_lists_and_reads_forms(tmp_path):
    level = '<text:level text:level="{}" style:num-format="1" text:display-levels="2"/>'
    levels = level.format(1) + level.format(2)
    styles = f"<text:outline-style>{levels}</text:outline-style>"
    styles += f'<text:list-style style:name="L">{levels}</text:list-style>'
    item = '<text:list text:style-name="L" {}><text:list-item><text:p>x</text:p></text:list-item></text:list>'
    body = f"""<office:forms><form:form>
        <form:checkbox form:id="c" form:label="Paid" form:current-state="checked"/>
        </form:form></office:forms>
        <text:h text:outline-level="1">A</text:h><text:h text:outline-level="2">B</text:h>
        {item.format("")}{item.format('text:continue-numbering="true"')}{item.format("")}
        <text:section text:display="none"><text:p>No.</text:p></text:section>
        <text:p><drawing:control drawing:control="c"/><text:s text:c="999999999"/></text:p>"""
    blocks = text_of(tmp_path, "a.odt", odt(body, styles)).split("\n\n")
    assert blocks == ["# 1 A", "## 1.1 B", "1 x", "2 x", "1 x", "☒ Paid"]


def form_field(kind, data):
    return rf"{{\field{{\*\fldinst {kind} {{\*\formfield{data}}}}}{{\fldrslt }}}}"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (r"\ansicpg1251 \'c4\'e0", "Да"),
        (r"{\fonttbl{\f1\fcharset128 Mincho;}}\f1 \'93\'8c\'8b\'9e", "東京"),
        (r"{\fonttbl{\f1\fcharset2 Wingdings;}}{\f1 \'fe} Yes", "☑ Yes"),
        (r"\uc2\u26481\'93\'8c\{x\}", "東{x}"),
        (r"a{\pict\bin3 }}}}b{\*\unknown c}\v d\v0 e", "abe"),
        (r"{\stylesheet{\s2 heading 2;}}\s2 Fram\par\pard A ship.", "## Fram\n\nA ship."),
        (form_field("FORMCHECKBOX", r"\ffres25\ffdefres0") + form_field("FORMCHECKBOX", r"\ffres1"), "☐☒"),
        (form_field("FORMDROPDOWN", r"\ffres1{\*\ffl Low}{\*\ffl High}"), "High"),
        (r"{\strike 10{\super 6}}", "~~10~~~~^6~~"),
        (
            r"\trowd\cellx900\cellx1800 Yes\cell No\cell\row\trowd\trleft910\cellx1810 Carl\cell\row",
            "| Yes | No |\n| --- | --- |\n|  | Carl |",
        ),
    ],
    ids=range(10),
)
def test_rtf_as_word_writes_it(content, text):
    assert rtf_text(rf"{{\rtf1 {content}}}".encode()) == text


@given(st.text(st.characters(categories=["L", "N", "Ps", "Pe"]), min_size=1))
def test_any_letters_survive_rtf(text):
    halves = memoryview(text.encode("utf-16-le")).cast("h")
    assert rtf_text(b"{\\rtf1 " + b"".join(b"\\u%d?" % half for half in halves) + b"}") == text


def test_a_book_is_read_in_the_order_of_its_spine_with_its_styles(tmp_path):
    book = epub({"z": '<h1>One</h1><p><span hidden=""/>10<span class="up">6</span></p>', "a": "<h1>Two</h1>"})
    reading = read(tmp_path, {"a.epub": book})
    assert rows(reading) == [("a.epub", "Fram", "# One\n\n10^6\n\n# Two")]
    assert metadata(reading) == [{"author": "Polar Press", "published": "1897"}]


@pytest.mark.parametrize(
    "content",
    [
        r"{\rtf1 Calm.}",
        "<!DOCTYPE html><html><p>Calm.",
        'MIME-Version: 1.0\nContent-Type: multipart/related; boundary="b"\n\n'
        "--b\nContent-Type: text/html\n\n<p>Calm.\n--b--",
    ],
    ids=["rtf", "html", "mhtml"],
)
def test_a_doc_file_may_hold_another_format(tmp_path, content):
    assert text_of(tmp_path, "a.doc", content) == "Calm."


def test_encrypted_files_are_named_as_such(tmp_path):
    word = bytearray(sample("lease.doc"))
    word[word.index(b"\xec\xa5") + 11] |= 1  # The flag in the header of Word's stream
    files = {
        "a.doc": bytes(word),
        "a.epub": epub(
            {"a": "x"}, encryption='<encryption><CipherReference URI="b/a%20.xhtml"/></encryption>'
        ),
        "a.odt": zipped({"META-INF/manifest.xml": "<manifest><encryption-data/></manifest>"}),
        "a.pptx": b"\xd0\xcf\x11\xe0" + bytes(508),
    }
    reading = read(tmp_path, files)
    assert items(reading) == list(files)
    assert all("is encrypted" in problem.reason for problem in reading.problems)


def test_a_file_that_is_cut_short_fails_alone(tmp_path):
    names = ["deck.odp", "deck.ppt", "deck.pptx", "lease.doc", "lease.odt", "lease.rtf"]
    reading = read(tmp_path, {name: sample(name)[:5000] for name in names} | {"z.txt": "Calm."})
    assert (items(reading), texts(reading)) == (names, ["Calm."])


def test_a_crash_of_the_native_reader_is_one_failure(tmp_path, monkeypatch):
    (crash := tmp_path / "crash.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setattr(converter, "__file__", str(crash))
    assert "Save it as .docx" in refusal(read(tmp_path / "source", {"a.doc": sample("lease.doc")}))


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.odt", odt("<text:section>" * 300 + "</text:section>" * 300), "nests"),
        ("a.odt", odt(odt_table("", 'table:number-columns-repeated="999999999"')), "more cells"),
        ("a.odt", odt(odt_table('table:number-rows-repeated="999999999"', "")), "more cells"),
        ("a.odt", odt(odt_table('table:number-rows-repeated="99999"', "", "x" * 999)), "repeated cells"),
        ("a.odt", odt("<text:p>&a;</text:p>", prolog='<!DOCTYPE d [<!ENTITY a "b">]>'), "entities"),
        ("a.odt", zipped({"content.xml": "<a/>"}, zipfile.ZIP_BZIP2), "not deflated"),
        ("a.rtf", r"{\rtf1" + "{" * 999, "nests"),
        ("a.rtf", r"{\rtf1 One.}\par Two.}", "before its end"),
    ],
    ids=range(8),
)
def test_a_file_that_is_malformed_or_past_a_limit_is_refused(tmp_path, name, content, reason):
    assert reason in refusal(read(tmp_path, {name: content}))


def test_what_an_office_97_file_may_hide_or_strike_out_gives_a_warning(tmp_path):
    reading = read(tmp_path, {name: sample(name) for name in ("deck.ppt", "styled.doc")})
    struck = [warning.partition(":")[0] for warning in reading.warnings if "ordinary text" in warning]
    assert struck == ["deck.ppt", "styled.doc"]
    assert rows(reading)[-1][1] == "Umowa Łódź"


def test_rtf_that_has_two_forms_of_a_title_gives_the_one_in_unicode(tmp_path):
    content = r"{\rtf1{\info{\upr{\title ?od}{\*\ud{\title \u321?od}}}}Calm.}"
    assert rows(read(tmp_path, {"a.rtf": content})) == [("a.rtf", "Łod", "Calm.")]
