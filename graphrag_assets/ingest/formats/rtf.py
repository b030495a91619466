"""Rich Text Format, with tracked changes accepted."""

import codecs
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field

from graphrag_assets.ingest import limits, markup
from graphrag_assets.ingest.archive import properties
from graphrag_assets.ingest.formats.drawings import UNREAD_OBJECT
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.markup import TICKED, UNTICKED, Cell, Grid, Piece, table_blocks
from graphrag_assets.ingest.problems import Unreadable
from graphrag_assets.ingest.symbol_fonts import as_drawn, bullet

SIGNATURE = b"{\\rtf"
# Each takes a few microseconds. Pictures add none, however large they are.
MAX_CONTROL_WORDS = 10_000_000

_TOKEN = re.compile(
    rb"\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?\d{1,10})? ?|\\'(?P<hex>[0-9a-fA-F]{2})|\\(?P<sign>.)"
    rb"|(?P<brace>[{}])|(?P<text>[^\\{}]+)",
    re.DOTALL,
)
_CHARACTERS = {
    "line": "\n",
    "tab": "\t",
    "emdash": "—",
    "endash": "–",
    "bullet": "•",
    "emspace": " ",
    "enspace": " ",
    "lquote": "‘",
    "rquote": "’",
    "ldblquote": "“",
    "rdblquote": "”",
    "~": "\xa0",
    "_": "-",
    "nestcell": "; ",
    "nestrow": "\n",
}
_CODE_PAGES = {0: 1252, 77: 10000, 128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258}
_CODE_PAGES |= {177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250}
_RISES = {"super": 1, "up": 1, "sub": -1, "dn": -1, "nosupersub": 0}
_SWITCHES = {"v": "hidden", "deleted": "deleted", "mvf": "deleted", "strike": "struck", "striked": "struck"}
# Groups whose text is not part of the paragraph around them.
_MARGINS = {f"{side}{pages}" for side in ("header", "footer") for pages in ("", "l", "r", "f")}
_BOXES = {"shptxt", "dptxbxtext"}
_PROPERTIES = {"title", "author", "subject", "keywords"}
_ASIDE = {"footnote", "listtext", "pntext", "fldinst", "ffl", "fonttbl", "stylesheet", "info"}
_ASIDE |= _BOXES | _MARGINS | _PROPERTIES
_SKIPPED = {"colortbl", "pict", "shprslt", "sp", "nonesttables", "xe", "tc", "annotation"}
_OBJECTS = {"object", "mmath"}
# `\*` tells a reader to skip a group that it does not know. These it need not.
_KNOWN = {"shpinst", "do", "formfield", "nesttableprops", "ud", *_ASIDE}
_PAGE_FIELD = re.compile(r"\s*(?:NUM|SECTION)?PAGES?\b")
_HEADING_NAME = re.compile(r"\s*heading ([1-9])\b", re.IGNORECASE)
_SYMBOL_FIELD = re.compile(r'\s*SYMBOL (\d{1,3}) .*?\\f "([^"]*)"')
# A form field's result when it still has its default.
_DEFAULT_RESULT = 25
# Edges of cells that lie this close are one. In twips: about a millimetre.
_SLACK = 60


