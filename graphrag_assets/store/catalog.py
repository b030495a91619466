"""The DuckDB catalog: commented views over the published Parquet files, and the helper macros."""

import errno
import glob
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import polars as pl

from graphrag_assets.store.files import UNREADABLE, file_digest
from graphrag_assets.store.question_usage import QUESTION_USAGE
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.tables import (
    COMMUNITY_REPORTS,
    DOCUMENTS,
    EVIDENCE,
    FIELD_VALUES,
    FINDINGS,
    TABLES,
    TEXT,
    USAGE,
    Column,
    Table,
)

_MACROS = Path(__file__).with_name("macros.sql")
_SQL_TYPES = {
    pl.String: "VARCHAR",
    pl.Int64: "BIGINT",
    pl.Float64: "DOUBLE",
    pl.Float32: "FLOAT",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
}
# By a field's type. A year or a month stands as its first day.
_TYPED_VALUES = {
    "text": "v.value",
    "number": "TRY_CAST(v.value AS DOUBLE)",
    "boolean": "TRY_CAST(v.value AS BOOLEAN)",
    "date": "TRY_CAST(substr(v.value || '-01-01', 1, 10) AS DATE)",
}
DOCUMENTS_VIEW = replace(
    DOCUMENTS,
    columns=[
        *DOCUMENTS.columns,
        Column("date", TEXT, "The date of its opening passage: an ISO 8601 year, month or day."),
        Column("later_version_id", TEXT, "Its next version, if the collection holds one."),
    ],
)
"""The last two come from later stages, so that a new version changes no input of a paid stage."""
_DOCUMENT_FIELDS = (
    "One row per document of a collection with fields, and a column for each. Null if not found."
)


class _Files(NamedTuple):
    paths: Sequence[Path]
    is_uniform: bool = False


def statements(
    snapshots: Sequence[Snapshot],
    usage: Mapping[str, Path],
    damage: Mapping[str, Sequence[str]] | None = None,
    locate: Callable[[Path], Path] = lambda path: path,
    questions: Path | None = None,
    only: str | None = None,
) -> list[str]:
    """The SQL that makes the catalog. `locate` gives the path by which DuckDB is to read a file."""
    made, sources = [], {}
    for table in TABLES.values():
        if table is USAGE:
            files = {name: _Files([locate(path)]) for name, path in usage.items()}
        else:
            stored = {snapshot.collection: snapshot.stored(table.name) for snapshot in snapshots}
            files = {
                name: _Files([*map(locate, one.paths())], one.is_uniform) for name, one in stored.items()
            }
        sources[table.name] = _select(table, files)
        made += [] if table is DOCUMENTS else _view(table, sources[table.name])
    made += _view(DOCUMENTS_VIEW, _documents(sources))
    made += _view(QUESTION_USAGE, _question_usage(questions and locate(questions), only))
    made += _document_fields(snapshots, sources[FIELD_VALUES.name])
    return [*made, _macros(sources), *_damage_view(damage or {})]


