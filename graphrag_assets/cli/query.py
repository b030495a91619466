"""The `query` command."""

import atexit
import gc
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from graphrag_assets.cli.options import (
    COLLECTION,
    STORE,
    CollectionOption,
    JsonOption,
    MaxCostOption,
    MaxTokensOption,
    SetOption,
    StoreOption,
    open_store,
    parse_assignments,
)
from graphrag_assets.errors import UsageError

_CONDITION = re.compile(r"(.+?)(>=|<=|!=|[<>=])(.*)", re.DOTALL)
_RANGES = {">=": "$gte", ">": "$gt", "<": "$lt", "<=": "$lte"}


@contextmanager
def _without_collector() -> Iterator[None]:
    """Most of a question's time goes on imports, whose objects the collector would scan again and again."""
    gc.disable()
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.enable()


@_without_collector()
def query(
    question: Annotated[str, typer.Argument(help="What to ask.")],
    method: Annotated[
        str | None, Option(help="agent, local, global, drift, basic or lazy. Default: agent, given a model.")
    ] = None,
    store: StoreOption = STORE,
    collection: CollectionOption = COLLECTION,
    as_json: JsonOption = False,
    model: Annotated[str | None, Option(help="The chat model. Default: the collection's.")] = None,
    no_model: Annotated[bool, Option("--no-model", help="Quote the evidence; call no chat model.")] = False,
    embedding_model: Annotated[
        str | None, Option(help="Fail unless the collection uses this embedder.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="FIELD=VALUE", help="Only passages that match. Also >=, >, <, <= and !=."),
    ] = None,
    snapshot: Annotated[str | None, Option(metavar="ID", help="Ask an earlier snapshot.")] = None,
    style: Annotated[str | None, Option(help="The answer's length and form, such as 'one sentence'.")] = None,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="Earlier turns: a JSON list of role and content.")
    ] = None,
    level: Annotated[int | None, Option(help="Global: read this level's reports; 0 is coarsest.")] = None,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Global: read every report of a level.")] = False,
    context_tokens: Annotated[
        int | None, Option(help="Most tokens of context in a call. Default: 1.5 times the build's.")
    ] = None,
    relevance_budget: Annotated[
        int | None,
        Option(metavar="N", help="Lazy: the most passages to test. Default: 36,000 tokens of them."),
    ] = None,
    max_steps: Annotated[int | None, Option(metavar="N", help="Agent: the most steps. Default: 6.")] = None,
    max_tokens: MaxTokensOption = None,
    max_cost: MaxCostOption = None,
    show_context: Annotated[bool, Option("--context", help="Also give the records that were used.")] = False,
    assignments: SetOption = None,
) -> None:
    """Answer a question from a collection, with citations."""
    if no_model and model:
        raise UsageError("Pass either --model or --no-model.")
    # One question is too little work for a pool of threads, which only spins.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from graphrag_assets.cli.answers import answer_display, print_answer_json, print_sources, print_step
    from graphrag_assets.query.index import Index

    flags = {
        "model": "" if no_model else model,
        "embedding_model": embedding_model,
        "max_tokens": max_tokens,
        "max_cost": max_cost,
    }
    given = parse_assignments(assignments) | {name: flag for name, flag in flags.items() if flag is not None}
    index = Index.open(open_store(store).location, collection, snapshot=snapshot, **given)
    with answer_display(silent=as_json) as on_text:
        answer = index.ask(
            question,
            method,
            on_text=on_text,
            on_step=print_step,
            history=_read_history(history) if history else None,
            style=style,
            where=_parse_where(where or []),
            level=level,
            exhaustive=exhaustive,
            context_tokens=context_tokens,
            relevance_budget=relevance_budget,
            max_steps=max_steps,
        )
    (print_answer_json if as_json else print_sources)(answer, show_context)


def _parse_where(conditions: list[str]) -> dict[str, Any]:
    """Several values after `=` mean any of them. Every other condition must hold."""
    fields: dict[str, dict[str, Any]] = {}
    for condition in conditions:
        if not (match := _CONDITION.fullmatch(condition)):
            raise UsageError(
                f"--where takes FIELD=VALUE, or one of >=, >, <, <= and != for the =, and {condition!r} is "
                "neither. Put quotes around a condition with < or >, or the shell takes it for a file."
            )
        field, sign, value = match.groups()
        tests = fields.setdefault(field.strip(), {})
        if sign == "=":
            tests.setdefault("$in", []).append(value)
        elif sign == "!=":
            tests["$ne"] = [*tests.get("$ne", []), value]
        elif tests.setdefault(_RANGES[sign], value) != value:
            raise UsageError(f"--where has two conditions {field.strip()}{sign}. Keep one.")
    return {field: tests["$in"] if set(tests) == {"$in"} else tests for field, tests in fields.items()}


def _read_history(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read the history in {path}: {error}. It must be a JSON list.") from None
