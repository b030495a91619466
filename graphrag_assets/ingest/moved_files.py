"""A file that has moved takes along an earlier release's reading of it, which is what was paid for."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from graphrag_assets.context.kept import FIRST_RELEASE, Earlier
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.source import Source
from graphrag_assets.ingest.spill import NARROW, packed

Document = dict[str, Any]
_NAME = pl.col("path").str.split("/").list.last()


def with_moved_files(
    earlier: Earlier,
    source: Source,
    documents: pl.DataFrame,
    last: LastTable,
    seems_same: Callable[[Document, Document, bool], bool],
) -> Earlier:
    """With rows and bases under the new paths, for the files that this release reads differently.

    `seems_same` judges two readings where no hash was kept, given whether the file is older than they are.
    """
    moves = _moves(earlier, source, documents, last)
    old_rows = last.rows.join(moves, on="path", how="semi")
    new_rows = documents.join(moves, left_on="path", right_on="to", how="semi").drop_nulls("offset")
    differing = old_rows.join(new_rows, on="hash", how="anti")["path"].implode()
    if (moves := moves.filter(pl.col("path").is_in(differing))).is_empty():
        return earlier
    before = _by_path(last.load(old_rows.join(moves, on="path", how="semi")))
    after = _by_path(source.spill.load(new_rows.join(moves, left_on="path", right_on="to", how="semi")))
    old_files, rows, bases = _older(source, earlier.unhashed_since), [], []
    for path, to, code in moves.iter_rows():
        old, new = before[path], after.get(to, [])
        if earlier.unhashed_since:
            same = len(old) == len(new) and all(map(seems_same, old, new, [to in old_files] * len(old)))
        else:
            # A title may come from the file's name.
            renamed = PurePosixPath(path).name != PurePosixPath(to).name
            same = not renamed or [one["title"] for one in old] == [one["title"] for one in new]
        for one in old if same else ():
            data, *measures = packed(one["title"] or "", one["metadata"] or "", one["text"])
            name = to + one["id"].removeprefix(path) if one["id"].startswith(path) else one["id"]
            rows.append((name, to, *measures, source.spill.add(data), len(data)))
        bases += [(to, source.parsed.digests[to], code)] if same else []
    return replace(
        earlier,
        rows=pl.concat([earlier.rows, pl.DataFrame(rows, NARROW, orient="row")]),
        hashes=pl.concat([earlier.hashes, pl.DataFrame(bases, earlier.hashes.schema, orient="row")]),
    )


def _moves(earlier: Earlier, source: Source, documents: pl.DataFrame, last: LastTable) -> pl.DataFrame:
    """`path`, `to` and the `code` that read it. A file is known by its hash or, failing that, by its name."""
    digests = source.parsed.digests
    gone = last.rows.select("path").unique().filter(~pl.col("path").is_in(list(digests)))
    come = documents.select("path").unique().join(last.rows, on="path", how="anti")
    come = come.filter(pl.col("path").is_in(list(digests)))
    if earlier.unhashed_since:
        gone, come = (
            gone.with_columns(basis=_NAME, code=pl.lit(FIRST_RELEASE)),
            come.with_columns(basis=_NAME),
        )
    else:
        gone = gone.join(earlier.hashes, left_on="path", right_on="id")
        come = come.with_columns(basis=pl.col("path").replace(digests))
    gone, come = (
        files.sort(_NAME, "path").with_columns(copy=pl.int_range(pl.len()).over("basis"))
        for files in (gone, come)
    )
    return gone.join(come, on=["basis", "copy"]).select("path", to="path_right", code="code")


def _by_path(documents: pl.DataFrame) -> dict[str, list[Document]]:
    return {str(path): rows.to_dicts() for (path,), rows in documents.sort("id").group_by("path")}


def _older(source: Source, than: datetime | None) -> set[str]:
    return {file.path for file in source.listing.files if than and file.mtime_ns / 1e9 < than.timestamp()}
