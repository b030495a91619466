"""Facts from CSV, TSV, Parquet, JSON Lines and JSON.

A row or record is a triple, an entity, or a passage with lists of those.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, dropwhile, islice
from textwrap import shorten

from graphrag_assets.ingest.decoding import unix_lines
from graphrag_assets.ingest.formats import delimited, json_records, parquet
from graphrag_assets.ingest.graphs.columns import find_header, holds_facts, plain, roles_of, why_no_facts
from graphrag_assets.ingest.graphs.facts import (
    MADE_UP_ID,
    Edge,
    Fact,
    Item,
    Malformed,
    Node,
    Origin,
    line_of,
    name_of,
    text_of,
    weight_of,
)
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.limits import MAX_NESTING, nests_too_deeply
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.tabular import HEADER_ROWS, is_blank, is_gap

Fields = Mapping[str, object]
"""By role."""
_ENDS = ("source", "target")
_LISTS = {"entities": "Entity", "triples": "Triple"}
# Gephi's column `Type` holds these.
_DIRECTIONS = ("Directed", "Undirected", "Mixed")


def read_delimited(file: InputFile) -> Iterator[Item]:
    rows = dropwhile(is_gap, delimited.grid(file, find_header))
    head = list(islice(rows, HEADER_ROWS))
    readable = [row for row in head if not isinstance(row, Problem) and not is_gap(row)]
    if not readable:
        raise Unreadable("The table has no rows.")
    place, roles = find_header([cells for _, cells in readable])
    header_line, header = readable[place][0], tuple(readable[place][1])
    if not roles:
        raise Unreadable(why_no_facts(header))
    weights, marks = roles_of(header).get("weight", len(header)), set()
    items_of = neo4j_items if is_neo4j_export(header) else record_items
    for row in chain(head, rows):
        if isinstance(row, Problem):
            yield row
            continue
        line, cells = row
        # Files that were joined end to end repeat their header.
        if line <= header_line or tuple(cells) == header or is_blank(cells):
            continue
        if is_blank(cells[len(header) :]):
            marks |= {",", "."}.intersection(*cells[weights : weights + 1] or [""])
            yield from items_of(file, line, header, [*cells, *[""] * (len(header) - len(cells))])
        else:
            counts = f"The row has {len(cells)} cells and the header {len(header)}."
            yield file.problem(line, f"{counts} Name every column, and quote cells that hold the separator.")
    if len(marks) > 1:
        file.warn("its weights have both commas and points. Both are read as decimal marks, so 1.200 is 1.2.")


def read_parquet(file: InputFile) -> Iterator[Item]:
    with parquet.opened(file) as (names, rows):
        if not holds_facts(header := tuple(names)):
            raise Unreadable(why_no_facts(header))
        for number, cells in enumerate(rows, 1):
            yield from record_items(file, number, header, cells)


def read_json(file: InputFile) -> Iterator[Item]:
    records = json_records.values(file)
    first = list(islice(records, 2))
    for record in chain(first, records):
        if isinstance(record, Problem):
            yield record
        else:
            yield from _value_items(file, *record, is_whole=len(first) == 1)


def _value_items(file: InputFile, line: int, value: object, is_whole: bool) -> Iterator[Item]:
    try:
        if nests_too_deeply(value):
            raise Malformed(f"The JSON nests more than {MAX_NESTING} levels deep, which is the limit.")
        if isinstance(value, dict):
            yield from record_items(file, line, tuple(value), list(value.values()), is_whole)
        elif isinstance(value, list):
            yield listed_triple(value)
        else:
            raise Malformed('The record is not an object such as {"source": "...", "target": "..."}.')
    except Malformed as error:
        yield file.problem(line, str(error))


def record_items(
    file: InputFile, line: int, header: tuple[str, ...], cells: Sequence[object], is_whole: bool = False
) -> Iterator[Item]:
    """The ids in a record's list of entities hold only within it, unless it is the whole file."""
    fields = _by_role(header, cells)
    try:
        # A passage may have a `start` and an `end` too.
        if "source" in fields and "target" in fields and not isinstance(fields.get("triples"), list):
            if all(fields[end] in (None, "") for end in _ENDS) and fields.get("name") and "id" in fields:
                yield _as_node(_entity(fields, None), fields["id"], line)
                return
            file.warn(_unread_columns(header))
            yield (fact := _relationship(fields, _origin(fields)))
            if MADE_UP_ID.fullmatch(fact.name) and plain(header[roles_of(header)["source"]]).endswith("name"):
                # The header says that this number is a name.
                yield Fact(fact.name)
        elif holds_facts(header):
            yield from _passage_items(file, line, header, cells, is_whole)
        elif "name" in fields:
            yield _as_node(_entity(fields, _origin(fields)), fields.get("id"), line)
        else:
            raise Malformed(why_no_facts(header))
    except Malformed as error:
        yield file.problem(line, str(error))


