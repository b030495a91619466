"""Which documents have a later version: their metadata says so, or their names and their text do.

A false link would mark a document that still holds as outdated, so whatever is in doubt is no version.
Names are grouped by a key, and a document's text is compared only with that of its next few in a group.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.context.memos import Memos
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.nlp.dates import MONTH_NUMBERS, parse_date
from graphrag_assets.nlp.terms import words
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import VERSIONS, content_id

Row = Mapping[str, Any]

# Patterns for Polars, on names in lower case and with hyphens for underscores.
_EDGE, _YEAR, _DAY = r"(?-u:\b)", r"(?:19|20)\d\d", r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = (
    rf"{_YEAR}年(?:\d\d?月(?:\d\d?日)?)?"
    rf"|\b(?:{_DAY}[ -])?(?:{'|'.join(MONTH_NUMBERS)})[ .,-]+(?:{_DAY}[ ,-]+)?{_YEAR}{_EDGE}"
    rf"|{_EDGE}(?:{_YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{_YEAR}"
    rf"|{_YEAR}(?:[01]\d[0-3]\d|[-/.][01]\d)?){_EDGE}"
)
_VERSION = (
    rf"(?:{_EDGE}(?:version|ver|v|revision|rev|edition)|版本|版|версия)[ .-]*"
    rf"[0-9]{{1,4}}(?:[.-][0-9]{{1,3}})*{_EDGE}|第[0-9]+版|{_EDGE}[0-9]+(?:st|nd|rd|th)[ -]edition"
)
_DOTTED = rf"{_EDGE}[0-9]{{1,2}}(?:\.[0-9]{{1,2}})+{_EDGE}"
_OLD, _NEW = (
    rf"(?:^|/)(?:{names})/|[ (.-]+(?:{names})\)?$"
    for names in ("archives?|archived|archiv|old|previous|superseded|obsolete", "current|latest|new")
)
_SERIES = re.compile(
    r"\b(?:minute|meeting|agenda|call|transcript|report|note|update|summary|newsletter|invoice|receipt|bill|"
    r"order|payslip|timesheet|log|result|earning|budget|account|review|daily|weekly|monthly|quarterly|annual|"
    r"q[1-4]|procès verbal|facture|factura|acta|протокол|отчет|звіт)s?\b|(?:bank|financial) statement"
    r"|protokoll|bericht|rechnung|纪要|会议|报告|[日周月季年]报|发票|合同|协议|議事録"
)
"""Each document of such a kind records its own occasion, however alike they read."""
_STANDING = re.compile(r"(?:policy|terms|procedure|guide|guidelines|handbook|manual|rules|template)$")
"""But an "expense report policy" is no report."""
_MONTHLY, _QUARTERLY = 1.2, 3.3
"""In months. Two documents that close, or more at that pace, are a series."""
_MOST_TRIED = 4
"""So many of the next documents are compared with one, which keeps the work linear."""
_MOST = 0.5
"""The share of the shorter text's pairs of words that the longer must have."""
_MOST_GROWTH = 3
"""A text that is so many times as long holds many of the other's pairs by chance."""
_OPENING = 1500
"""In characters. A contract names its parties within these."""
_SIGNED_OFF = re.compile(r"(?im)^\W*(?:(?:approved|reviewed|prepared) by|approver|owner|authors?)\b.*")
_INSIDE_SENTENCE = re.compile(r"(?<=[\w,:] )[*_\"“(]*([^\W\d_]{2,})")

_VERSION_FIELD = r'(?i)"(?:version|revision)": ?"?v?([0-9]{1,4}(?:\.[0-9]{1,4})*)["},]'
_REPLACED_BY = r"(?:is[ _-]?)?(?:super[sc]eded|replaced|obsoleted)[ _-]?by"
_REPLACES = r"super[sc]edes|replaces|obsoletes"
_NUMBER_FIELD = re.compile(r"(?i)(?:.*[ _-])?(?:id|number|no|ref|reference|slug)")
_NOT_IN_FORCE = ("draft", "proposed", "deferred", "rejected", "withdrawn")
"""A document with such a status only proposes to replace another."""


class _Candidate(NamedTuple):
    id: str
    may_be_template: bool
    """Nothing but their text shows that the two are about the same parties."""


