"""The `trigger` command."""

import signal
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from graphrag_assets.cli.options import (
    COLLECTION,
    AllowGapsOption,
    AllowRemovalsOption,
    CollectionOption,
    JsonOption,
    MaxCostOption,
    MaxTokensOption,
    ReclusterOption,
    RetryFailedOption,
    SetOption,
    parse_assignments,
)
from graphrag_assets.nlp.plurals import counted

if TYPE_CHECKING:
    from graphrag_assets.assets.remote_run import RemoteRun

_NOT_SETTINGS = ("url", "store", "collection", "as_json", "timeout", "assignments")


def trigger(
    context: typer.Context,
    url: Annotated[
        str, Option("--url", envvar="GRAPHRAG_DAGSTER_URL", metavar="URL", help="Dagster's UI.")
    ] = "http://localhost:3000",
    store: Annotated[
        str | None, Option(metavar="DIR", help="A folder on the server. Default: the server's own store.")
    ] = None,
    collection: CollectionOption = COLLECTION,
    as_json: JsonOption = False,
    timeout: Annotated[float | None, Option(min=0, help="Cancel the run after this many seconds.")] = None,
    model: Annotated[str | None, Option(help="The chat model. Default: the collection's.")] = None,
    max_tokens: MaxTokensOption = None,
    max_cost: MaxCostOption = None,
    batch: Annotated[
        bool | None, Option("--batch", help="Use the Batch API. Exits with 5, and a sensor carries on.")
    ] = None,
    recluster: ReclusterOption = None,
    refresh: Annotated[
        bool | None, Option("--refresh", help="Redo unchanged documents with the current prompts.")
    ] = None,
    allow_gaps: AllowGapsOption = None,
    allow_removals: AllowRemovalsOption = None,
    retry_failed: RetryFailedOption = None,
    assignments: SetOption = None,
) -> None:
    """Reindex a collection on a running Dagster, and follow the run to its end.

    The source, the key and all other settings are the server's. Ctrl-C cancels the run.
    Exit codes: 0 done; 1 failed; 2 wrong usage; 3 published with gaps; 4 stopped at the budget;
    5 waiting for batches; 6 held back by evaluation_thresholds.
    """
    from graphrag_assets.assets.remote_run import RemoteRun
    from graphrag_assets.assets.run_config import run_config
    from graphrag_assets.assets.webserver import Webserver
    from graphrag_assets.cli.output import print_json, say
    from graphrag_assets.store.location import refuse_url

    started = time.monotonic()
    flags = {name: value for name, value in context.params.items() if name not in _NOT_SETTINGS}
    given = parse_assignments(assignments) | {name: flag for name, flag in flags.items() if flag is not None}
    if store:
        refuse_url(store)
    server = Webserver(url)
    run_id = server.launch(collection, run_config(given, store))
    run = RemoteRun(server, run_id, lambda line: say(line, stderr=True))
    # CI cancels a job with SIGTERM.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        say(f"Following {run.url}", stderr=True)
        run.follow(timeout)
    finally:
        signal.signal(signal.SIGTERM, before)
    summary = _summarise(collection, run) | {"seconds": round(time.monotonic() - started, 1)}
    _print_summary(summary, stderr=as_json)
    if as_json:
        print_json(summary)
    raise typer.Exit(run.assets["published_index"]["exit_code"])


def _summarise(collection: str, run: "RemoteRun") -> dict[str, Any]:
    from graphrag_assets.assets.remote_run import usage_of

    index = run.assets["published_index"]
    return {
        "collection": collection,
        "snapshot": index["snapshot"],
        "published": index["published"],
        "run_id": run.id,
        "url": run.url,
        "documents": run.assets["documents"]["documents"],
        "usage": usage_of(index),
        "failures": index["failures"],
        "warnings": run.warnings,
    }


def _print_summary(summary: dict[str, Any], stderr: bool) -> None:
    from graphrag_assets.cli.output import say, usage_line, warn
    from graphrag_assets.llm.budget import Usage

    state = "Published snapshot" if summary["published"] else "Nothing changed: still snapshot"
    say(
        f"{state} {summary['snapshot']} of {summary['collection']!r}, in {summary['seconds']} s.",
        stderr,
        "bold",
    )
    say(f"  Documents  {', '.join(f'{n:,} {kind}' for kind, n in summary['documents'].items())}", stderr)
    say(f"  Used       {usage_line(Usage(**summary['usage']))}", stderr)
    for warning in summary["warnings"]:
        warn(warning)
    if summary["failures"]:
        say(f"{counted(summary['failures'], 'failure')}: see the store's `failures` view.", True, "red")
