"""The blocking checks of a table, derived from its declaration. Each shard is checked where it is made."""

from collections.abc import Mapping

import polars as pl

from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import Table, known_ids, references

CHECK = "is_sound"
DESCRIPTION = "The schema is as declared, keys are unique, and every reference resolves."


def problems_of(table: Table, frame: pl.DataFrame, inputs: Mapping[str, pl.DataFrame | Stored]) -> list[str]:
    """The inputs have passed these checks, so they vouch for the ids that they hold."""
    if frame.schema != table.schema:
        return [f"{table.name} has the schema {dict(frame.schema)}, not {dict(table.schema)}."]
    problems = []
    if table.key:
        keys = frame.select(table.key)
        if bad := keys.height - keys.drop_nulls().n_unique():
            problems.append(f"{bad:,} rows of {table.name} have a null or repeated {', '.join(table.key)}.")
    for name, target, values in references(table, frame):
        frames = {name: given for name, given in inputs.items() if isinstance(given, pl.DataFrame)}
        if target == table.name:
            frames[target] = frame
        elif isinstance(given := inputs.get(target), Stored):
            frames[target] = given.read(["id"])
        known = known_ids(target, frames)
        if known is not None and len(
            loose := values.unique().join(known.to_frame("to"), on="to", how="anti")
        ):
            problems.append(
                f"{len(loose):,} values of {table.name}.{name} are not in {target}: {loose['to'][0]!r}."
            )
    return problems


def why_empty(failures: pl.DataFrame, discards: pl.DataFrame) -> str:
    if failures.height:
        first = failures["reason"][0]
        return f"The graph is empty. {failures.height:,} jobs failed, the first because {first}."
    if discards.height:
        item, reason = discards.select("item", "reason").row(0)
        return (
            f"The graph is empty: the text supports none of the model's findings, or held nothing to read. "
            f"Of {discards.height:,} discards, the first is {item[:60]!r}: {reason}."
        )
    return (
        "The graph is empty: the model found no entity in any chunk. The entity types may not suit the text, "
        "the model may be too small to follow the prompt, or the documents may hold no prose."
    )
