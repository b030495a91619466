"""A file of several dated meetings gives each passage its own date."""

import re

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrag_assets import Index, build
from graphrag_assets.ingest import chunking
from graphrag_assets.ingest.structure import outline
from tests.ingest.test_outline import units_of
from tests.project import MODEL

FIRST, SECOND = "2024-03-05", "2024-04-16"
ROOF, BOILER, RULES = (
    "Ana Berg will mend the roof.",
    "Bo Lind ordered a boiler from Ida Vik.",
    "Guests must sign the book.",
)
MINUTES = f"# Board\n\n## {FIRST}\n\n{ROOF}\n\n## {SECOND}\n\n{BOILER}\n\n## Standing rules\n\n{RULES}\n"


def dates(text, **fields):
    """Of the text unit that holds each of the three sentences, where the text has it."""
    text = text.format(a=ROOF, b=BOILER, c=RULES)
    units = units_of(text, **fields)
    assert all(text[unit["start_char"] : unit["end_char"]] == unit["text"] for unit in units)
    return [unit["date"] for said in (ROOF, BOILER, RULES) for unit in units if said in unit["text"]]


@pytest.mark.parametrize(
    "opening",
    [
        "# {iso}",
        "#### Tuesday, {day}, 10:00 am",
        "## Minutes of the board meeting held on {day}",
        "## {iso}: Plans for the next season",
        "## {iso} Plans and deadlines",
        "## Budget approval\n\nDate: {day}",
        "## Sprint 12 kickoff ({day})",
        "## [1.2.0] - {iso}",
        "{day}\n==========",
        "## Board meeting\n\nDate: {day}",
        "## Board meeting\n\n*{day}*",
        "## Board meeting\n\nPlace: Town hall\n\n**Date:** {day}",
        "## Board meeting\n\n- Chair: Ana\n- Date: {day}",
        "## Board meeting\n\n| Place | Hall |\n|---|---|\n| Date | {day} |",
        "{iso}",
        "**Meeting of {day}**",
        "BOARD MEETING\nPlace: Town hall\nDate: {day}",
        "-----\nSitzung vom {german}",
    ],
)
@pytest.mark.parametrize("below", ["\n\n", "\n\n##### Repairs\n\n"], ids=["text", "subheading"])
def test_each_form_of_opening_dates_the_text_below_it(opening, below):
    first = opening.format(iso=FIRST, day="5 March 2024", german="5. März 2024")
    second = opening.format(iso=SECOND, day="April 16, 2024", german="16.04.2024")
    text = f"{first}{below}{ROOF}\n\n{second}{below}{BOILER}"
    assert dates(text) == [FIRST, SECOND]
    assert [unit["start_char"] for unit in units_of(text)] == [0, text.index(second, len(first))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# 2024-03-05\n{a}\n### 2024-04-16\n{b}\n## Guests\n{c}", [FIRST, SECOND, FIRST]),
        ("# March 2024\n{a}\n## 5 March 2024\n{b}\n# April 2024\n{c}", ["2024-03", FIRST, "2024-04"]),
        (
            "# Log, 1 June 2024\n{a}\n## Call 2024-03-05\n{b}\n## Call 2024-04-16\n{c}",
            ["2024-06-01", FIRST, SECOND],
        ),
        (
            "Date: 1 June 2024\n\n{a}\n## Call 2024-03-05\n{b}\n## Call 2024-04-16\n{c}",
            ["2024-06-01", FIRST, SECOND],
        ),
        ("# Board\n5 March 2024\n\n{a}\n\n16 April 2024\n\n{b}\n# Rules\n{c}", [FIRST, SECOND, None]),
        (
            "1 March 2024\n{a}\n\n2 April 2024\n{b}\n\n9 May 2024\n{c}",
            ["2024-03-01", "2024-04-02", "2024-05-09"],
        ),
        ("## 2024-03-05\n{a}\n## 01/04/2024\n{b}\n## 16/04/2024\n{c}", [FIRST, None, SECOND]),
    ],
)
def test_a_date_reaches_as_far_as_its_section(text, expected):
    assert dates(text) == expected


