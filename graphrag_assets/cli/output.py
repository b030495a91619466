"""Printing. Users' text is never read as markup, and cannot steer the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from graphrag_assets.errors import BatchesWaiting, GraphRAGError
from graphrag_assets.nlp.plurals import counted

if TYPE_CHECKING:
    from graphrag_assets.llm.budget import Usage

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = max(made.width, 160)
    return made


def printable(text: object) -> str:
    return _CONTROLS.sub("\ufffd", str(text).replace("\r\n", "\n"))


def say(text: object = "", stderr: bool = False, style: str | None = None) -> None:
    console(stderr).print(printable(text), style=style, soft_wrap=True)


def warn(text: str) -> None:
    say(f"Warning: {text}", stderr=True, style="yellow")


def print_json(document: object) -> None:
    unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    print(json.dumps(document, indent=2, ensure_ascii=not unicode, default=str))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], stderr: bool = False) -> None:
    listed = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, header in enumerate(headers):
        numeric = all(isinstance(row[position], int | float | None) for row in listed)
        table.add_column(Text(printable(header)), justify="right" if numeric else "left", overflow="fold")
    for row in listed:
        table.add_row(*(Text("" if cell is None else printable(cell)) for cell in row))
    console(stderr).print(table)


def report_error(error: GraphRAGError, as_json: bool) -> None:
    if isinstance(error, BatchesWaiting):
        say(error, stderr=as_json, style="bold")
    else:
        say(f"Error: {error}", stderr=True, style="red")
    if as_json:
        print_json({"error": str(error), "exit_code": error.exit_code, **error.details})


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.4f}"


def usage_line(usage: "Usage") -> str:
    if not usage.calls:
        return "no calls"
    return (
        f"{counted(usage.calls, 'call')}, {usage.prompt_tokens:,} prompt and "
        f"{usage.completion_tokens:,} completion tokens, cost {dollars(usage.cost)}"
    )
