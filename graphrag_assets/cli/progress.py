"""Progress on stderr: bars in a terminal, and an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, Progress, TaskID, TextColumn

from graphrag_assets.cli.output import console

_LOG_SECONDS = 10


@contextmanager
def progress_display() -> Iterator[Callable[[str, int, int], None]]:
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