def test_no_break_spaces_change_nothing():
    text = f"Meeting of 5 March 2024\n{ROOF}\n\nSesión de 16 de abril de 2024\n{BOILER}"
    assert [unit["date"] for unit in units_of(text.replace(" ", "\xa0"))] == [FIRST, SECOND]


def test_a_section_with_no_date_has_its_documents_and_never_a_siblings():
    text = "# 2024-03-05\n\n{a}\n\n# 2024-04-16\n\n{b}\n\n# Standing rules\n\n{c}"
    assert dates(text, title=FIRST) == [FIRST, SECOND, None]
    assert dates(text, date="2024-12-31") == [FIRST, SECOND, "2024-12-31"]


@pytest.mark.parametrize(
    "mention",
    [
        "## Plans for 203{n}",
        "## Version 1.{n}",
        "## Version 2024.1.{n}",
        "## Plans for {n} March 2030",
        "## Budget March 203{n}",
        "## Resolution 2024-0{n}",
        "## Ticket 2024030{n}",
        "## Deadline: {n} March 2030",
        "## Next meeting\n\n{n} March 2030",
        "## Next meeting\nDate: {n} March 2030",
        "## {n} March 2030 deadline",
        "## Meeting postponed to {n} March 2030",
        "The meeting with the bank was on {n} March 2020.",
        "## Approval of the minutes of {n} March 2020",
        "## What the storm of {n} March 2020 cost",
        "## From {n} March 2020 to 9 May 2020",
        "Next meeting\n{n} March 2030",
        "The hall is closed on:\n\n{n} March 2030",
        "The lease of the hall was signed on\n{n} March 2020\nby both of them.",
        "- {n} March 2030\n- Meeting on {n} May 2030",
        "By: Ana Berg\nDate: {n} March 2020",
        "2020-03-0{n} 10:00 call failed\n2020-03-0{n} 10:01 call failed",
        "```\n2020-03-0{n}\n```",
    ],
)
def test_a_date_that_is_only_mentioned_changes_nothing(mention):
    text = f"{{a}}\n\n{mention.format(n=1)}\n\n{{b}}\n\n{mention.format(n=2)}\n\n{{c}}"
    assert dates(text, date=FIRST) == [FIRST] * 3 and len(units_of(text)) == 1


@pytest.mark.parametrize(
    "item",
    ["### Incident, 1 February 2024", "### Summer fair\nDate: 1 July 2024", "Minutes of 6 February 2024"],
)
@pytest.mark.parametrize("level", ["## ", ""], ids=["headings", "lines"])
def test_an_item_about_another_day_keeps_its_meetings_date(item, level):
    text = f"{level}Meeting 2024-03-05\n\n{{a}}\n\n{item}\n\n{{b}}\n\n{level}Meeting 2024-04-16\n\n{{c}}"
    assert dates(text) == [FIRST, FIRST, SECOND]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("## Office closure, 5 March 2024", "## Lease renewal (16 April 2024)", ["2020-01-01"] * 2),
        ("## Kickoff, 5 March 2024", "## Kickoff, 16 April 2024", [FIRST, SECOND]),
        ("## 5 March 2024: Roof works", "## 16 April 2024: New boiler", [FIRST, SECOND]),
        ("## Kickoff, 5 March 2024", "## Meeting of 16 April 2024", [FIRST, SECOND]),
        ("# Log\n## 5 March 2024", "# Lease\n## Renewal, 16 April 2024", ["2020-01-01"] * 2),
    ],
    ids=["unrelated", "a series", "date first", "beside an occasion", "in another part"],
)
def test_a_date_among_other_words_counts_only_where_the_headings_are_entries(first, second, expected):
    assert dates(f"{first}\n\n{{a}}\n\n{second}\n\n{{b}}", date="2020-01-01") == expected


