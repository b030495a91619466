"""Running one read-only query on the published tables."""

import glob
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import duckdb

from graphrag_assets.errors import GraphRAGError, StoreDamaged, UsageError
from graphrag_assets.store.catalog import literal, statements
from graphrag_assets.store.damage import Survey
from graphrag_assets.store.files import OpenFiles
from graphrag_assets.store.store import Store

_BATCH = 256
_NUMERIC = re.compile("u?(tiny|small|big|huge)int|u?integer|bignum|float|double|decimal")
_QUERY_WORD = re.compile(r"(pivot|select|from|with)\b", re.IGNORECASE)
_IN_THE_QUERY = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
Row = tuple[str | None, ...]


@dataclass(frozen=True)
class QueryResult:
    """Rows are streamed, as text made by DuckDB: Python's own types cannot hold all of its values."""

    db: duckdb.DuckDBPyConnection
    relation: duckdb.DuckDBPyRelation
    without_damage: Callable[[], "QueryResult | None"]
    """The same query on the collections that are whole, if a thorough look finds more damage."""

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
        try:
            cursor = self.db.execute(self.relation.project(", ".join(cells)).sql_query())
            batch = cursor.fetchmany(_BATCH)
        except duckdb.Error:
            if not (again := self.without_damage()):
                raise
            yield from again._rows(cell)
            return
        while batch:
            yield from batch
            batch = cursor.fetchmany(_BATCH)


@contextmanager
def run_sql(
    store: Store, query: str, collection: str | None, warn: Callable[[str], None]
) -> Iterator[QueryResult]:
    """The views are made in memory, so no analyst's lock on the catalog matters."""
    store.require()
    with ExitStack() as stack:
        warned: set[str] = set()

        def prepare(thorough: bool) -> QueryResult:
            db, survey = _connect(store, collection, thorough, stack)
            for message in survey.warnings:
                if message not in warned:
                    warn(message)
            warned.update(survey.warnings)
            _check_reads_only(db, query)
            return QueryResult(db, db.sql(_without_semicolons(query)), without_damage)

        def new_damage() -> list[str]:
            return [text for text in store.survey(collection, thorough=True).warnings if text not in warned]

        def without_damage() -> QueryResult | None:
            return prepare(thorough=True) if new_damage() else None

        try:
            yield prepare(thorough=False)
        except duckdb.PermissionException:
            raise UsageError(
                "`sql` reads only the store. "
                f"To join other files, open {store.catalog_hint} in a DuckDB client."
            ) from None
        except duckdb.Error as error:
            if not isinstance(error, _IN_THE_QUERY) and (damage := new_damage()):
                raise StoreDamaged(f"The query failed: {error} {damage[0]}") from None
            raise UsageError(str(error)) from None


def _connect(
    store: Store, collection: str | None, thorough: bool, stack: ExitStack
) -> tuple[duckdb.DuckDBPyConnection, Survey]:
    files = stack.enter_context(OpenFiles())
    script = None
    while script is None:
        if collection:
            store.snapshot(collection)
        survey = store.survey(collection, thorough)
        if collection and not survey.snapshots and survey.damage:
            raise StoreDamaged(survey.warnings[0])
        # If a prune has erased a file since the survey, another snapshot is published by now.
        with suppress(FileNotFoundError):
            questions = store.question_usage.path()
            script = statements(
                survey.snapshots, survey.usage, survey.damage, files.keep, questions, collection
            )
    spill = stack.enter_context(TemporaryDirectory())
    db = duckdb.connect(config={"temp_directory": spill, "autoinstall_known_extensions": False})
    stack.enter_context(db)
    try:
        db.execute(";\n".join(script))
    except duckdb.Error as error:
        raise GraphRAGError(f"Cannot read the store at {store.location}: {error}") from None
    # The views name their files as globs. DuckDB follows a descriptor to its file, unless that was erased.
    allowed = f"{literal(store.root)}, {literal(glob.escape(str(store.root)))}, '/dev/fd'"
    db.execute(
        f"SET enable_progress_bar = false; SET allowed_directories = [{allowed}]; "
        "SET python_enable_replacements = false; SET enable_external_access = false"
    )
    return db, survey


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
