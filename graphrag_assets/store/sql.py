"""Running one read-only query on the published tables."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.store.catalog import literal
from graphrag_assets.store.store import Store


@contextmanager
def run_sql(store: Store, query: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A cursor on the result. The views are made in memory, so no analyst's lock on the catalog matters."""
    store.refresh_catalog()
    with duckdb.connect() as db:
        try:
            db.execute(";\n".join(store.catalog_statements()))
        except duckdb.Error as error:
            raise GraphRAGError(f"Cannot read the store at {store.root}: {error}") from None
        try:
            parsed = db.extract_statements(query)
            if len(parsed) != 1 or parsed[0].type != duckdb.StatementType.SELECT:
                raise UsageError(
                    "`sql` is read-only and runs one statement: SELECT, DESCRIBE, SHOW or SUMMARIZE."
                )
            db.execute(
                f"SET allowed_directories = [{literal(store.root)}]; SET enable_external_access = false"
            )
            yield db.execute(query)
        except duckdb.Error as error:
            raise UsageError(str(error)) from None