def find_versions(documents: Stored, text_units: Stored, context: Context) -> pl.DataFrame:
    described = _described(documents, text_units, context.driver.memos)
    stated, candidates = _stated(described), _candidates(described)
    involved = {*stated, *stated.values(), *candidates, *(c.id for own in candidates.values() for c in own)}
    chosen = described.filter(pl.col("id").is_in(involved)).sort("id")
    contents = dict(chosen.select("id", "content").iter_rows())
    hashes = {
        key: content_id(context.driver.recipe, key, contents[key], [(*c, contents[c.id]) for c in own])
        for key, own in candidates.items()
        if key not in stated
    }
    known = _last_verdicts(context)
    later = {key: known[own] for key, own in hashes.items() if own in known}
    later |= _compared({key: candidates[key] for key in hashes if key not in later}, documents)
    links = _without_cycles({key: other for key, other in later.items() if other} | stated)
    return VERSIONS.frame(
        {
            "document_id": key,
            "later_version_id": links.get(key),
            "version": version,
            "date": day,
            # A link that was cut from a cycle is not what the comparison gave.
            "input_hash": hashes.get(key) if links.get(key) == later.get(key) else None,
        }
        for key, version, day in chosen.select("id", "version", "date").iter_rows()
    )


def _contents(text_units: pl.DataFrame) -> pl.DataFrame:
    # A text unit's id is a hash of its text, so no text has to be read.
    by_document = text_units.sort("document_id", "start_char").group_by("document_id", maintain_order=True)
    return by_document.agg(own_date=pl.first("date"), content=pl.col("id").str.join().hash())


def _described(documents: Stored, text_units: Stored, memos: Memos) -> pl.DataFrame:
    """Each document with its names, their version and date, and a hash of its text."""
    units = memos.of_parts(_contents, text_units, ["id", "document_id", "start_char", "date"])
    # The rows of one file share its path.
    is_file = pl.col("path").is_not_null() & pl.col("path").is_unique()
    place = pl.when(is_file).then(pl.col("path").str.replace(r"\.[A-Za-z]\w{0,7}$", "")).otherwise("id")
    frame = (
        memos.columns(documents)
        .join(units, left_on="id", right_on="document_id", how="left", maintain_order="left")
        .with_columns(
            place=_plain(place.str.replace_all(r"([a-z])(\d{4})", "${1}-${2}")),
            title=_plain(pl.col("title").fill_null("")),
        )
        .with_columns(stem=pl.col("place").str.extract(r"([^/]*)$"))
    )
    names = [pl.col(name) for name in ("stem", "title", "place")]
    numbers = [
        *(name.str.extract(_VERSION, 0) for name in names),
        pl.col("metadata").str.extract(_VERSION_FIELD),
        *(name.str.replace_all(_DATE, " ").str.extract(_DOTTED, 0) for name in names),
    ]
    frame = frame.with_columns(
        version=pl.coalesce(numbers).str.extract(r"[0-9](?:[0-9.-]*[0-9])?", 0).str.replace_all("-", "."),
        named_date=pl.coalesce(name.str.extract(_DATE, 0) for name in names),
        age=pl.col("place").str.contains(_NEW).cast(pl.Int8) - pl.col("place").str.contains(_OLD),
    )
    read = {text: parse_date(text.removesuffix("年")) for text in frame["named_date"].drop_nulls().unique()}
    named = pl.col("named_date").replace_strict(read, default=None, return_dtype=pl.String)
    is_more_exact = named.is_null() | pl.col("own_date").str.starts_with(named)
    return frame.with_columns(date=pl.when(is_more_exact).then("own_date").otherwise(named))


def _plain(name: pl.Expr) -> pl.Expr:
    apart = name.str.replace_all(r"([a-z])(V\d)", "${1}-${2}")
    return apart.str.to_lowercase().str.replace_all("_", "-")


def _candidates(described: pl.DataFrame) -> dict[str, list[_Candidate]]:
    """For each document, those that its name would make its next version, the surest first."""
    found: dict[str, dict[str, _Candidate]] = defaultdict(dict)
    # Beside ticket-1899 or ticket-2100, the number in ticket-2023 is no year.
    shape, dated = pl.col("place").str.replace_all(r"[0-9]+", "0"), pl.col("named_date").is_not_null()
    described = described.filter(~(pl.col("stem").str.contains(_YEAR) & dated & ~dated.all().over(shape)))
    marks = f"{_OLD}|{_NEW}|{_VERSION}|{_DATE}|{_DOTTED}"
    for name, ignored in (("place", _VERSION), ("place", marks), ("title", marks), ("stem", marks)):
        for key, group in _groups(described, name, ignored):
            for earlier, later in _successions(key, group):
                # Each country or client may have a document of one title or file name, in its own folder.
                is_marked = earlier["age"] < later["age"] or (earlier["version"] and later["version"])
                if is_marked or name == "place" or (name == "title" and earlier["title"] != later["title"]):
                    found[earlier["id"]].setdefault(later["id"], _Candidate(later["id"], ignored == marks))
    return {key: list(own.values()) for key, own in found.items()}


