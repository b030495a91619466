"""Rows with several text columns or none, and sheets that are laid out for people."""

import io
import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
from openpyxl.styles import Font

from graphrag_assets import Index
from graphrag_assets.ingest.changes import with_last_versions
from tests.ingest.reading import metadata, read, refusal, rows, texts
from tests.ingest.test_binary_formats import saved, workbook
from tests.project import Project

SAMPLES = Path(__file__).parent / "spreadsheets"


def sheet(folder, table, merged=()):
    book = workbook(Data=table)
    for cells in merged:
        book["Data"].merge_cells(cells)
    return read(folder, {"a.xlsx": saved(book.save)})


def as_csv(folder, table):
    return read(folder, {"a.csv": "\n".join(",".join(str(cell or "") for cell in row) for row in table)})


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("records"))
    project.index(source=SAMPLES, exclude=["fares.*", "struck.*"], dagster=False)
    return Index.open(project.store.root)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("How was the induction loop repaired?", "cut a new loop"),
        ("Is there a night crossing?", "Only on Fridays"),
        ("Can I bring a bicycle?", "two euros"),
        ("Who rejected the crane?", "Bram Eng"),
        ("What is the discount on the season ticket?", "discount: 7.5%"),
    ],
)
def test_any_field_answers_a_question(index, question, answer):
    assert answer in index.ask(question).text


def test_a_filter_finds_merged_cells_and_compares_the_values_of_formatted_ones(index):
    def found(**where):
        return {
            passage.document_id: passage.metadata
            for passage in index.retrieve("the offer, gate or pump", where=where)
        }

    assert set(found(site="Tenby")) == {"k1", "k2"}
    assert found(price={"$gt": 1234.5}) == {}
    offer = found(discount={"$gt": 0.07, "$lt": 0.08}, price=1234.5)["o1"]
    assert (offer["discount (as shown)"], offer["price (as shown)"]) == ("7.5%", "€1,234.50")


def test_a_second_table_has_its_own_header_and_title():
    reading = read(SAMPLES / "two-tables.xlsx")
    assert dict(zip(reading.documents["title"], metadata(reading), strict=True)) == {
        "Van": {"table": "Approved requests", "approved by": "Ada Moss"},
        "Crane": {"table": "Rejected requests", "rejected by": "Bram Eng"},
    }


@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods"])
def test_each_format_shows_the_same_cells_and_hides_the_same(extension):
    reading = read(SAMPLES / f"fares.{extension}")
    assert [text.split("\n\n") for text in reading.documents["text"]] == [
        [
            "id: f1",
            "route: Night  crossing",
            "fare: €1,234.50",
            "discount: 7.5%",
            "from: 14 March 2024",
            "site: Tenby",
        ],
        [
            "id: f2",
            "route: Day crossing",
            "fare: -€20.00",
            "discount: 50.0%",
            "from: 2 April 2024",
            "site: Tenby",
        ],
    ]
    values = [(one["fare"], one["discount"], one["from"]) for one in metadata(reading)]
    assert values == [("1234.5", "0.075", "2024-03-14"), ("-20", "0.5", "2024-04-02")]
    assert "secret" not in str(reading.documents.rows()) and len(reading.discards) == 3


@pytest.mark.parametrize(
    "value",
    [
        "Acme Inc.",
        "Smith et al.",
        "John Smith Jr.",
        "Washington, D.C.",
        "x.org/" + "a" * 200,
        "Calm, then rain.",
    ],
)
def test_a_label_or_a_part_of_the_text_leaves_the_text_as_it_is(tmp_path, value):
    record = {"id": 1, "title": "Log", "text": "Calm, then rain. Cold.", "about": value}
    assert rows(read(tmp_path, {"a.json": json.dumps(record)})) == [("1", "Log", record["text"])]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_second_text_column_joins_the_text_unless_a_setting_names_the_first(tmp_path, name):
    frame = pl.DataFrame({"id": ["1"], "body": ["It flickers."], "fix": ["Bulb changed."], "by": ["Ann"]})
    write = {"a.csv": frame.write_csv, "a.jsonl": frame.write_ndjson, "a.parquet": frame.write_parquet}[name]
    reading = read(tmp_path, {name: saved(write)})
    assert texts(reading) == ["id: 1\n\nbody: It flickers.\n\nfix: Bulb changed.\n\nby: Ann"]
    assert metadata(reading) == [{"fix": "Bulb changed.", "by": "Ann"}]
    assert texts(read(tmp_path, text_column="body")) == ["It flickers."]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Log\nid;summary\n1;Calm, cold.\n", ["id: 1\n\nsummary: Calm, cold."]),
        ("note,kind\nCalm.,text\nCold.,\n", ["note: Calm.\n\nkind: text", "note: Cold."]),
        ("content,body\na,b\n", ["content: a\n\nbody: b"]),
        ("Article,Price\nOak chair,20\n", ["Article: Oak chair\n\nPrice: 20"]),
        ("2024-01-02,up\n2024-01-03,\n", ["column 1: 2024-01-02\n\ncolumn 2: up", "column 1: 2024-01-03"]),
        ("name,site\nAnn,Hull\n\nBo,Sarn\n", ["name: Ann\n\nsite: Hull", "name: Bo\n\nsite: Sarn"]),
        (",q,a\n0,Dogs?,No\n1,,\n2,,\n", ["column 1: 0\n\nq: Dogs?\n\na: No", "column 1: 1", "column 1: 2"]),
    ],
    ids=[
        "title",
        "a value `text`",
        "two usual names",
        "price list",
        "no header",
        "blank row",
        "unnamed column",
    ],
)
def test_a_table_without_a_text_column_needs_no_flag(tmp_path, content, expected):
    assert texts(read(tmp_path, {"a.csv": content})) == expected


