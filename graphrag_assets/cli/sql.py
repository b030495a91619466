"""The `sql` command."""

from typing import Annotated

import typer

from graphrag_assets.cli.options import STORE, JsonOption, StoreOption


def sql(
    query: Annotated[str, typer.Argument()], store: StoreOption = STORE, as_json: JsonOption = False
) -> None:
    """Run read-only SQL on the catalog."""
    from graphrag_assets.cli.output import print_json, print_table
    from graphrag_assets.store.sql import run_sql
    from graphrag_assets.store.store import Store

    with run_sql(Store(store), query) as cursor:
        names, rows = [column[0] for column in cursor.description], cursor.fetchall()
    if as_json:
        print_json([dict(zip(names, row, strict=True)) for row in rows])
    else:
        print_table(names, rows)
