"""A chat's messages as a question with its history, and an answer as a message that is safe to render."""

import json
import re
from collections.abc import Sequence
from textwrap import shorten
from typing import Any

from markdown_it import MarkdownIt
from pydantic import BaseModel

from graphrag_assets.evidence.rendering import plain, quoted
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.results import Answer, shows_quote, source_line
from graphrag_assets.server.errors import ApiError
from graphrag_assets.server.limits import MAX_HISTORY_TURNS, MAX_QUESTION_CHARACTERS
from graphrag_assets.server.schemas import Text

_LONGEST_INSTRUCTIONS, _LONGEST_TURN = 1000, 8000
# Front ends send an answer back whole, and some change its blank lines.
_FOOTER = re.compile(r"^---\s{1,8}\*\*(?:Sources|Notes)\*\*\s*$", re.MULTILINE)
# Open WebUI's tasks quote the chat. A prompt of its own retrieval begins alike, but has a <context>.
_TASK_OPENING = "### Task:"
_TASK_DATA = re.compile(r"(?P<chat><chat_history>|^### Chat History:)|<context>", re.MULTILINE)
_TASK_KEY = re.compile(r'\{\s*"(title|tags|follow_ups|queries|prompt|text)"\s*:')
_TASK_QUESTION = re.compile(r"^USER: *(.+)", re.MULTILINE)
_LONGEST_TITLE = 60
# An image, or a tag that has attributes or needs none to load something.
_OPENING = re.compile(
    r"(?<!\\)(?P<backslashes>\\*)(?P<mark>!\[|<(?=[a-z][^\s/<>]*[\s/]|style|script))", re.IGNORECASE
)
_UNFINISHED = re.compile(r"(?<!\\)\\*(?:!|<[^\s/<>]*)?\Z")
_ESCAPED = {"![": "!\\[", "<": "&lt;"}
# In a table, a pipe ends a code span.
_DIALECTS = MarkdownIt(), MarkdownIt().enable("table")


class ContentPart(BaseModel):
    type: str = "text"
    text: Text | None = None


class ChatMessage(BaseModel):
    role: str
    content: Text | list[ContentPart] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text).strip()
        return (self.content or "").strip()

    @property
    def has_attachment(self) -> bool:
        return isinstance(self.content, list) and any(part.text is None for part in self.content)


def reply_to_task(messages: Sequence[ChatMessage]) -> str | None:
    """A free reply, if the front end asks for a title, tags or the like. None for a question."""
    prompt = next((message.text for message in reversed(messages) if message.role == "user"), "")
    data = _TASK_DATA.search(prompt)
    asked = _TASK_KEY.search(prompt[: data.start()] if data else prompt)
    # Operators edit these prompts, so any two signs will do. A question may well have one.
    if sum(map(bool, (prompt.startswith(_TASK_OPENING), data and data["chat"], asked))) < 2:
        return None
    question = _TASK_QUESTION.search(prompt)
    title = (question[1] if question else "New chat")[:1000]
    title = shorten(title, _LONGEST_TITLE, placeholder="…").lstrip("…") or title[:_LONGEST_TITLE]
    replies = {"title": title, "prompt": title, "text": ""} | dict.fromkeys(
        ("tags", "follow_ups", "queries"), ()
    )
    return json.dumps({asked[1]: replies[asked[1]]} if asked else replies, ensure_ascii=False)


def read_messages(messages: Sequence[ChatMessage], has_model: bool) -> tuple[dict[str, Any], list[str]]:
    """The arguments of `ask`, and notes for the answer. Tools' messages are no part of the conversation."""
    last = max((at for at, message in enumerate(messages) if message.role == "user"), default=None)
    if last is None or not (question := messages[last].text):
        raise ApiError(400, "invalid_request", "The last message of the role `user` must hold a question.")
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise ApiError(
            400,
            "context_length_exceeded",
            f"The question has {len(question):,} characters, and the limit is {MAX_QUESTION_CHARACTERS:,}.",
        )
    turns = [message for message in messages[:last] if message.role in ("user", "assistant") and message.text]
    arguments = {"question": question, "history": list(map(_turn, turns[-MAX_HISTORY_TURNS:]))}
    notes = ["Only the text of the question was read."] if messages[last].has_attachment else []
    told = one_line(" ".join(message.text for message in messages if message.role in ("system", "developer")))
    if told and has_model:
        arguments["style"] = (
            "Markdown, with the direct answer first, unless these instructions ask for another length, form "
            f"or tone: “{told[:_LONGEST_INSTRUCTIONS]}”"
        )
    return arguments, notes


def _turn(message: ChatMessage) -> dict[str, str]:
    """The titles and quotes of an earlier answer's sources would pull the search towards them."""
    text = message.text[:_LONGEST_TURN]
    if message.role == "assistant":
        text = _FOOTER.split(text, maxsplit=1)[0].rstrip()
    return {"role": message.role, "content": text}


def footer(answer: Answer, notes: Sequence[str]) -> str:
    """Markdown to follow the answer, since front ends show a message's content and nothing else."""
    paragraphs = ["**Sources**"] if answer.citations else []
    for citation in answer.citations:
        label = f"[{citation.number}] {plain(source_line(citation))}"
        if citation.title not in ("", citation.document_id):
            label += f" ({plain(citation.document_id)})"
        paragraphs += [label] if shows_quote(answer, citation) else [label, quoted(citation.quote)]
    if told := [*notes, *answer.warnings]:
        paragraphs += ["**Notes**", *map(plain, told)]
    return "\n\n".join(["", "---", *paragraphs]) if paragraphs else ""


class InertMarkdown:
    """Markdown that loads nothing when a front end renders it.

    A document can tell the model to write an image whose address holds what it has read, and a front end
    fetches that with no click. Only the whole text shows whether `![` is an image or code, so the text from
    there on is held back.
    """

    def __init__(self) -> None:
        self._shown = self._held = ""

    def feed(self, piece: str) -> str:
        """The next part that is safe to show."""
        pending = self._held + piece
        cut = min(found.start() for form in (_OPENING, _UNFINISHED) if (found := form.search(pending)))
        self._shown, self._held = self._shown + pending[:cut], pending[cut:]
        return pending[:cut]

    def finish(self, last: str) -> str:
        rest = self._held + last
        if not _OPENING.search(rest) or all(_only_in_code(self._shown + rest, one) for one in _DIALECTS):
            return rest
        return _OPENING.sub(lambda opening: _ESCAPED[opening["mark"]], rest)


def _only_in_code(markdown: str, dialect: MarkdownIt) -> bool:
    """Looking for images instead would miss those that only another parser finds."""
    tokens = [token for block in dialect.parse(markdown) for token in (block, *(block.children or ()))]
    code = (token.content for token in tokens if token.type in ("fence", "code_block", "code_inline"))
    # In a block of HTML, a backslash escapes nothing.
    has_html = any(token.type == "html_block" for token in tokens)
    return not has_html and sum(map(_unescaped, code)) == _unescaped(markdown)


def _unescaped(text: str) -> int:
    return sum(len(opening["backslashes"]) % 2 == 0 for opening in _OPENING.finditer(text))
