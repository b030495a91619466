"""The sections of a document that have dates of their own, such as the meetings in a file of minutes.

A heading, or a line by itself, can date what follows it. Many dates are only mentioned, as in "Plans for
March 2030", so in doubt a section is left with its document's date.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise
from typing import Literal, NamedTuple

import regex

from graphrag_assets.ingest.structure.dates import is_date_label, is_day_first
from graphrag_assets.ingest.structure.headings import Heading, find_headings, heading_paths
from graphrag_assets.nlp.dates import find_dates
from graphrag_assets.nlp.lexicon import words
from graphrag_assets.nlp.outline import Block, blocks

# An item on an agenda is often the record of an earlier meeting.
_RECORDS = words("minutes protokoll niederschrift протокол")
# What takes place, or is written, on one day
_OCCASIONS = _RECORDS | words(
    "agenda call entry hearing interview meeting meetings notes report retro retrospective session standup "
    "sync update week besprechung sitzung treffen réunion séance acta reunión sesión riunione verbale "
    "reunião notulen vergadering заседание совещание засідання 会议 会议记录 会议纪要 議事録"
)
# After one of these, a date is one that the text speaks of.
_OTHER_TIME = words(
    "after approval approve approved before born by deadline deadlines died due effective ended ending ends "
    "expires expiry forecast last moved next plan planned plans postponed previous rescheduled roadmap "
    "schedule scheduled since target through till until upcoming "
    "ab bis frist genehmigung letzte letzten nächste nächster seit prochaine próxima до следующее"
)
_PREPOSITIONS = words("for from in of on to für im vom zum de del du pour от від")
# These may stand around a date and say nothing more.
_FILLERS = words(
    "monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur thurs fri sat sun "
    "montag dienstag mittwoch donnerstag freitag samstag sonntag lundi mardi mercredi jeudi vendredi samedi "
    "dimanche lunes martes miércoles jueves viernes sábado domingo "
    "the at am pm utc gmt cet cest est edt pst pdt den uhr le года року"
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_ENDS_WITH_WORD = re.compile(r"[^\W\d_] +$")
_OPENS_WITH_WORD = re.compile(r" +[^\W\d_]")
# These are also how versions, tickets and resolutions are numbered.
_LIKE_A_NUMBER = re.compile(r"\d{4}[-_]\d\d|\d{8}|\d{4}\.[\d.]+")
_VERSION = re.compile(r"\d{4}\.(?:\d\.\d+|\d+\.\d)")

_LINE = re.compile(r"\S(?:.*\S)?")
_YEAR_TO_LINE_END = re.compile(r"[12]\d{3}.*")
_ITEM = re.compile(r"[-*+•|>] |\d+[.)] ")
_FIELD = re.compile(r"\||\W*[^\W\d][^:：]{0,30}[:：]")
_SENTENCE_END = re.compile(r"[^\W\d]{2}[.!?][\"”')*]*$|[。！？]$")
_SIGNATURE = re.compile(r"(?i)\W*(?:by|signature|signed|\w+ed by)\b|.*(?:_{4}|/s/)")
_RUNNING_TEXT = regex.compile(r"\p{L} \p{Ll}{2}|\p{Lo}{6}")
_LONGEST_LINE = 120
"""A longer line is running text."""
_LONGEST_HEADING = 400
"""With its markup, such as a link's address."""
_MOST_FIELDS = 8
"""Lines such as `Place: Town hall` that may stand between a title and its date."""


class DatedSection(NamedTuple):
    start: int
    end: int
    date: str | None
    """None if it is written ambiguously, as 01/02/2024 is."""


class _Dateline(NamedTuple):
    """What a heading or a line with one date says."""

    date: str | None
    key: str
    """The date, or its spelling if that is ambiguous."""
    wording: tuple[str, ...]
    """The words before the date, which the entries of a series tend to share."""
    form: Literal["bare", "field", "occasion", "other"]
    """As in `5 March 2024`, `Date: 5 March 2024`, `Meeting of 5 March 2024` and `Kickoff, 5 March 2024`."""


class _Opening(NamedTuple):
    """Where a dated section may begin."""

    start: int
    dateline: _Dateline
    kind: Literal["heading", "under heading", "line"]
    heading: Heading | None
    """The section ends where this heading's does."""


