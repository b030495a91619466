import io
import re
import zipfile

import docx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml.ns import nsdecls
from docx.oxml.parser import parse_xml

from tests.ingest.reading import read, texts
from tests.ingest.test_binary_formats import SAMPLES, saved


def blocks(tmp_path, document):
    (text,) = texts(read(tmp_path, {"a.docx": saved(document.save)}))
    return text.split("\n\n")


def xml(tag, inside, attributes=""):
    return parse_xml(f"<{tag} {nsdecls('w', 'm')} {attributes}>{inside}</{tag}>")


def test_blank_and_merged_cells_keep_the_others_in_their_columns(tmp_path):
    document = docx.Document()
    table = document.add_table(4, 3)
    for column, name in enumerate(["Person", "Approved by", "Rejected by"]):
        table.cell(0, column).text = name
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Dora Lund"
    table.cell(1, 2).text, table.cell(2, 1).text, table.cell(3, 0).text = "Carl Holm", "Ida Vik", "Erik Moe"
    table.cell(3, 1).merge(table.cell(3, 2)).text = "pending"
    assert blocks(tmp_path, document)[0].split("\n") == [
        "| Person | Approved by | Rejected by |",
        "| --- | --- | --- |",
        "| Dora Lund |  | Carl Holm |",
        "| Dora Lund | Ida Vik |  |",
        "| Erik Moe | pending | pending |",
    ]


def test_raised_text_is_kept_apart_and_hidden_text_is_left_out(tmp_path):
    document = docx.Document()
    document.styles.add_style("Aside", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    paragraph = document.add_paragraph("10")
    for digit in "12":
        paragraph.add_run(digit).font.superscript = True
    paragraph.add_run(" secret").font.hidden = True
    paragraph.add_run(" secret", "Aside")
    paragraph.add_run(" tons", "Aside").font.hidden = False
    assert blocks(tmp_path, document) == ["10^12 tons"]


def test_a_footnote_is_tied_to_its_mark_and_goes_when_that_is_deleted(tmp_path):
    document = docx.Document()
    marks = [f'<w:r><w:footnoteReference w:id="{number}"/></w:r>' for number in (7, 8)]
    document.element.body.append(
        xml("w:p", f"<w:r><w:t>Crean</w:t></w:r>{marks[1]}<w:del>{marks[0]}</w:del>")
    )
    notes = "".join(
        f'<w:footnote w:id="{number}"><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:footnote>'
        for number, text in ((7, "Old."), (8, "Irish."))
    )
    content = f"<w:footnotes {nsdecls('w')}>{notes}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, content, document.part.package)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    assert blocks(tmp_path, document) == ["Crean[^1]", "[^1]: Irish."]


def test_headings_and_lists_keep_their_levels_and_numbers(tmp_path):
    document = docx.Document()
    document.add_heading("Terms", 2)
    for text, style in (("a", "List Number"), ("b", "List Bullet"), ("c", "List Number")):
        document.add_paragraph(text, style)
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{form}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for depth, start, form, text in ((0, 4, "upperRoman", "%1."), (1, 1, "lowerLetter", "%1(%2)"))
    )
    shared = '<w:abstractNumId w:val="90"/>'
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    numbering = document.part.numbering_part.element
    numbering.append(xml("w:abstractNum", levels, 'w:abstractNumId="90"'))
    numbering.extend([xml("w:num", shared, 'w:numId="90"'), xml("w:num", shared + restart, 'w:numId="91"')])
    for list_id, depth in ((90, 0), (90, 1), (90, 1), (90, 0), (90, 1), (91, 0), (91, 0)):
        place = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>'
        document.element.body.append(xml("w:p", f"<w:pPr>{place}</w:pPr><w:r><w:t>x</w:t></w:r>"))
    clauses = ["IV. x", "   IV(a) x", "   IV(b) x", "V. x", "   V(a) x", "I. x", "II. x"]
    assert blocks(tmp_path, document) == ["## Terms", "1. a", "- b", "2. c", *clauses]


def test_an_equation_keeps_its_fractions_and_powers(tmp_path):
    def part(name, text):
        return f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>"

    document = docx.Document()
    power = f"<m:sSup>{part('e', '10')}{part('sup', '6')}</m:sSup>"
    fraction = f"<m:f>{part('num', 'a+b')}{part('den', '2')}</m:f>"
    document.element.body.append(xml("w:p", f"<m:oMath>{power}{fraction}</m:oMath>"))
    assert blocks(tmp_path, document) == ["10^6((a+b)/2)"]


