"""From the ids of a graph's nodes to names. Every later stage knows an entity by its name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from graphrag_assets.ingest.graphs.facts import MADE_UP_ID, Edge, Fact, Node
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.nlp.normalise import name_key


def node_names(nodes: Sequence[Node], apart: bool) -> dict[str, str]:
    """By id. To keep namesakes `apart`, each gets a qualifier: "Mercury (planet)", "John Smith (n7)"."""
    first = {node.id: node.fact for node in reversed(nodes)}
    names = {node_id: fact.name for node_id, fact in first.items()}
    if not apart:
        return names
    namesakes: dict[str, list[str]] = defaultdict(list)
    # An id that is the name is only a spelling.
    for node_id in sorted(node_id for node_id, name in names.items() if node_id != name):
        namesakes[name_key(names[node_id])].append(node_id)
    spelt = {name_key(name) for node_id, name in names.items() if node_id == name}
    taken = {*namesakes, *spelt}
    for key, ids in namesakes.items():
        if len(ids) == 1 and key not in spelt:
            continue
        types = {name_key(first[node_id].type) for node_id in ids} - {""}
        for node_id in ids:
            qualifier = first[node_id].type.lower() if len(types) == len(ids) > 1 else node_id
            name, number = f"{names[node_id]} ({qualifier})", 1
            while name_key(name) in taken:
                number += 1
                name = f"{names[node_id]} ({qualifier}, {number})"
            taken.add(name_key(name))
            names[node_id] = name
    return names


def named_facts(
    nodes: Sequence[Node], edges: Sequence[Edge], names: dict[str, str], file: InputFile
) -> Iterator[Fact | Problem]:
    first: dict[str, str] = {}
    for node in nodes:
        if first.setdefault(node.id, node.fact.name) == node.fact.name:
            yield node.fact._replace(name=names[node.id])
        else:
            yield file.problem(node.line, f"The node id {node.id[:80]!r} is repeated.")
    for fact, line in edges:
        ends = {"source": fact.name, "target": fact.target or ""}
        if lost := next((end for end, node_id in ends.items() if node_id not in names), None):
            yield file.problem(line, f"The edge's {lost}, {ends[lost][:80]!r}, is not the id of a node.")
        else:
            yield fact._replace(name=names[ends["source"]], target=names[ends["target"]])


def refuse_unnamed_ends(facts: pl.DataFrame) -> None:
    """A table of edges whose nodes are in another file would be published as "0 founded 1"."""
    pairs, listed = facts.drop_nulls("target"), facts.filter(pl.col("target").is_null())["name"]
    ends = pl.concat([pairs["name"], pairs["target"]])
    is_id = ends.str.contains(f"^(?:{MADE_UP_ID.pattern})$") & ~ends.is_in(listed.implode())
    if ends.len() and is_id.all():
        raise Unreadable(
            f"Its relationships join ids, such as {ends[0]!r}, and nothing in it names them. Export the "
            "nodes in the same file, or write names in place of the ids. If these are the names, call "
            "their columns source_name and target_name."
        )
