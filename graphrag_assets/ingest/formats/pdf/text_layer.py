"""A PDF's page as phrases: its glyphs, parted at wide gaps and at a table's lines."""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import groupby, pairwise
from operator import attrgetter
from statistics import median
from typing import Any

from graphrag_assets.ingest import limits, markup
from graphrag_assets.ingest.formats.pdf.drawings import drawings_of
from graphrag_assets.ingest.formats.pdf.glyphs import RIGHT_TO_LEFT, Glyph, as_read, as_shown, glyphs_of
from graphrag_assets.ingest.formats.pdf.pages import COLUMN_GAP, WORD_GAP, Page, Phrase, Rule, turned

_LIGATURE = re.compile("[\ufb00-\ufb06\ufb50-\ufdff\ufe70-\ufefc]")
_IDEOGRAPH = re.compile("[\u3001-\u9fff\uff01-\uff60]")
# In ems. Raised and lowered text stays this near to its line.
_SAME_LINE = 0.6
# Smaller text, as a share of the line's size, that is so many ems up or down, is a super- or subscript.
_SCRIPT_SIZE, _RAISED, _LOWERED = 0.9, 0.2, -0.1
# In ems. Justified text is seldom stretched further.
_WIDEST_BLANK = 2.5
# Its blanks differ by up to this factor, once more after a comma, and twice more after a sentence.
_STRETCH = 1.5
# In ems above the baseline. An underline is lower, and a bar over a letter is higher.
_STRIKE_FROM, _STRIKE_TO = 0.12, 0.55
# In ems. A line that runs on further past the text belongs to a chart or a border.
_STRIKE_OVERHANG = 1.5
# On one line. More pieces are a dotted line.
_MOST_STRIKES = 100
# A page with this many shapes and no text may have letters that were turned into outlines.
_OUTLINED = 50
_DOWNWARDS = 270


def read_page(source: Any) -> Page:
    with closing(source.get_textpage()) as text:
        if text.count_chars() > limits.MAX_PAGE_CHARACTERS:
            return Page(fault=f"has more characters than the limit of {limits.MAX_PAGE_CHARACTERS:,}.")
        drawings = drawings_of(source.raw)
        runs = _runs(glyphs_of(text.raw, drawings.pieces))
    turns = Counter[int]()
    for run in runs:
        turns[run[0].turn] += len(run)
    turn = max(turns, key=turns.__getitem__, default=0)
    left, bottom, right, top = source.get_bbox()
    heights = [turned(x, y, turn)[1] for x in (left, right) for y in (bottom, top)]
    page = Page([], min(heights), max(heights), turn)
    page.horizontals, page.verticals = drawings.rules(turn)
    page.picture_share = drawings.picture_area / max((right - left) * (top - bottom), 1)
    if not runs and drawings.shapes > _OUTLINED:
        page.picture_share = 1
    page.pixels = drawings.pixels
    by_turn = defaultdict(list)
    for order, glyphs in enumerate(part for run in runs for part in _parts(run, page)):
        by_turn[glyphs[0].turn].append(_phrase(glyphs, order))
    page.phrases, page.asides = by_turn.pop(turn, []), list(by_turn.values())
    letters = "".join(filter(str.isalpha, "".join(phrase.text for phrase in page.phrases)))
    if 2 * len(RIGHT_TO_LEFT.findall(letters)) > len(letters):
        _mirror(page)
    return page


def _runs(glyphs: Sequence[Glyph]) -> list[list[Glyph]]:
    """Glyphs that are drawn one after another on one line."""
    runs = [[glyph] for glyph in glyphs[:1]]
    for last, glyph in pairwise(glyphs):
        if last.baseline == glyph.baseline and last.turn == glyph.turn:
            runs[-1].append(glyph)
            continue
        if len(runs[-1]) == 1 and _is_drop_capital(last, glyph):
            last.baseline, last.size, last.right = glyph.baseline, glyph.size, glyph.left
            glyph.follows_blank = False
        is_level = abs(glyph.baseline - last.baseline) <= _SAME_LINE * max(last.size, glyph.size)
        if is_level and last.turn == glyph.turn:
            runs[-1].append(glyph)
        else:
            runs.append([glyph])
    # Chinese and Japanese that is written downwards comes as one glyph to a line.
    stacks: list[list[list[Glyph]]] = []
    for run in runs:
        if stacks and _is_stacked(stacks[-1][-1], run):
            stacks[-1].append(run)
        else:
            stacks.append([run])
    return [stack[0] if len(stack) == 1 else [_laid_down(glyph) for (glyph,) in stack] for stack in stacks]


def _is_drop_capital(capital: Glyph, glyph: Glyph) -> bool:
    is_beside = abs(glyph.left - capital.right) < glyph.size
    is_lower = glyph.size / 2 < glyph.baseline - capital.baseline < capital.size
    return capital.text.isupper() and capital.size > 2 * glyph.size and is_beside and is_lower


def _is_stacked(above: Sequence[Glyph], below: Sequence[Glyph]) -> bool:
    if len(above) + len(below) > 2 or not all(_IDEOGRAPH.match(run[0].text) for run in (above, below)):
        return False
    step, size = above[0].baseline - below[0].baseline, above[0].size
    return 0 < step < 1.25 * size and abs(above[0].left - below[0].left) < size / 2


def _laid_down(glyph: Glyph) -> Glyph:
    left = -glyph.baseline - glyph.size
    glyph.baseline, glyph.left, glyph.right = glyph.left, left, left + glyph.size
    glyph.turn, glyph.follows_blank = _DOWNWARDS, False
    return glyph


