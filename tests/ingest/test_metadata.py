"""Front matter, header lines, and the field that `date_column` names."""

import pytest

from graphrag_assets import Index
from graphrag_assets.ingest.chunking import split_documents
from graphrag_assets.ingest.structure.outline import placed
from graphrag_assets.nlp.tokens import TokenCounter
from tests.ingest.reading import metadata, read, rows

SUMMARY = "The harbour of Orla froze in a single night, " * 3 + "and a walrus came."
STAMPS = [f"2024-03-{day:02}T10:00:00Z" for day in range(1, 29)] * 2
YAML = f"---\ntitle: Ice\nsummary: {SUMMARY}\nseen:\n" + "".join(f"  - {one}\n" for one in STAMPS) + "---\n"
TOML = f'+++\ntitle = "Ice" # "no"\nsummary = """{SUMMARY}"""\nseen = {STAMPS}\n+++\n'


@pytest.mark.parametrize("front", [YAML, TOML], ids=["YAML", "TOML"])
def test_long_front_matter_is_metadata_and_only_its_long_text_is_chunked(tmp_path, front):
    reading = read(tmp_path, {"a.md": front + "It thawed."})
    assert rows(reading) == [("a.md", "Ice", front + "It thawed.")]
    assert metadata(reading) == [{"summary": SUMMARY, "seen": STAMPS}]
    units = placed(split_documents(reading.documents, 300, 0, TokenCounter()), reading.documents)
    field, body = units.to_dicts()
    assert field["text"].startswith("summary") and SUMMARY in field["text"] and "00Z" not in field["text"]
    assert (field["section"], body["section"], body["text"]) == ("summary", None, "It thawed.")
    assert front[field["start_char"] : field["end_char"]] == field["text"]


@pytest.mark.parametrize(
    ("front", "cause"),
    [("+++\na = [\n+++\n", "not plain TOML"), (f"---\na: {'b ' * 100_000}\n---\n", "limit of 200,000")],
    ids=["broken", "large"],
)
def test_front_matter_that_cannot_be_read_is_reported(tmp_path, front, cause):
    reading = read(tmp_path, {"a.md": front + "It thawed."})
    assert metadata(reading) == [{}] and cause in reading.warnings[0]


DRAFT = {"status": "Draft"}


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("STATUS: Draft\nReplaced-By: 7\n\nIt froze.", DRAFT | {"replaced_by": "7"}),
        ("# Ice\n\n**Status:** Draft\n\n**Author**: Acme Inc.\n\nIt froze.", DRAFT | {"author": "Acme Inc."}),
        ("Ice\n===\n\n- Status: Draft\n- Crew: Ana,\n  Bo\n\nPlan: sail north", DRAFT | {"crew": "Ana, Bo"}),
        (
            "Customer: Acme\nPriority: High\nTicket: 7\n\nIt broke.",
            {"customer": "Acme", "priority": "High", "ticket": "7"},
        ),
        ("Status: Draft\nANA: we grew\nBO: why", DRAFT),
        ("Status: Draft\nXQ: We grew.\nZV: Why?", DRAFT),
        ("Status: Draft\nThe plan was: sail north and\nkeep going.", DRAFT),
        ("XQ: we grew\nZV: why\nWK: demand\nXQ: yes", {}),
        ("Speaker: Ana\nStatus: fine", {}),
        ("Note: the harbour froze\n\nWe stayed.", {}),
        ("Status: we do not know yet.", {}),
        ("It froze.\n\nStatus: Draft", {}),
        ("Owner: Ana\nStatus: Open\n\nIce.\n\nOwner: Bo\nStatus: Closed\n\nFog.", {}),
    ],
)
def test_only_fields_at_the_top_are_metadata_and_the_text_keeps_them(tmp_path, name, text, expected):
    reading = read(tmp_path, {name: text})
    assert (metadata(reading), rows(reading)[0][2]) == ([expected], text)


def test_a_title_line_gives_the_title_unless_a_heading_or_front_matter_has(tmp_path):
    files = {
        "a.txt": "Title: Why ice?\n\nCold.",
        "b.md": "Title: Ice\n\n# Abstract",
        "c.md": "# Ana Berg\n\nTitle: Mate",
        "d.md": "---\ntitle: Fog\nStatus: Final\n---\nTitle: Ice\nStatus: Draft",
    }
    reading = read(tmp_path, files)
    assert reading.documents["title"].to_list() == ["Why ice?", "Ice", "Ana Berg", "Fog"]
    assert metadata(reading)[2:] == [{"title": "Mate"}, {"Status": "Final"}]


DATES = "SELECT DISTINCT document_id, date FROM text_units"
DATED = {
    "log.csv": (
        "id,text,date,Seen On\na,Ice.,2020-01-01,5 March 2024\nb,Fog.,2020-01-01,01/02/2024\nc,Sun.,2020,\n"
    ),
    "n.md": f"---\ndate: 2020-01-01\nseen_on: 2024-04-16\nsummary: {SUMMARY}\n---\nSnow.",
    "o.txt": "Date: 2021-06-01\n\nRain.",
}


def test_date_column_wins_over_every_guess_and_reports_what_it_cannot_read(project):
    warnings = project.write(DATED).index(dagster=False, date_column="seen").manifest.warnings
    assert dict(project.rows(DATES))["a"] == "2020-01-01"
    assert any("no document has such a field" in warning for warning in warnings)
    warnings = project.index(dagster=False, date_column="seen_on").manifest.warnings
    expected = {"a": "2024-03-05", "b": None, "c": None, "n.md": "2024-04-16", "o.txt": "2021-06-01"}
    assert dict(project.rows(DATES)) == expected
    assert project.rows("SELECT document_id, item FROM discards WHERE stage = 'text_units'") == [
        ("b", "01/02/2024")
    ]
    assert any("could not be read as a date in 1 document" in warning for warning in warnings)
    assert "summary: The harbour" in Index.open(project.store.root).retrieve("walrus")[0].text


def test_date_column_dates_what_an_earlier_release_paid_for_and_costs_nothing(
    project, server, earlier_release
):
    with earlier_release("nlp/outline.py"):
        project.write(DATED).ask_model()
    server.calls.clear()
    project.ask_model(date_column="seen_on")
    assert dict(project.rows(DATES))["a"] == "2024-03-05" and server.calls == []
    project.ask_model(date_column="date")
    assert dict(project.rows(DATES))["b"] == "2020-01-01" and server.calls == []
    assert project.rows("SELECT item FROM discards WHERE stage = 'text_units'") == []
