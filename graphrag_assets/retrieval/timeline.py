"""When each text unit is from: its document's date, and the quarter or year that the document reports on."""

import json
import re
from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from graphrag_assets.locking import locked_property
from graphrag_assets.retrieval.derived import Mask, per_reader
from graphrag_assets.retrieval.periods import QUARTER, YEAR, Period, joined, periods_in
from graphrag_assets.retrieval.reader import Reader, Rows

_MAY_REPORT = r"(?i)q[1-4]|[1-4]q|quart|fy[ _'’-]?\d\d|fiscal|financial year|geschäftsjahr"
_PERIOD_FIELD = r"(?i)(?:fiscal[ _]?)?(?:quarter|year|period)|fy"
_HEADING = re.compile(r"[^\n]{0,120}[^\s.!?:][ \t]*(?:\n|$)")
_NUMBERED_QUESTION = re.compile(r"^\W*q\d(?:$|[:.)] )", re.IGNORECASE)
_ONE_YEAR = r"^\D*((?:19|20)\d\d)\D*$"


@dataclass(frozen=True)
class Timeline:
    """Days are pairs for each text unit, as in `Period.days`, and both are 0 where they are not known."""

    dated: Rows
    reported: Rows
    labels: dict[int, str]
    """By document, for those that report on a period."""
    documents: Rows

    def label(self, unit: int) -> str:
        """Such as "Q2 FY2018". Empty if the document names no period of its own."""
        return self.labels.get(int(self.documents[unit]), "")

    @locked_property
    def reports(self) -> Mask:
        return np.asarray(self.reported[:, 1] > 0)

    @locked_property
    def annual(self) -> Mask:
        return np.asarray(self.reported[:, 1] - self.reported[:, 0] == YEAR)

    @locked_property
    def times(self) -> Rows:
        """For putting text units in order; 0 for one of no known time."""
        # A fiscal year may be months ahead of the calendar, so the two are mixed only where they must be.
        is_dated = self.dated[:, 1] > 0
        by_period = self.reports & ~is_dated if is_dated[self.reports].all() else self.reports
        return np.where(by_period, self.reported[:, 0] + 1, np.where(is_dated, self.dated[:, 0] + 1, 0))

    @locked_property
    def has_several(self) -> bool:
        known = self.times[self.times > 0]
        return bool(len(known) and known.min() < known.max())

    def within(self, period: Period) -> Mask:
        dated, reported = _overlaps(self.dated, period), _overlaps(self.reported, period)
        if period.is_reporting:
            return np.where(self.reports, reported, dated)
        if period.month:
            return dated
        # An annual report is dated in the year after its own.
        return np.asarray(reported | (dated & ~self.annual))


def _overlaps(days: Rows, period: Period) -> Mask:
    first, end = period.days
    starts, lengths = days[:, 0], days[:, 1] - days[:, 0]
    if period.year:
        return np.asarray((lengths > 0) & (starts < end) & (starts + lengths > first))
    return np.asarray((lengths > 0) & (lengths <= QUARTER) & (first <= starts % YEAR) & (starts % YEAR < end))


@per_reader
def timeline(reader: Reader) -> Timeline:
    heads = (
        reader.units.select("date", "start_char", opening=pl.col("text").str.slice(0, 200))
        .with_columns(row=pl.Series(reader.unit_documents, dtype=pl.UInt32))
        .sort("start_char")
        .unique("row", keep="first")
    )
    documents = reader.documents.with_row_index("row").join(
        heads, on="row", how="left", maintain_order="left"
    )
    dates = documents["date"].fill_null("")
    distinct = dates.unique().sort()
    days = np.array([next((p.days for p in _dated(date)), (0, 0)) for date in distinct], np.int64)
    periods = _editions(documents) | _quarters(documents)
    reported = np.zeros((documents.height, 2), np.int64)
    for row, period in periods.items():
        reported[row] = period.days
    rows = reader.unit_documents
    dated = days.reshape(-1, 2)[distinct.search_sorted(dates).to_numpy()]
    return Timeline(dated[rows], reported[rows], {row: _label(p) for row, p in periods.items()}, rows)


def _dated(date: str) -> list[Period]:
    return (
        [Period((0, 0), int(date[:4]), month=int(date[5:7] or 0), day=int(date[8:10] or 0))] if date else []
    )


def _editions(documents: pl.DataFrame) -> dict[int, Period]:
    """Documents whose titles or paths differ only by a year. A lone "Apollo 1995" reports on nothing."""
    found: dict[int, Period] = {}
    for column in ("path", "title"):
        named = documents.select(
            "row",
            series=pl.col(column).str.replace_all(r"\d+", "0"),
            year=pl.col(column).str.extract(_ONE_YEAR).cast(pl.Int64, strict=False),
        )
        year = pl.col("year")
        editions = named.filter(((year.n_unique() > 1) & year.is_not_null().all()).over("series"))
        found |= {row: Period((0, 0), year) for row, year in editions.select("row", "year").iter_rows()}
    return found


def _quarters(documents: pl.DataFrame) -> dict[int, Period]:
    """The quarter or fiscal year in each document's metadata, title, id, path or first line."""
    first_line = pl.col("opening").str.strip_chars_start().str.extract(r"^([^\n]*)")
    names = pl.concat_str("title", "id", "path", first_line, separator="\n", ignore_nulls=True)
    has_field = pl.col("metadata").str.contains(f'"(?:{_PERIOD_FIELD})":')
    found = {}
    candidates = documents.filter(
        names.str.contains(_MAY_REPORT) | (has_field & pl.col("metadata").str.contains(_MAY_REPORT))
    )
    for document in candidates.iter_rows(named=True):
        heading = _HEADING.match((document["opening"] or "").lstrip())
        texts = [_period_fields(document["metadata"]), document["title"], document["id"], document["path"]]
        named = [
            periods_in(_NUMBERED_QUESTION.sub("", text or "")) for text in (*texts, heading and heading[0])
        ]
        parts = [period for periods in named for period in periods if period.is_reporting][:4]
        years = [period for periods in named for period in periods] + _dated(document["date"] or "")
        if parts:
            period = reduce(joined, parts + [Period((0, 0), other.year) for other in years])
            found[document["row"]] = period
    return found


def _period_fields(metadata: str | None) -> str:
    """Fields such as `quarter: 1` and `fiscal_year: 2024`, as words."""
    fields = json.loads(metadata or "{}").items()
    return " ".join(f"{name} {value}" for name, value in fields if re.fullmatch(_PERIOD_FIELD, name))


def _label(period: Period) -> str:
    part = f"Q{period.quarter}" if period.quarter else f"H{period.half}" if period.half else ""
    return f"{part} {'FY' * period.fiscal}{period.year or ''}".strip()
