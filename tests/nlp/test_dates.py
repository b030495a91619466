import pytest

from graphrag_assets.nlp.dates import find_dates, only_date, parse_date


@pytest.mark.parametrize(
    "text",
    [
        "2023-03-12T10:00:00Z",
        "Minutes of 12 March 2023",
        "Sunday, Mar. 12th, 2023",
        "the 12th of March, 2023",
        "Kiel, den 12. März 2023",
        "12 de marzo de 2023",
        "12 марта 2023 г.",
        "12 березня 2023",
        "2023年3月12日",
        "notes_20230312",
        "12MAR2023",
    ],
)
def test_a_day_is_read_in_each_usual_form(text):
    assert only_date(text) == "2023-03-12"


@pytest.mark.parametrize(
    "text",
    [
        "Plans for 2030",
        "Version 1.2 2024",
        "Audi Q3 2024",
        "Room 5, 2024",
        "Grammar 2020",
        "FY 2024-03",
        "May 5",
    ],
)
def test_other_words_and_numbers_are_no_date(text):
    assert find_dates(text) == []


@pytest.mark.parametrize("text", ["01/02/2024", "01.02.2024", "2011-12", "2024-02-30"])
def test_an_ambiguous_or_impossible_date_is_found_and_not_read(text):
    assert find_dates(text) == [(0, len(text), None)]


def test_day_first_settles_only_a_date_with_dots():
    assert only_date("01.02.2024", day_first=True) == "2024-02-01"
    assert only_date("01/02/2024", day_first=True) is None


def test_several_dates_come_in_order_with_their_offsets():
    text = "From May 2023 to 31/01/2024, or 2024-02-01"
    assert [(text[start:end], iso) for start, end, iso in find_dates(text)] == [
        ("May 2023", "2023-05"),
        ("31/01/2024", "2024-01-31"),
        ("2024-02-01", "2024-02-01"),
    ]
    assert only_date(text) is None


def test_a_field_may_hold_a_year_or_a_unix_time():
    assert [parse_date(value) for value in ("2019", "2019.0", "1709640000")] == ["2019", "2019", "2024-03-05"]
