"""Dagster's history, which nothing of ours can erase, holds no text of the documents by default."""

import json

import openpyxl
import pytest

from graphrag_assets.assets.messages import without_quotations
from graphrag_assets.assets.run_config import run_config
from tests.assets.location import failure_of, metadata_of, rows_of
from tests.fake_openai import Reply, error
from tests.project import MODEL
from tests.stories import MILL, villages

NAME = "Tessa Marlow"


@pytest.mark.parametrize("previews", [None, True])
def test_a_name_reaches_the_history_only_with_previews(site, server, previews):
    (overrides := site.folder / "overrides.toml").write_text(
        f'drop = ["Hugo Prell", "{NAME}s"]\ndrop_relationships = [["{NAME}", "Vexford"]]'
    )
    site.declare(mill=MODEL | {"domain": "auto", "overrides": str(overrides)})
    rows = "\n".join([json.dumps({"id": NAME, "text": "The ferry left Orla Mill."})] * 2)
    site.fill("mill", {"Ann's list (old).csv": f"text,title,title\n{NAME},born,1880\n", "rows.jsonl": rows})
    book = openpyxl.Workbook()
    for row in (["text"], ["The weir of Orla Mill."]):
        book.active.append(row)
    book.create_sheet(NAME).sheet_state = "hidden"
    book[NAME].append(["Her pay"])
    book.save(site.source / "mill" / "book (2).xlsx")

    def intercept(call):
        if call.task == "domain":
            return Reply(json.dumps({"domain": f"The life of {NAME}"}))
        if call.task == "extract" and "The ferry left" in call.prompt:
            return error(400, f"Cannot use this (input):\n{NAME} said no")
        return None

    server.intercept = intercept
    result = site.materialize(config=run_config({"previews": previews} if previews else {}))
    assert result.success
    for words in (NAME, "Hugo Prell", "Orla Mill"):
        assert (words in site.history()) == bool(previews)
    shown = metadata_of(result, "published_index")
    failed = dict(rows_of(shown["failed_items"], "item", "reason"))
    assert failed["Ann's list (old).csv"].startswith("More than one column")
    assert shown["failures"].value == 3 and "book (2).xlsx" in site.history()
    assert ("The life of" in site.history()) == bool(previews)


def test_a_failed_run_keeps_no_text_that_the_server_repeats(site, server):
    site.fill("mill", villages(8, seed=1) | {"a.txt": f"{NAME} rowed."})
    server.intercept = lambda call: error(400, f"Bad: {NAME}") if call.task == "extract" else None
    failure = failure_of(site.materialize("documents", "text_units", "mentions"))
    assert "the server rejected the request (400: …)" in failure.description
    assert "`graphrag-assets index` prints it" in failure.description and NAME not in site.history()


def test_a_failed_run_keeps_neither_a_refusal_nor_the_id_of_a_row(site, server):
    rows = [json.dumps({"id": f"{NAME} {n}", "text": text}) for n, text in enumerate(villages(8).values())]
    site.fill("mill", dict.fromkeys(MILL) | {"rows.jsonl": "\n".join(rows)})
    server.intercept = lambda call: Reply("", refusal=f"Not about {NAME}") if call.task == "extract" else None
    assert (
        "the model refused" in failure_of(site.materialize("documents", "text_units", "mentions")).description
    )
    assert NAME not in site.history()


def test_an_unexpected_error_keeps_its_place_in_the_code_and_not_its_message(site, server, monkeypatch):
    def fail(*arguments):
        raise KeyError(NAME)

    monkeypatch.setattr("graphrag_assets.indexing.build.reviewed", fail)
    failure = failure_of(site.materialize("documents"))
    assert "KeyError" in failure.description and "in fail" in failure.metadata["traceback"].value
    assert NAME not in site.history()


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("skipped " + repr("O'Neil's \"pay\"") + ". Show it.", "skipped '…'. Show it."),
        ("It reads {'name': 'Tessa Mar …", "It reads {'…': '…'"),
        ("damaged (a) Tessa (b\nc). Mend it.", "damaged (…). Mend it."),
        ("Bo's (1).md: such as \"Bo's (1).md\" or 'Bo'.", "Bo's (1).md: such as \"Bo's (1).md\" or '…'."),
        ("The collection's files' text is not UTF-8 (line 3). Set it to '' (see encoding).", None),
    ],
)
def test_quoted_text_goes_and_file_names_and_our_own_words_stay(message, shown):
    assert without_quotations(message, ["Bo's (1).md"]) == (shown or message)
