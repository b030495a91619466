"""What a question gives back."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from graphrag_assets.evidence.quotes import Citation, Standing, place_line, standing_of
from graphrag_assets.llm.budget import Usage
from graphrag_assets.nlp.outline import Place, place_at
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.retrieval.ranking import Hit
from graphrag_assets.retrieval.reader import Reader, own_metadata

__all__ = [
    "Answer",
    "Citation",
    "OnStep",
    "Passage",
    "Step",
    "answer_json",
    "other_documents",
    "passage_of",
    "shows_quote",
    "source_line",
]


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
    """Its section's, or else its document's, in ISO 8601."""
    speaker: str | None = None
    """The first in it, as are the section and the page."""
    section: str | None = None
    page: int | None = None
    copies: tuple[str, ...] = ()
    """The ids of the other documents that hold the same text."""
    page_label: str | None = None
    """The number that is printed on its page, such as "xii", if the document's differ from their places."""
    later_version_id: str | None = None
    """The id of the document's next version, if the collection holds one."""
    status: str | None = None
    """The document's metadata of that name, such as "Rejected"."""


def passage_of(hit: Hit, reader: Reader) -> Passage:
    unit, document = reader.units.row(hit.unit, named=True), reader.document_of(hit.unit)
    # A passage that opens with a title has its first speaker or section a little further on.
    offsets = [unit["start_char"], *(change["start_char"] for change in unit["outline"] or ())]
    places = zip(*(place_at(unit, offset) for offset in offsets), strict=True)
    date, speaker, section, page = (next(filter(None, values), None) for values in places)
    return Passage(
        document_id=document["id"],
        text=unit["text"],
        score=hit.score,
        title=document["title"] or "",
        start_char=unit["start_char"],
        end_char=unit["end_char"],
        text_unit_id=unit["id"],
        metadata=own_metadata(document),
        via=tuple(reader.entity_titles[entity] for entity in hit.via),
        date=date,
        speaker=speaker,
        section=section,
        page=page,
        copies=other_documents(hit, reader),
        **standing_of(document, page, reader.later_versions),
    )


def other_documents(hit: Hit, reader: Reader) -> tuple[str, ...]:
    """The ids of those that hold a copy of the text unit."""
    rows = set(reader.unit_documents[list(hit.copies)].tolist()) - {int(reader.unit_documents[hit.unit])}
    return tuple(sorted(reader.documents["id"].gather(list(rows)))) if rows else ()


def source_line(source: Passage | Citation) -> str:
    """As people cite: title, date, speaker, section and page, where each is known, and whether it holds."""
    place = Place(source.date, source.speaker, source.section, source.page)
    standing = Standing(
        page_label=source.page_label, later_version_id=source.later_version_id, status=source.status
    )
    return place_line(source.title or source.document_id, place, standing)


@dataclass(frozen=True)
class Step:
    """One use of a tool by the `agent` method."""

    tool: str
    arguments: dict[str, Any]
    """As the model gave them."""
    summary: str
    """What was done and found, or what was wrong, as one line of plain text."""
    failed: bool

    def __str__(self) -> str:
        return f"A step failed: {self.summary}" if self.failed else self.summary


OnStep = Callable[[Step], object]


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
    """How much a global or lazy search read: `reports_read` of `reports`, and the `text_share` behind that.
    Lazy search adds `passages_read`, `passages_relevant`, `passages`, `documents_read` and `documents`."""
    context: list[dict[str, str]] = field(repr=False)
    """The records that the answer was drawn from, each with its `kind`, `id` and `text`."""
    refused: bool = False
    """It says that no answer to the question was found."""
    steps: list[Step] = field(default_factory=list)
    """Those that the `agent` method took after its first search."""

    def __str__(self) -> str:
        return self.text


def shows_quote(answer: Answer, citation: Citation) -> bool:
    """Whether the answer's own text has the quote, so that a list of its sources need not repeat it."""
    quote, text = (one_line(words).replace("\\", "") for words in (citation.quote, answer.text))
    return answer.extractive and quote in text


def answer_json(answer: Answer, with_context: bool) -> dict[str, Any]:
    """As `query --json` and the server give it."""
    fields = asdict(answer)
    if not with_context:
        del fields["context"]
    return {"answer": fields.pop("text"), **fields}
