"""The statistics as small SVG pictures. Every build draws them: too often to import a plotting library."""

import base64
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby

import polars as pl

_WIDTH, _HEIGHT = 560, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 20, 540, 64, 222
_INK, _FAINT, _BAR = "#1f2933", "#616e7c", "#3b7dd8"
Bars = Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    svg: str

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()


def plots(statistics: pl.DataFrame) -> list[Plot]:
    """One plot for each measure that has any points."""

    def points(measure: str) -> pl.DataFrame:
        return statistics.filter(measure=measure).select("label", pl.col("x").cast(pl.Int64), "value")

    drawn = [
        ("text_units_by_tokens", "Text units by length", "tokens", _by_label),
        ("mean_entities_by_tokens", "Mean entities in a text unit, by its length", "tokens", _by_label),
        ("entities_by_degree", "Entities by degree", "related entities", _by_doubling),
        ("components_by_size", "Connected components by size", "entities", _by_doubling),
        ("communities", "Communities at each level", "level", _by_level),
        ("community_size", "Community size: least, quartiles and greatest (log scale)", "level", _boxes),
        ("modularity", "Modularity at each level", "level", _by_level),
    ]
    return [
        Plot(name, title, _picture(title, axis, draw(found)))
        for name, title, axis, draw in drawn
        if (found := points(name)).height
    ]


def _by_label(points: pl.DataFrame) -> list[str]:
    return _bars(points.select("label", "value").rows())


def _by_level(points: pl.DataFrame) -> list[str]:
    return _bars([(str(level), value) for _, level, value in points.iter_rows()])


def _by_doubling(points: pl.DataFrame) -> list[str]:
    """Bins that double in width suit a long tail."""
    totals = Counter[int]()
    for _, size, count in points.iter_rows():
        totals[size.bit_length()] += count
    spans = {bits: (2**bits // 2, 2**bits - 1) for bits in range(min(totals), max(totals) + 1)}
    bars = [(f"{a}–{b}" if a < b else str(a), totals[bits]) for bits, (a, b) in spans.items()]
    # One gap stands for each run of empty bins, as between the small components and the giant one.
    return _bars(
        [bar for full, run in groupby(bars, lambda bar: bar[1] > 0) for bar in (run if full else [("…", 0)])]
    )


def _bars(bars: Bars) -> list[str]:
    step, highest = (_RIGHT - _LEFT) / len(bars), max(value for _, value in bars)
    width, marks = min(step * 0.8, 72), []
    for position, (label, value) in enumerate(bars):
        x = _LEFT + step * (position + 0.5)
        height = max(1, (_BOTTOM - _TOP) * value / highest) if value > 0 else 0
        marks += [
            _box(x - width / 2, _BOTTOM - height, width, height, _BAR),
            _text(x, _BOTTOM - height - 5, _number(value), _INK),
            *_tick(x, label, narrow=step < 7 * max(len(label) for label, _ in bars)),
        ]
    return marks


def _boxes(points: pl.DataFrame) -> list[str]:
    levels = points.pivot("label", index="x", values="value").rows(named=True)
    step, highest = (_RIGHT - _LEFT) / len(levels), max(2, *points["value"])

    def y(size: float) -> float:
        return _BOTTOM - 6 - (_BOTTOM - 6 - _TOP) * math.log(size) / math.log(highest)

    marks = []
    for position, level in enumerate(levels):
        x = _LEFT + step * (position + 0.5)
        marks += [
            _box(x - 0.5, y(level["max"]), 1, y(level["min"]) - y(level["max"]), _FAINT),
            _box(x - 12, y(level["p75"]), 24, y(level["p25"]) - y(level["p75"]), _BAR),
            _box(x - 14, y(level["p50"]) - 1, 28, 2, _INK),
            _text(x, y(level["max"]) - 5, _number(level["max"]), _FAINT),
            _text(x + 18, y(level["p50"]) + 4, _number(level["p50"]), _INK, "start"),
            *_tick(x, str(level["x"]), narrow=False),
        ]
    return marks


def _picture(title: str, axis: str, marks: list[str]) -> str:
    # Its own background keeps it legible in Dagster's dark theme.
    parts = [
        _box(0, 0, _WIDTH, _HEIGHT, "#fff"),
        _text(_LEFT, 28, title, _INK, "start", size=15),
        _box(_LEFT, _BOTTOM, _RIGHT - _LEFT, 1, _FAINT),
        *marks,
        _text(_WIDTH / 2, _HEIGHT - 10, axis, _FAINT, size=12),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif">{"".join(parts)}</svg>'
    )


def _tick(x: float, label: str, narrow: bool) -> list[str]:
    lines = label.replace("–", "\n–").splitlines() if narrow else [label]
    return [_text(x, _BOTTOM + 16 + 13 * row, line, _FAINT, size=10) for row, line in enumerate(lines)]


def _box(x: float, y: float, width: float, height: float, fill: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{fill}"/>'


def _text(x: float, y: float, text: str, fill: str, anchor: str = "middle", size: int = 11) -> str:
    style = f'fill="{fill}" font-size="{size}" text-anchor="{anchor}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'


def _number(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:.2f}" if value < 10 else f"{value:.1f}"
