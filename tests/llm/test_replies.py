"""What a model writes: cut off, empty, wrapped in chat, or untrue to the text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.graph.extraction.model_mentions import Extraction
from graphrag_assets.llm.errors import Unreadable
from graphrag_assets.llm.replies.parsing import parse_reply
from tests.fake_openai import Reply
from tests.fake_replies import tagged
from tests.indexing.batches.builds import extract
from tests.stories import MILL

CUT_OFF = Reply('{"entities":[{"name":"Orla Mill"},{"name":"Tarn Br', "length", completion_tokens=10**4)
PATH = r"Its plans are in C:\data\new and \frac{1}{2} of them are lost."
WHOLE = json.dumps({"entities": [{"name": "Orla Mill", "type": "place", "description": PATH}]})
DRAFT = '{"entities":[{"name":"Tarn Bridge"}]}'


def on_bridge(reply):
    return lambda call: reply if call.task == "extract" and "<title>bridge" in call.prompt else None


def entity(name, description="Named here."):
    return {"name": name, "type": "place", "description": description}


def test_a_cut_off_reply_is_asked_for_again_with_more_room(project, server):
    caps = []

    def cut_once(call):
        if on_bridge(True)(call):
            caps.append(call.body["max_tokens"])
            return CUT_OFF if len(caps) == 1 else None
        return None

    server.intercept = cut_once
    mentions = extract(project.write(MILL), batch=False)
    assert len(caps) == 2 and caps[1] >= 2 * caps[0] and not mentions.failures
    assert "bridge.txt" in project.build.collection.read(mentions)["document_id"]


def test_then_with_less_text_and_the_parts_are_paid_for_once(project, server):
    whole = MILL["bridge.txt"]
    server.intercept = lambda call: (
        CUT_OFF if call.task == "extract" and whole in tagged(call.prompt, "text") else None
    )
    project.write(MILL).ask_model()
    texts = [tagged(call.prompt, "text") for call in server.asked("extract") if on_bridge(True)(call)]
    assert texts[:2] == [whole, whole] and " ".join(texts[2:]) == whole
    assert project.rows("FROM failures") == []
    server.calls.clear()
    project.write({"more.txt": "A boy from Vexford saw it."}).ask_model()
    assert len(server.asked("extract")) == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (CUT_OFF, "cut off"),
        (Reply("", "length", completion_tokens=10**4), "reasoning"),
        (Reply(None, "stop"), "empty"),
        (Reply('{"entities":' + " " * 4000, "length", completion_tokens=10**4), "blanks"),
        (Reply(CUT_OFF.content, "stop"), "no whole JSON"),
        (Reply("I would be glad to help."), "no whole JSON"),
    ],
)
def test_a_reply_that_is_never_whole_is_a_failure_and_is_asked_for_next_time(project, server, reply, cause):
    server.intercept = on_bridge(reply)
    mentions = extract(project.write(MILL), batch=False)
    read = project.build.collection.read
    [(document, reason)] = read(mentions, "failures").select("document_id", "reason").rows()
    assert document == "bridge.txt" and cause in reason
    assert set(read(mentions)["document_id"]) == {"mill.txt", "marlow.txt"}

    server.intercept, server.calls = lambda call: None, []
    assert not extract(project, batch=False).failures
    assert [tagged(call.prompt, "title") for call in server.asked("extract")] == ["bridge"]


@pytest.mark.parametrize(
    "content",
    [
        f"Sure! Here it is:\n```json\n{WHOLE}\n```\nAnything {{else}}?",
        f"<think>Perhaps {DRAFT}, or not.</think>\n{WHOLE}",
        f"Perhaps {DRAFT}, or {{ not.</think>{WHOLE}",
        WHOLE.replace("\\\\", "\\"),
    ],
)
def test_json_is_found_amid_chat_and_reasoning_with_its_text_intact(content):
    assert parse_reply(content, Extraction) == Extraction.model_validate_json(WHOLE)


def test_markup_in_a_document_is_plain_text_everywhere(project, server):
    text = "A <think>notes</think> by Tessa Marlow for Orla Mill at {rate}, {{text}}, a } and <|endoftext|>."
    described = {"entities": [entity("Orla Mill", text), entity("Tessa Marlow")]}
    link = {"source": "Orla Mill", "target": "Tessa Marlow", "description": text}
    links = [link, link | {"target": "notes"}]
    server.intercept = lambda call: (
        Reply(described | {"relationships": links}) if call.task == "extract" else None
    )
    project.write({"notes.txt": text}).ask_model(claims=True)
    assert tagged(server.asked("extract")[0].prompt, "text") == text
    assert text in server.asked("report")[0].prompt
    assert project.column("SELECT description FROM relationships") == [text] * 2
    assert text in project.column("SELECT full_content FROM community_reports")[0]


def test_a_graph_of_valid_empty_replies_is_not_published(project, server):
    server.intercept = lambda call: Reply({"entities": [], "relationships": []})
    with pytest.raises(GraphRAGError, match=r"graph is empty.*entity types"):
        project.write(MILL).ask_model(dagster=True)
    assert project.store.published("default") is None


def test_the_prompts_own_example_is_dropped_and_counted(project, server):
    def echo(call):
        if call.task == "extract" and "Intentionally" in call.prompt:
            return Reply(call.body["messages"][0]["content"].partition("Example JSON reply:")[2])
        return None

    server.intercept = echo
    project.write(MILL | {"blank.txt": "Page 14. Intentionally blank."}).ask_model(gleanings=0)
    assert project.rows("FROM entity_mentions WHERE document_id = 'blank.txt'") == []
    # The example has five entities, three relationships and an alias.
    assert project.column("SELECT count(*) FROM discards WHERE document_id = 'blank.txt'") == [5 + 3 + 1]
    assert project.rows("FROM failures") == []


def test_an_unlisted_end_is_kept_only_if_the_chunk_names_it(project, server):
    links = [{"source": "Orla Mill", "target": end} for end in ("Tarn Bridge", "Quillon Abbey", "orla mill")]
    server.intercept = on_bridge(Reply({"entities": [entity("Orla Mill")], "relationships": links}))
    project.write({"bridge.txt": MILL["bridge.txt"]}).ask_model(gleanings=0)
    assert project.rows("SELECT source, target FROM relationships") == [("Orla Mill", "Tarn Bridge")]
    assert project.column("SELECT item FROM discards ORDER BY 1") == [
        "Orla Mill > Quillon Abbey",
        "Orla Mill > orla mill",
    ]


@given(
    st.text(),
    st.sampled_from(["{}", "```json\n{}\n```", "<think>{{ hm</think>{}", "Here: {} Done."]),
    st.booleans(),
)
def test_any_description_survives_parsing(description, wrapping, escaped):
    description = description.replace("\b", "").replace("\f", "")
    content = json.dumps({"entities": [entity("Orla Mill", description)]}, ensure_ascii=escaped)
    assert parse_reply(wrapping.format(content), Extraction).entities[0].description == description.strip()


@given(st.integers(0, len(WHOLE) - 1))
def test_no_part_of_a_reply_passes_for_the_whole(length):
    with pytest.raises(Unreadable):
        parse_reply(WHOLE[:length], Extraction)
