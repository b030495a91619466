"""Which files hold the graph. None is opened, so a sensor can poll this."""

from pathlib import Path

from graphrag_assets.errors import UsageError

FORMATS = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".json", ".graphml", ".xml")
_READ = ("entities", "relationships", "text_units", "documents")
_UNREAD = ("communities", "community_reports", "covariates")


def graph_files(graph: Path) -> list[Path]:
    try:
        if tables := microsoft_tables(graph):
            return list(tables.values())
        if graph.is_dir():
            raise UsageError(
                f"The graph {graph} is a folder without Microsoft GraphRAG's entities.parquet and "
                "relationships.parquet. Name its output folder, or one file of triples."
            )
        if not graph.exists():
            raise UsageError(f"The graph {graph} does not exist.")
    except OSError as error:
        raise UsageError(f"Cannot read the graph {graph}: {error.strerror}.") from None
    if graph.suffix.lower() not in FORMATS or not graph.is_file():
        raise UsageError(f"The graph {graph} is not a file of these types: {' '.join(FORMATS)}.")
    return [graph]


def microsoft_tables(graph: Path) -> dict[str, Path]:
    """By table, if the path is Microsoft GraphRAG's project folder, its output folder or a table there."""
    is_folder = graph.is_dir()
    for folder in (graph, graph / "output") if is_folder else (graph.parent,):
        # Before version 2, the names had a prefix.
        for prefix in ("", "create_final_"):
            paths = {name: folder / f"{prefix}{name}.parquet" for name in (*_READ, *_UNREAD)}
            if is_folder or graph in paths.values():
                found = {name: path for name, path in paths.items() if path.is_file()}
                if found.keys() >= {"entities", "relationships"} and (is_folder or graph.exists()):
                    return found
    return {}
