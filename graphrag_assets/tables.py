"""Each table, declared once. Parquet schemas, checks, SQL comments and the manual all derive from here."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

TEXT, INT, FLOAT = pl.String(), pl.Int64(), pl.Float64()
TEXTS = pl.List(pl.String)
VECTOR = pl.List(pl.Float32)
SPANS = pl.List(pl.Struct({"start_in_unit": INT, "end_in_unit": INT}))
EVIDENCE = pl.List(pl.Struct({"text_unit_id": TEXT, "start_char": INT, "end_char": INT}))
FINDINGS = pl.List(
    pl.Struct({"summary": TEXT, "explanation": TEXT, "text_unit_ids": TEXTS, "evidence": EVIDENCE})
)
OUTLINE = pl.List(pl.Struct({"start_char": INT, "section": TEXT, "speaker": TEXT, "page": INT}))


def content_id(*parts: object) -> str:
    """An id that depends on the given content alone."""
    joined = "\x1f".join(map(str, parts))
    return hashlib.blake2b(joined.encode(errors="surrogatepass"), digest_size=10).hexdigest()


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    meaning: str
    refers_to: str | None = None
    """The table whose `id` each value, or each element of a list, must be."""


@dataclass(frozen=True)
class Table:
    name: str
    grain: str
    columns: Sequence[Column]
    key: Sequence[str] = ()

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: column.dtype for column in self.columns})

    def frame(self, rows: Iterable[Mapping[str, Any]] = ()) -> pl.DataFrame:
        """The table from rows; a missing column is null."""
        return pl.DataFrame(listed, schema=self.schema) if (listed := list(rows)) else self._empty.clone()

    @cached_property
    def _empty(self) -> pl.DataFrame:
        """Most shards have no failures or discards, and making a frame takes a millisecond."""
        return self.schema.to_frame()

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The declared columns of a frame, in order and with their types."""
        return frame.select(pl.col(column.name).cast(column.dtype) for column in self.columns)


_UNIT = Column("text_unit_id", TEXT, "The text unit that it was found in.", "text_units")
_UNITS = Column("text_unit_ids", TEXTS, "The text units that mention it.", "text_units")
_DOCUMENT = Column("document_id", TEXT, "The document that it comes from.", "documents")
_DATE = Column("date", TEXT, "Its section's date, else its document's: an ISO 8601 year, month or day.")
_MENTIONED = (
    Column("first_mentioned", TEXT, "The earliest date of the passages that mention it, if any has one."),
    Column("last_mentioned", TEXT, "The latest such date."),
)
_STRENGTH = Column("strength", FLOAT, "How strongly the passage relates the two entities, from 1 to 10.")
_WEIGHT = Column(
    "weight", FLOAT, "The weight that an imported graph gave the relationship. Null counts as 1."
)
_EVIDENCE = Column(
    "evidence",
    EVIDENCE,
    "Each run of sentences that states it, by offsets in the document. Null if the sentences are not known.",
)