def is_neo4j_export(header: Sequence[str]) -> bool:
    """APOC writes one table: the columns of the nodes, and from `_start` on those of the relationships."""
    return {"_id", "_start", "_end", "_type"} <= {name.strip().lower() for name in header}


def neo4j_items(
    file: InputFile, line: int, header: tuple[str, ...], cells: Sequence[object]
) -> Iterator[Item]:
    header = tuple(name.strip().lower() for name in header)
    own, at = dict(zip(header, cells, strict=False)), header.index("_start")
    # If the columns have been reordered, any of them may be a node's or a relationship's.
    is_in_order = roles_of(header[:at]).keys() & {"name", "title"}
    of_node, of_edge = (slice(at), slice(at, None)) if is_in_order else (slice(None),) * 2
    try:
        if own["_start"] or own["_end"]:
            file.warn(_unread_columns(header[of_edge]))
            ends = {"source": own["_start"], "target": own["_end"], "relation": own["_type"]}
            edge = {**_by_role(header[of_edge], cells[of_edge]), **ends}
            yield Edge(_relationship(edge, _origin(edge)), line)
            return
        fields = _by_role(header[of_node], cells[of_node])
        if not (name := fields.get("name") or fields.get("title")):
            raise Malformed("The node has no `name` or `title`.")
        labels = line_of(own.get("_labels"), "type").strip(":").replace(":", ", ")
        read = {roles_of(header[of_node]).get(role) for role in ("name", "title", "description")}
        if unread := [
            key for place, key in enumerate(header[of_node]) if place not in read and key[:1] != "_"
        ]:
            file.warn(f"these properties of nodes are not read: {', '.join(unread[:20])}.")
        node = {"name": name, "type": labels, "description": fields.get("description")}
        yield _as_node(_entity(node, None), own["_id"], line)
    except Malformed as error:
        yield file.problem(line, str(error))


def listed_triple(parts: Sequence[object], origin: Origin | None = None) -> Fact:
    if len(parts) != 3:
        raise Malformed(f"It has {len(parts)} parts, not a subject, a predicate and an object.")
    return _relationship(dict(zip(("source", "relation", "target"), parts, strict=True)), origin)


