"""reStructuredText, as Markdown. docutils parses it; nothing is included, fetched or run."""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Directive, Parser, directives, roles, states
from docutils.statemachine import StringList, string2lines

from graphrag_assets.ingest import limits, markup
from graphrag_assets.ingest.formats.markdown import as_document
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Empty, Unreadable
from graphrag_assets.ingest.structure.header_lines import header_fields

MAX_BYTES = 2 * limits.MB
"""docutils is slow, and its tree is large."""
MAX_LINES = 50_000
"""For the same reason."""
MAX_DEPTH = 50
"""Of sections, lists and directives within one another. docutils parses them by recursion."""
_MOST_INLINE_WORK = 2_000_000
"""A paragraph's length times its marks, each of which is searched for an end. Past it, it stays as typed."""
_LONGEST_WORD = 1000
"""A paragraph with a longer one stays as typed too."""
_LINES_AHEAD = 1000
"""A longer list is parsed as several, each of which ends with an item."""
_TOO_DEEP = f"The file nests deeper than the limit of {MAX_DEPTH} levels."
_SETTINGS = {
    "file_insertion_enabled": False,
    "raw_enabled": False,
    "report_level": 5,
    "halt_level": 5,
}

# Only these are left to docutils. Of its others, `date` reads the clock and `role` changes later files.
_BUILT_IN = ("table", "csv-table", "list-table", "replace", "unicode")
_CODE = re.compile(r"(?:source|test)?code(?:-block)?|parsed-literal|math|raw|doctest|testoutput|ipython")
_INCLUDES = ("include", "literalinclude")
# These set how a page is built or looks, and say nothing.
_SILENT = re.compile(
    r"contents|sectnum|index|highlight|(?:default-)?role|(?:py:)?currentmodule|tabularcolumns|rst-class"
)
_LAYOUT_OPTIONS = re.compile(r"align|(?:fig)?(?:class|width)|height|scale|name|maxdepth|emphasize-lines")
_OPTION = re.compile(r":([\w -]+):(?:\s+(.*)|$)")
_TITLED = re.compile(r"(.*\S)\s<([^<>]*)>", re.DOTALL)
_WRAP = re.compile(r"\n(?![^\W\d][\w -]{0,30}: )")
_PARSING = threading.Lock()


def read(file: InputFile) -> Iterator[Document]:
    source = file.text(limit=MAX_BYTES)
    if source.count("\n") > MAX_LINES:
        raise Unreadable(f"The file has more lines than the limit of {MAX_LINES:,}. Split it.")
    try:
        document = _parse(source)
        text = "\n\n".join(_Writer(document, file).blocks(document.children))
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    if not text:
        raise Empty("The file has no text.")
    yield as_document(file, text)


def _parse(source: str) -> nodes.document:
    settings = frontend.get_default_settings(Parser)
    vars(settings).update(_SETTINGS)
    document = utils.new_document("", settings)
    lines = _Lines(string2lines(source, convert_whitespace=True), "")
    first_state = "RFC2822Body" if header_fields(source) else "Body"
    with _own_directives_and_roles():
        states.RSTStateMachine(states.state_classes, first_state).run(lines, document, inliner=_inliner())
    return document


class _Lines(StringList):
    """docutils copies the rest of the file to parse each list, which takes quadratic time. It gets a part."""

    def __getitem__(self, where: Any) -> Any:
        if not isinstance(where, slice):
            return self.data[where]
        start, stop, _ = where.indices(len(self.data))
        if where.stop is None:
            ahead = range(start + _LINES_AHEAD, stop)
            stop = next((at for at in ahead if not self.data[at - 1] and self.data[at][:1].strip()), stop)
        return StringList(
            self.data[start:stop], items=self.items[start:stop], parent=self, parent_offset=start
        )


def _inliner() -> states.Inliner:
    """docutils' own, less what takes quadratic time. Its class cannot be extended."""
    inliner: Any = states.Inliner()
    parse = inliner.parse

    def parse_within_limits(text: str, *place: Any) -> Any:
        marks = sum(map(text.count, "*`|_"))
        if 0 < len(text) * marks <= _MOST_INLINE_WORK and max(map(len, text.split())) <= _LONGEST_WORD:
            return parse(text, *place)[0], []
        return [nodes.Text(text)], []

    inliner.parse = parse_within_limits
    inliner.implicit_inline = lambda text, line: [nodes.Text(text)]  # An address stays text.
    inliner.problematic = lambda text, source, message: nodes.Text(text)
    return cast(states.Inliner, inliner)


