"""The command line: it parses, calls and prints. Each command imports what it needs, for quick help."""

import atexit
import gc
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from graphrag_assets.cli import evaluate, exports, history, index, query, serve, status
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.store.location import platform_warning, refuse_windows

_ENDINGS: dict[object, str] = {2: "The arguments are wrong: see stderr.", 130: "Interrupted."}

app = typer.Typer(
    help="Turn documents into a knowledge graph, communities and reports, and ask them questions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(index.index)
app.command()(query.query)
app.command()(evaluate.evaluate)
app.command()(serve.serve)
app.command()(serve.mcp)
app.command()(exports.sql)
app.command()(status.status)
app.command()(history.diff)
app.command()(history.rollback)
app.command()(history.prune)
app.command()(history.drop)
app.command()(exports.explore)
app.command()(exports.export)
app.command()(index.trigger)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        from graphrag_assets.store.store import FORMAT

        print(f"graphrag-assets {version('graphrag-assets')} (store format {FORMAT})")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Print the version, and the store format that it writes.",
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    _collect_less_garbage()
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        refuse_windows()
        if warning := platform_warning():
            print(f"Warning: {warning}", file=sys.stderr)
        with _sigterm_as_ctrl_c():
            app(prog_name="graphrag-assets")
    except GraphRAGError as error:
        _fail(error)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(GraphRAGError(f"{error}."))
    except SystemExit as ended:
        # The parser ends these two itself, and has said why on stderr.
        if "--json" in sys.argv and ended.code in _ENDINGS:
            print(json.dumps({"error": _ENDINGS[ended.code], "exit_code": ended.code}))
        raise


def _collect_less_garbage() -> None:
    """Imports and tables make many objects and few cycles. Searching them takes seconds, at exit too."""

    def after_imports(*_: object) -> None:
        gc.set_threshold(50_000, 100, 100)
        gc.callbacks.remove(after_imports)

    gc.set_threshold(1_000_000)
    gc.callbacks.append(after_imports)
    atexit.register(gc.freeze)


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """Docker, systemd and CI stop a command with SIGTERM."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _fail(error: GraphRAGError) -> None:
    from graphrag_assets.cli.output import report_error

    report_error(error, as_json="--json" in sys.argv)
    sys.exit(error.exit_code)
