"""Parquet. A row's number, from 1, stands for its line."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.tabular import columns_of, row_document

_BATCH_BYTES = 2**22


def read(file: InputFile) -> Iterator[Document | Problem]:
    with opened(file) as (header, rows):
        columns = columns_of(file, header)
        for number, cells in enumerate(rows, 1):
            yield row_document(file, number, cells, columns)


@contextmanager
def opened(file: InputFile) -> Iterator[tuple[list[str], Iterator[tuple[object, ...]]]]:
    """The names of the columns, and the rows."""
    with file.location.open("rb") as stream:
        if stream.read(4) == b"PARE":
            raise Unreadable("The file is encrypted. Save a copy without encryption.")
        # With a buffer, a row group is read page by page.
        table = pq.ParquetFile(stream, buffer_size=_BATCH_BYTES, pre_buffer=False)
        size = file.location.stat().st_size
        try:
            # pyarrow cannot turn nanosecond times into Python values without pandas.
            rows = (row for batch in _batches(table, size) for row in pl.DataFrame(batch).iter_rows())
            yield table.schema_arrow.names, rows
        except pl.exceptions.PanicException as error:  # Not an Exception, so it would end the run.
            raise ValueError(str(error)) from None


def _batches(table: pq.ParquetFile, file_size: int) -> Iterator[pa.Table]:
    groups = [table.metadata.row_group(number).total_byte_size for number in range(table.num_row_groups)]
    # Those sizes count a repeated value once, so measure the rows too, a few at a time.
    at_once = max(1, min(64, limits.MAX_UNPACKED_BYTES // max([1, *groups])))
    most = max(limits.MAX_WORKBOOK_CHARACTERS, limits.MAX_PARQUET_RATIO * file_size)
    waiting, size, total = [], 0, 0
    for batch in table.iter_batches(at_once, use_threads=False):
        unpacked = sum(map(_bytes, batch.columns))
        limits.check_size(unpacked // max(1, len(batch)), limits.MAX_UNPACKED_BYTES, "A row unpacks to")
        if (total := total + unpacked) > most:
            raise Unreadable(
                f"The file unpacks to more than the limit of {limits.MAX_PARQUET_RATIO:,} times its size. "
                "Leave out the long values that it repeats, or save it as JSON Lines."
            )
        waiting.append(batch)
        size += unpacked
        if size >= _BATCH_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _bytes(values: pa.Array) -> int:
    """The size with each category spelled out wherever it is used."""
    if isinstance(values, pa.DictionaryArray):
        return _bytes(values.dictionary_decode())
    if isinstance(values, pa.StructArray):
        return sum(map(_bytes, values.flatten()))
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        return _bytes(values.flatten())
    return int(values.nbytes)
