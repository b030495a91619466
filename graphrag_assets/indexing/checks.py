"""The blocking checks of a table, derived from its declaration."""

from collections.abc import Callable

import polars as pl

from graphrag_assets.tables import MENTIONS, Table
from graphrag_assets.work import Work

CHECK = "is_sound"
DESCRIPTION = "The schema is as declared, keys are unique, and every reference resolves."


def problems_of(
    table: Table, frame: pl.DataFrame, ids_of: Callable[[str], pl.Series], work: Work
) -> list[str]:
    if frame.schema != table.schema:
        return [f"{table.name} has the schema {dict(frame.schema)}, not {dict(table.schema)}."]
    problems = []
    if table.key:
        keys = frame.select(table.key)
        if bad := keys.height - keys.drop_nulls().n_unique():
            problems.append(f"{bad:,} rows of {table.name} have a null or repeated {', '.join(table.key)}.")
    for name, values, target in _references(table, frame):
        known = frame["id"] if target == table.name else ids_of(target)
        if len(
            loose := values.drop_nulls()
            .unique()
            .to_frame("id")
            .join(known.to_frame("id"), on="id", how="anti")
        ):
            problems.append(
                f"{len(loose):,} values of {table.name}.{name} are not in {target}: {loose['id'][0]}."
            )
    if table is MENTIONS and work.settings.model and frame.is_empty() and not work.once.unpaid:
        problems.append(_why_empty(work))
    return problems


def _references(table: Table, frame: pl.DataFrame) -> list[tuple[str, pl.Series, str]]:
    found = []
    for column in table.columns:
        if column.refers_to:
            values = frame[column.name]
            values = values.explode() if values.dtype == pl.List else values
            if values.dtype == pl.Struct:
                values = values.struct.field("text_unit_ids").explode()
            found.append((column.name, values, column.refers_to))
    return found


def _why_empty(work: Work) -> str:
    if work.failures:
        first = work.failures[0]["reason"]
        return f"The graph is empty. {len(work.failures):,} jobs failed, the first because {first}."
    if work.discards:
        return f"The graph is empty: the text supports none of the model's {len(work.discards):,} findings."
    return (
        "The graph is empty: the model found no entity in any chunk. The entity types may not suit the text, "
        "the model may be too small to follow the prompt, or the documents may hold no prose."
    )
