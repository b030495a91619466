"""What a question gives back."""

from dataclasses import asdict, dataclass, field
from typing import Any

from graphrag_assets.llm.budget import Usage


@dataclass(frozen=True)
class Passage:
    """A text unit. Its `text` is the document's from `start_char` up to `end_char`."""

    document_id: str
    text: str
    score: float
    """From 0 to 1. It orders the results of one question, and does not compare two questions."""
    title: str
    start_char: int
    end_char: int
    text_unit_id: str
    metadata: dict[str, Any]
    via: tuple[str, ...]
    """The entities that led here, from the question outwards. Empty if its own words did."""
    date: str | None = None
    """The document's, in ISO 8601."""
    speaker: str | None = None
    section: str | None = None
    page: int | None = None
    copies: tuple[str, ...] = ()
    """The ids of the other documents that hold the same text."""


@dataclass(frozen=True)
class Citation:
    """What `[number]` in an answer stands for: the document's text from `start_char` up to `end_char`."""

    number: int
    document_id: str
    title: str
    start_char: int
    end_char: int
    quote: str
    text_unit_id: str
    date: str | None = None
    """The document's, in ISO 8601."""
    speaker: str | None = None
    section: str | None = None
    page: int | None = None


def source_line(source: Passage | Citation) -> str:
    """As people cite: title, date, speaker, section and page, where each is known."""
    title = source.title or source.document_id
    # The outermost heading is often the title.
    section = "" if source.section == title else (source.section or "").removeprefix(f"{title} > ")
    page = f"p. {source.page}" if source.page else ""
    return ", ".join(filter(None, (title, source.date, source.speaker, section, page)))


@dataclass(frozen=True)
class Answer:
    text: str
    """Markdown."""
    citations: list[Citation]
    method: str
    extractive: bool
    """It is quoted from the index, and no model wrote it."""
    usage: Usage
    warnings: list[str]
    coverage: dict[str, float] | None
    """For global search: `reports_read`, `reports`, and the `text_share` that those read stand for."""
    context: list[dict[str, str]] = field(repr=False)
    """The records that the answer was drawn from, each with its `kind`, `id` and `text`."""
    refused: bool = False
    """It says that the documents do not answer the question."""

    def __str__(self) -> str:
        return self.text


def answer_json(answer: Answer, with_context: bool) -> dict[str, Any]:
    """As `query --json` and the server give it."""
    fields = asdict(answer)
    if not with_context:
        del fields["context"]
    return {"answer": fields.pop("text"), **fields}
