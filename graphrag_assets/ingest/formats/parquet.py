"""Parquet. A row's number, from 1, stands for its line."""

from collections.abc import Iterator
from typing import BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.rows import columns_of, row_document


def read(file: InputFile) -> Iterator[Document | Problem]:
    with file.location.open("rb") as stream:
        if stream.read(4) == b"PARE":
            raise Unreadable("The file is encrypted. Save a copy without encryption.")
        _check_unpacked_size(stream)
        stream.seek(0)
        try:
            # pyarrow cannot turn nanosecond times into Python values without pandas.
            frame = pl.read_parquet(stream)
        except pl.exceptions.PanicException as error:  # Not an Exception, so it would end the run.
            raise ValueError(str(error)) from None
    columns = columns_of(file, frame.columns)
    for number, cells in enumerate(frame.iter_rows(), 1):
        yield row_document(file, number, cells, columns)


def _check_unpacked_size(stream: BinaryIO) -> None:
    table = pq.ParquetFile(stream)
    limits.check_rows(table.metadata.num_rows)
    groups = [table.metadata.row_group(number).total_byte_size for number in range(table.num_row_groups)]
    limits.check_size(sum(groups), limits.MAX_UNPACKED_BYTES, "The file unpacks to")
    # Those sizes count a repeated value once, so measure the rows too, a few at a time.
    batch_size = max(1, min(64, limits.MAX_UNPACKED_BYTES // max([1, *groups])))
    size = 0
    for batch in table.iter_batches(batch_size, use_threads=False):
        size += sum(map(_bytes, batch.columns))
        limits.check_size(size, limits.MAX_UNPACKED_BYTES, "The file unpacks to at least")


def _bytes(values: pa.Array) -> int:
    """The size with each category spelled out wherever it is used."""
    if isinstance(values, pa.DictionaryArray):
        return _bytes(values.dictionary_decode())
    if isinstance(values, pa.StructArray):
        return sum(map(_bytes, values.flatten()))
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        return _bytes(values.flatten())
    return int(values.nbytes)
