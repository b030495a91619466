"""OpenAI's protocol, through OpenAI's own client."""

import asyncio
import base64
import json
import random

import openai
import pytest
from markdown_it import MarkdownIt

from graphrag_assets.llm.budget import Usage
from graphrag_assets.query.request import METHODS
from graphrag_assets.query.results import Answer, Citation
from graphrag_assets.server import responses
from graphrag_assets.server.conversation import InertMarkdown, footer
from tests.fake_openai import Reply, error
from tests.project import KEY

ASKED = {"role": "user", "content": "Who built Orla Mill?"}


def client_of(running):
    return openai.OpenAI(
        base_url=f"{running.url}/v1", api_key="none", max_retries=0, http_client=running.http
    )


def test_each_collection_is_a_model_alone_and_with_each_method(served):
    client = client_of(served)
    assert {model.id for model in client.models.list()} == {"default", *(f"default:{m}" for m in METHODS)}
    assert client.models.retrieve("default:global").id == "default:global"


def test_a_stream_and_a_whole_reply_give_the_answer_with_its_sources_and_usage(asking):
    chat, answer = client_of(asking).chat.completions, asking.query(ASKED["content"], method="basic").json()
    whole = chat.create(model="default:basic", messages=[ASKED])
    text, sources = whole.choices[0].message.content.split("**Sources**")
    assert text.startswith(answer["answer"]) and whole.graphrag == answer
    assert answer["citations"] and all(c["quote"] in sources for c in answer["citations"])
    with chat.stream(
        model="default:basic", messages=[ASKED], stream_options={"include_usage": True}
    ) as stream:
        streamed = stream.get_final_completion()
    [choice] = streamed.choices
    assert (choice.message.role, choice.finish_reason) == ("assistant", "stop")
    assert choice.message.content == whole.choices[0].message.content
    assert streamed.usage.prompt_tokens == whole.usage.prompt_tokens == answer["usage"]["prompt_tokens"]
    assert all(chunk.choices for chunk in chat.create(model="default", messages=[ASKED], stream=True))


