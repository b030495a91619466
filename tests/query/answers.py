"""What must hold of every answer."""

import re

from tests.fake_answers import parts, shown

WRITING = {"basic": "answer", "local": "answer", "global": "reduce", "drift": "reduce"}
"""The task that writes each method's answer."""
METHODS = ["basic", "local", "global", "drift"]
QUESTION = "Who led the first party to reach the South Pole?"


def assert_cited(answer, project):
    """Every number in the text is a source, every source is used, and each quotes its document exactly."""
    texts = dict(project.rows("SELECT id, text FROM documents"))
    assert answer.citations
    assert {int(n) for n in re.findall(r"(?<![\\\w])\[(\d{1,2})\]", answer.text)} == {
        c.number for c in answer.citations
    }
    for citation in answer.citations:
        assert texts[citation.document_id][citation.start_char : citation.end_char] == citation.quote
        assert 0 < len(citation.quote) <= 1500


def chats(server):
    return [call for call in server.calls if call.task != "embed"]


def number_of(prompt, words):
    """The number of the first record in a prompt that holds these words."""
    return int(re.search(rf"^\[cite:(\d+)\] .*{re.escape(words)}", prompt, re.MULTILINE)[1])


def pointer_at(prompt, words):
    """Such as "3.2", for the first numbered sentence or finding in a prompt that holds these words."""
    return next(f"{n}.{part}" for n, text in shown(prompt) for part, said in parts(text) if words in said)


def quotes(answer):
    return [citation.quote for citation in answer.citations]