def write_catalog(path: Path, script: Sequence[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name("draft.duckdb")
    for leftover in path.parent.glob("draft.duckdb*"):
        leftover.unlink()
    try:
        # Hundreds of small statements, none of which reads a row: threads and the optimizer only slow them.
        with duckdb.connect(config={"threads": 1}) as db:
            db.execute("PRAGMA disable_optimizer")
            # The old storage version lets older clients open the file.
            db.execute(f"ATTACH {literal(draft)} AS catalog (STORAGE_VERSION 'v1.0.0'); USE catalog; BEGIN")
            db.execute(";\n".join(script))
            db.execute("COMMIT; CHECKPOINT catalog")
    except duckdb.Error as error:
        for leftover in path.parent.glob("draft.duckdb*"):
            leftover.unlink()
        # DuckDB gives no error number.
        cause = str(error).splitlines()[0]
        full = os.strerror(errno.ENOSPC) in cause
        raise OSError(errno.ENOSPC if full else errno.EIO, f"Cannot write the catalog: {cause}") from None
    path.with_suffix(".sha256").write_text(file_digest(draft))
    draft.replace(path)


def retire_catalog(path: Path, aside: Path) -> None:
    """Remove it, unless an analyst has made tables in it. Then it is moved, with its log."""
    digest, log = path.with_suffix(".sha256"), path.with_name(f"{path.name}.wal")
    if is_edited(path):
        aside.mkdir(exist_ok=True)
        name = f"index_{uuid.uuid4().hex[:8]}.duckdb"
        path.rename(aside / name)
        if log.exists():
            log.rename(aside / f"{name}.wal")
    for file in (path, digest):
        file.unlink(missing_ok=True)


def is_edited(path: Path) -> bool:
    digest, log = path.with_suffix(".sha256"), path.with_name(f"{path.name}.wal")
    return log.exists() or (digest.exists() and digest.read_text() != file_digest(path))


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _macros(sources: Mapping[str, str]) -> str:
    """Write out `$view` and `$macro(argument)` in full.

    DuckDB looks up the names in a macro in the caller's database. So in an attached catalog they would be
    missing, or would mean the caller's own tables.
    """
    script = _MACROS.read_text("utf-8")
    macros = {name: rest for name, *rest in re.findall(r"MACRO (\w+)\((\w+)\) AS TABLE(.*?);", script, re.S)}

    def call(match: re.Match[str]) -> str:
        parameter, body = macros[match[1]]
        return f"({body.replace(parameter, match[2])})"

    script = re.sub(r"\$(\w+)\((\w+)\)", call, script)
    return re.sub(r"\$(\w+)", lambda match: f"({sources[match[1]]})", script)


def _documents(sources: Mapping[str, str]) -> str:
    opening = "first(date ORDER BY start_char) AS date"
    dates = f"SELECT collection, document_id, {opening} FROM ({sources['text_units']})"
    return (
        f"SELECT d.*, u.date, v.later_version_id FROM ({sources['documents']}) d "
        f"LEFT JOIN ({dates} GROUP BY 1, 2) u ON u.collection = d.collection AND u.document_id = d.id "
        f"LEFT JOIN ({sources['versions']}) v ON v.collection = d.collection AND v.document_id = d.id"
    )


def _document_fields(snapshots: Sequence[Snapshot], field_values: str) -> list[str]:
    """Collections that give one name different types share a column of text, and of lists if one has many."""
    namesakes: dict[str, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
    for snapshot in snapshots:
        for name, field in snapshot.manifest.settings.get("fields", {}).items():
            namesakes[name.lower()].append((name, field))
    columns, comments = ["v.collection", "v.document_id"], []
    for declared in namesakes.values():
        names, fields = zip(*declared, strict=True)
        kind, *others = {field["type"] for field in fields}
        value, column = _TYPED_VALUES["text" if others else kind], '"' + names[0].replace('"', '""') + '"'
        is_many = any(field["many"] for field in fields)
        gathered = f"list({value} ORDER BY v.start_char, v.value)" if is_many else f"min({value})"
        found = f"v.status = 'found' AND v.field IN ({', '.join(map(literal, names))})"
        columns.append(f"{gathered} FILTER (WHERE {found}) AS {column}")
        comments.append(f"COMMENT ON COLUMN document_fields.{column} IS {literal(fields[0]['description'])}")
    return [
        f"CREATE VIEW document_fields AS SELECT {', '.join(columns)} FROM ({field_values}) v GROUP BY 1, 2",
        f"COMMENT ON VIEW document_fields IS {literal(_DOCUMENT_FIELDS)}",
        *comments,
    ]


def _damage_view(damage: Mapping[str, Sequence[str]]) -> list[str]:
    """Only while there is damage. It tells a DuckDB client what the other views lack."""
    rows = [f"({literal(name)}, {literal(text)})" for name, texts in damage.items() for text in texts]
    view = f"CREATE VIEW damaged_collections AS FROM (VALUES {', '.join(rows)}) t(collection, problem)"
    return [view] if rows else []


def _select(table: Table, files: Mapping[str, _Files]) -> str:
    selects = [
        f"SELECT {literal(collection)} AS collection, {_columns(table, own.paths)} FROM {_scan(own)}"
        for collection, own in files.items()
        if own.paths
    ]
    blanks = ", ".join(f'NULL::{_sql_type(column.dtype)} AS "{column.name}"' for column in table.columns)
    # First, and by name: it gives the order of the columns, and those that an older store lacks.
    return " UNION ALL BY NAME ".join([f"SELECT NULL::VARCHAR AS collection, {blanks} WHERE false", *selects])


def _columns(table: Table, parts: Sequence[Path]) -> str:
    """An earlier release's findings get their missing field here, since DuckDB 1.0 cannot add it."""
    # DuckDB reports a damaged part, when it reads it.
    with suppress(*UNREADABLE):
        if table is COMMUNITY_REPORTS and all(_findings_in(part) != FINDINGS for part in parts):
            finding = f"struct_insert(told, evidence := NULL::{_sql_type(EVIDENCE)})"
            return f"* REPLACE ([{finding} FOR told IN findings] AS findings)"
    return "*"


def _findings_in(part: Path) -> pl.DataType:
    return pl.scan_parquet(part, glob=False, hive_partitioning=False).collect_schema()["findings"]


def _question_usage(path: Path | None, only: str | None) -> str:
    """Its one file spans the collections."""
    empty = _select(QUESTION_USAGE, {})
    where = f" WHERE collection = {literal(only)}" if only else ""
    return f"{empty} UNION ALL BY NAME SELECT * FROM {_scan(_Files([path]))}{where}" if path else empty


def _scan(files: _Files) -> str:
    listed = ", ".join(literal(glob.escape(str(path))) for path in files.paths)
    # To unite them by name, DuckDB opens every file for each view and each query.
    return f"read_parquet([{listed}], hive_partitioning = false, union_by_name = {not files.is_uniform})"


def _view(table: Table, body: str) -> list[str]:
    meanings = {"collection": "The collection."} | {column.name: column.meaning for column in table.columns}
    return [
        f"CREATE VIEW {table.name} AS {body}",
        f"COMMENT ON VIEW {table.name} IS {literal(table.grain)}",
        *(f'COMMENT ON COLUMN {table.name}."{name}" IS {literal(text)}' for name, text in meanings.items()),
    ]


def _sql_type(dtype: object) -> str:
    if isinstance(dtype, pl.List):
        return f"{_sql_type(dtype.inner)}[]"
    if isinstance(dtype, pl.Struct):
        return f"STRUCT({', '.join(f'{field.name} {_sql_type(field.dtype)}' for field in dtype.fields)})"
    return next(name for kind, name in _SQL_TYPES.items() if dtype == kind)
