"""A document's date, where it plainly states one. What could be read in two ways is no date."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import islice, pairwise

from graphrag_assets.ingest.structure.headings import Heading

FILE_CREATED = "file_created"
"""The metadata field for a file's own property, which a template or an export often sets. It counts last."""

# English, German, French, Spanish, Italian, Portuguese and Dutch
_MONTHS = {
    name: number
    for number, names in enumerate(
        (
            "january jan januar jänner janvier enero gennaio janeiro januari",
            "february feb februar février febrero febbraio fevereiro februari",
            "march mar märz maerz mars marzo março maart",
            "april apr avril abril aprile",
            "may mai mayo maggio maio mei",
            "june jun juni juin junio giugno junho",
            "july jul juli juillet julio luglio julho",
            "august aug août agosto augustus",
            "september sep sept septembre septiembre settembre setembro",
            "october oct oktober okt octobre octubre ottobre outubro",
            "november nov novembre noviembre novembro",
            "december dec dezember dez décembre diciembre dicembre dezembro",
        ),
        1,
    )
    for name in names.split()
}
_YEAR, _MONTH = r"(?P<year>[12]\d{3})", rf"(?<![^\W\d_])(?P<name>{'|'.join(_MONTHS)})\.?"
_DAY, _GAP = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?", r"(?:,?[\s_-]+(?:(?:of|de) )?)"
# From the most exact. A later form is not looked for inside an earlier one.
_FORMS = [
    re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE)
    for form in (
        rf"{_YEAR}(?P<mark>[-/._])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"{_YEAR} ?[年년] ?(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日일])?",
        rf"(?P<first>\d\d?)(?P<mark>[-/._])(?P<second>\d\d?)(?P=mark){_YEAR}",
        rf"{_MONTH}{_GAP}{_DAY}(?:{_GAP}|,){_YEAR}",
        rf"(?<![^\W_]){_DAY}{_GAP}?{_MONTH}{_GAP}?{_YEAR}",
        rf"{_MONTH} +{_DAY} \d\d:\d\d:\d\d (?:[a-z]{{3,4}} |[+-]\d{{4}} )?{_YEAR}",
        rf"{_YEAR}(?P<mark>[-/ ]){_MONTH}(?P=mark){_DAY}(?![\w:])",
        r"(?P<year>(?:19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)",
        rf"{_MONTH}{_GAP}?{_YEAR}",
        rf"(?<![^\W_])(?<!FY[ _-]){_YEAR}[-_](?P<short_month>[01]\d)(?![-_]\d)",
    )
]
_HAS_YEAR = re.compile(r"[12]\d{3}")
_NAMED_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_WHOLE_YEAR = re.compile(rf"{_YEAR}(?:\.0)?")
_UNIX_TIME = re.compile(r"(1\d{9})(?:\d{3}|\.\d+)?")
_OCCASIONS = (
    "meeting|call|report|document|article|release|review|publication|issue|episode|air|interview|hearing|"
    "decision|judge?ment"
)
# Names of fields and labels of lines, in lower case and by letters alone. The first that has a date wins.
_LABELS = [
    re.compile(rf"(?:dc|dcterms|og|article)?(?:date|last)?(?:{stems})(?:date)?(?:at|on|time|utc|datum|am)?")
    for stems in (
        "date|dated|datum|fecha|日期|datetime|timestamp",
        "published|publish|publication|pub|posted|post|issued|issue|sent|filed|filing|recorded|held|"
        f"(?:{_OCCASIONS})(?=date)|of(?:the)?(?:{_OCCASIONS})|aired|ausfertigungs|veröffentlich(?:t|ungs)",
        "created|creation|create|written|uploaded|upload|erstell(?:t|ungs)|effective",
        "updated|modified|mod|revised|edited|reviewed|stand|geändert|änderungs",
        "(?:publication|pub)?year|(?:erscheinungs)?jahr",
    )
]
_HEAD_LINES, _HEAD_CHARACTERS, _LONGEST_LINE = 12, 3000, 120
_LABELLED = re.compile(r"\W*([^\W\d][^:：=\d]{0,30}?)[*_ ]*(?:[:：=]|(?=\d))(.*)")
# After these, a date is one that the text speaks of.
_OTHER_DATE = re.compile(
    r"(?i)(?<![^\W_])(?:after|before|born|by|deadline|died|due|end(?:ed|ing|s)|expir\w+|from|next|since|"
    r"through|till|until|ab|bis|seit)[\s_-]+(?:\w+,? ){0,2}(?:\w+[-_])?\d"
)
_SENTENCE_END = re.compile(r"[.!?。][\"”')]?(?: \([^()]*\))?$")
_ENGLISH = re.compile(r"\b[Tt]he\b")


