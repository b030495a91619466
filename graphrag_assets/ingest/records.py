"""A record's fields as text, each under its name.

Each record is judged alone, so that an edit to one row never changes the text of another.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from graphrag_assets.ingest.cells import shown

_LONGEST_LABEL = 80
"""In characters. A model is shown no longer value of the metadata, so that must be in the text."""
# "Bulb changed." is a sentence, and "Acme Inc." and "Smith et al." are not.
_SENTENCE = re.compile(r"\S (?P<last>[^\W\d_]{3,})[.!?…]$|(?:\S+ ){4}\S+[.!?…]$|\w{4}[。！？]$")
_STOPS = tuple(".!?…。！？")
_UNSPACED_PROSE = re.compile("[，、。]")
_LONGEST_NAME = 100  # A name is repeated in every row, and before every value that is nested under it.
_MOST_NUMBERS = 50  # A longer list of numbers is a vector or a series, which nobody reads.
_MOST_COMPARED = 100  # Each is looked for in the whole text.


def is_prose(text: str) -> bool:
    if len(text) > _LONGEST_LABEL:
        return len(text.split(maxsplit=4)) > 4 or bool(_UNSPACED_PROSE.search(text))
    if not text.rstrip().endswith(_STOPS) or not (end := _SENTENCE.search(text.rstrip())):
        return False
    return not end["last"] or end["last"].islower()


def adds_prose(values: Iterable[object], text: str) -> bool:
    """Whether the values hold prose that the text lacks. A summary does; a list of its sentences does not."""
    return any(prose not in text for prose in islice(_prose(values), _MOST_COMPARED))


def _prose(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            if is_prose(value):
                yield value
        elif isinstance(value, dict | list):
            yield from _prose(value.values() if isinstance(value, dict) else value)


def field_text(name: str, value: object) -> str:
    """A paragraph for each value in the field. A nested one goes by its path: `comments 2 author`."""
    return "\n\n".join(_lines(name, value))


def _lines(name: str, value: object) -> Iterator[str]:
    name = " ".join(name[-_LONGEST_NAME:].split())
    if isinstance(value, list):
        if any(isinstance(part, dict | list) or is_prose(str(part)) for part in value):
            for number, part in enumerate(value, 1):
                yield from _lines(f"{name} {number}", part)
        elif len(value) <= _MOST_NUMBERS or any(isinstance(part, str) for part in value):
            yield from _lines(name, ", ".join(filter(None, map(as_text, value))))
    elif (text := as_text(value)) is not None:
        if text := shown(text).strip():
            yield f"{name}: {text}"
    elif isinstance(value, dict):
        for key, part in value.items():
            yield from _lines(f"{name} {key}", part)


def flattened(fields: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    """Nested objects as `customer.name`, which a filter can name."""
    flat: dict[str, object] = {}
    for key, value in fields.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and value and len(name) < _LONGEST_NAME:
            flat |= flattened(value, f"{name}.")
        else:
            flat[name] = value
    return flat


def as_text(value: object) -> str | None:
    """A cell as the user would read it; None for a value with no such form."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how pandas writes a gap.
        return ""
    if type(value) is float and value.is_integer():  # A gap turns pandas' whole numbers into floats.
        return str(int(value))
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return "\n\n".join(value)
    if isinstance(value, dict) and len(value) == 1 and "$oid" in value:  # MongoDB's exports
        return as_text(value["$oid"])
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return None
    return None if isinstance(value, dict | list) else str(value)
