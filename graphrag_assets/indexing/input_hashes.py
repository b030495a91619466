"""What each paid result is made from, in the user's terms: no prompt, layout or rule has a part in it.

These hashes are stored, and are compared across releases. A change here makes users pay again.
Each function gives every item's `id`, and its hash under the stored name `basis`. Its parameters are named
for the input tables that it reads.
"""

import polars as pl

from graphrag_assets.graph.extraction.mentions import to_extract
from graphrag_assets.tables import content_id


def _hashed(frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
    hashes = [content_id(*row) for row in frame.select(columns).iter_rows()]
    return frame.select("id", basis=pl.Series(hashes, dtype=pl.String))


def _gathered(frame: pl.DataFrame, by: str, column: str) -> pl.DataFrame:
    return frame.group_by(id=by).agg(pl.col(column).unique().sort().alias("gathered"))


def of_texts(documents: pl.DataFrame) -> pl.DataFrame:
    return _hashed(documents, "text")


def _chunks(text_units: pl.DataFrame) -> pl.DataFrame:
    titles = text_units.select("title", id="document_id").unique()
    return _hashed(_gathered(text_units, "document_id", "id").join(titles, on="id"), "title", "gathered")


def of_extracted_chunks(text_units: pl.DataFrame, documents: pl.DataFrame) -> pl.DataFrame:
    """Imported facts cost nothing to take again, so a document that has only those is never kept."""
    return _chunks(to_extract(text_units, documents))


def of_placed_chunks(text_units: pl.DataFrame) -> pl.DataFrame:
    return _chunks(text_units.with_columns(id=pl.format("{} {}", "id", "start_char")))


def of_names(mentions: pl.DataFrame) -> pl.DataFrame:
    return mentions.filter(pl.col("target").is_null()).select(id="name", basis=pl.lit("")).unique()


def of_entity_notes(entity_mentions: pl.DataFrame) -> pl.DataFrame:
    return _hashed(_gathered(entity_mentions, "entity_id", "description"), "gathered")


def of_relationship_notes(relationship_mentions: pl.DataFrame) -> pl.DataFrame:
    return _hashed(_gathered(relationship_mentions, "relationship_id", "description"), "gathered")


def of_report_material(
    communities: pl.DataFrame, entities: pl.DataFrame, relationships: pl.DataFrame, claims: pl.DataFrame
) -> pl.DataFrame:
    members = communities.select(community="id", level="level", id="entity_ids").explode("id")
    edges = _hashed(relationships, "source_id", "type", "target_id", "description").hstack(
        relationships.select("source_id", "target_id")
    )
    inside = (
        edges.join(members, left_on="source_id", right_on="id")
        .join(members, left_on=["target_id", "level"], right_on=["id", "level"])
        .filter(pl.col("community") == pl.col("community_right"))
    )
    claimed = _hashed(claims.with_columns(id="subject_id"), "id", "status", "description")
    described = pl.concat([_hashed(entities, "title", "type", "description"), claimed])
    parts = [part.select("community", "basis") for part in (inside, members.join(described, on="id"))]
    return _hashed(_gathered(pl.concat(parts), "community", "basis"), "gathered")


def of_embedded_texts(
    text_units: pl.DataFrame, entities: pl.DataFrame, community_reports: pl.DataFrame
) -> pl.DataFrame:
    reports = community_reports.rename({"community_id": "id"})
    return pl.concat(
        [
            _hashed(text_units, "title"),
            _hashed(entities, "title", "description"),
            _hashed(reports, "full_content"),
        ]
    )
