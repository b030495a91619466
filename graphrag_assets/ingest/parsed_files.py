"""What each file gave when it was parsed. It is kept beside the table, to spare parsing the file again."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from graphrag_assets.errors import from_stored, to_stored
from graphrag_assets.ingest.parsing import PARSED, FileReport
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.ingest.spill import NOWHERE, PLACE

FILES, ROWS = "source_files", "source_rows"


@dataclass(frozen=True)
class ParsedFiles:
    digests: Mapping[str, str] = field(default_factory=dict)
    """By path, as are the reports."""
    reports: Mapping[str, FileReport] = field(default_factory=dict)
    rows: pl.DataFrame = field(default_factory=PARSED.to_frame)

    @classmethod
    def from_frames(cls, files: pl.DataFrame, rows: pl.DataFrame) -> Self:
        reports = {}
        for path, text in files.select("path", "report").iter_rows():
            fields = json.loads(text, object_hook=from_stored)
            for kind in ("problems", "discards"):
                fields[kind] = [Problem(**problem) for problem in fields[kind]]
            reports[path] = FileReport(**fields)
        digests = dict(files.select("path", "digest").iter_rows())
        return cls(digests, reports, rows.with_columns(NOWHERE).select(PARSED.names()))

    def frames(self) -> dict[str, pl.DataFrame]:
        paths = sorted(path for path in self.digests if self.reports[path].is_repeatable)
        files = [(path, self.digests[path], _as_json(self.reports[path])) for path in paths]
        rows = self.rows.filter(pl.col("path").is_in(paths)).drop(PLACE)
        return {
            FILES: pl.DataFrame(files, dict.fromkeys(("path", "digest", "report"), pl.String), orient="row"),
            ROWS: rows.sort("path", "sheet", "id", "has_id"),
        }


def _as_json(report: FileReport) -> str:
    return json.dumps(to_stored(vars(report)), default=lambda problem: to_stored(vars(problem)))