DOCUMENTS = Table(
    "documents",
    "One row per document.",
    [
        Column(
            "id",
            TEXT,
            "Your id for it, else its relative path. If two files use one id, the path is added.",
        ),
        Column("title", TEXT, "The title that the document gives itself, else its file name, else empty."),
        Column("text", TEXT, "The whole text. Offsets count its code points."),
        Column("metadata", TEXT, "A JSON object of the other columns or properties."),
        Column("path", TEXT, "The file, relative to the source."),
        Column(
            "facts", TEXT, "The facts that an imported graph gives for it, as JSON. Null if there are none."
        ),
    ],
    key=["id"],
)
TEXT_UNITS = Table(
    "text_units",
    "One row per chunk of a document.",
    [
        Column("id", TEXT, "A hash of the document's id and the chunk's text."),
        _DOCUMENT,
        Column("text", TEXT, "Equal to the document's text from start_char up to end_char."),
        Column("start_char", INT, "Where it starts in the document, in code points."),
        Column("end_char", INT, "Where it ends: the offset after its last code point."),
        Column("n_tokens", INT, "Its length by the collection's token counter."),
        Column("title", TEXT, "Its document's title."),
        _DATE,
        Column("section", TEXT, "The headings above its start, from the outermost, joined by ' > '."),
        Column("speaker", TEXT, "Who is speaking at its start."),
        Column("page", INT, "The page that it starts on, from 1, if its document has pages."),
        Column("table_header", TEXT, "The header row of a table that began before it and continues in it."),
        Column("outline", OUTLINE, "Each offset inside it where the section, speaker or page changes."),
        Column("language", TEXT, "Its language's ISO 639-1 code, or 'und' if none was detected."),
    ],
    key=["id"],
)
VERSIONS = Table(
    "versions",
    "One row per document that may be a version of another, by its name or its metadata.",
    [
        Column("document_id", TEXT, "The document.", "documents"),
        Column("later_version_id", TEXT, "The next version of it. Null if none was found.", "documents"),
        Column("version", TEXT, "The version number in its name or metadata, such as 2.1."),
        Column("date", TEXT, "The date in its name, else its own: an ISO 8601 year, month or day."),
        Column("input_hash", TEXT, "A hash of what was compared. An update compares only what has changed."),
    ],
    key=["document_id"],
)
_IMPORTED = Column("is_imported", pl.Boolean(), "True if it comes from an imported graph; null if extracted.")
MENTIONS = Table(
    "mentions",
    "One row per entity or relationship extracted from a text unit, before names are resolved.",
    [
        _UNIT,
        _DOCUMENT,
        Column("name", TEXT, "The entity's name, or the name of the relationship's source."),
        Column("target", TEXT, "The name of the relationship's target; null for an entity."),
        Column("type", TEXT, "The type of the entity or relationship."),
        Column("description", TEXT, "What this passage says of it."),
        _STRENGTH,
        _DATE,
        _WEIGHT,
        _IMPORTED,
        Column("is_row", pl.Boolean(), "True if it was imported from a row that has no passage."),
        Column("spans", SPANS, "The sentences that state a relationship, by offsets in the text unit."),
        Column("alias_of", TEXT, "The name of the entity for which the model gave this name as an alias."),
    ],
)
NAME_EMBEDDINGS = Table(
    "name_embeddings",
    "One row per distinct name, to find candidates for resolution. Empty for the local method.",
    [
        Column("name", TEXT, "The name."),
        Column("vector", VECTOR, "Its embedding, projected to at most 256 dimensions and of unit length."),
    ],
    key=["name"],
)
ENTITY_ALIASES = Table(
    "entity_aliases",
    "One row per spelling of a name in a document, with the entity that it means and why.",
    [
        _DOCUMENT,
        Column("name", TEXT, "The name as extracted."),
        Column("entity_id", TEXT, "The entity that it means in this document."),
        Column("title", TEXT, "That entity's title."),
        Column(
            "reason", TEXT, "Why it was merged: a rule, the model or an override. Null for the title itself."
        ),
    ],
    key=["document_id", "name"],
)
ENTITY_MENTIONS = Table(
    "entity_mentions",
    "One row per extracted instance of an entity.",
    [
        _UNIT,
        _DOCUMENT,
        Column("entity_id", TEXT, "The resolved entity.", "entities"),
        Column("name", TEXT, "The name as extracted."),
        Column("type", TEXT, "The type as extracted."),
        Column("description", TEXT, "What this passage says of the entity."),
        _DATE,
        _IMPORTED,
    ],
)
RELATIONSHIP_MENTIONS = Table(
    "relationship_mentions",
    "One row per extracted instance of a relationship, in the direction that the text gave.",
    [
        _UNIT,
        _DOCUMENT,
        Column("relationship_id", TEXT, "The resolved pair."),
        Column("source_id", TEXT, "The resolved source entity."),
        Column("target_id", TEXT, "The resolved target entity."),
        Column("source", TEXT, "The source's name as extracted."),
        Column("target", TEXT, "The target's name as extracted."),
        Column("type", TEXT, "A short type, such as founded."),
        Column("description", TEXT, "What this passage says of the pair."),
        _STRENGTH,
        _DATE,
        Column("document_title", TEXT, "Its document's title. Null for the local method."),
        Column(
            "quote", TEXT, "Its evidence in words, or else the sentence that best matches the description."
        ),
        Column("speaker", TEXT, "Who speaks that quote."),
        _WEIGHT,
        _EVIDENCE,
    ],
)
ENTITIES = Table(
    "entities",
    "One row per resolved entity.",
    [
        Column("id", TEXT, "A hash of its normalised name."),
        Column("title", TEXT, "Its name."),
        Column("type", TEXT, "The type that most of its mentions gave."),
        Column("description", TEXT, "One description from all of its mentions."),
        Column("aliases", TEXTS, "Its other names."),
        Column("frequency", INT, "The number of text units that mention it."),
        Column("degree", INT, "The number of entities related to it."),
        _UNITS,
        *_MENTIONED,
    ],
    key=["id"],
)
RELATIONSHIPS = Table(
    "relationships",
    "One row per related pair of entities. The graph is undirected.",
    [
        Column("id", TEXT, "A hash of the two entities' ids."),
        Column("source_id", TEXT, "The entity that is most often the source of this type.", "entities"),
        Column("target_id", TEXT, "The other entity.", "entities"),
        Column("source", TEXT, "The source's title."),
        Column("target", TEXT, "The target's title."),
        Column("type", TEXT, "The type that most of its mentions gave."),
        Column("description", TEXT, "One description from all of its mentions."),
        Column("weight", FLOAT, "The number of its mentions. An imported mention adds its own weight."),
        _UNITS,
        *_MENTIONED,
        Column("types", TEXTS, "All the types of its mentions, in either direction. `type` is the first."),
        Column("strength", FLOAT, "The highest strength of its mentions, from 1 to 10."),
        _EVIDENCE,
        Column("forward_types", TEXTS, "Those of `types` that a mention gives from source to target."),
        Column("reverse_types", TEXTS, "Those that a mention gives from target to source."),
    ],
    key=["id"],
)
CLAIMS = Table(
    "claims",
    "One row per claim about an entity. Empty unless claims are on.",
    [
        Column("id", TEXT, "A hash of the document, the subject, the type and the quote."),
        Column("subject_id", TEXT, "The entity that the claim is about.", "entities"),
        Column("object_id", TEXT, "The entity that it affects, if any.", "entities"),
        Column("type", TEXT, "A short category."),
        Column("status", TEXT, "What the text says it is: true, false or suspected."),
        Column("start_date", TEXT, "When it starts, if the text says: an ISO 8601 year, month or day."),
        Column("end_date", TEXT, "When it ends, in the same form."),
        Column("description", TEXT, "The claim, in a sentence."),
        Column("source_text", TEXT, "The document's own words, from start_char up to end_char."),
        _UNIT,
        _DOCUMENT,
        Column("start_char", INT, "The quote's first offset in the document."),
        Column("end_char", INT, "The offset after the quote."),
        _DATE,
    ],
    key=["id"],
)
CLAIM_IDENTITY = ("document_id", "subject_id", "object_id", "type", "status", "source_text")
"""The columns that a claim's id is a hash of."""
FIELD_VALUES = Table(
    "field_values",
    "One row per document and declared field, or per value of a field that takes many.",
    [
        _DOCUMENT,
        Column("field", TEXT, "The field's name."),
        Column("type", TEXT, "The field's type: text, number, boolean or date."),
        Column(
            "value",
            TEXT,
            "Text, a plain number, true or false, or an ISO 8601 year, month or day. Null unless found.",
        ),
        Column("status", TEXT, "found, not found, or failed. The reason for a failure is in `failures`."),
        Column("start_char", INT, "The quote's first offset in the document."),
        Column("end_char", INT, "The offset after the quote."),
        Column("quote", TEXT, "The sentences that state the value, from start_char up to end_char."),
        Column("share_read", FLOAT, "How much of the document the model was shown, from 0 to 1."),
    ],
)
COMMUNITIES = Table(
    "communities",
    "One row per community, at the level where it first appears. See communities_at(level).",
    [
        Column("id", TEXT, "A hash of its original members. It is kept while most of them stay."),
        Column("level", INT, "Its depth in the hierarchy. Level 0 has the largest communities."),
        Column("parent_id", TEXT, "The community that it is part of; null at level 0.", "communities"),
        Column("entity_ids", TEXTS, "Its members.", "entities"),
        Column("size", INT, "The number of members."),
        Column("rank", INT, "The number of text units that mention its members."),
        Column("is_leaf", pl.Boolean(), "True if it has no sub-communities."),
    ],
    key=["id"],
)
COMMUNITY_REPORTS = Table(
    "community_reports",
    "One row per community of two or more entities.",
    [
        Column("community_id", TEXT, "The community.", "communities"),
        Column("level", INT, "The community's level."),
        Column("title", TEXT, "A short name for the community."),
        Column("summary", TEXT, "What the community is about."),
        Column("rating", FLOAT, "Its importance, from 0 to 10."),
        Column(
            "findings",
            FINDINGS,
            "Each finding, with the text units and the sentences behind it.",
            "text_units",
        ),
        Column("full_content", TEXT, "The whole report as Markdown."),
        Column("model", TEXT, "The model that wrote it; null for an extractive or a plain report."),
    ],
    key=["community_id"],
)
EMBEDDINGS = Table(
    "embeddings",
    "One row per embedded text unit, entity or report.",
    [
        Column("kind", TEXT, "text_unit, entity or report."),
        Column("id", TEXT, "The id of the text unit, entity or community."),
        Column("vector", VECTOR, "The embedding, of unit length. Each component is rounded to 1/2048."),
    ],
    key=["kind", "id"],
)
SEARCH_INDEX = Table(
    "search_index",
    "One row per segment of the search index: the terms and names of one shard.",
    [Column("file", TEXT, "Its kind and a hash of its content."), Column("bytes", INT, "Its size.")],
    key=["file"],
)
STATISTICS = Table(
    "statistics",
    "One row per data point of a statistic about the index.",
    [
        Column("measure", TEXT, "What is measured."),
        Column("label", TEXT, "The series or percentile, where a measure has several."),
        Column("x", FLOAT, "The bin, size or level."),
        Column("value", FLOAT, "The value at that x."),
    ],
)
_LEFT_OUT = [
    Column("stage", TEXT, "The asset that left it out."),
    Column("item", TEXT, "The file and line, text unit, name or community."),
    Column("document_id", TEXT, "Its document, where it has one."),
    Column("reason", TEXT, "Why it was left out."),
]
FAILURES = Table("failures", "One row per thing that should have been indexed and was not.", _LEFT_OUT)
DISCARDS = Table("discards", "One row per thing left out on purpose.", _LEFT_OUT)
USAGE = Table(
    "usage",
    "One row per run, stage and model, whether or not the run published.",
    [
        Column("run_id", TEXT, "The Dagster run."),
        Column("started_at", pl.Datetime("us"), "When the run began, in UTC."),
        Column("stage", TEXT, "The asset that made the calls."),
        Column("model", TEXT, "The chat or embedding model."),
        Column("calls", INT, "Calls that the server answered with a reply, usable or not."),
        Column("prompt_tokens", INT, "Tokens sent, as the server counted them."),
        Column("completion_tokens", INT, "Tokens received, reasoning included."),
        Column("cost", FLOAT, "US dollars at list price, halved in a batch. Null if the price is unknown."),
    ],
    key=["run_id", "stage", "model"],
)

TABLES = {table.name: table for table in list(globals().values()) if isinstance(table, Table)}


def references(table: Table, frame: pl.DataFrame, *beside: str) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """Each column that refers to a table: its name, that table, and its ids, one to a row, as `to`."""
    for column in table.columns:
        if column.refers_to and column.name in frame.columns:
            values = frame.select(*beside, to=column.name)
            if column.dtype == FINDINGS:
                values = values.explode("to").with_columns(to=pl.col("to").struct.field("text_unit_ids"))
            if values["to"].dtype == pl.List:
                values = values.explode("to")
            yield column.name, column.refers_to, values.drop_nulls("to")


def known_ids(target: str, frames: Mapping[str, pl.DataFrame]) -> pl.Series | None:
    """The ids of a table that some sound tables vouch for, by being it or by referring to it, if any does."""
    if target in frames:
        return frames[target]["id"]
    found = [
        values["to"]
        for name, frame in frames.items()
        if name in TABLES
        for _, table, values in references(TABLES[name], frame)
        if table == target
    ]
    return pl.concat(found).unique() if found else None
