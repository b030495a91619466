"""Each fact goes to a document: the user's own that it names, else its passage, else lines made of rows.

The `facts` column is a JSON list of a document's passages, each with the mentions that it supports.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from graphrag_assets.errors import fix
from graphrag_assets.ingest.document_ids import id_by_content
from graphrag_assets.ingest.graphs.facts import Origin
from graphrag_assets.ingest.graphs.reading import Graph
from graphrag_assets.ingest.limits import MAX_TITLE_CHARACTERS
from graphrag_assets.ingest.parsing import metadata_json
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.ingest.spill import NARROW, Spill, packed

FACTS = pl.Schema(
    {
        "id": pl.String,
        "facts_hash": pl.Binary,
        "facts_offset": pl.Int64,  # In the spill file.
        "facts_length": pl.Int64,
        "is_quoted": pl.Boolean,  # The document is the user's, and the passages are still to be found in it.
    }
)
_BETWEEN = "\n\n"

Row = Mapping[str, Any]
"""A fact, with `is_described` and `target_is_described`: whether the graph describes that end anywhere.

`is_distinct` and `target_is_distinct` say whether that end is a node with an id of its own.
"""
Passage = dict[str, Any]
"""`facts`, with `start_char` and `end_char`, or with a `quote` that has yet to be found in its document.

It has `is_extra` if its document is the user's own, and so is extracted too.
"""
_RELATED = "related to"
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDS_SENTENCE = (".", "!", "?", "。")


@dataclass(frozen=True)
class Imported:
    documents: pl.DataFrame = field(default_factory=NARROW.to_frame)
    """Narrow rows of those that were made from the graph."""
    facts: pl.DataFrame = field(default_factory=FACTS.to_frame)
    """For those, and for the user's documents that the graph cites."""
    problems: Sequence[Problem] = ()
    warnings: Sequence[str] = ()


def with_facts(documents: pl.DataFrame, facts: pl.DataFrame, spill: Spill) -> pl.DataFrame:
    """Rows of `documents`, with their last column filled in from rows of `Imported.facts`."""
    places = documents.join(facts.select(FACTS.names()), on="id", how="left", maintain_order="left")
    column = []
    for text, offset, length, is_quoted in places.select("text", *FACTS.names()[2:]).iter_rows():
        found = None if offset is None else spill.text(offset, length)
        column.append(located(found, text) if found and is_quoted else found)
    return documents.with_columns(facts=pl.Series(column, dtype=pl.String))


def graph_documents(graph: Graph, own: pl.DataFrame, spill: Spill, held: Set[str] = frozenset()) -> Imported:
    """`own` has the narrow rows of the user's documents. Those that are `held` stay unextracted if cited."""
    own_ids, homes = set(own["id"]), _homes(graph, own)
    origins: dict[str, list[int]] = defaultdict(list)
    for number, home in enumerate(homes):
        origins[home].append(number)
    documents: list[tuple[Any, ...]] = []
    facts: list[tuple[Any, ...]] = []
    for name, rows in _by_document(graph, homes):
        if name in own_ids:
            extra = {} if name in held else {"is_extra": True}
            passages = [passage | extra for passage in _quoted(rows, graph.origins)]
            if extra and not passages:
                continue
        else:
            sources = {number: graph.origins[number] for number in origins.get(name, [])}
            text, passages = _written(rows, sources)
            if not text:
                continue
            metadata = max(
                (metadata_json(origin.metadata) for origin in sources.values()), key=len, default="{}"
            )
            data, *measures = packed(_title(rows, list(sources.values())), metadata, text)
            documents.append((name, graph.path, *measures, spill.add(data), len(data)))
        data = as_json(passages).encode()
        facts.append((name, hashlib.sha256(data).digest()[:12], spill.add(data), len(data), name in own_ids))
    return Imported(
        pl.DataFrame(documents, NARROW, orient="row"),
        pl.DataFrame(facts, FACTS, orient="row"),
        graph.problems,
        graph.warnings + _warnings(graph, homes, own_ids, held),
    )