@pytest.mark.parametrize("extension", [".docx", ".xlsx"])
def test_strict_open_xml_is_read(tmp_path, extension):
    usual = rb"http://schemas.openxmlformats.org/(officeDocument|wordprocessingml|spreadsheetml)/2006/"
    with (
        zipfile.ZipFile(io.BytesIO(SAMPLES[extension]())) as source,
        zipfile.ZipFile(tmp_path / f"a{extension}", "w") as strict,
    ):
        for name in source.namelist():
            strict.writestr(name, re.sub(usual, rb"http://purl.oclc.org/ooxml/\1/", source.read(name)))
    assert texts(read(tmp_path)) == ["Calm."]


def form_field(inside):
    return f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{inside}</w:ffData></w:fldChar></w:r>'


def run(text, font="Arial"):
    return f'<w:r><w:rPr><w:rFonts w:ascii="{font}"/></w:rPr><w:t>{text}</w:t></w:r>'


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        (
            form_field('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>')
            + run(" Approved ")
            + form_field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>')
            + run(" Rejected"),
            "☐ Approved ☒ Rejected",
        ),
        (
            form_field(
                '<w:ddList><w:result w:val="1"/>'
                '<w:listEntry w:val="Low"/><w:listEntry w:val="High"/></w:ddList>'
            ),
            "High",
        ),
        (
            f"<w:sdt {nsdecls('w14')}><w:sdtPr>"
            '<w14:checkbox><w14:checked w14:val="1"/></w14:checkbox></w:sdtPr>'
            f"<w:sdtContent>{run('Z', 'Marlett')}</w:sdtContent></w:sdt>",
            "☒",
        ),
        (run("þ", "Wingdings") + '<w:r><w:sym w:font="Wingdings 2" w:char="F0A3"/></w:r>' + run("þ"), "☑☐þ"),
        (run("5 ") + run("m", "Symbol") + run("g"), "5 μg"),
        ("<w:r><w:object><w:control/></w:object></w:r>" + run(" Approved"), "[?] Approved"),
    ],
    ids=range(6),
)
def test_a_form_shows_its_answers(tmp_path, inside, text):
    document = docx.Document()
    document.element.body.append(xml("w:p", inside))
    assert blocks(tmp_path, document) == [text]


def with_graphic(document, reference, content):
    part = Part(PackURI("/word/graphic.xml"), "application/xml", content.encode(), document.part.package)
    link = document.part.relate_to(part, RELATIONSHIP_TYPE.CHART)
    graphic = f"<graphicData {nsdecls('r')}><{reference}='{link}'/></graphicData>"
    document.element.body.append(xml("w:p", f"<w:r><w:drawing>{graphic}</w:drawing></w:r>"))
    return document


def test_a_diagram_is_a_nested_list(tmp_path):
    names = ("", "Director", "Milling", "Finance")
    points = "".join(
        f'<pt modelId="{n}"><t><p><r><t>{name}</t></r></p></t></pt>' for n, name in enumerate(names)
    )
    links = '<cxn srcId="0" destId="1"/><cxn srcId="1" destId="2" srcOrd="1"/><cxn srcId="1" destId="3"/>'
    document = with_graphic(docx.Document(), "relIds r:dm", f"<dataModel>{points}{links}</dataModel>")
    assert blocks(tmp_path, document) == ["- Director", "   - Finance", "   - Milling"]


def test_a_chart_gives_its_data_or_a_warning(tmp_path):
    days = '<cat><formatCode>d mmm yyyy</formatCode><pt idx="0"><v>45292</v></pt></cat>'
    chart = f'<chart><ser><tx><v>Tons</v></tx>{days}<val><pt idx="0"><v>-20</v></pt></val></ser></chart>'
    [table] = blocks(tmp_path, with_graphic(docx.Document(), "chart r:id", chart))
    assert table == "|  | Tons |\n| --- | --- |\n| 1 Jan 2024 | -20 |"
    document = with_graphic(docx.Document(), "chart r:id", "<chart/>")
    document.add_paragraph("Calm.")
    assert "not read" in read(tmp_path, {"a.docx": saved(document.save)}).warnings[0]


def test_headers_and_footers_that_are_shown_are_kept_once_without_page_numbers(tmp_path):
    document = docx.Document()
    document.add_paragraph("Rinse the tank.")
    for section in (document.sections[0], document.add_section()):
        section.header.is_linked_to_previous = False
        section.header.paragraphs[0].text = "SOP-114 WITHDRAWN"
    section.first_page_header.paragraphs[0].text = "Turned off"
    page = f'<w:fldSimple w:instr=" PAGE ">{run("3")}</w:fldSimple>'
    count = (
        f'<w:r><w:instrText>NUMPAGES</w:instrText></w:r>{run("9")}<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )
    footer = xml("w:p", run("Page ") + page + run(" of ") + count + run(" Orla Mill"))
    section.footer.paragraphs[0]._p.addnext(footer)
    assert blocks(tmp_path, document) == ["SOP-114 WITHDRAWN", "Rinse the tank.", "Orla Mill"]