def test_a_conversation_is_read_as_front_ends_send_it(asking, server):
    chat = client_of(asking).chat.completions
    earlier = chat.create(model="default", messages=[ASKED]).choices[0].message
    parts = [
        {"type": "text", "text": "Where did she grow up?"},
        {"type": "image_url", "image_url": {"url": "x"}},
    ]
    messages = [
        {"role": "system", "content": "Answer like a pirate."},
        *[{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello!"}] * 200,
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function"}]},
        {"role": "tool", "tool_call_id": "1", "content": "It is sunny."},
        ASKED,
        earlier,
        {"role": "user", "name": "ann", "content": parts},
    ]
    others = {"temperature": 2, "max_tokens": 1, "tools": [], "extra_body": {"base_url": "elsewhere"}}
    reply = chat.create(model="default", messages=messages, **others)
    prompt = "".join(message["content"] for message in server.asked("answer")[-1].body["messages"])
    assert all(words in prompt for words in ("like a pirate", ASKED["content"], "Where did she grow up?"))
    assert "Sources" in earlier.content and "Sources" not in prompt and "sunny" not in prompt
    assert "Only the text" in reply.choices[0].message.content


def test_a_system_message_draws_no_warning_where_there_is_no_model(served):
    messages = [
        {"role": "system", "content": "Be helpful."},
        {"role": "user", "content": "Who was Tom Crean?"},
    ]
    reply = client_of(served).chat.completions.create(model="default", messages=messages)
    assert "Crean" in reply.choices[0].message.content and not reply.graphrag["warnings"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("model", "messages", "status", "code"),
    [
        ("gpt-4o", [ASKED], 404, "model_not_found"),
        ("default:best", [ASKED], 404, "model_not_found"),
        ("default", [], 400, "invalid_request"),
        ("default", [{"role": "system", "content": "Be brief."}], 400, "invalid_request"),
        ("default", [ASKED] * 2001, 400, "invalid_request"),
        ("default", [{"role": "user", "content": "why " * 6000}], 400, "context_length_exceeded"),
    ],
)
def test_errors_have_the_shape_that_the_client_reads(served, model, messages, status, code, stream):
    with pytest.raises(openai.APIStatusError) as raised:
        client_of(served).chat.completions.create(model=model, messages=messages, stream=stream)
    assert (raised.value.status_code, raised.value.code) == (status, code)


def test_a_failure_after_the_stream_began_reaches_the_client_as_an_error(asking, server, monkeypatch):
    async def refuse_late(call):
        await asyncio.sleep(0.1)
        return error(401, f"Bad key {KEY}")

    monkeypatch.setattr(responses, "_STATUS_SECONDS", 0)
    server.intercept = refuse_late
    stream = client_of(asking).chat.completions.create(model="default", messages=[ASKED], stream=True)
    with pytest.raises(openai.APIError, match="A call to the model failed"):
        list(stream)


def test_the_client_does_not_pay_again_for_a_question_that_failed_late(asking, server):
    server.intercept = lambda call: error(401, "Bad key") if call.task == "drift_step" else None
    with pytest.raises(openai.InternalServerError):
        client = client_of(asking).with_options(max_retries=2)
        client.chat.completions.create(model="default:drift", messages=[ASKED])
    assert len(server.asked("drift_sketch")) == 1


@pytest.mark.parametrize("escapes", [{}, {"/": "\\/", "+": "\\u002B"}])
def test_a_chat_goes_on_after_large_attachments(served, escapes):
    data = base64.b64encode(random.Random(0).randbytes(7_000_000)).decode()
    parts = [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        {"type": "input_audio", "input_audio": {"data": data, "format": "wav"}},
    ]
    turns = [{"role": "user", "content": parts}, *[{"role": "assistant", "content": "So. " * 3000}] * 100]
    asked = {"role": "user", "content": "Who was Tom Crean?"}
    body = json.dumps({"model": "default", "messages": [*turns, asked]})
    for sign, escape in escapes.items():
        body = body.replace(sign, escape)
    reply = served.http.post(
        "/v1/chat/completions", content=body, headers={"Content-Type": "application/json"}
    )
    assert "Crean" in reply.json()["choices"][0]["message"]["content"]


def test_a_chats_text_still_has_a_limit(served):
    with pytest.raises(openai.APIStatusError) as raised:
        messages = [{"role": "user", "content": "So. " * 2**21}, ASKED]
        client_of(served).chat.completions.create(model="default", messages=messages)
    assert raised.value.code == "body_too_large"


CHAT = f"<chat_history>\nUSER: Who built Orla Mill?\nASSISTANT: {'Tessa Marlow. ' * 2000}\n</chat_history>"


@pytest.mark.parametrize(
    ("task", "reply"),
    [
        ('### Task:\nName the chat.\nJSON format: { "title": "here" }', {"title": "Who built Orla Mill?"}),
        ('### Task:\nGive tags.\nJSON format: { "tags": ["tag1"] }', {"tags": []}),
        ('Suggest what to ask next, as {\n"follow_ups": ["Why?"]}', {"follow_ups": []}),
    ],
)
def test_a_front_ends_own_tasks_get_a_reply_and_cost_nothing(asking, server, task, reply):
    chat = client_of(asking).chat.completions
    request = {"model": "default:global", "messages": [{"role": "user", "content": f"{task}\n{CHAT}"}]}
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chat.create(**request, stream=True))
    assert json.loads(chat.create(**request).choices[0].message.content) == json.loads(streamed) == reply
    assert not server.calls


@pytest.mark.parametrize(
    "question",
    [
        "### Task:\nWho built Orla Mill, and what was her title?",
        '### Task:\nAnswer the query.\n<context>{"title": "Mill"}</context>\nWho built Orla Mill?',
    ],
)
def test_a_question_that_begins_like_such_a_task_is_answered(asking, question):
    messages = [{"role": "user", "content": question}]
    assert client_of(asking).chat.completions.create(model="default", messages=messages).graphrag["citations"]


def test_titles_and_quotes_among_the_sources_stay_text():
    markup = "![x](http://example.com/a.png) <img src=x> [y](z)"
    citation = Citation(1, markup + "!", markup, 0, 1, markup, "unit")
    answer = Answer("So [1].", [citation], "local", False, Usage(), [markup], None, [])
    html = MarkdownIt().render(footer(answer, []))
    assert html.count("example.com") == 4 and "<img" not in html and "<a" not in html


def shown(text, size):
    markdown = InertMarkdown()
    pieces = [markdown.feed(text[at : at + size]) for at in range(0, len(text), size)]
    return "".join(pieces), markdown.finish("")


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    "text",
    [
        "See ![a](http://example.com/a) and !![b](http://example.com/b)",
        "[1]: http://example.com/a\n\nIt was![1]",
        "See <IMG\nsrc=http://example.com/a>",
        "<div>\n\\<img/src=http://example.com/a>",
        "See \\\\![a](http://example.com/a)",
        ">" * 30 + " ![a](http://example.com/a)",
        "<style>@import 'http://example.com/a'</style>",
        "| a | b |\n|---|---|\n| `x | ![a](http://example.com/a)` |",
        "```\nA fence that is left open\n\n```\n![a](http://example.com/a)\n```",
    ],
)
def test_what_a_front_end_would_load_becomes_text_however_it_is_cut(text, size):
    html = MarkdownIt("js-default", {"html": True}).render("".join(shown(text, size))).lower()
    assert "<img" not in html and "<style" not in html


def test_code_and_links_are_left_as_written_and_plain_text_is_not_held_back():
    code = 'Use `vec![1](2)` or:\n\n```html\n<img src="a.png">\n```\n\nNot \\<a b>.'
    assert "".join(shown(code, 1)) == code
    prose = "Yes! If a < b, see [the guide](http://example.com) on `List<T>`.<br>"
    assert shown(prose, 1) == (prose, "")


@pytest.mark.parametrize("stream", [False, True])
def test_an_image_that_the_model_writes_reaches_the_front_end_as_text(asking, server, stream):
    obedient = Reply("Tessa Marlow ![a](http://example.com/a) built it.")
    server.intercept = lambda call: obedient if call.task == "answer" else None
    said = client_of(asking).chat.completions.create(model="default", messages=[ASKED], stream=stream)
    parts = [chunk.choices[0].delta for chunk in said] if stream else [said.choices[0].message]
    html = MarkdownIt().render("".join(part.content or "" for part in parts))
    assert "![a](http://example.com/a) built it." in html and "<img" not in html
