"""A document's date, where it plainly states one. What could be read in two ways is no date."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise

from graphrag_assets.ingest.structure.headings import Heading
from graphrag_assets.nlp.dates import only_date, parse_date

FILE_CREATED = "file_created"
"""The metadata field for a file's own property, which dates nothing: it is often a template's."""

_NAMED_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_OCCASIONS = (
    "meeting|call|report|document|article|release|review|publication|issue|episode|air|interview|hearing|"
    "decision|judge?ment"
)
# Names of fields and labels of lines, in lower case and by letters alone. The first that has a date wins.
_LABELS = [
    re.compile(rf"(?:dc|dcterms|og|article)?(?:date|last)?(?:{stems})(?:date)?(?:at|on|time|utc|datum|am)?")
    for stems in (
        "date|dated|datum|fecha|дата|日期|datetime|timestamp",
        "published|publish|publication|pub|posted|post|issued|issue|sent|filed|filing|recorded|held|"
        f"(?:{_OCCASIONS})(?=date)|of(?:the)?(?:{_OCCASIONS})|aired|ausfertigungs|veröffentlich(?:t|ungs)",
        "created|creation|create|written|uploaded|upload|erstell(?:t|ungs)|effective",
        "updated|modified|mod|revised|edited|reviewed|stand|geändert|änderungs",
        # A start with a time of day is an event's. `start_date` may be a job's or a lease's.
        f"(?:start|started|begin|event|{_OCCASIONS})(?=time|datetime|at)(?:timestamp)?",
        "(?:publication|pub)?year|(?:erscheinungs)?jahr",
    )
]
_HEAD_LINES, _HEAD_CHARACTERS, _LONGEST_LINE = 12, 3000, 120
# These speak of the document itself, so they count below its summary or contents, and at its foot.
_EDITIONS = [
    re.compile(r"(?:version)?(?:dateeffective|effective(?:date|asof|on|from)?)"),
    re.compile(r"(?:date)?last(?:updated|revised|modified)(?:on|date)?"),
]
_EDITION_LINE = re.compile(r"(?im)^.{0,20}(?:effective|last[ _](?:updated|revised|modified)).{0,60}$")
_EDITION_HEAD_LINES, _EDITION_FOOT_LINES = 100, 3
_LABELLED = re.compile(r"\W*([^\W\d][^:：=\d]{0,30}?)[*_ ]*(?:[:：=]|(?=\d))(.*)")
# After these, a date is one that the text speaks of.
_OTHER_DATE = re.compile(
    r"(?i)(?<![^\W_])(?:after|before|born|by|deadline|died|due|end(?:ed|ing|s)|expir\w+|from|next|since|"
    r"through|till|until|ab|bis|seit|до|после)[\s_-]+(?:\w+,? ){0,2}(?:\w+[-_])?\d"
)
# "2023 г." is how Russian writes a year.
_SENTENCE_END = re.compile(r"(?<!\d [гр])(?<!\d[гр])[.!?。][\"”')]?(?: \([^()]*\))?$")
_LINE = re.compile(r"\S.*")
_ENGLISH = re.compile(r"\b[Tt]he\b")


def document_date(
    metadata: Mapping[str, object],
    names: Sequence[str],
    text: str,
    headings: Sequence[Heading],
    day_first: bool,
) -> str | None:
    """From its fields, else its opening lines or `names` (title and file name), else its edition's line."""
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
    return _edition_date(text, day_first)


def named_field(metadata: Mapping[str, object], name: str | None) -> str | None:
    """The key that `name` means. Letter case, spaces, `_` and `-` matter only if it is there as typed."""
    if not name or name in metadata:
        return name
    return next((key for key in metadata if _bare(key) == _bare(name)), None)


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def _edition_date(text: str, day_first: bool) -> str | None:
    """From `Effective date:` or `Last updated:`, unless such lines differ, as in a collection of policies."""
    lines = [
        (line.start(), _letters(parts[1]), parts[2])
        for line in _EDITION_LINE.finditer(text)
        if (parts := _LABELLED.match(line[0])) and not line[0].startswith("|")
    ]
    for label in _EDITIONS:
        dates: dict[str, list[int]] = {}
        for start, name, value in lines:
            if label.fullmatch(name) and (date := only_date(value, day_first=day_first)):
                dates.setdefault(date, []).append(start)
        if len(dates) == 1:
            [(date, starts)] = dates.items()
            above, below = len(_LINE.findall(text, 0, starts[0])), len(_LINE.findall(text, starts[-1]))
            if above < _EDITION_HEAD_LINES or below <= _EDITION_FOOT_LINES:
                return date
    return None


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name.lower()))


def is_day_first(text: str) -> bool:
    """01.02.2024 has the day first, except among writers of English, who differ."""
    return not _ENGLISH.search(text, 0, _HEAD_CHARACTERS)


def is_date_label(letters: str) -> bool:
    """Whether a label, in lower case, says when something was held or sent. "updated" does not."""
    return any(label.fullmatch(letters) for label in _LABELS[:2])


def _labelled_date(fields: Sequence[tuple[str, str]], day_first: bool) -> str | None:
    values = [
        (_letters(name), value.strip(" *_\"'")) for name, value in fields if len(value) <= _LONGEST_LINE
    ]
    for value in (value for label in _LABELS for name, value in values if label.fullmatch(name)):
        if found := parse_date(value, day_first=day_first):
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
        if not colon or line.startswith("#") or _NAMED_YEAR.search(label):
            yield line


def _own_date(line: str, day_first: bool) -> str | None:
    return None if _OTHER_DATE.search(line) else only_date(line, day_first=day_first)