def _groups(described: pl.DataFrame, name: str, ignored: str) -> Iterator[tuple[str, list[Row]]]:
    """Documents whose names are the same but for what is ignored, and which something tells apart."""
    key = pl.col(name).str.replace_all(ignored, " ").str.replace_all(r"\W+", " ").str.strip_chars()
    marks = pl.struct(pl.col(name).str.extract_all(ignored).list.join(" "), "version", "age")
    shared = described.with_columns(key=key).filter(pl.col("key").is_duplicated() & (pl.col("key") != ""))
    rows = shared.with_columns(marks=marks.hash()).filter((pl.col("marks").n_unique() > 1).over("key"))
    columns = rows.sort("key", "id").select("key", "id", "title", "version", "date", "named_date", "age")
    for own, group in groupby(columns.iter_rows(named=True), lambda row: row["key"]):
        yield own, list(group)


def _successions(name: str, group: Sequence[Row]) -> Iterator[tuple[Row, Row]]:
    """Each document of a group with the next few, if their order is plain and they are not a series."""
    versions = {_numbers(row["version"]) for row in group if row["version"]}
    by_version = len(versions) > 1 or (bool(versions) and not all(row["date"] for row in group))
    if len({row["named_date"] for row in group}) > 1 and _is_series(name, group, by_version):
        return
    # Beside "Policy v2", a plain "Policy" is the first. Beside "Policy v1", it could be either.
    unnumbered = (1,) if by_version and min(versions) >= (2,) else ()
    ranked = [
        (row["age"], (_numbers(row["version"]) or unnumbered) if by_version else _numbers(row["date"]), row)
        for row in group
    ]
    ordered_ages = {age for age, rank, _ in ranked if rank}
    known = sorted((each for each in ranked if each[1] or each[0] not in ordered_ages), key=lambda e: e[:2])
    steps = [list(same) for _, same in groupby(known, lambda each: each[:2])]
    for place, step in enumerate(steps):
        following = [
            each for after in steps[place + 1 : place + 1 + _MOST_TRIED] for each in after[:_MOST_TRIED]
        ]
        for age, rank, row in step:
            for other_age, other_rank, other in following[:_MOST_TRIED]:
                # March 2024 is not later than 2024.
                if by_version or other_age > age or other_rank[: len(rank)] != rank:
                    yield row, other