TICKET = {
    "id": "t1",
    "fields": {"by": {"name": "Ann"}, "tags": ["gate", "frost"]},
    "log": [{"note": "Oiled"}],
}


@pytest.mark.parametrize(
    "value",
    [
        TICKET,
        [TICKET],
        {"page": 1, "hits": {"total": 1, "hits": [TICKET]}},
        {"t1": TICKET, "t2": dict.fromkeys(TICKET)},
    ],
    ids=["alone", "array", "wrapped", "keyed"],
)
def test_a_nested_field_goes_by_its_path(tmp_path, value):
    reading = read(tmp_path, {"a.json": json.dumps(value)})
    assert rows(reading) == [
        ("t1", "", "id: t1\n\nfields by name: Ann\n\nfields tags: gate, frost\n\nlog 1 note: Oiled")
    ]
    assert metadata(reading)[0]["fields.by.name"] == "Ann"


def test_every_list_of_a_json_file_is_read_and_so_are_the_words_beside_them(tmp_path):
    value = {"about": "Our fleet", "ships": [{"ship": "Fram"}], "ports": [{"port": "Hull"}]}
    assert texts(read(tmp_path, {"a.json": json.dumps(value)})) == [
        "about: Our fleet",
        "port: Hull",
        "ship: Fram",
    ]


def test_a_broken_record_without_an_id_keeps_its_last_version(tmp_path):
    table = 'Question,Answer\nDogs?,No.\nCan I bring a bicycle?,"Yes, for two euros."\n'
    known = read(tmp_path, {"a.csv": table}).documents
    documents, [problem] = with_last_versions(read(tmp_path, {"a.csv": table.replace('"', "")}), known)
    assert documents.equals(known) and "last version is kept" in problem.reason


def test_a_statement_is_one_document_with_its_titles_and_notes(tmp_path):
    table = [
        ["Income statement"],
        [],
        [None, "First half", None, "Year"],
        [None, "Q1", "Q2"],
        ["Sales", 10, 20, 70],
        [],
        ["Costs", -4, None, -9],
        ["Total", 6, 20, 61],
        ["Figures are not audited."],
    ]
    reading = sheet(tmp_path, table, ["A1:D1", "B3:C3", "D3:D4"])
    assert reading.documents["id"].to_list() == ["a.xlsx#Data"]
    assert texts(reading)[0].splitlines() == [
        "## Income statement",
        "",
        "|  | First half Q1 | First half Q2 | Year |",
        "| --- | --- | --- | --- |",
        "| Sales | 10 | 20 | 70 |",
        "| Costs | -4 |  | -9 |",
        "| Total | 6 | 20 | 61 |",
        "",
        "Figures are not audited.",
    ]


APPROVED, REJECTED = [["item", "approved by"], ["Van", "Ada"]], [["item", "rejected by"], ["Crane", "Bram"]]


@pytest.mark.parametrize("save", [sheet, as_csv])
@pytest.mark.parametrize(
    "table",
    [
        [*APPROVED, [], *REJECTED],
        [["Yes"], *APPROVED, ["No"], *REJECTED],
        [[*left, None, *right] for left, right in zip(APPROVED, REJECTED, strict=True)],
    ],
    ids=["stacked", "titled", "side by side"],
)
def test_two_tables_on_one_sheet_are_two_tables(tmp_path, save, table):
    [text] = texts(save(tmp_path, table))
    assert "| item | approved by |\n| --- | --- |\n| Van | Ada |\n\n" in text
    assert text.endswith("| item | rejected by |\n| --- | --- |\n| Crane | Bram |")


def test_a_bold_row_after_a_gap_heads_a_table_of_the_same_shape(tmp_path):
    book = workbook(
        Data=[
            ["name", "role", "site"],
            ["Ann", "cook", "Hull"],
            [],
            ["van", "make", "yard"],
            ["Red", "Ford", "Sarn"],
        ]
    )
    for cell in (*book["Data"][1], *book["Data"][4]):
        cell.font = Font(bold=True)
    [text] = texts(read(tmp_path, {"a.xlsx": saved(book.save)}))
    assert "\n\n| van | make | yard |\n| ---" in text


