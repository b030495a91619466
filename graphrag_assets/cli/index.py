"""The commands that build: `index` runs here, and `trigger` on a Dagster server."""

import signal
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from graphrag_assets.cli.options import (
    COLLECTION,
    STORE,
    AllowGapsOption,
    AllowRemovalsOption,
    CollectionOption,
    JsonOption,
    MaxCostOption,
    MaxTokensOption,
    ReclusterOption,
    RetryFailedOption,
    SetOption,
    StoreOption,
    parse_assignments,
)
from graphrag_assets.cli.status import print_batches
from graphrag_assets.errors import EXIT_WITH_GAPS, GraphRAGError, UsageError
from graphrag_assets.nlp.plurals import counted

if TYPE_CHECKING:
    from graphrag_assets.assets.webserver import RemoteRun

_NOT_SETTINGS = ("store", "collection", "as_json", "dry_run", "no_model", "assignments")
_NOT_RUN_CONFIG = ("url", "store", "collection", "as_json", "timeout", "assignments")


def index(
    context: typer.Context,
    source: Annotated[
        str | None, typer.Argument(help="A file or folder. Default: the declared one, else the last one.")
    ] = None,
    graph: Annotated[
        str | None,
        Option(metavar="FILE", help="A graph to import: triples, GraphML or Microsoft GraphRAG's tables."),
    ] = None,
    store: StoreOption = STORE,
    collection: CollectionOption = COLLECTION,
    as_json: JsonOption = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would change and cost; call no model.")
    ] = False,
    model: Annotated[str | None, Option(help="The chat model. Without one, the local method.")] = None,
    no_model: Annotated[bool, Option("--no-model", help="Go back to the local method.")] = False,
    embedding_model: Annotated[str | None, Option(help="The endpoint's embedder. Default: local.")] = None,
    claims: Annotated[bool | None, Option("--claims/--no-claims", help="Extract claims.")] = None,
    entity_types: Annotated[str | None, Option(help="Types to extract, with commas, or `auto`.")] = None,
    requests_per_minute: Annotated[float | None, Option(help="Each model's request quota.")] = None,
    tokens_per_minute: Annotated[float | None, Option(help="Each model's token quota.")] = None,
    concurrency: Annotated[int | None, Option(help="Maximum calls in flight. Default: adapts.")] = None,
    max_tokens: MaxTokensOption = None,
    max_cost: MaxCostOption = None,
    batch: Annotated[
        bool | None,
        Option(
            "--batch/--no-batch",
            help="Use the Batch API: half the price, and hours or days. --no-batch cancels.",
        ),
    ] = None,
    wait: Annotated[
        bool | None, Option("--wait/--no-wait", help="Wait for batches, or submit them and exit with 5.")
    ] = None,
    ray_address: Annotated[str | None, Option(help="A Ray cluster's host:port. Default: embedded.")] = None,
    include: Annotated[list[str] | None, Option(metavar="GLOB", help="Read only these files.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="GLOB", help="Skip these files.")] = None,
    encoding: Annotated[str | None, Option(help="The encoding of text files. Default: detected.")] = None,
    text_column: Annotated[str | None, Option(help="A table's text column.")] = None,
    title_column: Annotated[str | None, Option(help="A table's title column.")] = None,
    id_column: Annotated[str | None, Option(help="A table's id column.")] = None,
    date_column: Annotated[str | None, Option(help="The column or key that dates a document.")] = None,
    refresh: Annotated[
        bool | None,
        Option("--refresh", help="Redo unchanged documents with the current prompts and endpoint."),
    ] = None,
    recluster: ReclusterOption = None,
    allow_gaps: AllowGapsOption = None,
    allow_removals: AllowRemovalsOption = None,
    retry_failed: RetryFailedOption = None,
    assignments: SetOption = None,
) -> None:
    """Make a collection match a file or folder: adds, edits and removals.

    Exit codes: 0 done; 1 failed; 2 wrong usage; 3 published with gaps; 4 stopped at the budget;
    5 waiting for batches; 6 held back by evaluation_thresholds.
    """
    flags = {name: value for name, value in context.params.items() if name not in _NOT_SETTINGS}
    given = parse_assignments(assignments) | {k: v for k, v in flags.items() if v not in (None, (), [])}
    if no_model and model:
        raise UsageError("Pass either --model or --no-model.")
    if source == "":
        raise UsageError("The source is an empty string. Name a file or folder.")
    local = {"model": "", "embedding_model": "", "fields_model": ""} if no_model else {}
    (_estimate if dry_run else _build)(store, collection, local | given, as_json)


def _build(store: str, collection: str, given: dict[str, Any], as_json: bool) -> None:
    started = time.monotonic()
    from graphrag_assets.assets.indexer import run_index
    from graphrag_assets.cli.output import print_json, progress_display, say, usage_line
    from graphrag_assets.cli.summary import print_summary
    from graphrag_assets.llm.budget import Usage

    try:
        summary, build, snapshot = run_index(
            store, collection, given, progress_display(), started, lambda line: say(line, stderr=True)
        )
    except (GraphRAGError, KeyboardInterrupt) as error:
        if (usage := Usage(**getattr(error, "details", {}).get("usage", {}))).calls:
            say(f"This run used {usage_line(usage)}. Its replies are kept for the next.", stderr=True)
        print_batches(getattr(error, "details", {}).get("batches", []), stderr=as_json)
        raise
    print_summary(summary, build, snapshot, stderr=as_json)
    if as_json:
        print_json(summary)
    if summary["failures"] and not build.settings.allow_gaps:
        raise typer.Exit(EXIT_WITH_GAPS)


def _estimate(store: str, collection: str, given: dict[str, Any], as_json: bool) -> None:
    from graphrag_assets.cli.summary import print_forecast
    from graphrag_assets.indexing.estimates.forecast import dry_run
    from graphrag_assets.indexing.startup import open_build
    from graphrag_assets.store.store import Store

    with open_build(Store(store), collection, given, dry=True) as build:
        print_forecast(dry_run(build), build, as_json)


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
    from graphrag_assets.assets.run_config import run_config
    from graphrag_assets.assets.webserver import RemoteRun, Webserver
    from graphrag_assets.cli.output import print_json, say
    from graphrag_assets.store.location import refuse_url

    started = time.monotonic()
    flags = {name: value for name, value in context.params.items() if name not in _NOT_RUN_CONFIG}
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
    summary = _summary_of_run(collection, run) | {"seconds": round(time.monotonic() - started, 1)}
    _print_run(summary, stderr=as_json)
    if as_json:
        print_json(summary)
    raise typer.Exit(run.assets["published_index"]["exit_code"])


def _summary_of_run(collection: str, run: "RemoteRun") -> dict[str, Any]:
    from graphrag_assets.assets.webserver import usage_of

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


def _print_run(summary: dict[str, Any], stderr: bool) -> None:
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
