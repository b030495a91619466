"""CSV files and a Cypher script that loads them into Neo4j. The script holds none of the user's text."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from graphrag_assets.analysis.communities import memberships
from graphrag_assets.analysis.export import FORMULA
from graphrag_assets.store.snapshot import Snapshot

_DOCUMENT, _CHUNK, _ENTITY, _COMMUNITY = "__Document__", "__Chunk__", "__Entity__", "__Community__"
_EMBEDDED = {"text_unit": _CHUNK, "entity": _ENTITY, "report": _COMMUNITY}
_MAX_DIMENSIONS = 4096
_GUARD = "&#_"
"""Goes before text that a spreadsheet would run. The script could not tell the usual `'` from the user's."""
_HEADER = """\
// Copy the CSV files into Neo4j's import folder, then run: cypher-shell -f load.cypher
// For Neo4j 5.26 or later. Load one collection into an empty database."""


@dataclass(frozen=True)
class _Load:
    """A CSV file, and the clause that finds or makes `x`, which takes the other columns as properties."""

    name: str
    rows: pl.LazyFrame
    clause: str

    @property
    def statement(self) -> str:
        schema = self.rows.collect_schema()
        values = [
            f"x.{name} = {_decoded(f'row.{name}', dtype)}"
            for name, dtype in schema.items()
            if name not in ("id", "start", "end")
        ]
        body = self.clause + ("\n  SET " + ",\n      ".join(values) if values else "")
        return (
            f"LOAD CSV WITH HEADERS FROM 'file:///{self.name}.csv' AS row\n"
            f"CALL (row) {{\n  {body}\n}} IN TRANSACTIONS OF 1000 ROWS;"
        )

    def write(self, folder: Path) -> None:
        columns = (_encoded(pl.col(name), dtype) for name, dtype in self.rows.collect_schema().items())
        self.rows.select(columns).sink_csv(folder / f"{self.name}.csv", quote_style="non_numeric")


def write_neo4j(snapshot: Snapshot, folder: Path) -> None:
    vectors = pl.scan_parquet(snapshot.files("embeddings"), glob=False, hive_partitioning=False)
    loads = _graph(snapshot) + [
        _Load(
            f"{_word(label)}_embeddings",
            vectors.filter(kind=kind).select("id", embedding="vector"),
            f"MATCH (x:{label} {{id: {_decoded('row.id')}}})",
        )
        for kind, label in _EMBEDDED.items()
    ]
    for load in loads:
        load.write(folder)
    constraints = "\n".join(
        f"CREATE CONSTRAINT {_word(label)}_id IF NOT EXISTS FOR (x:{label}) REQUIRE x.id IS UNIQUE;"
        for label in (_DOCUMENT, _CHUNK, _ENTITY, _COMMUNITY)
    )
    dimensions = vectors.head(1).select(pl.col("vector").list.len().max()).collect().item()
    script = [_HEADER, constraints, *(load.statement for load in loads), *_vector_indexes(dimensions)]
    (folder / "load.cypher").write_text("\n\n".join(script) + "\n", "utf-8")


