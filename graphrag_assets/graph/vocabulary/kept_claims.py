"""An earlier release's claims follow their entities, so that a correction extracts none again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.context.kept import Earlier
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import CLAIMS, DISCARDS

DROPPED_SUBJECT = "its subject was dropped"
_USE = ["text_unit_id", "name"]


def moved_entities(tables: Mapping[str, Stored], context: Context) -> dict[str, Any]:
    """`moved` has, for each entity that has left a text unit, what its names now mean there, if anything."""
    previous = context.driver.previous
    if not (previous and context.settings.claims) or context.earlier.bases.is_empty():
        return {}
    if not all(map(previous.parts.has, (stored := previous.stored("entity_mentions")).parts)):
        return {}
    then, now = (table.read([*_USE, "entity_id"]) for table in (stored, tables["entity_mentions"]))
    moved = (
        then.join(now, on=["text_unit_id", "entity_id"], how="anti")
        .join(tables["mentions"].read(_USE), on=_USE, how="semi")
        .join(now.rename({"entity_id": "to"}), on=_USE, how="left")
        .group_by("text_unit_id", "entity_id")
        .agg(pl.col("to").min())
    )
    return {"moved": sorted(moved.rows())} if moved.height else {}


def repointed(earlier: Earlier, context: Context) -> Earlier:
    moved = {(unit_id, entity_id): to for unit_id, entity_id, to in context.shared.get("moved", ())}
    if not moved or earlier.bases.is_empty():
        return earlier
    rows, lost = [], []
    for claim in earlier.rows.iter_rows(named=True):
        ends = {
            end: moved.get((claim["text_unit_id"], claim[end]), claim[end])
            for end in ("subject_id", "object_id")
        }
        if ends["subject_id"]:
            rows.append(claim | ends)
        else:
            place = {"stage": CLAIMS.name, "document_id": claim["document_id"]}
            lost.append(place | {"item": claim["description"], "reason": DROPPED_SUBJECT})
    return replace(
        earlier, rows=CLAIMS.frame(rows), discards=pl.concat([earlier.discards, DISCARDS.frame(lost)])
    )
