"""Captions and meeting transcripts: cues joined into turns, without tags and timings.

Besides WebVTT and SubRip, this reads what Teams and Zoom save as text or Word files. Caption libraries know
neither those, nor speakers outside a voice tag, nor rolling captions.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple
from unicodedata import normalize

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Empty, Unreadable
from graphrag_assets.ingest.structure.speakers import Spoken, written_turns

# Timings and tags are up to four fifths of a file.
_MAX_BYTES = 5 * limits.MAX_TEXT_BYTES
_CLOCK = r"\d{1,3}(?::\d\d?){1,2}(?:[.,]\d{1,9})?"
_TIMING = re.compile(rf"(?m)^[ \t]*+(?P<start>{_CLOCK}) *--> *(?P<end>{_CLOCK})(?:[ \t]+\w+:\S+)*+[ \t]*$")
_ZOOM_HEAD = re.compile(r"(?m)^\[(?P<name>[^\[\]\n]{1,80})\] (?P<start>\d\d:\d\d:\d\d)[ \t]*$")
_TEAMS_HEAD = re.compile(r"(?m)^ ?(?P<name>\S.{0,79}?)[ \xa0]{2,4}(?P<start>\d\d?(?::\d\d){1,2})[ \t]*$")
_TEAMS_NOTICE = re.compile(r"(?m)^.{0,80} (?:started|stopped) transcription[ \t]*$")
_NO_SPEECH = re.compile(r"(?m)(?:\A\s*WEBVTT|(?<=\n\n)(?:NOTE(?!\S)|STYLE$|REGION$)).*(?:\n(?!.*-->).+)*")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?(?:\s([^<>]*))?>")
_TAG = re.compile(
    r"(?i)</?(?:[biucv]|font|lang|ruby)(?:[. ][^<>]*)?>|<\d[\d:.]+>|<rt>[^<]*(?:</rt>)?|\{\\[^{}]*\}"
)
_ENTITY = re.compile(r"&#?\w{1,10};")
_NAMED = re.compile(r"(?:>> ?|- )?((?:[^\s:：!?]{1,40} ){0,5}[^\s:：!?]{1,40})(?:: |：)(.*)")
_NEW_VOICE = re.compile(r">>|- ?[^\W\d]")
_HEAD_CHARACTERS = 1000  # A transcript's first cue is this near to its start.
_LONGEST_CUE = 500  # On average. A manual that shows a few cues has more between them.
_LONGEST_NAME = 60
_PAUSE_SECONDS = 2  # A silence this long after a sentence ends a paragraph.
_ROLLING_SECONDS = 0.1  # A cue that rolls on from the last one begins as that ends.


class _Cue(NamedTuple):
    start: float
    end: float
    speaker: str | None
    lines: list[str]


def read(file: InputFile) -> Iterator[Document]:
    text = file.text(limit=_MAX_BYTES)
    if not (heads := list(_TIMING.finditer(text))):
        if not _NO_SPEECH.sub("", text).strip():
            raise Empty("The file has no captions.")
        raise Unreadable("The file has no line of times, such as `00:00:01.000 --> 00:00:04.000`.")
    document = _joined(file.whole(text), heads)
    if not document.text:
        raise Empty("The captions have no text.")
    yield document


def as_transcript(document: Document) -> Document:
    """A text or Word file, which is rewritten only if it consists of cues."""
    text = document.text
    for form in (_TIMING, _ZOOM_HEAD, _TEAMS_HEAD):
        if not form.search(text, 0, _HEAD_CHARACTERS) or "```" in text[:_HEAD_CHARACTERS]:
            continue
        heads = list(form.finditer(text))
        if form is _TEAMS_HEAD:
            is_transcript = _is_meeting(text, heads)
        else:
            is_dense = len(heads) > 1 and len(text) < _LONGEST_CUE * len(heads)
            is_transcript = is_dense or text.startswith("WEBVTT") or len(text[: heads[0].start()].strip()) < 2
        if is_transcript and (joined := _joined(document, heads)).text:
            return joined
    return document


def _is_meeting(text: str, heads: Sequence[re.Match[str]]) -> bool:
    """An agenda or a timetable has lines such as `Welcome   9:00` too."""
    if not heads or _TEAMS_NOTICE.search(text, 0, _HEAD_CHARACTERS):
        return bool(heads)
    counts_up = all(_seconds(one["start"]) <= _seconds(other["start"]) for one, other in pairwise(heads))
    all_speak = all(text[one.end() : other.start()].strip() for one, other in pairwise(heads))
    takes_turns = len({head["name"] for head in heads}) < len(heads)
    return heads[0]["start"].startswith("0:") and counts_up and all_speak and takes_turns


def _joined(document: Document, heads: Sequence[re.Match[str]]) -> Document:
    text = document.text
    is_vtt = text.lstrip().startswith("WEBVTT")
    edges = [0, *(edge for head in heads for edge in head.span()), len(text)]
    pieces = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if heads[0].re is _TIMING:
        pieces = [*(_without_id(piece, is_vtt) for piece in pieces[:-1]), pieces[-1]]
    if is_vtt or heads[0].re is _TEAMS_HEAD:
        pieces = [(_NO_SPEECH if is_vtt else _TEAMS_NOTICE).sub("", piece) for piece in pieces]
    cues = [cue for head, piece in zip(heads, pieces[1:], strict=True) for cue in _cues(head, piece)]
    if not any(cue.speaker for cue in cues):
        cues = _with_names(cues, any(re.search(r"(?<!\d)\d:\d(?!\d)", head[0]) for head in heads))
    turns = [
        Spoken(speaker, _running_text(list(run)))
        for speaker, run in groupby(_without_rolling(cues), lambda cue: cue.speaker)
    ]
    if any(turn.speaker for turn in turns):
        body, metadata = written_turns(turns)
    else:
        body, metadata = "".join(turn.text for turn in turns), {}
    text = f"{pieces[0].strip()}\n\n{body}".strip()
    return replace(document, text=text, metadata={**document.metadata, **metadata})


def _without_id(piece: str, is_vtt: bool) -> str:
    """The line just above a cue's times is its id, unless it is the text of the cue before."""
    before, _, last = piece.removesuffix("\n").rpartition("\n")
    is_apart = not before or before.endswith("\n")
    if last.strip().isdigit() or (is_vtt and is_apart and before):
        return before
    # Double spacing puts a blank line below the number.
    return piece if last else re.sub(r"(?:\A|(?<=\S)\n{3,9})\d+\n\n\Z", "", piece)


