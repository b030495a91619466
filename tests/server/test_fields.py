"""Every field of a passage, a citation and an answer has its value, in Python, over HTTP and in MCP."""

from dataclasses import asdict, fields, replace

import pytest

from graphrag_assets import Answer, Citation, Index, Passage
from graphrag_assets.llm.task import Prompts
from graphrag_assets.server.conversation import footer
from graphrag_assets.server.mcp.tools import _answered
from tests.fake_openai import Reply
from tests.project import Project
from tests.query.answers import pointer_at
from tests.server.running import serving
from tests.server.test_mcp import call

SAID = "ANA RUIZ: The ferry of Orla Line needs a new rudder."
TURNS = f"{SAID}\n\nBO LIND: I agree.\n\nANA RUIZ: Then order it.\n\nBO LIND: I will.\n"
MINUTES = f"---\ntitle: Board\ndate: 2024-04-09\nteam: fleet\n---\n\n\f## Repairs\n\n{TURNS}"
QUESTION = "What does the ferry of Orla Line need?"
PLACE = {"title": "Board", "date": "2024-04-09", "speaker": "ANA RUIZ", "section": "Repairs", "page": 2}
QUOTED = PLACE | {"start_char": MINUTES.index(SAID), "end_char": MINUTES.index(SAID) + len(SAID)}
WHERE = {"team": "fleet"}


@pytest.fixture(scope="module")
def board(tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("board")).write({"a.md": MINUTES, "b.md": MINUTES})
    project.index(dagster=False)
    return project


@pytest.fixture
def running(board, server):
    def reply(asked):
        if asked.task == "lazy_answer":
            return Reply(
                f"[unanswered] Only that it needs a rudder [cite:{pointer_at(asked.prompt, SAID)}, 99]."
            )
        return None

    server.intercept = reply
    with serving(board.store, model="stand-in") as started:
        yield started


@pytest.mark.parametrize("surface", ["python", "http"])
def test_a_passage(board, running, surface):
    if surface == "python":
        [passage] = map(asdict, Index.open(board.store.root).retrieve(QUESTION))
    else:
        [passage] = running.retrieve(QUESTION).json()["passages"]
    assert passage.keys() == {field.name for field in fields(Passage)}
    assert passage.items() >= PLACE.items() and passage["metadata"]["team"] == "fleet"
    assert passage["text"] == MINUTES[passage["start_char"] : passage["end_char"]] and SAID in passage["text"]
    assert sorted([passage["document_id"], *passage["copies"]]) == ["a.md", "b.md"]
    assert [passage["text_unit_id"]] == board.column(
        "SELECT id FROM text_units WHERE document_id = ?", passage["document_id"]
    )
    assert list(passage["via"]) == ["Orla Line"] and 0 < passage["score"] <= 1


@pytest.mark.parametrize("surface", ["python", "http"])
def test_an_answer_and_its_citation(board, running, surface):
    def ask():
        if surface == "http":
            found = running.query(QUESTION, method="lazy", where=WHERE, context=True).json()
            return {"text": found.pop("answer"), **found}
        return asdict(Index.open(board.store.root, model="stand-in").ask(QUESTION, "lazy", where=WHERE))

    answer = ask()
    assert answer.keys() >= {field.name for field in fields(Answer)}
    assert answer["text"].startswith("Only that it needs a rudder [1].") and answer["refused"]
    assert (answer["method"], answer["extractive"]) == ("lazy", False) and "99" in answer["warnings"][0]
    assert (
        answer["usage"]["calls"] == 4
        and answer["usage"]["prompt_tokens"] > answer["usage"]["completion_tokens"] > 0
    )
    assert answer["coverage"]["passages"] == 2 and "rudder" in answer["context"][0]["text"]
    [citation] = answer["citations"]
    assert citation.keys() == {field.name for field in fields(Citation)}
    assert citation.items() >= (QUOTED | {"number": 1, "quote": SAID}).items()
    assert [citation["text_unit_id"]] == board.column(
        "SELECT id FROM text_units WHERE document_id = ?", citation["document_id"]
    )


def test_an_extractive_answer_says_so_on_every_surface(board):
    assert Index.open(board.store.root).ask(QUESTION).extractive
    with serving(board.store) as running:
        assert running.query(QUESTION).json()["extractive"]
        assert call(running, "ask", question=QUESTION)["extractive"]


def test_a_passage_and_an_answer_in_mcp(running):
    [passage] = call(running, "search", question=QUESTION)["passages"]
    assert passage.items() >= PLACE.items() and "Orla Line" in passage["entities"]
    assert passage["text"] == MINUTES[passage["start_char"] : passage["end_char"]]
    answer = call(running, "ask", question=QUESTION, method="lazy")
    assert answer["answer"].startswith("Only that") and answer["refused"] and not answer["extractive"]
    assert "99" in answer["warnings"][0] and answer["tokens_used"] > 0
    [citation] = answer["citations"]
    assert citation.items() >= (QUOTED | {"number": 1, "text": SAID}).items()
    assert citation["document_id"] == passage["document_id"]


def test_the_description_of_an_answer_has_every_field_that_it_is_sent_with(running):
    described = running.http.get("/openapi.json").json()["components"]["schemas"]["Answered"]["properties"]
    assert described.keys() == running.query(QUESTION).json().keys()


def test_an_outdated_prompt_is_reported_when_the_collection_opens(board, server, tmp_path, caplog):
    (tmp_path / "answer.md").write_text(Prompts().texts["answer"].replace("[unanswered]", "Sorry"), "utf-8")
    with serving(board.store, model="stand-in", prompts=tmp_path) as running:
        running.retrieve(QUESTION)
    assert "answer.md is out of date" in caplog.text


@pytest.mark.parametrize(("text", "is_listed"), [(f"> {SAID} [1]", False), ("Repairs [1]", True)])
def test_an_extractive_answers_quote_is_left_out_only_if_its_text_shows_it(board, text, is_listed):
    answer = Index.open(board.store.root).ask(QUESTION)
    answer = replace(answer, text=text, citations=[replace(answer.citations[0], quote=SAID)])
    assert ("rudder" in footer(answer, [])) == (_answered(answer).citations[0].text == SAID) == is_listed
