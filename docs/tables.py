"""Write docs/tables.md from the tables' declarations and the catalog's comments: `python -m docs.tables`."""

from pathlib import Path

import duckdb

from graphrag_assets.store.catalog import DOCUMENTS_VIEW, statements
from graphrag_assets.tables import TABLES, Table

PAGE = Path(__file__).with_suffix(".md")
_OPENING = """\
# Tables

<!-- Written by `python -m docs.tables`. Edit graphrag_assets/tables.py or store/macros.sql instead. -->

`STORE/index.duckdb` has a view of each table, and the helpers below. Each starts with a `collection` column
and spans all collections. Ids are unique only within a collection, so join on both. [SQL](sql.md) has
example queries.
"""
_MACROS = """
    SELECT function_name, parameters, comment FROM duckdb_functions()
    WHERE function_type = 'table_macro' AND NOT internal ORDER BY function_name
"""


def page() -> str:
    with duckdb.connect() as db:
        db.execute(";\n".join(statements([], {})))
        views = db.execute("SELECT view_name, comment FROM duckdb_views() WHERE NOT internal ORDER BY 1")
        lines = [_OPENING, "## Helper views\n", "| View | Rows | Columns |", "|---|---|---|"]
        for name, comment in views.fetchall():
            if name not in TABLES:
                lines.append(f"| `{name}` | {comment} | {_columns(db, name)} |")
        lines += ["\n## Macros\n", "| Macro | Gives | Columns |", "|---|---|---|"]
        for name, parameters, comment in db.execute(_MACROS).fetchall():
            columns = _columns(db, f"{name}({', '.join('NULL' for _ in parameters)})")
            lines.append(f"| `{name}({', '.join(parameters)})` | {comment} | {columns} |")
        for table in (TABLES | {DOCUMENTS_VIEW.name: DOCUMENTS_VIEW}).values():
            lines += _section(db, table)
    return "\n".join(lines) + "\n"


def _types(db: duckdb.DuckDBPyConnection, source: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in db.execute(f"DESCRIBE FROM {source}").fetchall()[1:]}


def _columns(db: duckdb.DuckDBPyConnection, source: str) -> str:
    names = list(_types(db, source))
    for table in TABLES.values():
        if names == table.schema.names():
            return f"As [`{table.name}`](#{table.name})"
    return ", ".join(f"`{name}`" for name in names)


def _section(db: duckdb.DuckDBPyConnection, table: Table) -> list[str]:
    types = _types(db, table.name)
    key = f" Key: {', '.join(f'`{name}`' for name in table.key)}." if table.key else ""
    lines = [f"\n## {table.name}\n", f"{table.grain}{key}\n", "| Column | Type | Meaning |", "|---|---|---|"]
    for column in table.columns:
        link = f" See [`{column.refers_to}`](#{column.refers_to})." if column.refers_to else ""
        lines.append(f"| `{column.name}` | `{types[column.name]}` | {column.meaning}{link} |")
    return lines


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
