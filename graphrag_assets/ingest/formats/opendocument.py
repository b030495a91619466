"""OpenDocument text and presentations, with tracked changes accepted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from graphrag_assets.ingest import limits, markup
from graphrag_assets.ingest.archive import (
    Archive,
    attribute,
    local_name,
    number,
    open_archive,
    properties,
    resolved,
)
from graphrag_assets.ingest.formats.drawings import UNREAD_OBJECT
from graphrag_assets.ingest.formats.slides import Slide, deck_text
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.markup import TICKED, UNTICKED, Cell, Grid, Piece, table_blocks
from graphrag_assets.ingest.problems import ENCRYPTED, Unreadable
from graphrag_assets.ingest.symbol_fonts import as_drawn, bullet

Style = dict[str, str]

_MANIFEST = "META-INF/manifest.xml"
_STRIKES = ("text-line-through-style", "text-line-through-type")
_PROPERTIES = ("display", "text-position", "font-name", "visibility", *_STRIKES)
_CHARACTERS = {"s": " ", "tab": "\t", "line-break": "\n"}
# Comments, deleted text, a picture's description, and what is read from elsewhere or repeats other text.
_UNSEEN = {"annotation", "tracked-changes", "desc", "notes", "forms", "number", "ruby-text", "script"}
_UNSEEN |= {"table-of-content-source", "event-listeners"}
# Of a list. A style has fewer groups of properties than that, too.
_LEVELS = 10
_RISES = {"super": "1", "sub": "-1"}


def read(file: InputFile) -> Iterator[Document]:
    with open_archive(file) as archive:
        if _MANIFEST in archive and archive.xml(_MANIFEST).find(".//{*}encryption-data") is not None:
            raise Unreadable(ENCRYPTED)
        content = archive.xml("content.xml")
        shared = list(archive.xml("styles.xml")) if "styles.xml" in archive else []
        common = [part for part in shared if local_name(part) == "styles"]
        body = _Body(file, archive, [*common, *content])
        if (deck := content.find("{*}body/{*}presentation")) is not None:
            text = deck_text(file, map(body.slide, deck.iterfind("{*}page")))
        else:
            blocks = [*body.blocks(content.iterfind("{*}body/{*}text")), *body.notes]
            # Headers have automatic styles of their own, whose names the content uses for others.
            margins = _Body(file, archive, shared, is_margin=True)
            pages = _used_pages(shared, body.page_styles)
            headers, footers = (
                margins.blocks([part for page in pages for part in page if local_name(part).startswith(kind)])
                for kind in ("header", "footer")
            )
            text = markup.document_text(headers, blocks, footers)
        yield file.whole(text, *_properties(archive))


def _properties(archive: Archive) -> tuple[str, dict[str, str]]:
    entries = archive.xml("meta.xml").findall("{*}meta/*") if "meta.xml" in archive else []
    given = {local_name(entry): entry.text or "" for entry in entries}
    given["author"] = given.get("initial-creator") or given.get("creator", "")
    given["created"] = given.get("creation-date", "")
    given["keywords"] = ", ".join(entry.text or "" for entry in entries if local_name(entry) == "keyword")
    return properties(given)


def _used_pages(shared: list[Any], named: set[str]) -> list[Any]:
    pages = [page for part in shared for page in part.iterfind("{*}master-page")]
    used = named | {"Standard"}
    used |= {attribute(page, "next-style-name") for page in pages if attribute(page, "name") in used}
    return [page for page in pages if attribute(page, "name") in used] or pages[:1]


class _Body:
    def __init__(self, file: InputFile, archive: Archive, parts: list[Any], is_margin: bool = False) -> None:
        self._file, self._archive, self._is_margin = file, archive, is_margin
        self._styles = {
            (attribute(style, "family", local_name(style)), attribute(style, "name")): style
            for part in parts
            for style in part.iter("{*}style", "{*}list-style", "{*}outline-style")
        }
        self._outline = next(
            (style for (kind, _), style in self._styles.items() if kind == "outline-style"), None
        )
        self._controls = {
            attribute(control, "id"): control for part in parts for control in part.iterfind(".//{*}form/*")
        }
        self._style = cache(self._inherited)
        # A list's counts at each level, by its id and by the name of its style.
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._cells = self._repeated = 0
        self.notes: list[str] = []
        self.page_styles: set[str] = set()

    def slide(self, page: Any) -> Slide:
        if self._style("drawing-page", attribute(page, "style-name")).get("visibility") == "hidden":
            return Slide(is_hidden=True)
        slide = Slide()
        for shape in page:
            role, blocks = attribute(shape, "class"), list(self.blocks([shape]))
            if role == "title" and blocks:
                slide.blocks.insert(0, markup.heading(1, " ".join(blocks)))
            elif role in ("header", "footer", "date-time"):
                slide.footers += blocks
            elif role != "page-number":
                slide.blocks += blocks
        notes = page.iterfind("{*}notes/*")
        slide.notes += self.blocks(shape for shape in notes if attribute(shape, "class") in ("", "notes"))
        return slide

    def blocks(self, elements: Iterable[Any]) -> Iterator[str]:
        for element in elements:
            name = local_name(element)
            if _is_unseen(element):
                continue
            if name in ("p", "h"):
                yield from self._paragraph(element)
            elif name == "list":
                yield from self._list(element)
            elif name == "table":
                yield from self._table(element)
            elif name in ("object", "object-ole"):
                yield from self._object(element)
            elif name == "control":
                yield from filter(None, [self._answer(element).strip()])
            else:
                yield from self.blocks(element)

    def _inherited(self, family: str, name: str) -> Style:
        found: Style = {}
        for _ in range(limits.MAX_NESTING):
            if (style := self._styles.get((family, name))) is None:
                break
            self.page_styles.add(attribute(style, "master-page-name"))
            parts = islice(style, _LEVELS)
            found = {
                key: text for part in parts for key in _PROPERTIES if (text := attribute(part, key))
            } | found
            name = attribute(style, "parent-style-name")
        return found

    def _paragraph(self, paragraph: Any, marker: str = "", depth: int = 0) -> Iterator[str]:
        switches = paragraph.findall("{*}hidden-paragraph") + paragraph.findall("{*}span/{*}hidden-paragraph")
        if any(attribute(switch, "is-hidden") == "true" for switch in switches):
            return
        shapes: list[Any] = []
        style = self._style("paragraph", attribute(paragraph, "style-name"))
        text = markup.marked(self._pieces(paragraph, style, shapes))
        if text and local_name(paragraph) == "h":
            level = max(number(attribute(paragraph, "outline-level"), 1), 1)
            if not marker and attribute(paragraph, "is-list-header") != "true":
                marker = _next_marker(self._outline, self._counts[""], level, paragraph)
            yield markup.heading(level, text if marker == "-" else f"{marker} {text}")
        elif text:
            text = markup.paragraph(text)
            yield markup.list_item(marker, text, 3 * depth) if marker else text
        yield from self.blocks(shapes)

    def _pieces(self, parent: Any, style: Style, shapes: list[Any]) -> Iterator[Piece]:
        position = style.get("text-position", "0").split()[0].rstrip("%")
        is_struck = any(style.get(name, "none") != "none" for name in _STRIKES)
        mark = markup.mark(float(_RISES.get(position, position)), is_struck)
        is_shown = style.get("display") != "none"

        def piece(text: str | None) -> Piece:
            # A second face of one font is named `Symbol1`.
            font = style.get("font-name", "").removesuffix("1")
            return mark, as_drawn(text.replace("\n", " "), font) if text and is_shown else ""

        yield piece(parent.text)
        for child in parent:
            name = local_name(child)
            if name == "span":
                own = self._style("text", attribute(child, "style-name"))
                yield from self._pieces(child, style | own, shapes)
            elif not is_shown or _is_unseen(child):
                pass
            elif name in _CHARACTERS:
                yield mark, _CHARACTERS[name]
            elif name == "note":
                text = "\n\n".join(self.blocks(child.iterfind("{*}note-body")))
                self.notes.append(f"[^{len(self.notes) + 1}]: {text}")
                yield None, f"[^{len(self.notes)}]"
            elif name in ("fieldmark", "control"):
                yield mark, self._answer(child)
            elif name in ("page-number", "page-count") and self._is_margin:
                yield None, markup.PAGE_NUMBER
            elif ":drawing:" in child.tag and name != "a":
                shapes.append(child)
            elif ":svg-compatible:" not in child.tag:
                yield from self._pieces(child, style, shapes)
            yield piece(child.tail)

    def _answer(self, field: Any) -> str:
        """What a form's check box, radio button, drop-down or text box holds."""
        if (control := self._controls.pop(attribute(field, "control"), None)) is not None:
            if local_name(control) in ("checkbox", "radio"):
                state = attribute(control, "current-state") or attribute(control, "current-selected")
                return (
                    f"{TICKED if state in ('checked', 'true') else UNTICKED} {attribute(control, 'label')} "
                )
            chosen = [
                attribute(one, "label") for one in control if attribute(one, "current-selected") == "true"
            ]
            return ", ".join(chosen) or attribute(control, "current-value") or attribute(control, "label")
        pairs = [(attribute(entry, "name"), attribute(entry, "value")) for entry in field]
        if attribute(field, "type").endswith("FORMCHECKBOX"):
            return TICKED if ("Checkbox_Checked", "true") in pairs else UNTICKED
        choices = [text for name, text in pairs if name == "Dropdown_ListEntry"]
        return "".join(choices[number(dict(pairs).get("Dropdown_Selected"), 0) :][:1])

    def _list(
        self, element: Any, name: str = "", outer: dict[int, int] | None = None, level: int = 1
    ) -> Iterator[str]:
        name = attribute(element, "style-name", name)
        if (counts := outer) is None:
            goes_on = attribute(element, "continue-numbering") == "true"
            earlier = attribute(element, "continue-list") or (f"style {name}" if goes_on else None)
            counts = self._counts[earlier] if earlier else {}
            self._counts[f"style {name}"] = self._counts[attribute(element, "id", "no id")] = counts
        for item in element:
            is_due = local_name(item) == "list-item"
            for child in item:
                if local_name(child) == "list":
                    yield from self._list(child, name, counts, level + 1)
                elif is_due and local_name(child) in ("p", "h"):
                    style = self._styles.get(("list-style", name), self._styles.get(("outline-style", name)))
                    marker = "-" if style is None else _next_marker(style, counts, level, item)
                    yield from self._paragraph(child, marker, level - 1)
                    is_due = False
                else:
                    yield from self.blocks([child])

    def _table(self, table: Any) -> list[str]:
        grid: Grid = []
        covering: dict[tuple[int, int], Cell] = {}
        for source in _rows(table):
            cells: list[Cell] = []
            for element in source:
                # A chart writes NaN for a value that it lacks.
                blocks = [] if attribute(element, "value") == "NaN" else list(self.blocks(element))
                count, columns, rows = (
                    number(attribute(element, f"number-{what}"), 1)
                    for what in ("columns-repeated", "columns-spanned", "rows-spanned")
                )
                self._count(count * max(columns * rows, 1), (count - 1) * sum(map(len, blocks)))
                for _ in range(count):
                    top, left = len(grid), len(cells)
                    cells.append(covering.pop((top, left), Cell(blocks)))
                    if columns * rows > 1:
                        covering |= {
                            (top + y, left + x): cells[-1] for y in range(rows) for x in range(columns)
                        }
            count = number(attribute(source, "number-rows-repeated"), 1)
            size = sum(len(block) for cell in set(cells) for block in cell.blocks)
            self._count(count * (len(cells) or 1) - len(cells), (count - 1) * size)
            grid += [dict(enumerate(cells))] * count
        return table_blocks(grid, has_header=len(grid) > 1)

    def _count(self, cells: int, repeated_characters: int) -> None:
        """Over the whole file, since a few bytes can repeat a cell a million times."""
        self._cells += max(cells, 0)
        self._repeated += max(repeated_characters, 0)
        limits.check_cells(self._cells)
        limits.check_size(self._repeated, limits.MAX_TEXT_BYTES, "The text of repeated cells is")

    def _object(self, element: Any) -> Iterator[str]:
        """A chart's titles and data, or a formula as it was typed."""
        part = resolved("", attribute(element, "href") + "/content.xml")
        root = self._archive.xml(part) if part in self._archive and part != "content.xml" else element
        if local_name(root) == "math" and (formula := root.findtext(".//{*}annotation")):
            yield markup.paragraph(formula)
        elif (chart := root.find("{*}body/{*}chart")) is not None and chart.find(".//{*}object") is None:
            if titles := "; ".join(self.blocks(chart.iter("{*}title", "{*}subtitle"))):
                yield f"Chart: {titles}"
            yield from self.blocks(chart.iterfind("{*}chart/{*}table"))
        else:
            self._file.warn(UNREAD_OBJECT)


