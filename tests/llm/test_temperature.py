"""The setting `temperature`, and models that loop at 0."""

import pytest

from graphrag_assets import Index
from tests.fake_openai import Reply
from tests.indexing.batches.builds import extract
from tests.stories import MILL

LOOP = Reply('{"entities":[' + '{"name":"Orla Mill"},' * 50, "length", completion_tokens=10**4)


def temperatures(calls):
    return [call.body.get("temperature", "none") for call in calls if call.task != "embed"]


@pytest.mark.parametrize(
    ("bad", "batch"),
    [
        (LOOP, False),
        (LOOP, True),
        (Reply("I would be glad to help."), False),
        (Reply("{", "repetition"), False),
    ],
)
def test_a_bad_reply_is_not_asked_for_again_at_0(project, server, bad, batch):
    server.intercept = lambda call: bad if call.body["temperature"] == 0 else None
    assert not extract(project.write(MILL), batch=batch).failures
    assert sorted(temperatures(server.calls)) == [0] * len(MILL) + [0.7] * len(MILL)
    assert ("seems to loop" in str(project.build.warnings)) == (bad is LOOP)


@pytest.mark.parametrize(("temperature", "batch"), [(1, False), ("none", False), (0, False), ("none", True)])
def test_a_temperature_that_is_set_holds_for_every_try(project, server, temperature, batch):
    server.intercept = lambda call: LOOP if len(server.calls) == 1 else None
    assert not extract(project.write(MILL), temperature=temperature, batch=batch).failures
    assert temperatures(server.calls) == [temperature] * (len(MILL) + 1)


def test_changing_the_temperature_asks_only_for_what_is_new_and_reaches_questions(project, server):
    project.write(MILL).ask_model()
    server.calls.clear()
    project.write({"ferry.txt": "A ferry took Ivo Brandt to Vexford."})
    assert project.cli("index", "--set", "temperature=none").returncode == 0
    assert len(server.asked("extract")) == 1
    assert project.cli("query", "Who built Orla Mill?").returncode == 0
    assert server.asked("answer") and set(temperatures(server.calls)) == {"none"}
    Index.open(project.store.root, temperature=0.3).ask("Who built Orla Mill?")
    assert temperatures(server.calls)[-1] == 0.3


def test_a_streamed_answer_that_loops_in_its_reasoning_is_not_asked_for_again_at_0(project, server):
    project.write(MILL).index(dagster=False)
    thinking = Reply("<think>" + "Wait. " * 50, "length", completion_tokens=10**4)
    server.intercept = lambda call: thinking if call.body["temperature"] == 0 else None
    answer = Index.open(project.store.root, model="stand-in").ask("Who built Orla Mill?", on_text=len)
    assert temperatures(server.calls) == [0, 0.7] and not answer.extractive
