"""The local method's extraction."""

from itertools import combinations
from typing import Any

from graphrag_assets.text.names import find_names
from graphrag_assets.text.sentences import one_line, sentence_spans


def local_mentions(text: str, title: str) -> list[dict[str, Any]]:
    names = find_names(text, title)
    rows: dict[tuple[str, str | None], dict[str, Any]] = {}
    for start, end in sentence_spans(text):
        here = list(dict.fromkeys(name.text for name in names if start <= name.start < end))
        row = {"description": one_line(text[start:end])[:400]}
        for name in here:
            rows.setdefault(
                (name, None), row | {"name": name, "target": None, "type": "other", "strength": None}
            )
        for a, b in combinations(here[:8], 2):
            rows.setdefault((a, b), row | {"name": a, "target": b, "type": "related to", "strength": 3.0})
    return list(rows.values())
