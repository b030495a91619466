"""Finding names by rule."""

from dataclasses import dataclass

import regex

from graphrag_assets.text.sentences import one_line, sentence_spans

_RUN = regex.compile(r"\p{Lu}\w+(?:\s(?:of\s|the\s)*\p{Lu}\w+)*")
_STOP = frozenset({"the", "a", "an", "in", "on", "it", "he", "she", "and", "but", "so", "this", "we", "they"})


@dataclass(frozen=True)
class Name:
    text: str
    start: int
    end: int


def find_names(text: str, title: str = "") -> list[Name]:
    starts = {start for start, _ in sentence_spans(text)}
    return [
        Name(one_line(m[0]), m.start(), m.end())
        for m in _RUN.finditer(text)
        if m[0].lower() not in _STOP and (m.start() not in starts or " " in m[0] or m[0] in title)
    ]


def blind_spot(text: str) -> str | None:
    return "it has no capital letters" if text == text.lower() else None
