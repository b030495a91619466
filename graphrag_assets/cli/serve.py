"""The commands that serve a store: `serve` and `mcp`."""

import gc
import logging
import math
import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from typer import Option

from graphrag_assets.cli.options import STORE, SetOption, StoreOption, parse_assignments
from graphrag_assets.errors import UsageError
from graphrag_assets.server.limits import Limits

if TYPE_CHECKING:
    from graphrag_assets.server.service import Service

_EXTRA = ("fastapi", "fastapi_offline", "mcp", "uvicorn")
CollectionsOption = Annotated[
    list[str] | None, Option("--collection", metavar="NAME", help="Serve only these. Default: all.")
]
ModelOption = Annotated[str | None, Option(help="The chat model. Default: each collection's.")]
NoModelOption = Annotated[bool, Option("--no-model", help="Quote the evidence; call no chat model.")]
QuestionTokensOption = Annotated[
    int | None, Option(help=f"Most tokens for one question. Default: {Limits.question_tokens:,}.")
]
QuestionCostOption = Annotated[float | None, Option(help="Most US dollars for one question.")]
DailyTokensOption = Annotated[
    int, Option(min=0, envvar="GRAPHRAG_SERVE_DAILY_TOKENS", help="Most tokens in a day (UTC).")
]
DailyCostOption = Annotated[
    float | None, Option(min=0, envvar="GRAPHRAG_SERVE_DAILY_COST", help="Most US dollars in a day (UTC).")
]


def serve(
    store: StoreOption = STORE,
    collections: CollectionsOption = None,
    host: Annotated[str, Option(help="The address. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8080,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", envvar="GRAPHRAG_SERVE_HOSTS", help="A name that callers reach it by."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", envvar="GRAPHRAG_SERVE_ORIGINS", help="A site whose pages may call it."),
    ] = None,
    model: ModelOption = None,
    no_model: NoModelOption = False,
    max_tokens: QuestionTokensOption = None,
    max_cost: QuestionCostOption = None,
    daily_tokens: DailyTokensOption = Limits.daily_tokens,
    daily_cost: DailyCostOption = None,
    max_questions: Annotated[int, Option(min=1, help="Most questions at once.")] = Limits.questions,
    allow_empty: Annotated[
        bool, Option("--allow-empty", help="Start even if nothing is published yet.")
    ] = False,
    assignments: SetOption = None,
) -> None:
    """Serve a store over HTTP: to applications, chat front ends, MCP clients and people.

    GRAPHRAG_SERVE_TOKEN is the bearer token that callers must send.
    """
    require_extra("serve")
    from graphrag_assets.server.access import read_policy
    from graphrag_assets.server.app import create_app
    from graphrag_assets.server.errors import log
    from graphrag_assets.server.listener import http_server, listen, url_of

    policy = read_policy(host, allow_host or [], allow_origin or [])
    limits = Limits(questions=max_questions, daily_tokens=daily_tokens, daily_cost=daily_cost)
    settings = question_settings(model, no_model, max_tokens, max_cost, assignments)
    service = open_service(store, collections or [], limits, settings, allow_empty)
    # uvicorn raises the signal again once it has stopped, and that is the normal end.
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        log_to_stderr()
        # Each full collection would stop every request while it scans the imported modules.
        gc.freeze()
        service.start()
        try:
            server = http_server(create_app(service, policy), listener)
            log.info("Serving at %s, %s a token.", url_of(listener), "with" if policy.tokens else "without")
            server.run([listener])
        finally:
            service.stop()


def require_extra(command: str) -> None:
    if not all(map(find_spec, _EXTRA)):
        raise UsageError(f"`{command}` needs the extra `serve`. Install graphrag-assets[serve].")
    # Requests run side by side already, and a pool of threads in each would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # NumPy gives up the GIL hundreds of times in a retrieval, and would wait 5 ms each time for it.
    sys.setswitchinterval(0.0005)


def question_settings(
    model: str | None, no_model: bool, max_tokens: int | None, max_cost: float | None, sets: list[str] | None
) -> dict[str, object]:
    if no_model and model:
        raise UsageError("Pass either --model or --no-model.")
    flags = {"model": "" if no_model else model, "max_tokens": max_tokens, "max_cost": max_cost}
    return parse_assignments(sets) | {name: flag for name, flag in flags.items() if flag is not None}


def open_service(
    location: str,
    collections: list[str],
    limits: Limits,
    settings: dict[str, object],
    allow_empty: bool = False,
) -> "Service":
    """What is wrong for every collection stops the command. The service is not started yet."""
    from graphrag_assets.server.service import Service
    from graphrag_assets.settings import check_collection_name, resolve_settings
    from graphrag_assets.store.store import Store

    if limits.daily_cost is not None and math.isnan(limits.daily_cost):
        raise UsageError("--daily-cost must be a number of US dollars.")
    store = Store(location)
    resolve_settings("default", settings | {"claims": False, "chunk_overlap": 0})
    for name in map(check_collection_name, collections):
        if not allow_empty and name not in store.histories():
            store.snapshot(name)
    if not allow_empty:
        store.require()
    return Service(store, limits, settings, collections)


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("graphrag_assets.server").setLevel(logging.INFO)


def mcp(
    store: StoreOption = STORE,
    collections: CollectionsOption = None,
    model: ModelOption = None,
    no_model: NoModelOption = False,
    max_tokens: QuestionTokensOption = None,
    max_cost: QuestionCostOption = None,
    daily_tokens: DailyTokensOption = Limits.daily_tokens,
    daily_cost: DailyCostOption = None,
    assignments: SetOption = None,
) -> None:
    """Give an agent read-only tools on a store, by MCP over stdin and stdout.

    An MCP client starts this command. `serve` has the same tools over HTTP, at /mcp.
    """
    require_extra("mcp")
    from graphrag_assets.server.mcp.transports import serve_stdio

    limits = Limits(daily_tokens=daily_tokens, daily_cost=daily_cost)
    settings = question_settings(model, no_model, max_tokens, max_cost, assignments)
    service = open_service(store, collections or [], limits, settings)
    log_to_stderr()
    with suppress(KeyboardInterrupt):
        serve_stdio(service)
