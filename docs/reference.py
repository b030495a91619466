"""Write docs/reference.md from what the package declares: `python -m docs.reference`."""

import json
from pathlib import Path

import duckdb
from typer.main import get_command

from graphrag_assets.cli import app
from graphrag_assets.settings import Settings
from graphrag_assets.store.catalog import DOCUMENTS_VIEW, statements
from graphrag_assets.tables import TABLES, Table

PAGE = Path(__file__).with_suffix(".md")
_OPENING = """\
# Reference

<!-- Written by `python -m docs.reference`. Edit that script, or the declarations that it reads. -->
"""
_COMMANDS = """\
## Commands

`graphrag-assets COMMAND --help` explains each flag. `graphrag-assets --version` prints the version and its
store format.
"""
_EXIT_CODES = """
## Exit codes

Only a run that ends with 0 or 3 changes the published index. With `--json`, stdout holds one JSON document:
the result, or `error` and `exit_code`.

| Code | Meaning |
|---|---|
| 0 | Done |
| 1 | Failed |
| 2 | Wrong usage or settings |
| 3 | Done with gaps, listed in `failures` or the evaluation's report. `index --allow-gaps` gives 0. |
| 4 | Stopped at the budget. The next `index` resumes. |
| 5 | Waiting for [batches](models.md#batches). The next `index` resumes. |
| 6 | A [threshold](evaluation.md#thresholds-and-exit-codes) is missed |
| 130 | Interrupted by Ctrl-C or SIGTERM |
"""
_SETTINGS = """\
## Settings

[Operations](operations.md#settings) says how to give a setting, and how long it lasts.
"""
_TABLES = """
## Tables

`STORE/index.duckdb` has a view of each table. Each view and macro starts with a `collection` column and spans
all collections. Ids are unique only within a collection, so join on both. [SQL](fields.md#sql) has examples.\
"""
_MACROS = """
    SELECT function_name, parameters, comment FROM duckdb_functions()
    WHERE function_type = 'table_macro' AND NOT internal ORDER BY function_name
"""


def page() -> str:
    return "\n".join([_OPENING, *_commands(), _EXIT_CODES, *_settings(), *_tables()]) + "\n"


def _commands() -> list[str]:
    lines = [_COMMANDS, "| Command | Does | Flags |", "|---|---|---|"]
    for name, command in get_command(app).commands.items():
        spellings = [spelling for taken in command.params for spelling in taken.opts + taken.secondary_opts]
        flags = " ".join(f"`{spelling}`" for spelling in spellings if spelling.startswith("-"))
        arguments = [taken for taken in command.params if not taken.opts[0].startswith("-")]
        usage = [taken.name.upper() if taken.required else f"[{taken.name.upper()}]" for taken in arguments]
        summary = " ".join(command.help.partition("\n\n")[0].split())
        lines.append(f"| `{' '.join([name, *usage])}` | {summary} | {flags} |")
    return lines


def _settings() -> list[str]:
    lines = [_SETTINGS, "| Setting | Default | Meaning |", "|---|---|---|"]
    for name, default in Settings().model_dump(mode="json").items():
        shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
        lines.append(f"| `{name}` | {shown} | {Settings.model_fields[name].description} |")
    return lines


def _tables() -> list[str]:
    with duckdb.connect() as db:
        db.execute(";\n".join(statements([], {})))
        lines = [_TABLES]
        for table in (TABLES | {DOCUMENTS_VIEW.name: DOCUMENTS_VIEW}).values():
            lines += _section(db, table)
        lines += ["\n## Helper views\n", "| View | Rows | Columns |", "|---|---|---|"]
        views = db.execute("SELECT view_name, comment FROM duckdb_views() WHERE NOT internal ORDER BY 1")
        for name, comment in views.fetchall():
            if name not in TABLES:
                lines.append(f"| `{name}` | {comment} | {_columns(db, name)} |")
        lines += ["\n## Macros\n", "| Macro | Gives | Columns |", "|---|---|---|"]
        for name, parameters, comment in db.execute(_MACROS).fetchall():
            columns = _columns(db, f"{name}({', '.join('NULL' for _ in parameters)})")
            lines.append(f"| `{name}({', '.join(parameters)})` | {comment} | {columns} |")
    return lines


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
    lines = [f"\n### {table.name}\n", f"{table.grain}{key}\n", "| Column | Type | Meaning |", "|---|---|---|"]
    for column in table.columns:
        link = f" See [`{column.refers_to}`](#{column.refers_to})." if column.refers_to else ""
        lines.append(f"| `{column.name}` | `{types[column.name]}` | {column.meaning}{link} |")
    return lines


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