@contextmanager
def _own_directives_and_roles() -> Iterator[None]:
    """docutils looks both up through global functions, and has no hook for a name that it does not know."""
    with _PARSING:
        find_directive, find_role = directives.directive, roles.role

        def directive(name: str, *rest: Any) -> Any:
            return find_directive(name, *rest) if name.lower() in _BUILT_IN else (_AnyDirective, [])

        directives.directive, roles.role = directive, lambda *_: (_any_role, [])  # type: ignore[assignment]
        try:
            yield
        finally:
            directives.directive, roles.role = find_directive, find_role


class _AnyDirective(Directive):
    """`.. note:: Text` becomes `Note: Text`, with its options and its content below."""

    has_content = True

    def run(self) -> Sequence[nodes.Node]:
        name, lines = self.name.lower(), list(self.content)
        # docutils has dropped the blank line between the directive and its content.
        first, second, *_ = [*self.block_text.partition("::")[2].split("\n"), ""]
        has_head = first.strip() or second.strip()
        end = next((at for at, line in enumerate([*lines, ""]) if not line.strip())) if has_head else 0
        options = next((at for at in range(end) if _OPTION.match(lines[at].strip())), end)
        argument = "\n".join(line.strip() for line in lines[:options])
        said = [
            f"{option[1]}: {option[2]}" if option else line.strip()
            for line in lines[options:end]
            if not (option := _OPTION.match(line.strip()))
            or (option[2] and not _LAYOUT_OPTIONS.fullmatch(option[1]))
        ]
        if isinstance(self.state, states.SubstitutionDef):
            return [nodes.Text(next((line[5:] for line in said if line.startswith("alt: ")), ""))]
        result = nodes.container(is_included=name in _INCLUDES)
        if _CODE.fullmatch(name):
            # The first line names the language, except that a formula may stand there.
            code = [*lines[bool(first.strip()) and name != "math" : options], *lines[end:]]
            result += [*map(self._paragraph, said), nodes.literal_block("", "\n".join(code).strip("\n"))]
            return [result]
        if not _SILENT.fullmatch(name):
            label = name.rpartition(":")[2].capitalize()
            result += self._paragraph("\n".join([f"{label}: {argument}".strip(), *said]))
        self.state.nested_parse(self.content[end:], self.content_offset + end, result)
        return [result]

    def _paragraph(self, text: str) -> nodes.paragraph:
        return nodes.paragraph("", "", *self.state.inline_text(text, self.lineno)[0])


def _any_role(name: str, source: str, text: str, *_: Any) -> tuple[list[nodes.Node], list[nodes.Node]]:
    name, titled = name.lower(), _TITLED.fullmatch(text)
    if name in ("code", "literal", "math"):
        return [nodes.literal("", nodes.unescape(text, restore_backslashes=True))], []
    if name in ("sup", "superscript"):
        return [nodes.superscript("", text)], []
    if name in ("sub", "subscript"):
        return [nodes.subscript("", text)], []
    if name in ("pep", "rfc", "pep-reference", "rfc-reference"):
        cited = f"{name[:3].upper()} {(titled[2] if titled else text).partition('#')[0]}"
        text = cited if not titled else titled[1] if cited in titled[1] else f"{titled[1]} ({cited})"
    elif titled:
        text = titled[1]
    elif name in ("del", "strike"):
        text = markup.struck("", text)
    elif name:
        text = text.removeprefix("~").removeprefix("!")  # Sphinx's marks on a reference
    return [nodes.Text(text)], []