def _homes(graph: Graph, own: pl.DataFrame) -> list[str]:
    """The id of each origin's document."""
    if not graph.origins:
        return []
    by_text = dict(own.sort("id", descending=True).select("text_hash", "id").iter_rows())
    # A file may be cited without its folder or its extension, if that leaves no doubt.
    files: dict[str, set[str]] = defaultdict(set)
    for name in own.filter(pl.col("id") == pl.col("path"))["id"]:
        for form in (PurePosixPath(name).name, PurePosixPath(name).stem):
            files[form].add(name)
    by_name = {form: min(names) for form, names in files.items() if len(names) == 1}
    by_name |= {name: name for name in own["id"]}

    def home(origin: Origin) -> str:
        if origin.document_id in by_name:
            return by_name[origin.document_id]
        # Passages are stripped, and most files end with a line end.
        texts = (origin.text, f"{origin.text}\n") if by_text and origin.text else ()
        same = next(filter(None, (by_text.get(packed("", "", text)[2]) for text in texts)), None)
        return same or origin.document_id or id_by_content(graph.path, origin.title, origin.text)

    return list(map(home, graph.origins))


def _by_document(graph: Graph, homes: Sequence[str]) -> Iterator[tuple[str, list[Row]]]:
    """The order of the rows makes no difference. Those with no origin are grouped by their source."""
    pairs = graph.facts.drop_nulls("target")
    is_bare = pl.col("target").is_null() & (pl.col("type") == "") & (pl.col("description") == "")
    is_related = pl.col("name").is_in(pl.concat([pairs["name"], pairs["target"]]).unique().implode())
    # Such a node says nothing that its edges do not.
    facts = graph.facts.filter(~(is_bare & is_related & pl.col("origin").is_null()))
    described = facts.filter(pl.col("target").is_null(), pl.col("description") != "")["name"].implode()
    distinct = pl.Series(list(graph.distinct), dtype=pl.String).implode()
    cited = pl.Series(homes, dtype=pl.String).gather(facts["origin"])
    facts = facts.with_columns(
        document_id=pl.coalesce(cited, pl.lit(f"{graph.path}#") + pl.col("name")),
        is_described=pl.col("name").is_in(described),
        target_is_described=pl.col("target").is_in(described),
        is_distinct=pl.col("name").is_in(distinct),
        target_is_distinct=pl.col("target").is_in(distinct),
    )
    order = [column for column in graph.facts.columns if column != "origin"]
    for name, rows in groupby(
        facts.sort("document_id", *order).iter_rows(named=True), itemgetter("document_id")
    ):
        yield name, list(rows)
    for name in sorted(set(homes) - set(cited.unique())):
        yield name, []


def _quoted(rows: Sequence[Row], origins: Sequence[Origin]) -> list[Passage]:
    by_quote: dict[str, list[Row]] = defaultdict(list)
    for place, group in groupby(rows, itemgetter("origin", "start", "end")):
        by_quote["" if place[0] is None else origins[place[0]].text[place[1] : place[2]]] += group
    return [{"quote": quote, "facts": mentions_of(by_quote[quote])} for quote in sorted(by_quote)]


def _written(rows: Sequence[Row], origins: dict[int, Origin]) -> tuple[str, list[Passage]]:
    """A document's text and passages: the text that the graph gives, then a line for each row without any."""
    starts: dict[str, int] = {}
    length = 0

    def start_of(block: str) -> int:
        nonlocal length
        if block not in starts:
            starts[block], length = length, length + len(block) + len(_BETWEEN)
        return starts[block]

    for text in sorted({origin.text for origin in origins.values()} - {""}):
        start_of(text)
    spans: dict[tuple[int, int], list[Row]] = defaultdict(list)
    lines = set()
    related = {row[end] for row in rows if row["target"] for end in ("name", "target")}
    for row in rows:
        if row["origin"] is not None and (text := origins[row["origin"]].text):
            spans[starts[text] + (row["start"] or 0), starts[text] + (row["end"] or len(text))].append(row)
        # A bare name needs no line of its own if another line has it.
        elif row["target"] or row["type"] or row["description"] or row["name"] not in related:
            start = start_of(line := line_for(row))
            spans[start, start + len(line)].append(row)
            lines.add(start)
    passages = [
        {"start_char": start, "end_char": end, "facts": mentions_of(spans[start, end])}
        | ({"is_row": True} if start in lines else {})
        for start, end in sorted(spans)
    ]
    return _BETWEEN.join(starts), passages