def _graph(snapshot: Snapshot) -> list[_Load]:
    units, entities, communities = map(snapshot.read, ("text_units", "entities", "communities"))
    reports = snapshot.read(
        "community_reports", ["community_id", "title", "summary", "rating", "full_content"]
    )
    described = communities.select("id", "level", "size", "rank").join(
        reports, left_on="id", right_on="community_id", how="left", maintain_order="left"
    )
    related = snapshot.read("relationships").select(
        "type", "description", "weight", "text_unit_ids", start="source_id", end="target_id"
    )
    mentions = entities.select(start="text_unit_ids", end="id").explode("start")
    members = memberships(communities.filter("is_leaf")).select(start="entity_id", end="community_id")
    parents = communities.select(start="id", end="parent_id").drop_nulls()
    # A property cannot hold a list of maps.
    changes = pl.col("outline").list.eval(pl.element().struct.json_encode()).list.join(",")
    chunks = units.drop("document_id").with_columns(outline=pl.format("[{}]", changes))
    return [
        # Without the text, which the chunks hold: a book would pass LOAD CSV's limit for one field.
        _nodes("documents", _DOCUMENT, snapshot.read("documents", ["id", "title", "path", "metadata"])),
        _nodes("chunks", _CHUNK, chunks),
        _nodes("entities", _ENTITY, entities.drop("text_unit_ids").rename({"title": "name"})),
        _nodes("communities", _COMMUNITY, described),
        _edges("part_of", _CHUNK, "PART_OF", _DOCUMENT, units.select(start="id", end="document_id")),
        _edges("mentions", _CHUNK, "MENTIONS", _ENTITY, mentions),
        _edges("related", _ENTITY, "RELATED", _ENTITY, related),
        _edges("entity_in_community", _ENTITY, "IN_COMMUNITY", _COMMUNITY, members),
        _edges("community_in_community", _COMMUNITY, "IN_COMMUNITY", _COMMUNITY, parents),
    ]


def _nodes(name: str, label: str, rows: pl.DataFrame) -> _Load:
    return _Load(name, rows.lazy(), f"MERGE (x:{label} {{id: {_decoded('row.id')}}})")


def _edges(name: str, start: str, kind: str, end: str, rows: pl.DataFrame) -> _Load:
    clauses = [
        f"MATCH (a:{start} {{id: {_decoded('row.start')}}})",
        f"MATCH (b:{end} {{id: {_decoded('row.end')}}})",
        f"MERGE (a)-[x:{kind}]->(b)",
    ]
    return _Load(name, rows.lazy(), "\n  ".join(clauses))


def _vector_indexes(dimensions: int | None) -> list[str]:
    if not dimensions:
        return []
    if dimensions > _MAX_DIMENSIONS:
        return [
            f"// No vector indexes: Neo4j allows {_MAX_DIMENSIONS} dimensions, and these have {dimensions}."
        ]
    config = f"`vector.dimensions`: {dimensions}, `vector.similarity_function`: 'cosine'"
    return [
        f"CREATE VECTOR INDEX {_word(label)}_embedding IF NOT EXISTS FOR (x:{label}) ON x.embedding\n"
        f"OPTIONS {{indexConfig: {{{config}}}}};"
        for label in _EMBEDDED.values()
    ]


def _word(label: str) -> str:
    return label.strip("_").lower()


def _encoded(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Whether LOAD CSV takes a backslash as an escape depends on a server setting, so none is written."""
    if dtype.is_numeric():
        return column
    if dtype == pl.List(pl.String):
        items = _escaped(pl.element()).str.replace_all("|", "&#124;", literal=True)
        text = column.list.eval(items).list.join("|")
    elif isinstance(dtype, pl.List):
        text = column.cast(pl.List(pl.String)).list.join("|")
    else:
        text = _escaped(column)
    return text.str.replace(FORMULA, _GUARD + "${0}")


def _escaped(text: pl.Expr) -> pl.Expr:
    return text.str.replace_many({"&#": "&#38;#", "\\": "&#92;"})


def _decoded(value: str, dtype: object = pl.String) -> str:
    """The Cypher that undoes `_encoded`."""
    if dtype == pl.Int64:
        return f"toInteger({value})"
    if dtype in (pl.Float32, pl.Float64):
        return f"toFloat({value})"
    text = f"replace({value}, '{_GUARD}', '')"
    if not isinstance(dtype, pl.List):
        return _unescaped(text)
    is_text = dtype.inner == pl.String
    item = _unescaped("replace(item, '&#124;', '|')") if is_text else _decoded("item", dtype.inner)
    return f"[item IN split({text}, '|') WHERE item <> '' | {item}]"


def _unescaped(text: str) -> str:
    return rf"replace(replace({text}, '&#92;', '\\'), '&#38;', '&')"
