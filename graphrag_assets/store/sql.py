"""Running one read-only query on the published tables."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import duckdb

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.store.catalog import literal, statements
from graphrag_assets.store.store import Store

_BATCH = 256
_NUMERIC = re.compile("u?(tiny|small|big|huge)int|u?integer|bignum|float|double|decimal")
_QUERY_WORD = re.compile(r"(pivot|select|from|with)\b", re.IGNORECASE)
Row = tuple[str | None, ...]


@dataclass(frozen=True)
class Result:
    """Rows are streamed, as text made by DuckDB: Python's own types cannot hold all of its values."""

    db: duckdb.DuckDBPyConnection
    relation: duckdb.DuckDBPyRelation

    @property
    def names(self) -> list[str]:
        """The columns' names. A repeated one gets a number."""
        given, names = self.relation.columns, list[str]()
        for name in given:
            unique, number = name, 0
            while unique in names or (number and unique in given):
                number += 1
                unique = f"{name}_{number}"
            names.append(unique)
        return names

    @property
    def numeric(self) -> list[bool]:
        return [bool(_NUMERIC.fullmatch(kind.id)) for kind in self.relation.types]

    def as_text(self) -> Iterator[Row]:
        return self._rows("{}::VARCHAR")

    def as_json(self) -> Iterator[Row]:
        return self._rows("to_json({})::VARCHAR")

    def _rows(self, cell: str) -> Iterator[Row]:
        cells = (cell.format(f"#{position + 1}") for position in range(len(self.relation.columns)))
        # A cursor streams; the relation's own iter_rows first holds the whole result.
        cursor = self.db.execute(self.relation.project(", ".join(cells)).sql_query())
        while batch := cursor.fetchmany(_BATCH):
            yield from batch


@contextmanager
def run_sql(store: Store, query: str, collection: str | None = None) -> Iterator[Result]:
    """The views are made in memory, so no analyst's lock on the catalog matters."""
    store.refresh_catalog()
    script = _catalog_of(store, collection) if collection else store.catalog_statements()
    with (
        TemporaryDirectory() as spill,
        duckdb.connect(config={"temp_directory": spill, "autoinstall_known_extensions": False}) as db,
    ):
        try:
            db.execute(";\n".join(script))
        except duckdb.Error as error:
            raise GraphRAGError(f"Cannot read the store at {store.root}: {error}") from None
        # The views name their files as globs.
        allowed = f"{literal(store.root)}, {literal(glob.escape(str(store.root)))}"
        db.execute(
            f"SET enable_progress_bar = false; SET allowed_directories = [{allowed}]; "
            "SET python_enable_replacements = false; SET enable_external_access = false"
        )
        try:
            _check_reads_only(db, query)
            yield Result(db, db.sql(_without_semicolons(query)))
        except duckdb.PermissionException:
            raise UsageError(
                f"`sql` reads only the store. To join other files, open {store.catalog} in a DuckDB client."
            ) from None
        except duckdb.Error as error:
            raise UsageError(str(error)) from None


def _catalog_of(store: Store, collection: str) -> list[str]:
    snapshot, usage = store.snapshot(collection), store.collection(collection).usage
    return statements([snapshot], {collection: usage} if usage.exists() else {})


def _without_semicolons(query: str) -> str:
    """The query is wrapped in another, where a closing semicolon has no place."""
    encoded = query.encode()
    for at, token in reversed(duckdb.tokenize(query)):
        if token != duckdb.token_type.comment and not encoded.startswith(b";", at):
            break
        encoded = encoded[:at]
    return encoded.decode()


def _check_reads_only(db: duckdb.DuckDBPyConnection, query: str) -> None:
    try:
        encoded = query.encode()
    except UnicodeEncodeError:
        raise UsageError("The query is not valid Unicode. Pass it as UTF-8.") from None
    kinds = [statement.type for statement in db.extract_statements(query)]
    if kinds == [duckdb.StatementType.SELECT]:
        return
    # A PIVOT is parsed as several statements, and so is a COPY of one: the first word tells them apart.
    if kinds == [duckdb.StatementType.MULTI]:
        start = next(at for at, token in duckdb.tokenize(query) if token != duckdb.token_type.comment)
        if _QUERY_WORD.match(encoded[start:].decode(errors="replace")):
            return
    raise UsageError("`sql` is read-only and runs one statement: SELECT, PIVOT, DESCRIBE, SHOW or SUMMARIZE.")
