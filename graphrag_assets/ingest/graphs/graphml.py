"""Facts from GraphML. Expat fetches nothing, and a file that declares entities is refused."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from xml.parsers import expat

from graphrag_assets.ingest.graphs.columns import plain
from graphrag_assets.ingest.graphs.facts import (
    MADE_UP_ID,
    Edge,
    Fact,
    Item,
    Malformed,
    Node,
    line_of,
    name_of,
    weight_of,
)
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.problems import Unreadable

_NODE_TYPES = ("type", "entitytype", "nodetype", "category", "kind", "labels")
_EDGE_TYPES = (
    "relation",
    "predicate",
    "relationship",
    "type",
    "edgetype",
    "label",
    "edgelabel",
    "interaction",
)
_DESCRIPTIONS = ("description", "desc", "summary")
_OPAQUE = re.compile(rf"[a-zA-Z]\d+|{MADE_UP_ID.pattern}")


@dataclass(slots=True)
class _Element:
    tag: str
    line: int
    id: str = ""
    source: str = ""
    target: str = ""
    data: dict[str, str] = field(default_factory=dict)
    """By the attribute's plain name."""

    def first(self, names: Sequence[str]) -> str:
        return next((self.data[name] for name in names if self.data.get(name)), "")


def read_graphml(file: InputFile) -> Iterator[Item]:
    elements = _Parser().parse(file)
    nodes = [element for element in elements if element.tag == "node"]
    naming = _naming_attribute(nodes)
    # A label that does not name the nodes sorts them into kinds.
    typing = _NODE_TYPES if naming == "label" else (*_NODE_TYPES, "label")
    for element in elements:
        try:
            description = line_of(element.first(_DESCRIPTIONS), "description")
            if element.tag == "node":
                name = name_of(element.data.get(naming) or element.id, "node's name")
                kind = line_of(element.first(typing).lstrip(":"), "type")
                yield Node(element.id or name, Fact(name, None, kind, description), element.line)
            elif element.tag == "edge":
                kind, weight = (
                    line_of(element.first(_EDGE_TYPES), "type"),
                    weight_of(element.data.get("weight")),
                )
                yield Edge(Fact(element.source, element.target, kind, description, weight), element.line)
            else:
                raise Malformed("A hyperedge is not read. Write it as edges.")
        except Malformed as error:
            yield file.problem(element.line, str(error))


def _naming_attribute(nodes: Sequence[_Element]) -> str:
    """The attribute that tells the nodes apart by name. Empty if their ids do."""
    are_opaque = all(_OPAQUE.fullmatch(node.id) for node in nodes if node.id)
    # Beside an id such as "Ada Lovelace", a title is a job.
    names = ("name", "label", *(("title", "entityname") if are_opaque else ()))
    values = {name: [node.data[name] for node in nodes if node.data.get(name)] for name in names}
    varied = [name for name in names if 2 * len(set(values[name])) > len(values[name])]
    # Even a name that most nodes share is a name, and any label says more than an id that was made up.
    fallbacks = ("name", "title", "entityname", "label") if are_opaque else ("name",)
    shared = [name for name in fallbacks if values[name]]
    return next(iter(varied + shared), "")


class _Parser:
    def __init__(self) -> None:
        self._expat = expat.ParserCreate(namespace_separator=" ")
        self._expat.buffer_text = True
        self._expat.StartElementHandler, self._expat.EndElementHandler = self._start, self._end
        self._expat.CharacterDataHandler = lambda text: self._text.append(text)
        self._expat.EntityDeclHandler = self._refuse_entity
        self._elements: list[_Element] = []
        self._open: list[_Element] = []
        self._names: dict[str, str] = {}
        self._defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        self._key: dict[str, str] = {}
        self._text: list[str] = []
        self._has_root = False

    def parse(self, file: InputFile) -> list[_Element]:
        try:
            with file.location.open("rb") as stream:
                self._expat.ParseFile(stream)
        except expat.ExpatError as error:
            raise Unreadable(
                f"Line {error.lineno}: The XML is broken ({expat.ErrorString(error.code)})."
            ) from None
        return self._elements

    def _refuse_entity(self, *_: object) -> None:
        line = self._expat.CurrentLineNumber
        raise Unreadable(f"Line {line}: The XML declares an entity, which is not safe to expand. Remove it.")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(" ")[2]
        if not self._has_root and tag != "graphml":
            raise Unreadable(f"The XML is not GraphML: it begins with <{tag[:40]}>.")
        self._has_root, self._text = True, []
        if tag in ("key", "data"):
            self._key = attributes
        if tag == "key":
            key = attributes.get("id", "")
            self._names[key] = plain(attributes.get("attr.name", key))
        elif tag in ("node", "edge", "hyperedge"):
            own, source, target = (attributes.get(name, "") for name in ("id", "source", "target"))
            element = _Element(tag, self._expat.CurrentLineNumber, own, source, target)
            element.data |= self._defaults.get(tag, {})
            self._open.append(element)
            self._elements.append(element)

    def _end(self, name: str) -> None:
        tag, text = name.rpartition(" ")[2], "".join(self._text).strip()
        self._text = []
        if tag in ("node", "edge", "hyperedge"):
            self._open.pop()
        elif tag == "default":
            for kind, defaults in self._defaults.items():
                if self._key.get("for", "all") in (kind, "all"):
                    defaults[self._names.get(self._key.get("id", ""), "")] = text
        elif self._open and text and tag == "data":
            key = self._key.get("key", "")
            self._open[-1].data[self._names.get(key) or plain(key)] = text
        elif self._open and text and tag in ("NodeLabel", "EdgeLabel"):  # yEd's
            self._open[-1].data.setdefault("label", text)
