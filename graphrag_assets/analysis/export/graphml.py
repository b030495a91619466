"""The entity graph as GraphML, with each entity's community at every level."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from xml.sax.saxutils import escape

import polars as pl

from graphrag_assets.analysis.communities import partitions
from graphrag_assets.store.snapshot import Snapshot

# XML 1.0 cannot hold these, even escaped.
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ENDS = ("id", "source", "target")


def graphml(snapshot: Snapshot) -> Iterator[str]:
    """The document, line by line: igraph's own writer refuses control characters and renumbers the nodes."""
    edges = snapshot.read("relationships").select(
        "id", "type", "description", "weight", source="source_id", target="target_id"
    )
    tables = {"node": _nodes(snapshot), "edge": edges}
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for kind, table in tables.items():
        for name, dtype in table.drop(_ENDS, strict=False).schema.items():
            declared = "long" if dtype.is_integer() else "double" if dtype.is_float() else "string"
            yield f'<key id="{_key(kind, name)}" for="{kind}" attr.name="{name}" attr.type="{declared}"/>\n'
    yield '<graph edgedefault="directed">\n'
    for kind, table in tables.items():
        for row in table.iter_rows(named=True):
            yield _element(kind, row)
    yield "</graph>\n</graphml>\n"


def _nodes(snapshot: Snapshot) -> pl.DataFrame:
    nodes = snapshot.read("entities").select(
        "id",
        pl.col("title").alias("label"),
        "type",
        "description",
        pl.col("aliases").list.join("; "),
        "frequency",
        "degree",
    )
    titles = snapshot.read("community_reports", ["community_id", "title"])
    for level, members in enumerate(partitions(snapshot.read("communities"))):
        named = members.join(titles, on="community_id", how="left").rename(
            {"entity_id": "id", "community_id": f"community_{level}", "title": f"community_{level}_title"}
        )
        nodes = nodes.join(named, on="id", how="left", maintain_order="left")
    return nodes


def _key(kind: str, name: str) -> str:
    """Gephi knows a label and a weight by their keys."""
    return name if name in ("label", "weight") else f"{kind}_{name}"


def _element(kind: str, row: Mapping[str, Any]) -> str:
    ends = " ".join(f'{name}="{row[name]}"' for name in _ENDS if name in row)
    data = "".join(
        f'<data key="{_key(kind, name)}">{_text(value)}</data>'
        for name, value in row.items()
        if name not in _ENDS and value is not None
    )
    return f"<{kind} {ends}>{data}</{kind}>\n"


def _text(value: object) -> str:
    return escape(_ILLEGAL.sub("\ufffd", str(value)), {"\r": "&#13;"})
