"""Entity resolution: which entity each name means in each document."""

from typing import TYPE_CHECKING

import polars as pl

from graphrag_assets.tables import ENTITY_ALIASES, content_id
from graphrag_assets.text.normalise import name_key

if TYPE_CHECKING:
    from graphrag_assets.work import Work


def resolve_names(
    mentions: pl.DataFrame, name_embeddings: pl.DataFrame, text_units: pl.DataFrame, work: "Work"
) -> pl.DataFrame:
    named = mentions.filter(pl.col("target").is_null()).select("document_id", "name").unique()
    titles: dict[str, str] = {}
    rows = []
    for document_id, name in named.sort("name", "document_id").iter_rows():
        key = name_key(name)
        title = titles.setdefault(key, name)
        reason = None if name == title else "same normalised name"
        rows.append(
            {
                "document_id": document_id,
                "name": name,
                "entity_id": content_id(key),
                "title": title,
                "reason": reason,
            }
        )
    return ENTITY_ALIASES.frame(rows)
