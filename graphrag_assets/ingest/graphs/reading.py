"""A graph's files to one frame of facts, with an account of the rows that were left out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.errors import GraphRAGError, fix, joined
from graphrag_assets.ingest.graphs.facts import (
    Edge,
    Fact,
    Item,
    Node,
    Origin,
    named_facts,
    node_names,
    refuse_unnamed_ends,
)
from graphrag_assets.ingest.graphs.graphml import read_graphml
from graphrag_assets.ingest.graphs.microsoft import read_microsoft
from graphrag_assets.ingest.graphs.records import read_delimited, read_json, read_parquet
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.listing import graph_files, microsoft_tables
from graphrag_assets.ingest.parsing import storable_text
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.settings import Settings

_READERS = {
    **dict.fromkeys((".csv", ".tsv"), read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    **dict.fromkeys((".graphml", ".xml"), read_graphml),
    ".parquet": read_parquet,
}
_FACTS = pl.Schema(
    {name: pl.Float64() if name == "weight" else pl.String() for name in Fact._fields[:-2]}
    | dict.fromkeys(("origin", "start", "end"), pl.Int64())
)
_ROWS_AT_ONCE = 20_000


@dataclass
class Graph:
    path: str
    """The `path` of the documents that are made from it."""
    facts: pl.DataFrame = field(default_factory=_FACTS.to_frame)
    """The fields of `Fact`. `origin` is a position in `origins`, and `start` and `end` are the span."""
    origins: list[Origin] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    """By id, the nodes whose id is not their name."""
    distinct: set[str] = field(default_factory=set)
    """The names that an id marks as distinct things."""
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_graph(location: Path, settings: Settings, merge_nodes: bool = False) -> Graph:
    """Raises if nothing can be read, since to publish without the graph would remove it.

    With `merge_nodes`, nodes are merged by name whatever their ids, as earlier releases did.
    """
    tables = microsoft_tables(location)
    files = {path: InputFile(storable_text(path.name), path, settings) for path in graph_files(location)}
    if tables:
        # The same whether the user names the folder or one of its tables.
        graph = Graph(storable_text(tables["entities"].parent.name))
        items = read_microsoft({name: files[path] for name, path in tables.items()})
    else:
        graph = Graph(files[location].path)
        items = _READERS[location.suffix.lower()](files[location])
    try:
        _collect(_guarded(items), graph, next(iter(files.values())), merge_nodes)
        if graph.facts.is_empty():
            first = joined("", (f" Line {problem.line}: " + problem.reason for problem in graph.problems[:1]))
            raise Unreadable("It holds no facts." + first)
        refuse_unnamed_ends(graph.facts)
    except Unreadable as error:
        raise GraphRAGError(f"Cannot import the graph {location}. " + str(error)) from None
    graph.warnings = [f"{file.path}: " + warning for file in files.values() for warning in file.warnings]
    return graph


def _guarded(items: Iterator[Item]) -> Iterator[Item]:
    try:
        yield from items
    except Unreadable:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise Unreadable(f"The file cannot be read: {error.strerror}.") from None
    except Exception as error:  # Parsers meet a damaged file with errors of every type.
        detail = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise Unreadable(f"The file is damaged, or is not what its extension says ({detail}).") from None


def _collect(items: Iterator[Item], graph: Graph, file: InputFile, merge_nodes: bool) -> None:
    numbers: dict[tuple[str, str, str], int] = {}

    def number(origin: Origin) -> int:
        """A passage that many rows repeat is held once."""
        key = origin.document_id, origin.title, origin.text
        if key not in numbers:
            numbers[key] = len(graph.origins)
            graph.origins.append(origin)
        return numbers[key]

    nodes: list[Node] = []
    edges: list[Edge] = []

    def frame(found: Iterable[Item]) -> pl.DataFrame:
        frames: list[pl.DataFrame] = []
        waiting: list[tuple[Any, ...]] = []
        for item in found:
            if isinstance(item, Fact):
                waiting.append(
                    (*item[:-2], item.origin and number(item.origin), *(item.span or (None, None)))
                )
                if len(waiting) == _ROWS_AT_ONCE:
                    frames.append(pl.DataFrame(waiting, _FACTS, orient="row"))
                    waiting = []
            elif isinstance(item, Node):
                nodes.append(item)
            elif isinstance(item, Edge):
                edges.append(item)
            elif isinstance(item, Origin):
                number(item)
            else:
                graph.problems.append(
                    Problem(item.path, item.line, item.document_id, storable_text(item.reason))
                )
        return pl.concat([*frames, pl.DataFrame(waiting, _FACTS, orient="row")])

    facts = frame(items)
    ends = pl.concat(facts.drop_nulls("target").select("name", "target").get_columns())
    # Where the triples use only names, an id is no more than the number of its row.
    uses_ids = ends.is_empty() or ends.is_in([node.id for node in nodes]).any()
    names = node_names(nodes, apart=uses_ids and not merge_nodes)
    if uses_ids:
        graph.names = {node_id: name for node_id, name in names.items() if node_id != name}
        graph.distinct = set() if merge_nodes else set(graph.names.values())
        name, target = pl.col("name"), pl.col("target")
        source = pl.when(target.is_null()).then(name).otherwise(name.replace(graph.names))
        facts = facts.with_columns(name=source, target=target.replace(graph.names))
    if merge_nodes and (shared := sorted(set(names.values()) - set(node_names(nodes, apart=True).values()))):
        file.warn(
            f"nodes that share a name, such as {shared[0]!r}, stay one entity, as an earlier release read "
            f"them. "
            + fix("An edit of the file or {refresh=True} parts them, and pays for what that changes.")
        )
    graph.facts = pl.concat([facts, frame(named_facts(nodes, edges, names, file))])
