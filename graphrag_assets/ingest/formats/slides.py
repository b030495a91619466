"""A PowerPoint file's slides, each a page that ends with its speaker's notes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from graphrag_assets.ingest import markup
from graphrag_assets.ingest.archive import Archive, attribute, local_name, open_archive, qn
from graphrag_assets.ingest.formats.drawings import graphic_blocks, one_line, text_blocks
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Empty

_PAGE_BREAK = "\n\f\n"
_TITLES = ("title", "ctrTitle")
_MARGINS = ("hdr", "ftr", "dt")
# The most of a shape's text that an arrow to it repeats.
_LONGEST_LABEL = 100


@dataclass
class Slide:
    blocks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    footers: list[str] = field(default_factory=list)
    is_hidden: bool = False


def read(file: InputFile) -> Iterator[Document]:
    with open_archive(file) as archive:
        name, presentation = archive.main_part("presentation")
        links = archive.links(name)
        parts = [links[entry.get(qn("r:id"))].part for entry in presentation.iterfind("{*}sldIdLst/{*}sldId")]
        text = deck_text(file, (_slide(part, archive, file) for part in parts))
        yield file.whole(text, *archive.office_properties())


def deck_text(file: InputFile, slides: Iterable[Slide]) -> str:
    """A hidden slide is an empty page, so that the others keep their numbers. A footer is kept once."""
    pages = []
    seen: set[str] = set()
    has_titles = False
    for page, slide in enumerate(slides, 1):
        blocks = []
        if slide.is_hidden:
            file.discard("The slide is hidden.", page)
        else:
            blocks = slide.blocks + [footer for footer in slide.footers if footer not in seen]
            seen.update(slide.footers)
            if slide.notes:
                blocks += ["Notes on this slide:", *slide.notes]
            if not blocks:
                file.discard("The slide has no text. Its pictures are not read.", page)
            elif blocks[0].startswith("# "):
                has_titles = True
            elif has_titles:  # Or it would be cited under the title of the slide before.
                blocks.insert(0, f"# Slide {page}")
        pages.append("\n\n".join(blocks))
    if not any(pages):
        raise Empty("The presentation has no text on the slides that it shows.")
    # A text has pages only if it has a page break.
    return _PAGE_BREAK.join(pages if len(pages) > 1 else [*pages, ""])


def _slide(part: str, archive: Archive, file: InputFile) -> Slide:
    root = archive.xml(part)
    if root.get("show") in ("0", "false"):
        return Slide(is_hidden=True)
    slide = Slide()
    # After the title, shapes come in the order in which PowerPoint reads them aloud.
    shapes = sorted(_shapes(root), key=lambda shape: _role(shape) not in _TITLES)
    labels = {attribute(_identity(shape), "id"): one_line(shape.find("{*}txBody")) for shape in shapes}
    for shape in shapes:
        role, body = _role(shape), shape.find("{*}txBody")
        if (graphic := shape.find("{*}graphic/{*}graphicData")) is not None:
            slide.blocks += graphic_blocks(graphic, part, archive, file)
        elif local_name(shape) == "cxnSp":
            slide.blocks += _arrow(shape, labels)
        elif role in _TITLES and (title := one_line(body)):
            slide.blocks.append(markup.heading(1, title))
        elif role in _MARGINS:
            slide.footers += text_blocks(body)
        elif role != "sldNum":
            slide.blocks += text_blocks(body, has_bullets=role == "obj")
    for notes in archive.linked(part, "notesSlide"):
        for shape in _shapes(archive.xml(notes)):
            if _role(shape) not in (*_MARGINS, "sldNum"):
                slide.notes += text_blocks(shape.find("{*}txBody"))
    return slide


def _shapes(parent: Any) -> Iterator[Any]:
    for child in parent:
        name = local_name(child)
        if attribute(_identity(child), "hidden") in ("1", "true"):
            continue
        if name in ("sp", "graphicFrame", "cxnSp"):
            yield child
        elif name in ("cSld", "spTree", "grpSp"):
            yield from _shapes(child)
        elif name == "AlternateContent" and len(child):
            yield from _shapes(child[0])


def _identity(shape: Any) -> Any:
    return shape.find("*/{*}cNvPr")


def _role(shape: Any) -> str:
    """The type of placeholder that the shape fills, if any."""
    placeholder = shape.find("*/{*}nvPr/{*}ph")
    return "" if placeholder is None else attribute(placeholder, "type", "obj")


def _arrow(connector: Any, labels: dict[str, str]) -> list[str]:
    """A line that joins two shapes with text, as in `Draft → Review`."""
    ends = [attribute(connector.find(f".//{{*}}{end}Cxn"), "id") for end in ("st", "end")]
    start, end = (labels.get(shape, "")[:_LONGEST_LABEL] for shape in ends)
    back, forward = (
        attribute(connector.find(f".//{{*}}{tip}End"), "type", "none") != "none" for tip in ("head", "tail")
    )
    sign = ("↔" if back else "→") if forward else ("←" if back else "—")
    return [markup.paragraph(f"{start} {sign} {end}")] if start and end else []