def test_no_overlap_reaches_into_another_meeting():
    text = f"## {FIRST}\n\n{f'{ROOF} ' * 40}\n\n## {SECOND}\n\n{f'{BOILER} ' * 40}"
    units = units_of(text, size=100, overlap=30)
    found = {(unit["date"], ROOF in unit["text"], BOILER in unit["text"]) for unit in units}
    assert len(units) > 4 and found == {(FIRST, True, False), (SECOND, False, True)}


LINES = [
    "# Board",
    f"# {FIRST}",
    f"## {SECOND}",
    "### Roof",
    "## May 2024",
    FIRST,
    f"Date: {SECOND}",
    "---",
    "",
    ROOF,
]


@given(st.lists(st.sampled_from(LINES), max_size=14).map("\n".join))
def test_text_units_hold_all_of_the_text_once_however_it_is_dated(text):
    assert "".join("".join(unit["text"] for unit in units_of(text)).split()) == "".join(text.split())


def test_every_format_gives_the_date_to_sql_prompts_filters_and_citations(project, server):
    page = re.sub(r"(?m)^(#+) (.*)", lambda line: f"<h{len(line[1])}>{line[2]}</h{len(line[1])}>", MINUTES)
    plain = f"{RULES}\n\nMeeting of 5 March 2024\n{ROOF}\n\nMeeting of 16 April 2024\n{BOILER}"
    project.write({"a.md": MINUTES, "b.html": page, "c.txt": plain})
    word = docx.Document()
    for heading, said in (("5 March 2024", ROOF), ("16 April 2024", BOILER), ("Standing rules", RULES)):
        word.add_heading(heading)
        word.add_paragraph(said)
    word.save(project.source / "d.docx")
    build(project.source, store=project.store.root, **MODEL)

    for said, date in ((ROOF, FIRST), (BOILER, SECOND), (RULES, None)):
        assert project.column("SELECT date FROM text_units WHERE contains(text, ?)", said) == [date] * 4
        prompts = [call.prompt for call in server.asked("extract") if said in call.prompt]
        assert {tuple(re.findall("Date: (.*)", prompt)) for prompt in prompts} == {(date,) if date else ()}
    assert project.rows("SELECT DISTINCT date FROM mentions WHERE contains(name, 'Lind')") == [(SECOND,)]

    index = Index.open(project.store.root)
    found = index.retrieve("Who will mend the roof?", where={"date": "2024-04"})
    assert found and all(BOILER in passage.text for passage in found)
    citations = index.ask("Who ordered a boiler?").citations
    assert {citation.date for citation in citations if "boiler" in citation.quote} == {SECOND}


@pytest.mark.parametrize(
    ("changed", "expected"),
    [("tables.py", [FIRST, SECOND, "2024-03"]), ("ingest/chunking.py", [FIRST] * 3)],
    ids=["all stages differ, so new dates are free", "new dates would be paid for, so they wait"],
)
def test_an_upgrade_pays_nothing_for_dates(project, server, earlier_release, changed, expected):
    short = f"## 2024-03-05\n\n{ROOF}\n\n## 2024-03-19\n\n{BOILER}"
    long = f"## {FIRST}\n\n{f'{ROOF} ' * 10}\n\n## {SECOND}\n\n{f'{BOILER} ' * 8}"
    with earlier_release(changed) as patch:
        for module in (chunking, outline):
            patch.setattr(module, "dated_sections", lambda text: [])
        project.write({"long.md": long, "short.md": short}).ask_model(chunk_size=100, claims=True)
    query = "SELECT date FROM text_units ORDER BY document_id, start_char"
    assert project.column(query) == [FIRST] * 3
    server.calls.clear()
    for _ in range(2):
        project.ask_model()
        assert server.calls == [] and project.column(query) == expected
    project.ask_model(refresh=True)
    assert project.column(query) == [FIRST, SECOND, FIRST, "2024-03-19"]
