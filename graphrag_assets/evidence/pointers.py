"""A model's pointers at numbered sentences, however it writes them."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

_RANGE = re.compile(r"(?<![\d-])(\d{1,6})(?:\s*[–-]\s*(\d{1,6}))?")
_WIDEST_RANGE = 20


def numbers(value: Any) -> list[int]:
    """From a list, from "3, 7-9" or from objects. -1 is a way to say "none"."""
    return [
        number
        for first, last in _RANGE.findall(str(value))
        for number in range(int(first), min(max(int(first), int(last or 0)), int(first) + _WIDEST_RANGE) + 1)
    ]


Numbers = Annotated[list[int], BeforeValidator(numbers)]
