"""Where files are parsed: in batches that a worker can take, or here if one is too large to send."""

import io
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import polars as pl

from graphrag_assets.context.context import Spread
from graphrag_assets.ingest.document_ids import unique_in_files
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.listing import SourceFile, extension_of
from graphrag_assets.ingest.parsing import FileReport, parse_files, unopened
from graphrag_assets.ingest.spill import Spill
from graphrag_assets.settings import Settings

_MOST_SENT, _BATCH_BYTES, _BATCH_SECONDS = 2**25, 2**22, 0.5
# Roughly how many bytes are parsed in a CPU second, and what any file costs.
_PACES = {".pdf": 3e5, ".docx": 2e5, ".xlsx": 3e5, ".xlsm": 3e5, ".html": 3e6, ".htm": 3e6, ".xhtml": 3e6}
_USUAL_PACE, _FILE_SECONDS = 3e7, 1e-4
# A worker gives each batch a thread, and not every parser is safe in two.
_ONE_AT_A_TIME = threading.Lock()


def parse_all(
    files: Sequence[SourceFile], settings: Settings, spill: Spill, spread: Spread
) -> tuple[dict[str, FileReport], pl.DataFrame]:
    """The reports by path, and the documents, with ids that are unique in each file or sheet."""
    here = (InputFile(file.path, file.location, settings) for file in files if not _is_sent(file))
    reports, rows = parse_files(here, spill.file)
    frames, sent = [rows], list(filter(_is_sent, files))
    batches = list(_batches(sent))

    def contents(batch: Sequence[SourceFile]) -> dict[str, bytes]:
        found = {}
        for file in batch:
            try:
                found[file.path] = file.location.read_bytes()
            except OSError as error:
                reports.append(unopened(file.path, error))
        return found

    seconds = sum(map(_seconds, sent)) if len(batches) > 1 else 0
    for parsed, rows, data in spread(partial(_parse_batch, settings), map(contents, batches), seconds):
        reports.extend(parsed)
        frames.append(rows.with_columns(pl.col("offset") + spill.file.tell()))
        spill.file.write(data)
    by_path = {report.path: report for report in reports}
    rows, repeats = unique_in_files(pl.concat(frames), spill)
    for problem in repeats:
        by_path[problem.path].problems.append(problem)
    return by_path, rows


def _parse_batch(
    settings: Settings, contents: dict[str, bytes]
) -> tuple[list[FileReport], pl.DataFrame, bytes]:
    def files() -> Iterator[InputFile]:
        for path, data in contents.items():
            with NamedTemporaryFile(prefix="graphrag-", suffix=extension_of(path)) as copy:
                copy.write(data)
                copy.flush()
                yield InputFile(path, Path(copy.name), settings)

    with _ONE_AT_A_TIME:
        reports, rows = parse_files(files(), sink := io.BytesIO())
    return reports, rows, sink.getvalue()


def _is_sent(file: SourceFile) -> bool:
    # A small Parquet file may unpack to any size.
    return file.size <= _MOST_SENT and extension_of(file.path) != ".parquet"


def _seconds(file: SourceFile) -> float:
    return _FILE_SECONDS + file.size / _PACES.get(extension_of(file.path), _USUAL_PACE)


def _batches(files: Sequence[SourceFile]) -> Iterator[list[SourceFile]]:
    batch: list[SourceFile] = []
    size, seconds = 0, 0.0
    for file in files:
        batch.append(file)
        size, seconds = size + file.size, seconds + _seconds(file)
        if size >= _BATCH_BYTES or seconds >= _BATCH_SECONDS:
            yield batch
            batch, size, seconds = [], 0, 0.0
    if batch:
        yield batch
