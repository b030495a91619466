"""Questions put to servers that reason aloud, refuse parameters or will not stream."""

import json

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from graphrag_assets.llm.replies.reasoning import safe_to_show, without_reasoning
from tests.fake_openai import Reply, error

QUESTION = "Who reached the South Pole first?"
REPLY, ANSWER = "Amundsen did [cite:1].", "Amundsen did [1]."


def answer_with(content):
    return lambda call: Reply(content) if call.task == "answer" else None


def streamed(index):
    pieces = []
    return index.ask(QUESTION, on_text=pieces.append), "".join(pieces)


@pytest.mark.parametrize("tag", ["think", "thinking", "reasoning"])
def test_a_reasoning_block_is_never_shown(index, server, tag):
    server.intercept = answer_with(f"\n<{tag}>Perhaps Scott [2].</{tag}>\n\n{REPLY}")
    answer, shown = streamed(index)
    assert answer.text == shown == index.ask(QUESTION).text == ANSWER


def test_reasoning_without_an_opening_tag_is_marked_once_and_then_held_back(index, server):
    server.intercept = answer_with(f"Perhaps it was Scott [cite:2]. No.</think>\n{REPLY}")
    answer, shown = streamed(index)
    assert answer.text == ANSWER and len(answer.citations) == 1
    assert shown.startswith("Perhaps") and "was the model's reasoning" in shown and shown.endswith(ANSWER)
    assert streamed(index)[1] == index.ask(QUESTION).text == ANSWER


def test_a_tag_that_the_documents_hold_is_text():
    told = "It ends with </think>, and opens with <think>."
    assert without_reasoning(told, "Use <think> and </think>.") == told


@given(st.lists(st.sampled_from(["<think>", "</think>", "<reasoning>", "</reasoning>", "a ", "<", "\n"])))
def test_nothing_is_shown_while_a_block_is_open(parts):
    written = "<thinking>" + "".join(parts)
    assert not any(safe_to_show(written[:end], "", False) for end in range(len(written) + 1))
    assert safe_to_show(written + "</thinking> Yes.", "", False) == "Yes."


def test_a_server_that_forbids_streams_is_asked_without(index, server):
    server.intercept = lambda call: error(403, "Not allowed.") if call.body.get("stream") else None
    for _ in range(2):
        answer, shown = streamed(index)
        assert answer.text == shown and answer.citations and not answer.extractive
    assert [bool(call.body.get("stream")) for call in server.asked("answer")] == [True, False, False]


def test_a_stream_that_ends_for_an_unknown_reason_is_flagged(index, server):
    server.intercept = lambda call: Reply("Amundsen did [1]. He", "error") if call.task == "answer" else None
    assert "incomplete" in streamed(index)[0].warnings[0]


def test_a_stream_that_fails_midway_is_shown_once_flagged_and_counted(index, server):
    events = [{"choices": [{"delta": {"content": REPLY}}]}, {"error": {"code": 429, "message": "Busy."}}]
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    server.intercept = lambda call: (
        web.Response(text=text, content_type="text/event-stream") if call.task == "answer" else None
    )
    answer, shown = streamed(index)
    assert shown == ANSWER and "incomplete" in answer.warnings[0] and answer.usage.completion_tokens > 0


def test_refused_parameters_are_learnt_once_for_an_index(index, server):
    def refuse(call):
        names = [name for name in ("max_tokens", "temperature") if name in call.body]
        return error(400, f"Unsupported parameter: '{names[0]}'.") if names else None

    server.intercept = refuse
    for _ in range(3):
        assert not index.ask(QUESTION).extractive
    assert len(server.asked("answer")) == 2 + 3