def _passage_items(
    file: InputFile, line: int, header: tuple[str, ...], cells: Sequence[object], is_whole: bool
) -> Iterator[Item]:
    roles, fields = roles_of(header), _by_role(header, cells)
    # Beside an `id`, a record's `source` or `document` is more often a site or a book.
    is_named = "document id" in roles and plain(header[roles["document id"]]) in ("documentid", "docid")
    naming = "id" if "id" in roles and not is_named else "document id"
    taken = {roles.get(role) for role in (naming, "passage", "title", *_LISTS)}
    metadata = {name: cells[position] for position, name in enumerate(header) if position not in taken}
    origin = _origin({**fields, "document id": fields.get(naming)}, metadata)
    lists = {role: _members(fields.get(role), role) for role in _LISTS}
    if origin:
        yield origin
    names: dict[str, str] = {}  # Triples may refer to the listed entities by id.
    # D3 writes links between the nodes' positions.
    is_by_position = any(isinstance(m, dict) and isinstance(m.get("source"), int) for m in lists["triples"])
    for role, members in lists.items():
        for number, member in enumerate(members, 1):
            try:
                if role == "entities":
                    fact, own_id = _listed_entity(member, origin), number - 1 if is_by_position else None
                    own_id = member.get("id", own_id) if isinstance(member, dict) else own_id
                    yield (item := _as_node(fact, own_id, line) if is_whole else fact)
                    if item is fact and own_id is not None:
                        names[line_of(own_id, "id")] = fact.name
                else:
                    fact = _listed(member, origin)
                    source, target = (names.get(end, end) for end in (fact.name, fact.target or ""))
                    yield fact._replace(name=source, target=target)
            except Malformed as error:
                start = shorten(str(member), 120, placeholder=" …")
                reason = f"{_LISTS[role]} {number}: {error} It reads {start!r}"
                yield file.problem(line, reason, origin.document_id or None if origin else None)


def _members(value: object, role: str) -> list[object]:
    if value is not None and not isinstance(value, list):
        raise Malformed(f"The {role} are not a list.")
    return value or []


def _listed(member: object, origin: Origin | None) -> Fact:
    if isinstance(member, dict):
        return _relationship(_by_role(tuple(member), list(member.values())), origin)
    return listed_triple(member if isinstance(member, list) else [member], origin)


def _listed_entity(member: object, origin: Origin | None) -> Fact:
    if not isinstance(member, dict):
        return Fact(name_of(member, "name"), origin=origin)
    fields = _by_role(tuple(member), list(member.values()))
    name = next((fields[role] for role in ("name", "title", "passage", "id") if role in fields), None)
    if not origin and name == fields.get("id") and MADE_UP_ID.fullmatch(str(name)) and member.get("label"):
        return _entity({**fields, "name": member["label"], "relation": member.get("type")}, origin)
    return _entity({**fields, "name": name}, origin)


def _as_node(entity: Fact, own_id: object, line: int) -> Fact | Node:
    """Beside a passage, an id is the passage's, or holds only within it."""
    node_id = "" if entity.origin else line_of(own_id, "id")
    return Node(node_id, entity, line) if node_id else entity


def _by_role(header: tuple[str, ...], cells: Sequence[object]) -> Fields:
    return {role: cells[position] for role, position in roles_of(header).items()}


def _relationship(fields: Fields, origin: Origin | None) -> Fact:
    def optional(role: str) -> str:
        return line_of(fields[role], role) if role in fields else ""

    relation = optional("relation")
    return Fact(
        name_of(fields.get("source"), "source"),
        name_of(fields.get("target"), "target"),
        "" if relation in _DIRECTIONS else relation,
        optional("description"),
        weight_of(fields["weight"]) if "weight" in fields else None,
        optional("source type"),
        optional("target type"),
        origin,
    )


def _entity(fields: Fields, origin: Origin | None) -> Fact:
    # `type` and `label` were taken for a relation.
    kind = line_of(fields.get("type") or fields.get("relation"), "type")
    description = line_of(fields.get("description"), "description")
    return Fact(name_of(fields["name"], "name"), None, kind, description, origin=origin)


def _origin(fields: Fields, metadata: Mapping[str, object] | None = None) -> Origin | None:
    if "document id" not in fields and "passage" not in fields:
        return None
    document_id = text_of(fields.get("document id"), "document id")
    text = unix_lines(text_of(fields.get("passage"), "passage"))
    if not (document_id or text):
        return None
    return Origin(document_id, text, line_of(fields.get("title"), "title"), metadata or {})


@lru_cache(maxsize=256)
def _unread_columns(header: tuple[str, ...]) -> str | None:
    read = {position for role, position in roles_of(header).items() if role not in ("name", "type", *_LISTS)}
    names = [name.strip() for position, name in enumerate(header) if position not in read and name.strip()]
    return f"these columns are not read ({', '.join(names[:20])})." if names else None
