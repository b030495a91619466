"""Facts from CSV, TSV, Parquet, JSON Lines and JSON."""

from collections.abc import Iterator
from itertools import chain, dropwhile, islice

from graphrag_assets.ingest.columns import HEADER_ROWS
from graphrag_assets.ingest.formats import delimited, json_records, parquet
from graphrag_assets.ingest.graphs.columns import find_header, holds_facts, roles_of, why_no_facts
from graphrag_assets.ingest.graphs.facts import Item, Malformed
from graphrag_assets.ingest.graphs.records import is_neo4j_export, listed_triple, neo4j_items, record_items
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.limits import MAX_NESTING, nests_too_deeply
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.rows import is_blank, is_gap


def read_delimited(file: InputFile) -> Iterator[Item]:
    rows = dropwhile(is_gap, delimited.grid(file, find_header))
    head = list(islice(rows, HEADER_ROWS))
    readable = [row for row in head if not isinstance(row, Problem) and not is_gap(row)]
    if not readable:
        raise Unreadable("The table has no rows.")
    place, roles = find_header([cells for _, cells in readable])
    header_line, header = readable[place][0], tuple(readable[place][1])
    if not roles:
        raise Unreadable(why_no_facts(header))
    weights, marks = roles_of(header).get("weight", len(header)), set()
    items_of = neo4j_items if is_neo4j_export(header) else record_items
    for row in chain(head, rows):
        if isinstance(row, Problem):
            yield row
            continue
        line, cells = row
        # Files that were joined end to end repeat their header.
        if line <= header_line or tuple(cells) == header or is_blank(cells):
            continue
        if is_blank(cells[len(header) :]):
            marks |= {",", "."}.intersection(*cells[weights : weights + 1] or [""])
            yield from items_of(file, line, header, [*cells, *[""] * (len(header) - len(cells))])
        else:
            counts = f"The row has {len(cells)} cells and the header {len(header)}."
            yield file.problem(line, f"{counts} Name every column, and quote cells that hold the separator.")
    if len(marks) > 1:
        file.warn("its weights have both commas and points. Both are read as decimal marks, so 1.200 is 1.2.")


def read_parquet(file: InputFile) -> Iterator[Item]:
    with parquet.opened(file) as (names, rows):
        if not holds_facts(header := tuple(names)):
            raise Unreadable(why_no_facts(header))
        for number, cells in enumerate(rows, 1):
            yield from record_items(file, number, header, cells)


def read_json(file: InputFile) -> Iterator[Item]:
    records = json_records.values(file)
    first = list(islice(records, 2))
    for record in chain(first, records):
        if isinstance(record, Problem):
            yield record
        else:
            yield from _value_items(file, *record, is_whole=len(first) == 1)


def _value_items(file: InputFile, line: int, value: object, is_whole: bool) -> Iterator[Item]:
    try:
        if nests_too_deeply(value):
            raise Malformed(f"The JSON nests more than {MAX_NESTING} levels deep, which is the limit.")
        if isinstance(value, dict):
            yield from record_items(file, line, tuple(value), list(value.values()), is_whole)
        elif isinstance(value, list):
            yield listed_triple(value)
        else:
            raise Malformed('The record is not an object such as {"source": "...", "target": "..."}.')
    except Malformed as error:
        yield file.problem(line, str(error))