class _Line(NamedTuple):
    start: int
    text: str
    opens_block: bool


def dated_sections(text: str) -> list[DatedSection]:
    """In order, and without overlap. There are none unless the text has sections of at least two dates."""
    if len(list(islice(_dated_lines(text), 2))) < 2:
        return []
    text = text.replace("\xa0", " ")  # As Word and web pages often have it
    found, day_first = blocks(text), is_day_first(text)
    headings = find_headings(text, found)
    lines = _line_openings(text, found, headings, day_first)
    # In plain text, `1 March 2024` can pass for a numbered heading.
    taken = {opening.start for opening in lines if opening.kind == "line"}
    paths = {path[-1].start: path for path in heading_paths([h for h in headings if h.start not in taken])}
    titled = [
        _Opening(start, dateline, "heading", path[-1])
        for start, path in paths.items()
        if (dateline := _dateline(path[-1].title, day_first))
    ]
    openings = sorted([*titled, *lines], key=lambda opening: opening.start)
    changes = list(_changes(_without_mentions(_without_title(openings, paths), paths), paths))
    if len({dateline.key for _, dateline in changes if dateline}) < 2:
        return []
    runs = [next(run) for _, run in groupby(changes, lambda change: change[1] and change[1].key)]
    starts = [_with_headings_above(text, start, paths) if dateline else start for start, dateline in runs]
    return [
        DatedSection(start, end, dateline.date)
        for (start, end), (_, dateline) in zip(pairwise([*starts, len(text)]), runs, strict=True)
        if dateline and start < end
    ]


def _dated_lines(text: str) -> Iterator[str]:
    """A quick test, which spares most documents the rest."""
    for match in _YEAR_TO_LINE_END.finditer(text):
        line = text[text.rfind("\n", 0, match.start()) + 1 : match.end()]
        if len(line) <= _LONGEST_HEADING and find_dates(line):
            yield line


def _dateline(title: str, day_first: bool) -> _Dateline | None:
    """None unless it has one date, and that is not merely mentioned."""
    mentions = find_dates(title, day_first=day_first)
    if len(mentions) != 1:
        return None
    start, end, date = mentions[0]
    written, before, after = title[start:end], _words(title[:start]), _words(title[end:])
    runs_on = bool(after and _OPENS_WITH_WORD.match(title, end) and _words(title[end:].split()[0]))
    is_inside_phrase = runs_on and before and _ENDS_WITH_WORD.search(title, 0, start)
    # As in "5 March 2024 deadline". More words after a date are its entry's subject.
    qualifiers = before + after if runs_on and len(after) == 1 else before
    if is_inside_phrase or _OTHER_TIME.intersection(qualifiers):
        return None
    if _VERSION.fullmatch(written):
        return None
    key = date or written
    if not before and not after:
        return _Dateline(date, key, (), "bare")
    if is_date_label("".join(before)):
        return _Dateline(date, key, before, "field")
    if _names_occasion(before or after):
        return _Dateline(date, key, before, "occasion")
    is_vague = _is_month(key) or _LIKE_A_NUMBER.fullmatch(written)
    is_object = before and before[-1] in _PREPOSITIONS
    return None if is_vague or is_object else _Dateline(date, key, before, "other")


def _words(text: str) -> tuple[str, ...]:
    return tuple(word for word in _WORD.findall(text.lower()) if word not in _FILLERS)


def _names_occasion(phrase: Sequence[str]) -> bool:
    """`Minutes of the board` does, and `Follow-up on the meeting` does not."""
    first = next((word for word in phrase if word in _OCCASIONS or word in _PREPOSITIONS), None)
    return first in _OCCASIONS


def _is_month(date: str) -> bool:
    return len(date) == len("2024-03")


