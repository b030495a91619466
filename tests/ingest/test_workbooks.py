"""What a workbook hides, and cells that are only formatted."""

from datetime import date

import pytest
from openpyxl.styles import Font
from openpyxl.worksheet.filters import AutoFilter, CustomFilter, CustomFilters, FilterColumn, Filters, Top10
from openpyxl.worksheet.table import Table

from tests.ingest.reading import items, metadata, read, refusal, rows, texts
from tests.ingest.test_binary_formats import saved, workbook
from tests.stories import MILL


def staff(hidden_rows=(3,), hidden_columns="C"):
    book = workbook(
        Staff=[
            ["id", "text", "salary", "site"],
            [1, "Anna Berg met Joel Dahl.", 91000, "Tenby"],
            [2, "Ida Vik is to leave.", 52000, "Hull"],
        ]
    )
    for number in hidden_rows:
        book["Staff"].row_dimensions[number].hidden = True
    for letter in hidden_columns:
        book["Staff"].column_dimensions[letter].hidden = True
    return book


def reading_of(book, folder, **settings):
    return read(folder, {"a.xlsx": saved(book.save)}, **settings)


def test_hidden_rows_columns_and_sheets_are_left_out_and_listed(project, server):
    book = staff()
    book.create_sheet("Old").sheet_state = "veryHidden"
    book.save(project.write(MILL).source / "staff.xlsx")
    for _ in range(2):
        project.ask_model()
        assert project.rows("SELECT item, reason FROM discards WHERE stage = 'documents' ORDER BY ALL") == [
            ("staff.xlsx", "Sheet 'Old' is hidden."),
            ("staff.xlsx", "Sheet 'Staff': column C ('salary') is hidden."),
            ("staff.xlsx:3", "Sheet 'Staff': the row is hidden."),
        ]
    assert project.column("SELECT metadata FROM documents WHERE path = 'staff.xlsx'") == ['{"site": "Tenby"}']
    assert not any("Ida Vik" in str(call.body) for call in server.calls)


def test_a_collapsed_group_and_a_row_of_no_height_are_hidden(tmp_path):
    book = staff((), "")
    book["Staff"].column_dimensions.group("C", "D", hidden=True)
    book["Staff"].row_dimensions[2].height = 0.1
    reading = reading_of(book, tmp_path)
    assert (texts(reading), metadata(reading)) == (["Ida Vik is to leave."], [{}])


def test_a_hidden_column_is_read_only_if_a_setting_names_it(tmp_path):
    book = staff((), "B")
    assert "text column is hidden" in refusal(reading_of(book, tmp_path))
    assert len(texts(reading_of(book, tmp_path, text_column="text"))) == 2


def salary(comparison):
    return [FilterColumn(2, customFilters=CustomFilters(customFilter=[CustomFilter(comparison, "60000")]))]


@pytest.mark.parametrize(
    ("criteria", "is_read"),
    [
        ([FilterColumn(3, filters=Filters(filter=["Tenby"]))], True),
        ([FilterColumn(3, filters=Filters(filter=["Tenby", "Hull"]))], False),
        (salary("greaterThan"), True),
        (salary("lessThan"), False),
        ([FilterColumn(2, top10=Top10(val=1))], True),
        ([], False),
    ],
    ids=["other value", "its value", "other range", "its range", "top ten", "only arrows"],
)
@pytest.mark.parametrize("in_table", [False, True])
def test_a_hidden_row_is_read_if_a_filter_accounts_for_it(tmp_path, criteria, is_read, in_table):
    book, chosen = staff(hidden_columns=""), AutoFilter("A1:D3", criteria)
    if in_table:
        book["Staff"].add_table(Table(displayName="People", ref="A1:D3", autoFilter=chosen))
    else:
        book["Staff"].auto_filter = chosen
    assert ("Ida Vik is to leave." in texts(reading_of(book, tmp_path))) == is_read


def test_a_row_below_a_filters_range_was_hidden_by_hand(tmp_path):
    book = staff(hidden_columns="")
    book["Staff"].auto_filter = AutoFilter("A1:D2", salary("greaterThan"))
    assert texts(reading_of(book, tmp_path)) == ["Anna Berg met Joel Dahl."]


def test_the_last_column_adds_only_the_values_that_it_holds(tmp_path):
    book = workbook(Log=[["id", "text"], *([number, "Calm."] for number in range(100, 300))])
    for number in (*range(1, 202), 1_048_576):
        book["Log"].cell(number, 16_384).font = Font(bold=True)
    book["Log"]["XFD2"] = "stray"
    padded = "".join(row + "," * 16_382 + "\n" for row in ("id,text", "7,Calm.", "8,Calm."))
    reading = read(tmp_path, {"a.xlsx": saved(book.save), "b.csv": padded})
    assert metadata(reading) == [{"column 16384": "stray"}, *[{}] * 201] and reading.problems == []


def test_cells_read_as_the_sheet_shows_them(tmp_path):
    table = [["Ship's log"], [], [None, " ID", "Text", "day"], [None, 7, "a_x000D_\nb", date(1911, 12, 14)]]
    book = workbook(Log=[*table, [], [None, 8.0, "c", 0.1 + 0.2], [None, "009", "d", True], [None, 10]])
    book["Log"]["B4"].number_format = "000"
    reading = read(tmp_path, {"a.xlsx": saved(book.save)})
    assert rows(reading) == [("007", "", "a\nb"), ("009", "", "d"), ("8", "", "c")]
    assert [found["day"] for found in metadata(reading)] == ["1911-12-14", "TRUE", "0.3"]
    assert items(reading) == ["a.xlsx:8"]


def test_a_stray_cell_far_from_the_table_is_only_a_bad_row(tmp_path):
    book = workbook(Log=[["id", "text"], [1, "Calm."]])
    book["Log"]["XFD100000"] = "stray"
    reading = read(tmp_path, {"a.xlsx": saved(book.save)})
    assert (texts(reading), items(reading)) == (["Calm."], ["a.xlsx:100000"])


def test_each_visible_sheet_is_read(tmp_path):
    table = [["id", "text"], [1, "Calm."]]
    book = workbook(Cover=[["Made by", "us"]], May=table, June=table, Old=table)
    book["Old"].sheet_state = "hidden"
    reading = reading_of(book, tmp_path)
    assert reading.documents["id"].to_list() == ["a.xlsx#Cover", "a.xlsx#June#1", "a.xlsx#May#1"]
    assert metadata(reading) == [{"sheet": "Cover"}, {"sheet": "June"}, {"sheet": "May"}]
    assert "'Old'" in reading.warnings[0]