def document_date(
    metadata: Mapping[str, object], names: Sequence[str], text: str, headings: Sequence[Heading]
) -> str | None:
    """From its fields, else its opening lines or `names` (its title and file name), else the file itself."""
    # 01.02.2024 has the day first, except among writers of English, who differ.
    day_first = not _ENGLISH.search(text, 0, _HEAD_CHARACTERS)
    fields = [(name, str(value)) for name, value in metadata.items()]
    if stated := _labelled_date(fields, day_first):
        return stated
    lines = list(islice(_opening_lines(text), _HEAD_LINES))
    labelled = [(match[1], match[2]) for line in lines if (match := _LABELLED.match(line))]
    candidates = [
        _labelled_date(labelled, day_first),
        *(_own_date(name, day_first) for name in names if not _SENTENCE_END.search(name)),
    ]
    dated_sections = {_own_date(heading.title, day_first) for heading in headings} - {None}
    in_titles = sorted(filter(None, (_own_date(line, day_first) for line in _title_lines(lines))), key=len)
    # Several dates make it a diary, an archive or a list of releases.
    if in_titles and len(dated_sections) < 2 and all(map(in_titles[-1].startswith, in_titles)):
        candidates.insert(1, in_titles[-1])
    if found := list(filter(None, candidates)):
        return max((other for other in found if other.startswith(found[0])), key=len)
    created = _only_date(str(metadata.get(FILE_CREATED, "")), day_first)
    # "Handbook 2019" in a file of 2025 was exported or copied later.
    years = {int(year) for name in names for year in _NAMED_YEAR.findall(name)}
    is_belied = created and years and all(abs(year - int(created[:4])) > 1 for year in years)
    return None if is_belied else created


def _labelled_date(fields: Sequence[tuple[str, str]], day_first: bool) -> str | None:
    values = [
        ("".join(filter(str.isalpha, name.lower())), value.strip(" *_\"'"))
        for name, value in fields
        if len(value) <= _LONGEST_LINE
    ]
    for value in (value for label in _LABELS for name, value in values if label.fullmatch(name)):
        if year := _WHOLE_YEAR.fullmatch(value):
            return year["year"]
        if seconds := _UNIX_TIME.fullmatch(value):
            return datetime.fromtimestamp(int(seconds[1]), UTC).date().isoformat()
        if found := _only_date(value, day_first):
            return found
    return None


def _opening_lines(text: str) -> Iterator[str]:
    """Up to the first line of running text, or of code."""
    for line in filter(None, map(str.strip, text[:_HEAD_CHARACTERS].splitlines())):
        if line.startswith(("```", "|")) or (len(line) > _LONGEST_LINE and not _LABELLED.match(line)):
            return
        yield line


def _title_lines(lines: Sequence[str]) -> Iterator[str]:
    """Those before the first sentence or list, less any with a label such as `Next meeting:`."""
    for line, following in pairwise(lines):
        is_sentence = _SENTENCE_END.search(line) and len(line.split()) > 4
        runs_on = following[0].islower() and len(line.split()) > 6
        if is_sentence or runs_on or len(line) > _LONGEST_LINE or line.startswith(("- ", "* ")):
            return
        label, colon, _ = line.partition(": ")
        if not colon or line.startswith("#") or _HAS_YEAR.search(label):
            yield line


def _own_date(line: str, day_first: bool) -> str | None:
    return _only_date(line, day_first) if _HAS_YEAR.search(line) and not _OTHER_DATE.search(line) else None


def _only_date(text: str, day_first: bool) -> str | None:
    found = set()
    for form in _FORMS if _HAS_YEAR.search(text) else ():
        found |= {_iso(match.groupdict(), day_first) for match in form.finditer(text)}
        text = form.sub(" ", text)
    return found.pop() if len(found) == 1 else None


def _iso(parts: Mapping[str, str | None], day_first: bool) -> str | None:
    numbers = {name: int(value) for name, value in parts.items() if value and value.isdigit()}
    year, day = numbers["year"], numbers.get("day")
    if "first" in numbers:
        day, month = numbers["first"], numbers["second"]
        if month > 12:
            day, month = month, day
        elif day <= 12 and day != month and not (day_first and parts["mark"] == "."):
            return None
    elif "short_month" in numbers:
        month = numbers["short_month"]
        if month == (year + 1) % 100:  # 2011-12 may be a season.
            return None
    else:
        month = numbers.get("month") or _MONTHS.get((parts.get("name") or "").lower(), 0)
    try:
        return date(year, month, 1 if day is None else day).isoformat()[: 7 if day is None else 10]
    except ValueError:
        return None