def _line_openings(
    text: str, found: Sequence[Block], headings: Sequence[Heading], day_first: bool
) -> list[_Opening]:
    """Those made by a date on a line of its own, under a heading or not."""
    lines = [
        _Line(line.start(), line[0], line.start() == block.start)
        for block in found
        if block.kind not in ("code", "front_matter")
        for line in _LINE.finditer(text, block.start, block.end)
    ]
    by_end = {heading.end: heading for heading in headings}
    marked = [heading for heading in headings if isinstance(heading.style, int)]
    candidates: list[tuple[_Opening, int]] = []
    for position, line in enumerate(lines):
        if len(line.text) > _LONGEST_LINE or not (dateline := _dateline(line.text, day_first)):
            continue
        above = (
            marked[index - 1] if (index := bisect_right(marked, line.start, key=lambda h: h.start)) else None
        )
        if (above and line.start < above.end) or not _stands_alone(lines, position, dateline):
            continue
        if opening := _opening(lines, position, dateline, by_end, above):
            candidates.append((opening, line.start + len(line.text)))
    # A list of dates, or the last line of a letter, has no text to date.
    runs = [list(run) for _, run in groupby(candidates, lambda candidate: candidate[0].dateline.key)]
    ends = [*(run[0][0].start for run in runs[1:]), len(text)]
    return [
        opening
        for run, end in zip(runs, ends, strict=False)
        if _RUNNING_TEXT.search(text, run[0][1], end)
        for opening, _ in run
    ]


def _stands_alone(lines: Sequence[_Line], position: int, dateline: _Dateline) -> bool:
    """Whether the line is neither a sentence, nor an item of a list, nor one of a log's."""
    line = lines[position]
    if dateline.form == "field":
        return not _SENTENCE_END.search(line.text)
    is_item = _ITEM.match(line.text) and not _opens_with_date(line)
    ends_with_stop = dateline.form != "bare" and line.text.endswith(".") and line.text[-2].isdigit()
    if dateline.form == "other" or is_item or ends_with_stop or _SENTENCE_END.search(line.text):
        return False
    following = [other for other in lines[position + 1 : position + 2] if not other.opens_block]
    previous = [] if line.opens_block else [lines[position - 1]]
    runs_on = dateline.form != "bare" and any(other.text[0].islower() for other in following)
    return not runs_on and not any(map(_opens_with_date, previous + following))


def _opens_with_date(line: _Line) -> bool:
    return any(mention.start == 0 for mention in find_dates(line.text[:_LONGEST_LINE].lstrip("[*")))


def _opening(
    lines: Sequence[_Line],
    position: int,
    dateline: _Dateline,
    by_end: dict[int, Heading],
    above: Heading | None,
) -> _Opening | None:
    """The section begins with the heading, title and fields that lead up to the date."""
    first = position
    while (
        dateline.form == "field" and first > max(0, position - _MOST_FIELDS) and _is_field(lines[first - 1])
    ):
        if _heading_before(lines, first, by_end):
            break
        first -= 1
    if any(_SIGNATURE.match(line.text) for line in lines[max(0, first - 1) : position] if _is_short(line)):
        return None
    if heading := _heading_before(lines, first, by_end):
        title = _words(heading.title)
        if _OTHER_TIME.intersection(title[:1] if dateline.form == "field" else title):
            return None
        return _Opening(heading.start, dateline._replace(wording=title), "under heading", heading)
    if lines[position].text.startswith(("- ", "* ", "+ ", "• ", "|", ">")):
        return None
    # Fields in an earlier paragraph belong to the section before, unless a title leads them.
    if not (first and _is_title(lines[first - 1], lines[first])):
        first = max((at for at in range(first, position + 1) if lines[at].opens_block), default=first)
    elif _OTHER_TIME.intersection(_words(lines[first - 1].text)):
        return None
    else:
        first -= 1
    if follows_rule := not lines[first].opens_block and not any(map(str.isalnum, lines[first - 1].text)):
        first -= 1
    before = lines[first - 1].text if first else ""
    is_apart = lines[first].opens_block or _SENTENCE_END.search(before) or follows_rule
    is_introduced = before.rstrip("*").endswith(":")
    return _Opening(lines[first].start, dateline, "line", above) if is_apart and not is_introduced else None


def _heading_before(lines: Sequence[_Line], position: int, by_end: dict[int, Heading]) -> Heading | None:
    return by_end.get(lines[position - 1].start + len(lines[position - 1].text)) if position else None


def _is_short(line: _Line) -> bool:
    return len(line.text) <= _LONGEST_LINE and not _SENTENCE_END.search(line.text)


def _is_field(line: _Line) -> bool:
    return _is_short(line) and bool(_FIELD.match(line.text)) and not line.text.rstrip("*").endswith(":")


