"""Gives each document an id that is unique in its collection and owes nothing to the order of rows."""

import unicodedata
from itertools import groupby
from typing import Any

import polars as pl

from graphrag_assets.errors import fix
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.ingest.spill import PLACE, Spill
from graphrag_assets.tables import content_id


def id_by_content(path: str, title: str, text: str) -> str:
    """Metadata stays out of the hash, so that a new column or a renumbering changes no id."""
    return f"{path}#{content_id(_wording(title), _wording(text))}"


def unique_in_files(rows: pl.DataFrame, spill: Spill) -> tuple[pl.DataFrame, list[Problem]]:
    """Of rows with the same given id, the first stays. Twins without an id are numbered."""
    named, problems = _without_repeats(rows.filter("has_id"))
    return pl.concat([named, _numbered(rows.filter(~pl.col("has_id")), spill)]), problems


def unique_in_source(rows: pl.DataFrame) -> pl.DataFrame:
    """An id that several files or sheets use is qualified by each."""
    # A whole file's id is its path already.
    is_shared = pl.col("id").is_duplicated() & pl.col("line").is_not_null()
    shared = rows.filter(is_shared).sort(~pl.col("has_id"), "path", "sheet", "id")
    if shared.is_empty():
        return rows
    taken, ids = set(rows["id"].filter(rows["id"].str.contains("#", literal=True))), []
    for path, sheet, own in shared.select("path", "sheet", "id").iter_rows():
        qualified = "#".join(filter(None, (path, sheet, own)))
        while qualified in taken:
            qualified = f"{path}#{qualified}"
        taken.add(qualified)
        ids.append(qualified)
    return pl.concat([rows.filter(~is_shared), shared.with_columns(id=pl.Series(ids))])


def _without_repeats(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[Problem]]:
    key = ["path", "sheet", "id"]
    is_first = rows.select(pl.struct(key).is_first_distinct()).to_series()
    kept = rows.filter(is_first)
    repeats = rows.filter(~is_first).join(
        kept.select(*key, first="line"), on=key, nulls_equal=True, maintain_order="left"
    )
    problems = []
    for path, sheet, own, line, first in repeats.select(*key, "line", "first").iter_rows():
        place = f"line {first}" + (f" of sheet {sheet!r}" if sheet else "")
        reason = f"The id {own!r} is repeated from {place}. " + fix("Change one, or pass {id_column}.")
        problems.append(Problem(path, line, own, reason))
    return kept, problems


def _numbered(rows: pl.DataFrame, spill: Spill) -> pl.DataFrame:
    is_twin = pl.col("id").is_duplicated()
    twins = rows.filter(is_twin).sort("id", maintain_order=True)
    ids = [""] * twins.height
    held: dict[str, str] = {}

    def contents(row: tuple[Any, ...]) -> tuple[str, ...]:
        # There may be thousands of copies of a long text, so each is held once.
        return tuple(held.setdefault(part, part) for part in spill.read(*row[2:]))

    for name, group in groupby(twins.select("id", *PLACE).with_row_index().iter_rows(), lambda row: row[1]):
        held.clear()
        for number, (index, *_) in enumerate(sorted(group, key=contents), 1):
            ids[index] = name if number == 1 else f"{name}-{number}"
    return pl.concat([rows.filter(~is_twin), twins.with_columns(id=pl.Series(ids, dtype=pl.String))])


def _wording(text: str) -> str:
    """What stays the same when another program saves the table."""
    return " ".join(unicodedata.normalize("NFC", text).split())
