import json
import re

import pytest
import typer

from graphrag_assets.cli import app
from graphrag_assets.query import request
from tests.fake_openai import Reply, error
from tests.query.answers import METHODS, QUESTION, chats

HOSTILE = "The mill \x1b[2J is [/bold] <img src=x> *starred* [a link](http://example.test) &#27;[31m here."


@pytest.mark.parametrize("method", METHODS)
def test_json_is_one_document_whose_quotes_are_exact(written, server, method):
    result = written.cli("query", QUESTION, "--method", method, "--json")
    texts = dict(written.rows("SELECT id, text FROM documents"))
    assert result.returncode == 0 and result.json["answer"] and result.json["citations"]
    assert all(
        texts[c["document_id"]][c["start_char"] : c["end_char"]] == c["quote"]
        for c in result.json["citations"]
    )
    assert result.json["usage"]["calls"] == len(server.calls) and "context" not in result.json


def test_the_collections_model_answers_unless_told_otherwise(written, examples, server):
    written.cli("query", QUESTION)
    written.cli("query", QUESTION, "--model", "other")
    examples.cli("query", QUESTION, "--model", "paid")
    assert "Extractive" in written.cli("query", QUESTION, "--no-model").stdout
    assert "Extractive" in examples.cli("query", QUESTION).stdout
    assert [call.body["model"] for call in chats(server)] == ["stand-in", "other", "paid"]


def test_sources_coverage_and_context_follow_the_answer(written, server):
    result = written.cli("query", QUESTION, "--method", "global", "--context")
    assert re.search(
        r"\[1\].*\n\nSources\n\[1\] .*\.md, characters \d+-\d+\)\n    “.*\n\nContext\nreport ",
        result.stdout,
        re.S,
    )
    assert re.search(r"Read \d+ of \d+ reports.*\nUsed \d+ calls", result.stderr)


def test_history_and_filters_come_from_flags(build, project, tmp_path):
    build(
        [
            {"id": name, "text": f"The mill at {name} grinds oats.", "kind": name}
            for name in ("Orla", "Tarn", "Eske")
        ]
    )
    (tmp_path / "turns.json").write_text(json.dumps([{"role": "user", "content": "Tell me of Tarn"}]))
    flags = ["--history", tmp_path / "turns.json", "--where", "kind=orla", "--where", "kind=tarn", "--json"]
    cited = [c["document_id"] for c in project.cli("query", "What does it grind?", *flags).json["citations"]]
    assert cited[0] == "Tarn" and "Eske" not in cited


@pytest.mark.parametrize("terminal", [False, True])
def test_text_of_documents_and_models_stays_text(build, project, server, monkeypatch, terminal):
    build([{"id": "[red]a", "text": HOSTILE}])
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("COLUMNS", "300")
    server.intercept = lambda call: Reply(f"**Yes** [cite:1]. {HOSTILE}")
    for flags in ([], ["--model", "stand-in"]):
        shown = project.cli("query", "Where is the mill?", *flags).stdout
        assert not any(code in shown for code in ("\x1b[2J", "\x1b[31m", "\x1b]8;"))
        answer = shown.partition("Sources")[0].replace("\\", "")
        assert all(text in answer for text in ("[/bold]", "<img src=x>", "(http://example.test)"))
        assert "[red]a" in shown
    assert ("**Yes**" in shown) != terminal


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([" "], "question is empty"),
        ([QUESTION, "--collection", "other"], "no published index"),
        ([QUESTION, "--embedding-model", "other"], "cannot be compared"),
        ([QUESTION, "--model", "a", "--no-model"], "either"),
        ([QUESTION, "--model", "a"], "OPENAI_API_KEY"),
        ([QUESTION, "--where", "year"], "FIELD=VALUE"),
        ([QUESTION, "--history", "no-such.json"], "Cannot read the history"),
    ],
)
def test_wrong_usage_gets_a_short_message(examples, arguments, message):
    result = examples.cli("query", *arguments)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_a_bad_key_ends_with_its_cause(examples, server):
    server.intercept = lambda call: error(401, "bad key")
    result = examples.cli("query", QUESTION, "--model", "stand-in", "--method", "global", "--json")
    assert result.returncode == 1 and "OPENAI_API_KEY" in result.json["error"]


def test_the_process_ends_cleanly_after_streaming(written, server):
    result = written.run("query", QUESTION, "--method", "drift")
    assert result.returncode == 0 and "Sources" in result.stdout
    assert re.fullmatch(r"Used \d+ calls.*\n", result.stderr)


def test_the_help_names_every_method():
    [option] = [one for one in typer.main.get_command(app).commands["query"].params if one.name == "method"]
    assert set(re.findall(r"\w+", option.help)) >= request.METHODS.keys()
