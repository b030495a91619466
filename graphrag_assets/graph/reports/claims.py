"""The claims that a report may be shown, ranked by importance."""

import numpy as np
import polars as pl

from graphrag_assets.graph.reports.subgraphs import MIDDLING, Subgraphs

PLACE = ("text_unit_id", "start_char", "end_char")
_SAME = ("row", "subject", "status", "start_date", "end_date", "description")


def ranked_claims(claims: pl.DataFrame, mentions: pl.DataFrame, subgraphs: Subgraphs) -> pl.DataFrame:
    """Each distinct claim, with its subject's `row` and title, the most important first, then the latest.

    A claim starts at the strength that the model gave the same sentences in a relationship. It gains for
    being made in several documents, for affecting another entity, and for being denied or in doubt.
    """
    subjects = subgraphs.entities.select(subject_id="id", subject="title").with_row_index("row")
    importance = (
        pl.col("strength").max().fill_null(MIDDLING)
        + pl.col("document_id").n_unique().log(2)
        + pl.col("object_id").is_not_null().any()
        + (pl.col("status") != "true").any()
    )
    return (
        claims.join(subjects, on="subject_id")
        .join(_strengths(claims, mentions, subgraphs), on="id", how="left")
        .sort("date", *PLACE, nulls_last=True)
        .group_by(_SAME)
        .agg(
            pl.col(PLACE).first(),
            importance=importance,
            first=pl.col("date").min(),
            last=pl.col("date").max(),
        )
        .sort("importance", pl.coalesce("start_date", "last"), *_SAME, descending=True, nulls_last=True)
    )


def _strengths(claims: pl.DataFrame, mentions: pl.DataFrame, subgraphs: Subgraphs) -> pl.DataFrame:
    """Only relationships within the subject's top community count, since every sharding has those."""
    tops = [community.edges for community in subgraphs.communities if not community.level]
    inner = subgraphs.relationships.select("source_id", "target_id", relationship_id="id")
    stated = (
        mentions.select("relationship_id", "strength", "evidence")
        .join(inner[np.concatenate([np.zeros(0, np.uint32), *tops])], on="relationship_id")
        .explode("evidence")
        .unnest("evidence")
    )
    subject = pl.col("subject_id")
    return (
        claims.select("id", subject, *PLACE)
        .join(stated, on="text_unit_id", suffix="_stated")
        .filter(
            (subject == pl.col("source_id")) | (subject == pl.col("target_id")),
            pl.col("start_char") < pl.col("end_char_stated"),
            pl.col("start_char_stated") < pl.col("end_char"),
        )
        .group_by("id")
        .agg(pl.col("strength").max())
    )
