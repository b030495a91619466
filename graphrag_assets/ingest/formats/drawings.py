"""DrawingML, which Word and PowerPoint share: a shape's text, tables, charts and diagrams (SmartArt)."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from graphrag_assets.ingest import limits, markup
from graphrag_assets.ingest.archive import Archive, attribute, local_name, number, qn
from graphrag_assets.ingest.cells import as_shown
from graphrag_assets.ingest.formats.equations import equation
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.markup import Cell, Grid, Piece, table_blocks
from graphrag_assets.ingest.symbol_fonts import as_drawn, bullet

UNREAD_OBJECT = "holds an embedded object, chart or equation that was not read."

_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
# PowerPoint's deepest list level, counted from 0.
_DEEPEST = 8


def graphic_blocks(graphic: Any, part: str, archive: Archive, file: InputFile) -> list[str]:
    """What a `graphicData` element of that part shows."""
    if (table := graphic.find("{*}tbl")) is not None:
        return _table(table)
    if (diagram := graphic.find("{*}relIds")) is not None:
        link = archive.links(part).get(diagram.get(qn("r:dm")))
        if link and link.part in archive:
            return list(_diagram(archive.xml(link.part)))
    elif (chart := graphic.find("{*}chart")) is not None:
        link = archive.links(part).get(chart.get(qn("r:id")))
        if link and link.part in archive and (blocks := _chart(archive.xml(link.part))):
            return blocks
    file.warn(UNREAD_OBJECT)
    return []


def text_blocks(body: Any, has_bullets: bool = False) -> list[str]:
    """`has_bullets` is what holds for a paragraph that does not say."""
    blocks = []
    counts: dict[int, int] = {}
    for paragraph in () if body is None else body.iterfind("{*}p"):
        if not (text := markup.paragraph(markup.marked(_pieces(paragraph)))):
            continue
        depth = min(number(attribute(paragraph.find("{*}pPr"), "lvl"), 0), _DEEPEST)
        counts = {outer: count for outer, count in counts.items() if outer <= depth}
        before = counts.pop(depth, None)
        marker = "-" if has_bullets and paragraph.find("{*}pPr/{*}buNone") is None else ""
        if (numbered := paragraph.find("{*}pPr/{*}buAutoNum")) is not None:
            counts[depth] = number(numbered.get("startAt"), 1) if before is None else before + 1
            scheme = numbered.get("type", "")
            marker = markup.numeral(counts[depth], _NUMERALS.get(scheme[:7], "1"))
            marker = "(" * ("Both" in scheme) + marker + (")" if "Paren" in scheme else ".")
        elif character := attribute(paragraph.find("{*}pPr/{*}buChar"), "char"):
            marker = bullet(character, attribute(paragraph.find("{*}pPr/{*}buFont"), "typeface"))
        blocks.append(markup.list_item(marker, text, 3 * depth) if marker else text)
    return blocks


def one_line(element: Any) -> str:
    paragraphs = () if element is None else element.iter("{*}p")
    return " ".join(word for paragraph in paragraphs for word in markup.marked(_pieces(paragraph)).split())


def _pieces(paragraph: Any) -> Iterator[Piece]:
    for run in paragraph:
        if (name := local_name(run)) == "br":
            yield None, "\n"
        elif name in ("r", "fld"):
            style = run.find("{*}rPr")
            text = as_drawn(
                run.findtext("{*}t") or "",
                attribute(run.find("{*}rPr/{*}sym"), "typeface"),
                only_private=True,
            )
            rise = float(attribute(style, "baseline", "0").rstrip("%"))
            is_struck = attribute(style, "strike", "noStrike") != "noStrike"
            font = attribute(run.find("{*}rPr/{*}latin"), "typeface")
            yield markup.mark(rise, is_struck), as_drawn(text, font)
        else:
            yield from ((None, equation(formula)) for formula in run.iter(qn("m:oMath")))


def _table(table: Any) -> list[str]:
    """Each place has a cell, even one that a merged cell covers."""
    grid: Grid = []
    for source in table.iterfind("{*}tr"):
        row: dict[int, Cell] = {}
        for column, cell in enumerate(source.iterfind("{*}tc")):
            if cell.get("hMerge") in ("1", "true") and column:
                row[column] = row[column - 1]
            elif cell.get("vMerge") in ("1", "true") and grid and column in grid[-1]:
                row[column] = grid[-1][column]
            else:
                row[column] = Cell(text_blocks(cell.find("{*}txBody")))
        grid.append(row)
    return table_blocks(grid, has_header=len(grid) > 1)


def _diagram(model: Any) -> Iterator[str]:
    """A nested list, as in the diagram's text pane."""
    texts = {point.get("modelId"): one_line(point.find("{*}t")) for point in model.iter("{*}pt")}
    links = [link for link in model.iter("{*}cxn") if link.get("type", "parOf") == "parOf"]
    children = defaultdict(list)
    for link in sorted(links, key=lambda link: number(link.get("srcOrd"), 0)):
        children[link.get("srcId")].append(link.get("destId"))
    inner = {link.get("destId") for link in links}
    stack = [(point, 0) for point in sorted(texts, key=inner.__contains__)[::-1]]
    while stack:
        point, depth = stack.pop()
        if text := texts.pop(point, ""):
            yield markup.list_item("-", text, 3 * min(depth, _DEEPEST))
        stack += [(child, depth + bool(text)) for child in reversed(children.pop(point, []))]


