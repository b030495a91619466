"""A query's rows as a table, CSV or JSON, without holding them all in memory."""

import json
import re
import shutil
import sys
from collections.abc import Iterable
from itertools import chain, islice
from tempfile import TemporaryFile

from rich import box
from rich.table import Table
from rich.text import Text

from graphrag_assets.analysis.export import FORMULA
from graphrag_assets.cli.output import console, printable, say
from graphrag_assets.store.sql import QueryResult

_TABLE_ROWS, _CELL_CHARACTERS = 1_000, 2_000
_FORMULA = re.compile(FORMULA)
_STRING_OR_NOT_FINITE = re.compile(r'("(?:[^"\\]++|\\.)*+")|-?(?:infinity|inf|nan)', re.IGNORECASE)
_CONTROLS, _NOT_ASCII = re.compile("[\x7f-\x9f]"), re.compile("[^\x00-\x7e]")


def as_table(result: QueryResult) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, numeric in zip(result.names, result.numeric, strict=True):
        table.add_column(Text(printable(name)), justify="right" if numeric else "left", overflow="fold")
    rows, shortened = result.as_text(), False
    for row in islice(rows, _TABLE_ROWS):
        cells = [cell or "" for cell in row]
        shortened |= any(len(cell) > _CELL_CHARACTERS for cell in cells)
        table.add_row(*(Text(printable(_shorten(cell))) for cell in cells))
    more = next(rows, None) is not None
    console().print(table)
    if more:
        say(f"These are the first {_TABLE_ROWS:,} rows. --csv and --json give them all.", stderr=True)
    if shortened:
        say(f"Cells are cut at {_CELL_CHARACTERS:,} characters. --csv and --json are whole.", stderr=True)


def as_csv(result: QueryResult) -> None:
    terminal = sys.stdout.isatty()
    if not terminal and (reconfigure := getattr(sys.stdout, "reconfigure", None)):
        reconfigure(encoding="utf-8", newline="")

    def write(cells: Iterable[str]) -> None:
        line = ",".join(cells) or '""'
        print(printable(line) if terminal else line)

    numeric, rows = result.numeric, result.as_text()
    # Before the header, so that a query that fails at once prints nothing.
    first = list(islice(rows, 1))
    write(map(_csv_text, result.names))
    for row in chain(first, rows):
        write(
            "" if cell is None else cell if plain else _csv_text(cell)
            for cell, plain in zip(row, numeric, strict=True)
        )


def as_json(result: QueryResult) -> None:
    keys = [json.dumps(name, ensure_ascii=False) for name in result.names]
    escaped = _CONTROLS if (sys.stdout.encoding or "").lower().startswith("utf") else _NOT_ASCII
    # Through a file, so that an error in a late row still leaves one JSON document on stdout.
    with TemporaryFile("w+", encoding="utf-8") as spool:
        spool.write("[")
        for number, row in enumerate(result.as_json()):
            pairs = ", ".join(f"{key}: {_json_value(cell)}" for key, cell in zip(keys, row, strict=True))
            pairs = escaped.sub(lambda match: json.dumps(match[0])[1:-1], pairs)
            spool.write(f"{',' if number else ''}\n  {{{pairs}}}")
        spool.write("\n]\n")
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)


def _shorten(cell: str) -> str:
    return cell if len(cell) <= _CELL_CHARACTERS else cell[:_CELL_CHARACTERS] + "…"


def _csv_text(text: str) -> str:
    """Always quoted, so that a spreadsheet that splits at semicolons finds no new cell inside."""
    guarded = "'" + text if _FORMULA.match(text) else text
    return '"' + guarded.replace('"', '""') + '"'


def _json_value(text: str | None) -> str:
    """DuckDB writes NaN and Infinity, which JSON does not have."""
    if text is None:
        return "null"
    return text if text.startswith('"') else _STRING_OR_NOT_FINITE.sub(lambda match: match[1] or "null", text)