class _Writer:
    def __init__(self, document: nodes.document, file: InputFile) -> None:
        self._document, self._file = document, file
        self._level = self._depth = self._substituted = 0
        self._substitutions: dict[str, str] = {}
        self._unnamed_notes: Counter[str] = Counter()

    def blocks(self, children: Iterable[nodes.Node]) -> list[str]:
        self._depth += 1
        if self._depth > MAX_DEPTH + 1:
            raise Unreadable(_TOO_DEEP)
        found = [block for child in children for block in self._blocks(child) if block.strip()]
        self._depth -= 1
        return found

    def _blocks(self, node: nodes.Node) -> list[str]:
        match node:
            case nodes.Invisible() | nodes.label():
                return []
            case nodes.section():
                self._level += 1
                found = [markup.heading(self._level, self._inline(node[0])), *self.blocks(node.children[1:])]
                self._level -= 1
                return found
            case nodes.system_message():
                return self._unparsed(node)
            case nodes.literal_block() | nodes.doctest_block():
                return [markup.fenced(node.astext())] if node.astext() else []
            case nodes.bullet_list():
                return ["\n".join(self._item("-", item) for item in node.children)]
            case nodes.enumerated_list():
                return ["\n".join(map(self._item, _numbers(node), node.children))]
            case nodes.field_list():
                return ["\n".join(line for field in node.children for line in self._blocks(field))]
            case nodes.field():
                return [f"{self._inline(node[0])}: " + "\n\n".join(self.blocks(node.children[1:]))]
            case nodes.footnote() | nodes.citation():
                name = node[0].astext() if isinstance(node[0], nodes.label) else self._note(node, "names")
                return [f"[^{name}]: " + "\n\n".join(self.blocks(node.children))]
            case nodes.line_block():
                return ["\n".join(self.blocks(node.children))]
            case nodes.tgroup():
                return self._table(node)
            case nodes.option_group():
                return [node.astext()]
            case nodes.TextElement() | nodes.Text():
                return [markup.paragraph(_WRAP.sub(" ", self._inline(node)).strip())]
            case nodes.container() if node["is_included"]:
                self._file.warn("an `include` directive was not followed. Only files in the source are read.")
        return self.blocks(node.children)

    def _unparsed(self, message: nodes.system_message) -> list[str]:
        """What docutils could not parse, it quotes in its message. A title is quoted though it was parsed."""
        if message["level"] < utils.Reporter.ERROR_LEVEL and isinstance(
            message.previous_sibling(), nodes.title
        ):
            return []
        return self.blocks(child for child in message.children if isinstance(child, nodes.literal_block))

    def _item(self, marker: str, item: nodes.Node) -> str:
        return markup.list_item(marker, "\n\n".join(self.blocks(item.children)))

    def _table(self, group: nodes.tgroup) -> list[str]:
        rows = [
            [
                markup.Cell(
                    self.blocks(cell.children), cell.get("morecols", 0) + 1, cell.get("morerows", 0) + 1
                )
                for cell in row.children
                if isinstance(cell, nodes.entry)
            ]
            for part in group.children
            for row in part.children
        ]
        return markup.table_blocks(markup.placed(rows), has_header=True)

    def _inline(self, node: nodes.Node) -> str:
        if isinstance(node, nodes.Text):
            return node.astext()
        parts = [""]
        for child in node.children:
            match child:
                case nodes.literal():
                    parts.append(f"`{child.astext()}`")
                case nodes.superscript():
                    parts.append(markup.superscript(parts[-1], child.astext()))
                case nodes.subscript():
                    parts.append(markup.subscript(parts[-1], child.astext()))
                case nodes.footnote_reference() | nodes.citation_reference():
                    parts.append(f"[^{child.astext() or self._note(child, 'refname')}]")
                case nodes.substitution_reference():
                    parts.append(self._substitution(child["refname"]))
                case _:
                    parts.append(self._inline(child))
        return "".join(parts)

    def _note(self, node: nodes.Element, attribute: str) -> str:
        """Notes without a name, `[#]` and `[*]`, go with their references in order."""
        if name := "".join(node.get(attribute, "")):
            return name
        sign = "*" if node.get("auto") == "*" else "#"
        self._unnamed_notes[attribute + sign] += 1
        return f"{sign}{self._unnamed_notes[attribute + sign]}"

    def _substitution(self, name: str) -> str:
        if name not in self._substitutions:
            self._substitutions[name] = f"|{name}|"  # It stays so if it is undefined, or names itself.
            if defined := self._document.substitution_names.get(name.lower()):
                definitions = self._document.substitution_defs
                self._substitutions[name] = self._inline(definitions.get(name, definitions[defined])) or name
        # A few lines of substitutions can expand to gigabytes.
        self._substituted += len(self._substitutions[name])
        limits.check_size(self._substituted, limits.MAX_TEXT_BYTES, "The file's substitutions expand to")
        return self._substitutions[name]


def _numbers(items: nodes.enumerated_list) -> Iterator[str]:
    style = {"loweralpha": "a", "upperalpha": "A", "lowerroman": "i", "upperroman": "I"}
    start = items.get("start", 1)
    for number in range(start, start + len(items)):
        yield items["prefix"] + markup.numeral(number, style.get(items["enumtype"], "1")) + items["suffix"]