@dataclass
class _Story:
    """A flow of paragraphs and tables: the body, a footnote, a header or a text box."""

    kind: str = ""
    blocks: list[str] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    marker: str = ""
    boxes: list[str] = field(default_factory=list)
    cell: list[str] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    edges: list[tuple[int, str]] = field(default_factory=list)
    """Each cell's right edge, and the word by which it is merged with another."""
    merge: str = ""
    left: int = 0
    rows: list[tuple[int, dict[int, Cell]]] = field(default_factory=list)
    """Each row's left edge, and its cells by their right edges, which tell the columns that they span."""
    cell_count: int = 0

    def end_paragraph(self, numbers: dict[str, int], in_table: bool) -> None:
        # A character beyond U+FFFF comes in two halves.
        text = markup.marked(self.pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if text and (level := numbers.get("outlinelevel", 9)) < 9:
            text = markup.heading(level + 1, text if self.marker == "-" else f"{self.marker} {text}")
        elif text := markup.paragraph(text):
            indent = 3 * min(numbers.get("ilvl", 0), 8)
            text = markup.list_item(self.marker, text, indent) if self.marker else text
        if not in_table:
            self.end_table()
        (self.cell if in_table else self.blocks).extend(filter(None, [text, *self.boxes]))
        self.pieces, self.boxes, self.marker = [], [], ""

    def end_row(self) -> None:
        row: dict[int, Cell] = {}
        edge, before = self.left, Cell()
        for at, cell in enumerate(self.cells):
            right, merge = self.edges[at] if at < len(self.edges) else (0, "")
            edge = max(right, edge + 2 * _SLACK + 1)
            if merge == "clvmrg" and self.rows and not cell.blocks:
                cell = self.rows[-1][1].get(edge, cell)
            row[edge] = before = before if merge == "clmrg" and not cell.blocks else cell
        self.rows.append((self.left, row))
        self.cells = []

    def end_table(self) -> None:
        if self.cells:
            self.end_row()
        if not self.rows:
            return
        columns: dict[int, int] = {}
        ends: list[int] = []
        for edge in sorted({edge for _, row in self.rows for edge in row}):
            if not ends or edge > ends[-1] + _SLACK:
                ends.append(edge)
            columns[edge] = len(ends) - 1
        self.cell_count += len(ends) * len(self.rows)
        limits.check_cells(self.cell_count)
        grid: Grid = []
        for left, row in self.rows:
            grid.append({})
            start = bisect_right(ends, left + _SLACK)
            for edge, cell in row.items():
                grid[-1] |= dict.fromkeys(range(min(start, columns[edge]), columns[edge] + 1), cell)
                start = columns[edge] + 1
        self.blocks += table_blocks(grid, has_header=len(grid) > 1)
        self.rows = []

    def finished(self) -> list[str]:
        self.end_paragraph({}, in_table=False)
        return self.blocks + self.cell


@dataclass
class _Group:
    """What holds between a pair of braces. An inner group starts with a copy."""

    story: _Story
    font: int | None = None
    rise: int = 0
    switches: frozenset[str] = frozenset()
    paragraph: dict[str, int] = field(default_factory=dict)
    fallback_length: int = 1
    is_skipped: bool = False
    has_two_forms: bool = False
    """Its first inner group has `?` for some letters, and the second says the same in Unicode."""


def read(file: InputFile) -> Iterator[Document]:
    reader = _Reader(file.location.read_bytes())
    for warning in reader.warnings:
        file.warn(warning)
    text = markup.document_text(reader.found["header"], reader.blocks, reader.found["footer"])
    given = {name: "".join(reader.found[name][:1]) for name in (*_PROPERTIES, "created")}
    yield file.whole(text, *properties(given))


def rtf_text(data: bytes) -> str:
    return "\n\n".join(_Reader(data).blocks)


class _Reader:
    def __init__(self, data: bytes) -> None:
        if not data.lstrip(codecs.BOM_UTF8 + b" \r\n").startswith(SIGNATURE):
            raise ValueError("it does not begin as RTF does")
        if data.count(b"\\") + data.count(b"{") > MAX_CONTROL_WORDS:
            raise Unreadable(
                f"The file has more control words than the limit of {MAX_CONTROL_WORDS:,}. Split it."
            )
        self.found: dict[str, list[str]] = defaultdict(list)
        self.warnings: set[str] = set()
        self._groups = [_Group(body := _Story())]
        self._font_names: dict[int | None, str] = defaultdict(str)
        self._code_pages: dict[int | None, int] = {}
        self._heading_levels: dict[int | None, int] = {}
        self._numbers: dict[str, int] = {}
        """The last number of each control word that has no effect at once."""
        self._bytes = bytearray()
        self._to_skip = self._size = 0
        self._is_optional = self._hides_result = False
        self._read(data)
        self.blocks = body.finished() + self.found["notes"]

    def _read(self, data: bytes) -> None:
        position = data.index(SIGNATURE)
        while token := _TOKEN.match(data, position):
            position = token.end()
            if token["word"] == b"bin":
                position += max(int(token["number"] or 0), 0)
            elif token["brace"]:
                self._brace(token["brace"] == b"{")
                if len(self._groups) == 1:
                    if data.find(b"\\par", position) >= 0:
                        raise ValueError("a brace closes it before its end")
                    return
            elif self._groups[-1].is_skipped:
                continue
            elif token["word"] or (token["sign"] and token["sign"] not in b"\\{}"):
                self._flush()
                self._word((token["word"] or token["sign"]).decode("latin-1"), int(token["number"] or 1))
            else:
                raw = bytes([int(token["hex"], 16)]) if token["hex"] else token["sign"] or token["text"]
                raw = raw.translate(None, b"\r\n")
                self._bytes += raw[self._to_skip :]
                self._to_skip = max(self._to_skip - len(raw), 0)
        raise ValueError("it is cut short")

    def _brace(self, opens: bool) -> None:
        self._flush()
        self._to_skip, self._is_optional = 0, False
        if opens:
            outer = self._groups[-1]
            self._groups.append(inner := copy(outer))
            if outer.has_two_forms:
                inner.is_skipped, inner.has_two_forms, outer.has_two_forms = True, False, False
            if len(self._groups) > limits.MAX_NESTING:
                raise Unreadable(
                    f"The file nests groups more than {limits.MAX_NESTING} deep, which is the limit."
                )
        elif (group := self._groups.pop()).story is not self._groups[-1].story:
            self._close(group)

    def _flush(self) -> None:
        if not self._bytes:
            return
        self._size += len(self._bytes)
        limits.check_size(self._size, limits.MAX_MARKUP_BYTES, "The file's text is at least")
        group = self._groups[-1]
        font = self._numbers.get("deff") if group.font is None else group.font
        is_symbol = as_drawn("a", self._font_names[font]) != "a"
        page = self._code_pages.get(font) or self._numbers.get("ansicpg") or 1252
        codec = "latin-1" if is_symbol else {10000: "mac-roman"}.get(page, f"cp{page}")
        text = self._bytes.decode(codec, "replace")
        self._bytes.clear()
        if group.story.kind == "fonttbl":
            self._font_names[font] = (self._font_names[font] + text).strip(" ;")[:100]
        elif group.story.kind == "stylesheet" and (name := _HEADING_NAME.match(text)):
            self._heading_levels[group.paragraph.get("s", -1)] = int(name[1]) - 1
        else:
            self._add(text if group.story.kind == "fldinst" else as_drawn(text, self._font_names[font]))

    def _add(self, text: str) -> None:
        group = self._groups[-1]
        if not group.switches & {"hidden", "deleted"}:
            group.story.pieces.append((markup.mark(group.rise, "struck" in group.switches), text))

    def _word(self, word: str, number: int) -> None:
        group = self._groups[-1]
        story = group.story
        was_optional, self._is_optional = self._is_optional, word == "*"
        if word in _SKIPPED or word in _OBJECTS or (was_optional and word not in _KNOWN):
            group.is_skipped = True
            if word in _OBJECTS:
                self.warnings.add(UNREAD_OBJECT)
        elif word == "upr":
            group.has_two_forms = True
        elif word == "fldrslt":
            group.is_skipped, self._hides_result = self._hides_result, False
        elif word in _ASIDE:
            group.story, group.paragraph, group.rise = _Story(word), {}, 0
        elif word in _CHARACTERS:
            self._add(_CHARACTERS[word])
        elif word == "u":
            self._add(as_drawn(chr(number % 2**16), self._font_names[group.font], only_private=True))
            self._to_skip = group.fallback_length
        elif word in ("par", "sect", "page", "\n", "\r", "cell"):
            story.end_paragraph(group.paragraph, word == "cell" or "intbl" in group.paragraph)
            if word == "cell":
                story.cells.append(Cell(story.cell))
                story.cell = []
        elif word == "row":
            story.end_row()
        elif word == "chpgn":
            self._add(markup.PAGE_NUMBER if story.kind in _MARGINS else "")
        else:
            self._set(group, word, number)

    def _set(self, group: _Group, word: str, number: int) -> None:
        story = group.story
        if word in _SWITCHES:
            switch = {_SWITCHES[word]}
            group.switches = group.switches | switch if number else group.switches - switch
        elif word in _RISES:
            group.rise = _RISES[word] if number else 0
        elif word == "plain":
            group.font, group.rise, group.switches = None, 0, frozenset()
        elif word == "f":
            group.font = number
        elif word == "fcharset" and number in _CODE_PAGES:
            self._code_pages[group.font] = _CODE_PAGES[number]
        elif word == "uc":
            group.fallback_length = max(number, 0)
        elif word == "pard":
            group.paragraph = {}
        elif word == "s" and number in self._heading_levels:
            group.paragraph = {"outlinelevel": self._heading_levels[number]} | group.paragraph
        elif word in ("s", "intbl", "outlinelevel", "ilvl"):
            group.paragraph = group.paragraph | {word: max(number, 0)}
        elif word == "trowd":
            story.edges, story.left = [], 0
        elif word == "trleft":
            story.left = number
        elif word in ("clvmrg", "clmrg"):
            story.merge = word
        elif word == "cellx":
            story.edges.append((number, story.merge))
            story.merge = ""
        elif word == "dy" and self._numbers.pop("creatim", 0) and self._numbers.get("yr"):
            self.found["created"] = [f"{self._numbers['yr']}-{self._numbers.get('mo', 1):02}-{number:02}"]
        else:
            self._numbers[word] = number

    def _close(self, group: _Group) -> None:
        """Puts the text of a group that stood aside where it belongs."""
        kind, outer = group.story.kind, self._groups[-1]
        if outer.switches & {"hidden", "deleted"}:
            return
        if kind in ("listtext", "pntext"):
            label = "".join(text for _, text in group.story.pieces).strip()
            is_number = len(label) > 1 or label.isdigit()
            outer.story.marker = label if is_number or not label else bullet(label, None)
            return
        blocks = group.story.finished()
        if kind == "footnote":
            label = f"[^{len(self.found['notes']) + 1}]"
            outer.story.pieces.append((None, label))
            self.found["notes"].append(f"{label}: " + "\n\n".join(blocks))
        elif kind in _BOXES:
            outer.story.boxes += blocks
        elif kind == "fldinst":
            self._field(" ".join(blocks))
        else:
            self.found[kind[:6] if kind in _MARGINS else kind] += blocks or [""]

    def _field(self, instruction: str) -> None:
        """Writes what a field shows, where its saved result does not tell."""
        result, default = self._numbers.pop("ffres", None), self._numbers.pop("ffdefres", None)
        state = default if result in (None, _DEFAULT_RESULT) else result
        choices, text = self.found.pop("ffl", []), None
        if "FORMCHECKBOX" in instruction and result is None and default is None:
            self.warnings.add(markup.UNREAD_FIELDS)
            text = markup.UNREAD_FIELD
        elif "FORMCHECKBOX" in instruction:
            text = TICKED if state else UNTICKED
        elif "FORMDROPDOWN" in instruction and choices:
            text = "".join(choices[state or 0 :][:1])
        elif symbol := _SYMBOL_FIELD.match(instruction):
            text = as_drawn(chr(int(symbol[1])), symbol[2])
        elif _PAGE_FIELD.match(instruction) and self._groups[-1].story.kind in _MARGINS:
            text = markup.PAGE_NUMBER
        self._hides_result = text is not None
        self._add(text or "")
