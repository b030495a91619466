"""The commands that take data out of an index: `explore`, `export` and `sql`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphrag_assets.cli.options import (
    COLLECTION,
    STORE,
    CollectionOption,
    JsonOption,
    StoreOption,
    open_store,
)
from graphrag_assets.errors import UsageError
from graphrag_assets.nlp.plurals import counted


class Format(StrEnum):
    GRAPHML = "graphml"
    NEO4J = "neo4j"
    GRAPHRAG = "graphrag"


def explore(
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")] = Path("explorer.html"),
    store: StoreOption = STORE,
    collection: CollectionOption = COLLECTION,
    as_json: JsonOption = False,
    max_entities: Annotated[
        int | None,
        Option(
            min=1, max=10**7, metavar="N", help="Keep only the N best connected. Default: what fits in 25 MB."
        ),
    ] = None,
) -> None:
    """Write one offline HTML page for exploring the graph."""
    from graphrag_assets.analysis.destination import write_file
    from graphrag_assets.analysis.explorer.page import explorer_page
    from graphrag_assets.cli.output import say
    from graphrag_assets.settings import full_path

    opened = open_store(store)
    snapshot = opened.snapshot(collection)
    page, held = explorer_page(snapshot, max_entities)
    file = write_file(full_path(out), opened, [page])
    total = snapshot.manifest.outputs["entities"].rows
    _tell(file, [file], {"snapshot": snapshot.id, "entities": held, "total_entities": total}, as_json)
    if held < total:
        say(f"It holds the {held:,} best-connected of {total:,} entities; --max-entities sets that.", as_json)


def export(
    format: Annotated[
        Format, Argument(help="graphml, for Gephi; neo4j, CSV and Cypher; graphrag, Microsoft's tables.")
    ],
    out: Annotated[Path, Option(metavar="PATH", help="A file for graphml, a folder for the others.")],
    store: StoreOption = STORE,
    collection: CollectionOption = COLLECTION,
    as_json: JsonOption = False,
) -> None:
    """Write the index in another tool's format."""
    from graphrag_assets.analysis.destination import write_file, write_folder
    from graphrag_assets.analysis.export.graphml import graphml
    from graphrag_assets.analysis.export.microsoft import write_graphrag
    from graphrag_assets.analysis.export.neo4j import write_neo4j
    from graphrag_assets.settings import full_path

    opened, out = open_store(store), full_path(out)
    snapshot = opened.snapshot(collection)
    if format is Format.GRAPHML:
        files = [write_file(out, opened, graphml(snapshot))]
    else:
        write = write_neo4j if format is Format.NEO4J else write_graphrag
        files = write_folder(out, opened, lambda folder: write(snapshot, folder))
    _tell(out.resolve(), files, {"snapshot": snapshot.id, "format": format}, as_json)


def _tell(out: Path, files: list[Path], details: dict[str, object], as_json: bool) -> None:
    from graphrag_assets.cli.output import print_json, say

    size = sum(file.stat().st_size for file in files)
    what = out if files == [out] else f"{counted(len(files), 'file')} in {out}"
    say(f"Wrote {what} ({size / 1e6:,.1f} MB).", stderr=as_json)
    if as_json:
        print_json({"out": out, "files": files, "bytes": size, **details})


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
