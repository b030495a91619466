"""CSV files and a Cypher script that loads them into Neo4j. The script holds none of the user's text."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from graphrag_assets.analysis.hierarchy import memberships
from graphrag_assets.store.snapshot import Snapshot

_DOCUMENT, _CHUNK, _ENTITY, _COMMUNITY = "__Document__", "__Chunk__", "__Entity__", "__Community__"
_EMBEDDED = {"text_unit": _CHUNK, "entity": _ENTITY, "report": _COMMUNITY}
_MAX_DIMENSIONS = 4096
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
    return [
        # Without the text, which the chunks hold: a book would pass LOAD CSV's limit for one field.
        _nodes("documents", _DOCUMENT, snapshot.read("documents", ["id", "title", "path", "metadata"])),
        _nodes("chunks", _CHUNK, units.drop("document_id")),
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
    """Whether LOAD CSV takes a backslash as an escape depends on the server's settings, so none is written.

    Nor is a spreadsheet's formula guard, which would end up in the database.
    """
    if dtype == pl.List(pl.String):
        return column.list.eval(
            _encoded(pl.element(), pl.String()).str.replace_all("|", "&#124;", literal=True)
        ).list.join("|")
    if isinstance(dtype, pl.List):
        return column.cast(pl.List(pl.String)).list.join("|")
    if dtype == pl.String:
        return column.str.replace_many({"&#": "&#38;#", "\\": "&#92;"})
    return column


def _decoded(value: str, dtype: object = pl.String) -> str:
    """The Cypher that undoes `_encoded`."""
    if isinstance(dtype, pl.List):
        item = "replace(item, '&#124;', '|')" if dtype.inner == pl.String else "item"
        return f"[item IN split({value}, '|') WHERE item <> '' | {_decoded(item, dtype.inner)}]"
    if dtype == pl.Int64:
        return f"toInteger({value})"
    if dtype in (pl.Float32, pl.Float64):
        return f"toFloat({value})"
    return rf"replace(replace({value}, '&#92;', '\\'), '&#38;', '&')"
