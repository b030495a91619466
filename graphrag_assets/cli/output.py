"""Printing and progress. Users' text is never read as markup, and cannot steer the terminal."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Table
from rich.text import Text

from graphrag_assets.errors import BatchesWaiting, GraphRAGError, as_flag, worded
from graphrag_assets.nlp.plurals import counted

if TYPE_CHECKING:
    from graphrag_assets.llm.budget import Usage

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LOG_SECONDS = 10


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
    say(f"Warning: {worded(text, as_flag)}", stderr=True, style="yellow")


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
    message = worded(str(error), as_flag)
    if isinstance(error, BatchesWaiting):
        say(message, stderr=as_json, style="bold")
    else:
        say(f"Error: {message}", stderr=True, style="red")
    if as_json:
        print_json({"error": message, "exit_code": error.exit_code, **error.details})


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.4f}"


def usage_line(usage: "Usage") -> str:
    if not usage.calls:
        return "no calls"
    return (
        f"{counted(usage.calls, 'call')}, {usage.prompt_tokens:,} prompt and "
        f"{usage.completion_tokens:,} completion tokens, cost {dollars(usage.cost)}"
    )


@contextmanager
def progress_display() -> Iterator[Callable[[str, int, int], None]]:
    """Shows bars on stderr in a terminal, and an occasional line in a log."""
    screen = console(stderr=True)
    columns = TextColumn("{task.description:<22}"), BarColumn(24), TextColumn("{task.fields[pace]}")
    tasks: dict[str, tuple[TaskID, float]] = {}
    logged = time.monotonic()

    def update(stage: str, done: int, total: int) -> None:
        nonlocal logged
        now = time.monotonic()
        if stage not in tasks:
            for task, _ in tasks.values():
                bars.update(task, total=1, completed=1)
            tasks[stage] = bars.add_task(stage, total=None, pace=""), now
        if not total:
            return
        task, started = tasks[stage]
        if done == 1:
            # The wait for the first job includes Ray's start, and says nothing of the rest.
            tasks[stage], logged = (task, now), now
        pace = _pace(done, total, now - started)
        bars.update(task, total=total, completed=done, pace=pace)
        if not screen.is_terminal and now - logged > _LOG_SECONDS:
            logged = now
            screen.print(f"{stage}: {pace}")

    bars = Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal)
    with bars:
        yield update


def _pace(done: int, total: int, seconds: float) -> str:
    if done < 2:
        return f"{done:,}/{total:,}"
    rate = done / max(seconds, 1e-3)
    left = f", {timedelta(seconds=round((total - done) / rate))} left" if done < total else ""
    shown = f"{rate:,.1f} a second" if rate >= 1 else f"{60 * rate:.1f} a minute"
    return f"{done:,}/{total:,}, {shown}{left}"