def _is_title(line: _Line, following: _Line) -> bool:
    if not _is_short(line) or _ITEM.match(line.text) or line.text.rstrip("*").endswith(":"):
        return False
    heads_block = line.opens_block and not following.opens_block
    is_capitalised = line.text.istitle() or line.text.isupper()
    names_occasion = _names_occasion(_words(line.text)) and not find_dates(line.text)
    return names_occasion or (heads_block and is_capitalised)


def _without_title(openings: list[_Opening], paths: dict[int, list[Heading]]) -> list[_Opening]:
    """Less a first date that heads the whole document, if a series of other dates stands under it."""
    if not openings:
        return []
    title, *rest = openings
    series: dict[tuple[str, ...], set[str]] = {}
    for opening in rest:
        series.setdefault((opening.kind, *opening.dateline.wording), set()).add(opening.dateline.key)
    series.pop((title.kind, *title.dateline.wording), None)
    has_series = any(len(dates) > 1 for dates in series.values())
    later = (path for start, path in paths.items() if start > title.start)
    holds_all = title.heading is None or all(title.heading in path for path in later)
    goes_on = title.kind != "heading" and any(opening.kind == "line" for opening in rest)
    return rest if has_series and holds_all and not goes_on else openings


def _without_mentions(openings: list[_Opening], paths: dict[int, list[Heading]]) -> list[_Opening]:
    """Less each heading such as `Office closure, 1 March 2027`, unless other headings show it to be an entry.

    They do if one has the same words and another date, or if one beside it is a bare date or an occasion.
    """
    headings = [opening for opening in openings if opening.kind == "heading"]
    parents = {start: tuple(above.start for above in path[:-1]) for start, path in paths.items()}
    with_entries = {parents[one.start] for one in headings if one.dateline.form != "other"}
    series: dict[tuple[str, ...], set[str]] = {}
    for heading in headings:
        series.setdefault(heading.dateline.wording, set()).add(heading.dateline.key)
    return [
        one
        for one in openings
        if one.dateline.form != "other"
        or not one.dateline.wording  # The date comes first.
        or len(series[one.dateline.wording]) > 1
        or parents[one.start] in with_entries
    ]


def _changes(
    openings: Sequence[_Opening], paths: dict[int, list[Heading]]
) -> Iterator[tuple[int, _Dateline | None]]:
    """At each heading and opening, the date that is in force from there on."""
    by_start = {start: list(run) for start, run in groupby(openings, lambda opening: opening.start)}
    nested: list[_Opening] = []
    for start in sorted({*paths, *by_start}):
        if start in paths:
            nested = [outer for outer in nested if outer.heading is None or outer.heading in paths[start]]
        for opening in by_start.get(start, ()):
            if nested and opening.kind == "line" and _succeeds(opening, nested[-1]):
                # It ends where the first of its series would, and not with the last subheading.
                nested[-1] = opening._replace(heading=nested[-1].heading)
            elif not nested or _holds(nested[-1], opening):
                nested.append(opening)
        yield start, nested[-1].dateline if nested else None


def _succeeds(line: _Opening, earlier: _Opening) -> bool:
    wording, before = line.dateline.wording, earlier.dateline.wording
    if earlier.kind == "heading":
        return bool(wording) and wording == before
    return _RECORDS.isdisjoint(wording) or not _RECORDS.isdisjoint(before)


def _holds(outer: _Opening, inner: _Opening) -> bool:
    """A month holds its days. A day's subheadings mostly mention other days: "Incident, 1 May 2024"."""
    if inner.start == outer.start:
        return inner.dateline.key.startswith(outer.dateline.key)
    if _is_month(outer.dateline.key):
        return True
    is_bare_heading = inner.kind == "heading" and inner.dateline.form == "bare"
    is_alike = inner.dateline.wording == outer.dateline.wording and inner.kind == outer.kind
    return is_bare_heading or (is_alike and bool(inner.dateline.wording))


def _with_headings_above(text: str, start: int, paths: dict[int, list[Heading]]) -> int:
    """A heading with no text before its first dated section would be a text unit by itself."""
    for heading in reversed(paths.get(start, [])[:-1]):
        if _LINE.search(text, heading.end, start):
            break
        start = heading.start
    return start