def _parts(run: list[Glyph], page: Page) -> Iterator[list[Glyph]]:
    """The glyphs of each phrase, in reading order."""
    is_leftward = RIGHT_TO_LEFT.search("".join([glyph.text for glyph in run]))
    run = as_shown(run) if is_leftward else run
    is_upright = run[0].turn == page.turn
    if is_upright and page.horizontals:
        _strike(run, page.horizontals)
    usual, verticals = _usual_blank(run), page.verticals if is_upright else []
    parts = [[run[0]]]
    for last, glyph in pairwise(run):
        gap = glyph.left - last.right
        if not glyph.opens_piece and gap < glyph.size / 2:
            parts[-1].append(glyph)
            continue
        size = max(last.size, glyph.size)
        # The letters of a ligature share one box, and a subscript may begin under a superscript.
        goes_back = glyph.opens_piece and gap < -size
        is_wide = gap > COLUMN_GAP * size and gap > _widest_blank(usual, last.text) * size
        if is_wide or goes_back or (verticals and _is_ruled_off(last, glyph, verticals)):
            parts.append([])
        elif glyph.opens_piece and gap > WORD_GAP * size and last.baseline != glyph.baseline:
            glyph.follows_blank = True
        parts[-1].append(glyph)
    return map(as_read, parts) if is_leftward else iter(parts)


def _usual_blank(run: Sequence[Glyph]) -> float:
    """In ems, between the words of a line of prose, which may be stretched. 0 for any other line."""
    words = [(last, glyph) for last, glyph in pairwise(run) if glyph.follows_blank]
    if len(words) < 2 or 2 * sum(glyph.text.islower() for _, glyph in words) < len(words):
        return 0
    return median((glyph.left - last.right) / glyph.size for last, glyph in words)


def _widest_blank(usual: float, after: str) -> float:
    stretch = _STRETCH * (_STRETCH if after in ",;" else _STRETCH**2 if after in ".:!?" else 1)
    return max(COLUMN_GAP, min(stretch * usual, _WIDEST_BLANK))


def _is_ruled_off(last: Glyph, glyph: Glyph, verticals: Sequence[Rule]) -> bool:
    first, end = (bisect_left(verticals, ((one.left + one.right) / 2,)) for one in (last, glyph))
    # A change bar or a tick box is no taller than the letters.
    low, high = glyph.baseline, glyph.baseline + 0.7 * glyph.size
    return any(rule.start < low and high < rule.end for rule in verticals[first:end])


def _strike(run: Sequence[Glyph], horizontals: Sequence[Rule]) -> None:
    size, baseline = _main_type(run)
    first, end = (bisect_left(horizontals, (baseline + rise * size,)) for rise in (_STRIKE_FROM, _STRIKE_TO))
    rules = [rule for rule in horizontals[first:end] if rule.start < run[-1].right and run[0].left < rule.end]
    # A strike is single or double. More lines are shading.
    for rule in rules if len({rule.at for rule in rules}) <= 2 and len(rules) <= _MOST_STRIKES else ():
        crossed = [glyph for glyph in run if rule.start < (glyph.left + glyph.right) / 2 < rule.end]
        if not any(rule.at > glyph.baseline + _STRIKE_FROM * glyph.size for glyph in crossed):
            continue  # It underlines raised text.
        if max(crossed[0].left - rule.start, rule.end - crossed[-1].right) < _STRIKE_OVERHANG * size:
            for glyph in crossed:
                glyph.is_struck = True


def _main_type(glyphs: Sequence[Glyph]) -> tuple[float, float]:
    """The size and baseline that take the most ink."""
    counts = Counter(map(attrgetter("size", "baseline"), glyphs))
    return max(counts, key=lambda kind: counts[kind] * kind[0] ** 3)


def _phrase(glyphs: Sequence[Glyph], order: int) -> Phrase:
    size, baseline = _main_type(glyphs)

    def script_of(glyph: Glyph) -> Callable[[str, str], str] | None:
        if glyph.size > _SCRIPT_SIZE * size:
            return None
        rise = (glyph.baseline - baseline) / size
        return markup.superscript if rise > _RAISED else markup.subscript if rise < _LOWERED else None

    text = ""
    for is_struck, stretch in groupby(glyphs, attrgetter("is_struck")):
        words = ""
        for script, group in groupby(stretch, script_of):
            run = "".join([" " + glyph.text if glyph.follows_blank else glyph.text for glyph in group])
            # A footnote's own mark stands close before its first word.
            words += script(text + words, run) + " " * (not text + words) if script else run
        text += markup.struck(text, words) if is_struck else words
    # PDFium gives a character beyond U+FFFF as two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = _LIGATURE.sub(lambda ligature: unicodedata.normalize("NFKC", ligature[0]), text)
    return Phrase(
        " ".join(text.split()),
        min([glyph.left for glyph in glyphs]),
        max([glyph.right for glyph in glyphs]),
        baseline,
        size,
        order,
        is_bold=glyphs[-1].is_bold and all(glyph.is_bold or not glyph.text.isalpha() for glyph in glyphs),
        unmapped=sum([glyph.is_unmapped for glyph in glyphs]),
        turn=glyphs[0].turn,
    )


def _mirror(page: Page) -> None:
    """Columns and cells of Arabic and Hebrew then come in their order, as any others do."""
    for phrase in page.phrases:
        phrase.left, phrase.right = -phrase.right, -phrase.left
    page.horizontals = sorted(Rule(at, -end, -start) for at, start, end in page.horizontals)
    page.verticals = sorted(Rule(-at, start, end) for at, start, end in page.verticals)
