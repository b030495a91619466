"""A model's pointers at numbered sentences, however it writes them."""

import re
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator

_RANGE = re.compile(r"(?<![\d-])(\d{1,6})(?:\s*[–-]\s*(\d{1,6}))?")
_POINTER = re.compile(r"(?<![\d-])(\d{1,6})(?:[.:<]+(\d{1,6})>?)?(?:\s*[–-]\s*(?:(\d{1,6})\.)?(\d{1,6}))?")
_WIDEST_RANGE = 20
"""A wider range is no choice of sentences, so it is cut to this length."""


def numbers(value: Any) -> list[int]:
    """From a list, from "3, 7-9" or from objects. -1 is a way to say "none"."""
    return [
        number
        for first, last in _RANGE.findall(str(value))
        for number in range(int(first), min(max(int(first), int(last or 0)), int(first) + _WIDEST_RANGE) + 1)
    ]


Numbers = Annotated[list[int], BeforeValidator(numbers)]


class Pointer(NamedTuple):
    """`3.2` is the second sentence or finding of the third record, and `3` is that record as a whole."""

    record: int
    part: int | None = None

    def __str__(self) -> str:
        return str(self.record) if self.part is None else f"{self.record}.{self.part}"


def pointers(value: Any) -> list[Pointer]:
    """From a list, or from text such as "1, 3.2-4"."""
    found: list[Pointer] = []
    for record, part, other, last in _POINTER.findall(str(value)):
        if other and other != record:
            found += [Pointer(int(record), int(part) if part else None), Pointer(int(other), int(last))]
            continue
        run = numbers(f"{part or record}-{last}" if last else part or record)
        found += [Pointer(int(record), number) if part else Pointer(number) for number in run]
    return list(dict.fromkeys(found))


Records = Annotated[list[int], BeforeValidator(lambda value: [each.record for each in pointers(value)])]
"""The numbers of records, even where the model points into them."""
