"""Makes what a file held fit for Parquet and for DuckDB's JSON functions."""

import json
import math
import re
from collections.abc import Mapping
from datetime import date, time

_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True)
_UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f]")


def storable_text(text: str) -> str:
    """UTF-8 has no lone surrogates. Each becomes one U+FFFD, so that offsets hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def storable_title(title: str) -> str:
    """One line without colour codes or control characters, because a title also names an entity."""
    return storable_text(" ".join(_UNPRINTABLE.sub("", title).split()))


def metadata_json(metadata: Mapping[str, object]) -> str:
    """Keys are sorted, so that moving a column changes no document."""
    return storable_text(_ENCODER.encode(_plain(metadata))) if metadata else "{}"


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(member) for member in value]
    if isinstance(value, date | time):
        return value.isoformat()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