def _title(rows: Sequence[Row], origins: Sequence[Origin]) -> str:
    """The given one. For lines made from rows, the source that at least half of them have."""
    title = max((origin.title for origin in origins), default="")
    if not title and not any(origin.text for origin in origins):
        sources = Counter(row["name"] for row in rows if row["target"]) or Counter(
            row["name"] for row in rows
        )
        [(name, count)] = sources.most_common(1)
        title = name if 2 * count >= sources.total() else ""
    return title[:MAX_TITLE_CHARACTERS]


def _warnings(graph: Graph, homes: Sequence[str], own_ids: set[str], held: Set[str]) -> list[str]:
    warnings = []
    if cited := held & set(homes):
        warnings.append(
            f"{graph.path} cites {len(cited):,} of the documents, such as {min(cited)!r}. "
            "An earlier release did not extract them, so they have only the graph's facts until they change. "
            + fix("{refresh=True} extracts them, at a cost.")
        )
    unknown = {home for home, origin in zip(homes, graph.origins, strict=True) if not origin.text} - own_ids
    if own_ids and unknown:
        warnings.append(
            f"{graph.path} cites {len(unknown):,} documents that the source lacks, such as {min(unknown)!r}. "
            "Their facts cite their rows."
        )
    return warnings


def line_for(fact: Row) -> str:
    """The row as a reader would say it: "Ada Moss founded Orla Mill." """
    if fact["target"] is None:
        line = f"{fact['name']} ({fact['type']})" if fact["type"] else fact["name"]
    else:
        line = f"{fact['name']} {_in_words(fact['type']) or f'is {_RELATED}'} {fact['target']}"
    return f"{line}{'' if line.endswith(_ENDS_SENTENCE) else '.'} {fact['description']}".rstrip()


def mentions_of(facts: Iterable[Row]) -> list[dict[str, Any]]:
    """One passage's facts as mentions: each name once, and then the relationships."""
    types: dict[str, str] = {}
    own: dict[str, dict[str, None]] = {}
    borrowed: dict[str, str] = {}
    distinct: set[str] = set()
    relationships = []
    for fact in facts:
        name, target, description = fact["name"], fact["target"], fact["description"]
        ends = (name, fact["is_distinct"]), (target, fact["target_is_distinct"])
        distinct.update(end for end, is_distinct in ends if is_distinct)
        if target is None:
            types[name] = fact["type"] or types.get(name, "")
            if description:
                own.setdefault(name, {})[description] = None
            continue
        description = description or line_for(fact)
        row = {"name": name, "target": target, "type": fact["type"] or _RELATED, "description": description}
        relationships.append(row | ({"weight": fact["weight"]} if fact["weight"] else {}))
        for end, kind, is_described in (
            (name, fact["name_type"], fact["is_described"]),
            (target, fact["target_type"], fact["target_is_described"]),
        ):
            types[end] = types.get(end) or kind
            # What the user wrote of an entity is not to be crowded out by its relationships.
            if not is_described:
                borrowed.setdefault(end, description)
    entities = [
        {
            "name": name,
            "type": kind.lower() or "other",
            "description": " ".join(own.get(name, ())) or borrowed.get(name, ""),
        }
        # Resolution never merges two entities that have a weight.
        | ({"weight": 1.0} if name in distinct else {})
        for name, kind in types.items()
    ]
    return entities + relationships


def as_json(passages: list[Passage]) -> str:
    return json.dumps(passages, ensure_ascii=False, separators=(",", ":"))


def located(facts: str, text: str) -> str:
    """With offsets in place of quotes. Facts whose quote is not in the text cite the whole document."""
    return as_json(
        [
            dict(zip(("start_char", "end_char"), _find(passage["quote"], text), strict=True))
            | {key: value for key, value in passage.items() if key != "quote"}
            for passage in json.loads(facts)
        ]
    )


def _find(quote: str, text: str) -> tuple[int, int]:
    if quote and (start := text.find(quote)) >= 0:
        return start, start + len(quote)
    # Lines may have been wrapped otherwise.
    found = re.search(r"\s+".join(map(re.escape, quote.split())), text) if quote else None
    return found.span() if found else (0, len(text))


def _in_words(relation: str) -> str:
    """`WORKS_AT` and `worksAt` as "works at", so that a question's words find them."""
    if " " in relation:
        return relation
    return " ".join(_HUMP.sub(" ", relation).replace("_", " ").lower().split())
