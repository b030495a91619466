"""Lines such as `Status: Draft` at the top of a text. They become metadata, and stay in the text."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from graphrag_assets.nlp.lexicon import GIVEN_NAMES, words
from graphrag_assets.nlp.outline import blocks

# One of these shows that its neighbours are fields too.
_USUAL = words(
    "author authors category created date from keywords owner status subject tags title to topic type "
    "updated version auteur autor betreff datum estado fecha statut titel titre título автор дата статус"
)
_FEWEST_UNUSUAL = 3
"""So many lines are a header even without a usual name."""
_HEAD_CHARACTERS = 20_000
"""A header ends within these, and a speaker has spoken again."""
_LONGEST_TITLE = 120
"""A longer first line is running text, and no header follows it."""
_NAME = r"[^\W\d_]{1,20}+(?:[ _-][^\W\d_]{1,20}+){0,2}"
# Also `**Status:** Draft`, `- Status: Draft` and reStructuredText's `:Status: Draft`
_OPENING = rf"(?:[-*+] |:)?(?:\*\*|__)?(?P<name>{_NAME})(?:\*\*|__)?(?::(?:\*\*|__)?(?=\s|\Z)|：)"
_FIELD = re.compile(rf"(?P<gap>\s*){_OPENING}(?P<value>.*(?:\n[ \t]++(?!{_NAME}: )\S.*)*)")
_ANY_FIELD = re.compile(rf"^[ \t]*{_OPENING}", re.MULTILINE)
_TITLE = re.compile(rf"\s*(?:[=~*#-]{{3,}}\n)?.{{1,{_LONGEST_TITLE}}}(?<![.:])\n(?:[=~*#^-]{{3,}}\n)?")
_SENTENCE = re.compile(r"[.!?…。！？][\"”')]?$")
_RUNS_ON = re.compile(r"\n[a-z]")


class _Field(NamedTuple):
    name: str
    value: str
    is_sentence: bool
    opens_paragraph: bool


def header_fields(text: str) -> dict[str, str]:
    """By name, in lower case and with `_` between its words. A title may stand above the lines."""
    head = text[:_HEAD_CHARACTERS]
    if not (fields := list(_fields(head))):
        return {}
    uses = Counter(
        _key(line["name"])
        for block in blocks(head)
        if block.kind != "code"
        for line in _ANY_FIELD.finditer(head, head.rfind("\n", 0, block.start) + 1, block.end)
    )
    fields = fields[: next((at for at, one in enumerate(fields) if _is_speaker(one.name, uses)), None)]
    # In a file of many records or meetings, the first one's fields are not the document's.
    if 2 * sum(uses[field.name] > 1 for field in fields) > len(fields):
        return {}
    end = max((at + 1 for at, field in enumerate(fields) if _is_usual(field)), default=0)
    has_usual = end > 0
    while end < len(fields) and not fields[end].is_sentence:
        # A header whose lines stand together ends with its paragraph.
        if end > 1 and fields[end].opens_paragraph and not fields[end - 1].opens_paragraph:
            break
        end += 1
    if not has_usual and end < _FEWEST_UNUSUAL:
        return {}
    return {
        name: value
        for name, value, *_ in reversed(fields[:end])
        if value and not (name == "date" and uses[name] > 1)
    }


def _fields(head: str) -> Iterator[_Field]:
    title = None if _FIELD.match(head) else _TITLE.match(head)
    position = title.end() if title else 0
    while line := _FIELD.match(head, position):
        position, value = line.end(), " ".join(line["value"].split()).strip("*\\ ")
        runs_on = _RUNS_ON.match(head, position) and not _FIELD.match(head, position)
        is_sentence = bool(runs_on or _SENTENCE.search(value))
        yield _Field(_key(line["name"]), value, is_sentence, line["gap"].count("\n") > 1)


def _key(name: str) -> str:
    return re.sub("[ -]", "_", name.lower())


def _is_usual(field: _Field) -> bool:
    """`Author: Acme Inc.` is, and `Status: we do not know yet.` is a sentence."""
    is_prose = field.is_sentence and field.name != "title" and field.value.rpartition(" ")[2].islower()
    return field.name in _USUAL and not is_prose


def _is_speaker(name: str, uses: Counter[str]) -> bool:
    first = name.partition("_")[0]
    return name not in _USUAL and (uses[name] > 1 or first in GIVEN_NAMES or first == "speaker")