def _chart(chart: Any) -> list[str]:
    """Its titles, and a table for each set of categories, with a column for each series."""
    is_1904 = attribute(chart.find("{*}date1904"), "val") in ("1", "true")
    tables: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = defaultdict(list)
    for series in chart.iter("{*}ser"):
        parts = {local_name(part): part for part in series}
        name = " ".join(_points(parts.get("tx"), is_1904).values()) or series.findtext("{*}tx/{*}v") or ""
        categories = _points(parts.get("cat", parts.get("xVal")), is_1904)
        if values := _points(parts.get("val", parts.get("yVal")), is_1904):
            tables[tuple(categories.items())].append((name, values))
    titles = [one_line(title) or title.findtext(".//{*}v") for title in chart.iterfind(".//{*}title/{*}tx")]
    blocks = ["Chart: " + "; ".join(filter(None, titles))] if tables and any(titles) else []
    for pairs, columns in tables.items():
        labels = dict(pairs)
        places = sorted({place for _, values in columns for place in values})
        limits.check_cells(len(places) * len(columns))
        rows = [["", *(name or "Value" for name, _ in columns)]]
        rows += [
            [labels.get(at, str(at + 1)), *(values.get(at, "") for _, values in columns)] for at in places
        ]
        grid = [{at: Cell([text] if text else []) for at, text in enumerate(row)} for row in rows]
        blocks += table_blocks(grid, has_header=True)
    return blocks


def _points(source: Any, is_1904: bool) -> dict[int, str]:
    """The values that the chart last saw, by their place. Categories of several levels read `2024 Q1`."""
    if source is None:
        return {}
    code = source.findtext(".//{*}formatCode")
    points: dict[int, str] = {}
    for level in source.findall(".//{*}lvl")[:_DEEPEST] or [source]:
        own = {}
        for point in level.iter("{*}pt"):
            text = point.findtext("{*}v") or ""
            if code:
                with suppress(ValueError, OverflowError):  # Such as #N/A
                    text = _as_shown(float(text), point.get("formatCode", code), is_1904)
            own[number(point.get("idx"), 0)] = text
        outer = ""
        for place in sorted(points):
            # An outer label is stored only at the first place that it covers.
            outer = own.get(place, outer)[: limits.MAX_TITLE_CHARACTERS]
            points[place] = f"{outer} {points[place]}".strip()
        points = points or own
    return points


def _as_shown(value: float, code: str, is_1904: bool) -> str:
    epoch = MAC_EPOCH if is_1904 else WINDOWS_EPOCH
    return as_shown(from_excel(value, epoch) if is_date_format(code) else value, code)
