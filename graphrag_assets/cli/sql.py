"""The `sql` command."""

from typing import Annotated

from typer import Argument, Option

from graphrag_assets.cli.options import STORE, JsonOption, StoreOption, open_store
from graphrag_assets.errors import UsageError


def sql(
    query: Annotated[str, Argument(help="One query. `SHOW TABLES` lists the views.")],
    store: StoreOption = STORE,
    collection: Annotated[str | None, Option(metavar="NAME", help="Only this collection's rows.")] = None,
    as_json: JsonOption = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")] = False,
) -> None:
    """Run read-only SQL on the catalog."""
    from graphrag_assets.cli import rows
    from graphrag_assets.cli.output import warn
    from graphrag_assets.store.sql import run_sql

    if as_json and as_csv:
        raise UsageError("Pass --json or --csv, not both.")
    show = rows.as_json if as_json else rows.as_csv if as_csv else rows.as_table
    with run_sql(open_store(store, refresh=True), query, collection, warn) as result:
        show(result)