def _is_series(name: str, group: Sequence[Row], by_version: bool) -> bool:
    title = " ".join(word for word in re.findall(r"\w+", group[0]["title"]) if not word.isdecimal())
    if _SERIES.search(f"{name} {title}") and not (_STANDING.search(name) or _STANDING.search(title)):
        return True
    days = {(*_numbers(row["date"]), 1)[:3] for row in group if len(_numbers(row["date"])) > 1}
    months = sorted(12 * year + month + day / 31 for year, month, day in days)
    gaps = sorted(later - earlier for earlier, later in pairwise(months))
    return (
        bool(gaps) and not by_version and gaps[(len(gaps) - 1) // 2] <= (_QUARTERLY if gaps[1:] else _MONTHLY)
    )


def _numbers(text: str | None) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", text or "")))


def _last_verdicts(context: Context) -> dict[str, str | None]:
    """By input hash. Without them, the texts are only compared again."""
    if previous := context.driver.previous:
        with suppress(GraphRAGError):
            return dict(previous.read(VERSIONS.name, ["input_hash", "later_version_id"]).iter_rows())
    return {}


def _compared(candidates: Mapping[str, Sequence[_Candidate]], documents: Stored) -> dict[str, str | None]:
    """For each document, the first of its candidates that has most of its text."""
    if not candidates:
        return {}
    ids = pl.Series([*candidates, *(each.id for own in candidates.values() for each in own)])
    batches = documents.of_documents(ids).batches(["id", "text"])
    texts = {
        key: text for b in batches for key, text in b.filter(pl.col("id").is_in(ids.implode())).iter_rows()
    }
    return {
        key: next((each.id for each in own if _is_revision(texts[key], texts[each.id], each)), None)
        for key, own in candidates.items()
    }


def _is_revision(earlier: str, later: str, candidate: _Candidate) -> bool:
    # Figures are what a revision changes most.
    first, second = ([w for w in words(text.lower()) if not w[0].isdigit()] for text in (earlier, later))
    fewer, more = sorted((set(pairwise(first)), set(pairwise(second))), key=len)
    if len(fewer & more) <= _MOST * len(fewer) or len(more) > _MOST_GROWTH * len(fewer):
        return False
    # A revision may add or drop a name. One template, filled in twice, swaps names.
    is_swapped = not _names(earlier) <= set(second) and not _names(later) <= set(first)
    return not (candidate.may_be_template and is_swapped)


def _names(text: str) -> set[str]:
    """The capitalised words in its opening, in lower case, but for months and those who approved it."""
    opening = _SIGNED_OFF.sub("", text[:_OPENING].rpartition(" ")[0] if text[_OPENING:] else text)
    found = (word for word in _INSIDE_SENTENCE.findall(opening) if word[0].isupper())
    return set(words(" ".join(found).lower())) - MONTH_NUMBERS.keys() - {"version", "revision"}


def _stated(described: pl.DataFrame) -> dict[str, str]:
    """The links that metadata states. A document's own word on what replaced it comes first."""
    stating = described.filter(pl.col("metadata").str.contains(f'(?i)"(?:{_REPLACED_BY}|{_REPLACES})":'))
    if stating.is_empty():
        return {}
    known = _by_name(described)
    replaced: dict[str, str] = {}
    replacing: dict[str, str] = {}
    for row in stating.sort("id").iter_rows(named=True):
        metadata = {name.lower(): value for name, value in json.loads(row["metadata"]).items()}
        for name, value in metadata.items():
            if re.fullmatch(_REPLACED_BY, name):
                for other in _referred(value, row, known):
                    replaced.setdefault(row["id"], other)
            elif re.fullmatch(_REPLACES, name) and str(metadata.get("status")).lower() not in _NOT_IN_FORCE:
                replacing |= dict.fromkeys(_referred(value, row, known), row["id"])
    return replacing | replaced


def _by_name(described: pl.DataFrame) -> dict[str, set[str]]:
    """The ids of the documents that go by each id, path, file name, title or number."""
    known = defaultdict(set)
    for key, path, *names, metadata in described.select("id", "path", "stem", "title", "metadata").rows():
        fields = json.loads(metadata or "{}").items()
        names += [value for name, value in fields if _NUMBER_FIELD.fullmatch(name)]
        for name in filter(None, (key, path, (path or "").rpartition("/")[2], *names)):
            known[_reference(name)].add(key)
    return known


def _referred(value: object, row: Row, known: Mapping[str, set[str]]) -> list[str]:
    """The documents that a value names beyond doubt. It may be a list, or text with commas."""

    def found(item: object) -> list[str]:
        forms = [_reference(item), _reference(str(item).rpartition("/")[2])]
        if forms[0].isdecimal():
            # In pep-0241, "314" means pep-0314.
            forms.insert(0, re.sub(r"\d+(?=\D*$)", forms[0], _reference(row["stem"])))
        others = next(filter(None, (known.get(form, set()) - {row["id"]} for form in forms if form)), set())
        return list(others) if len(others) == 1 else []

    items = value if isinstance(value, list) else [value]
    return [
        key
        for item in items
        if type(item) in (str, int, float)
        for key in found(item) or [key for part in re.split("[,;]", str(item)) for key in found(part)]
    ]


def _reference(name: object) -> str:
    """The same for "PEP 314" and "pep-0314"."""
    whole = int(name) if isinstance(name, float) and name.is_integer() else name
    return " ".join(part.lstrip("0") or "0" for part in re.findall(r"[0-9]+|[^\W\d_]+", str(whole).lower()))


def _without_cycles(links: Mapping[str, str]) -> dict[str, str]:
    """Documents that replace each other have no latest, so none of them is marked."""
    kept, seen = dict(links), set[str]()
    for key in links:
        path = []
        while key in links and key not in seen:
            seen.add(key)
            path.append(key)
            key = links[key]
        for member in path[path.index(key) :] if key in path else ():
            del kept[member]
    return kept