def _is_unseen(element: Any) -> bool:
    is_hidden = (
        attribute(element, "display") in ("none", "false") or attribute(element, "is-hidden") == "true"
    )
    return is_hidden or local_name(element) in _UNSEEN


def _rows(parent: Any) -> Iterator[Any]:
    for child in parent:
        if local_name(child) == "table-row":
            yield child
        else:
            yield from _rows(child)


def _next_marker(style: Any, counts: dict[int, int], level: int, item: Any) -> str:
    """The item's bullet or number, such as `(b)` or `2.1`."""
    levels = {
        number(attribute(entry, "level"), 1): entry
        for entry in (() if style is None else islice(style, _LEVELS))
    }
    own = levels.get(level)
    first = number(attribute(own, "start-value"), 1)
    counts[level] = number(attribute(item, "start-value"), counts.get(level, first - 1) + 1)
    for inner in [inner for inner in counts if inner > level]:
        del counts[inner]
    if own is not None and (character := attribute(own, "bullet-char")):
        return bullet(character, attribute(own.find("{*}text-properties"), "font-family"))
    if not attribute(own, "num-format"):
        return ""
    shown = [at for at in sorted(levels) if level - number(attribute(own, "display-levels"), 1) < at <= level]
    numerals = (markup.numeral(counts.get(at, 1), attribute(levels[at], "num-format")) for at in shown)
    return (attribute(own, "num-prefix") + ".".join(numerals) + attribute(own, "num-suffix"))[:100].strip()