def _cues(head: re.Match[str], piece: str) -> Iterator[_Cue]:
    """One for each voice in the text."""
    fields = head.groupdict()
    start, end = _seconds(head["start"]), _seconds(fields.get("end") or head["start"])
    parts = [fields.get("name"), *_VOICE.split(piece)]
    for name, said in zip(parts[::2], parts[1::2], strict=True):
        if lines := list(filter(None, map(_plain, (said or "").split("\n")))):
            yield _Cue(start, end, normalize("NFC", _plain(name or "")) or None, lines)


def _plain(text: str) -> str:
    return " ".join(_ENTITY.sub(lambda entity: html.unescape(entity[0]), _TAG.sub("", text)).split())


def _seconds(clock: str) -> float:
    parts = reversed(clock.replace(",", ".").split(":"))
    return sum(float(part) * 60.0**place for place, part in enumerate(parts))


def _with_names(cues: list[_Cue], is_from_teams: bool) -> list[_Cue]:
    """Zoom opens each cue with `Ana Berg: `. Teams, which does not pad its times, gives the name a line."""

    def named(cue: _Cue) -> _Cue:
        first, *rest = cue.lines
        if is_from_teams and rest and len(first) <= _LONGEST_NAME:
            return cue._replace(speaker=first, lines=rest)
        match = _NAMED.fullmatch(first)
        return cue._replace(speaker=match[1], lines=[match[2], *rest]) if match else cue

    found = list(map(named, cues))
    return found if 3 * sum(bool(cue.speaker) for cue in found) > 2 * len(cues) else cues


def _without_rolling(cues: Sequence[_Cue]) -> Iterator[_Cue]:
    """Live captions show the last lines again above each new one, or grow word by word."""
    overlaps = [0, *(_overlap(before, cue) for before, cue in pairwise(cues))]
    # Elsewhere, a line that comes twice was said twice.
    repeats = sum(map(bool, overlaps))
    is_rolling = repeats > 1 and repeats >= len(cues) / 3
    for cue, overlap in zip(cues, overlaps, strict=False):
        if not (is_rolling and overlap):
            yield cue
        elif rest := " ".join(cue.lines)[overlap:].strip():
            yield cue._replace(lines=[rest])


def _overlap(before: _Cue, cue: _Cue) -> int:
    """How many of the cue's first characters are the last lines of the one before."""
    if before.speaker != cue.speaker or cue.start - before.end > _ROLLING_SECONDS:
        return 0
    said = " ".join(cue.lines) + " "
    # A screen shows at most four lines.
    endings = (" ".join(before.lines[-count:]) + " " for count in (4, 3, 2, 1))
    return next((len(ending) for ending in endings if said.startswith(ending)), 0)


def _running_text(cues: Sequence[_Cue]) -> str:
    """Where no speaker is known, a line with a label stays apart, for the outline to judge."""
    pieces: list[str] = []
    for before, cue in zip([cues[0], *cues], cues, strict=False):
        has_paused = cue.start - before.end >= _PAUSE_SECONDS and before.lines[-1].endswith(
            tuple(".?!。？！")
        )
        for number, line in enumerate(cue.lines):
            is_labelled = not line[:1].islower() and _NAMED.match(line)
            is_new_voice = not cue.speaker and (_NEW_VOICE.match(line) or is_labelled)
            pieces += [
                "\n\n" if is_new_voice or (has_paused and not number) else " ",
                line.removeprefix(">>").strip(),
            ]
    return "".join(pieces).strip()