def test_blank_rows_and_columns_do_not_divide_a_table(tmp_path):
    table = [
        ["id", "text", None, "by", "site"],
        ["a", "Calm", None, "Ann", "Hull"],
        [],
        [],
        ["b", "Cold", None, "text"],
    ]
    assert rows(sheet(tmp_path, table)) == [("a", "", "Calm"), ("b", "", "Cold")]


def test_subheadings_label_the_records_below_and_notes_are_kept(tmp_path):
    table = [["Item", "Unit", "Price"], ["Chairs"], ["Oak", "each", 20], [], ["Prices exclude VAT"]]
    reading = sheet(tmp_path, table, ["A2:C2"])
    assert texts(reading) == ["Item: Oak\n\nUnit: each\n\nPrice: 20", "Prices exclude VAT"]
    assert "Chairs" in [one.get("section") for one in metadata(reading)]


def test_labels_and_their_values_are_not_taken_for_a_header(tmp_path):
    [text] = texts(sheet(tmp_path, [["Project", "Falcon"], ["Owner", "Ann"], ["Budget", 5000]]))
    assert text == "Project: Falcon\n\nOwner: Ann\n\nBudget: 5000"


def test_a_merged_id_or_header_repeats_nothing(tmp_path):
    table = [["id", "text", None, "by"], ["a", "Calm.", None, "Ann"], [None, "Cold.", None, "Bo"]]
    reading = sheet(tmp_path, table, ["A2:A3", "B1:C1", "B2:C2", "B3:C3"])
    assert (texts(reading), metadata(reading), reading.problems) == (
        ["Calm.", "Cold."],
        [{"by": "Ann"}, {"by": "Bo"}],
        [],
    )


@pytest.mark.parametrize(
    "row",
    [
        '<t:table-row t:number-rows-repeated="1000000"><t:table-cell t:number-columns-repeated="1000">'
        "<x:p>a</x:p></t:table-cell></t:table-row>",
        "<t:table-row><t:table-cell><x:p>" + "<x:span>" * 200,
    ],
    ids=["a billion cells", "nesting"],
)
def test_an_ods_file_past_a_limit_is_refused(tmp_path, row):
    space = "urn:oasis:names:tc:opendocument:xmlns"
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        opening = f'<t:table xmlns:t="{space}:table:1.0" xmlns:x="{space}:text:1.0" t:name="Data">'
        archive.writestr("content.xml", opening + row)
    assert "limit" in refusal(read(tmp_path, {"a.ods": stream.getvalue()}))


def test_a_web_page_or_an_xlsx_file_may_be_named_xls(tmp_path):
    files = {"a.xls": "<html><p>Calm.</p></html>", "b.xls": saved(workbook(Log=[["text"], ["Cold."]]).save)}
    assert texts(read(tmp_path, files)) == ["Calm.", "Cold."]


@pytest.mark.parametrize("name", ["struck.xlsx", "struck.xls", "struck.ods"])
def test_struck_out_cells_and_words_are_marked_and_keep_their_values(tmp_path, name):
    reading = read(tmp_path, {name: (SAMPLES / name).read_bytes()})
    text = "\n".join(texts(reading))
    for shown in ("Customer: Orla Mill", "Amount: ~~-20.00 €~~", "Note: Is ~~not~~ approved"):
        assert shown in text
    assert "-20" in [fields.get("Amount") for fields in metadata(reading)]


def test_a_struck_out_text_column_is_marked(tmp_path):
    book = workbook(Data=[["id", "text"], ["a", "Pets are allowed."], ["b", "Pets are banned."]])
    book["Data"]["B2"].font = Font(strike=True)
    reading = read(tmp_path, {"a.xlsx": saved(book.save)})
    assert texts(reading) == ["Pets are banned.", "~~Pets are allowed.~~"]


def test_a_formula_without_a_saved_result_gives_a_warning(tmp_path):
    (warning,) = sheet(tmp_path, [["text", "sum"], ["Calm.", "=1+1"]]).warnings
    assert "formulas without a saved result" in warning


@pytest.mark.parametrize("write", [sheet, as_csv])
def test_the_first_row_of_a_form_names_no_columns(tmp_path, write):
    reading = write(tmp_path, [["Name:", "Ida Vik"], ["Room:", 12], ["Grade:", 7]])
    assert texts(reading) == ["Name: Ida Vik\n\nRoom: 12\n\nGrade: 7"]


def test_a_header_keeps_its_number_sign(tmp_path):
    (text,) = texts(sheet(tmp_path, [["Site", "# of staff"], ["Orla", 3], ["Vik", 4], ["Total", 7]]))
    assert text.startswith("| Site | # of staff |")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_with_tabs_is_read_under_the_name_xls(tmp_path, encoding):
    reading = read(tmp_path, {"a.xls": "id\ttext\n7\tCalm, then fog.\n".encode(encoding)})
    assert rows(reading) == [("7", "", "Calm, then fog.")]
