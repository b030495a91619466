"""Printing the difference between two snapshots."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict

from graphrag_assets.analysis.difference import KINDS, Difference
from graphrag_assets.cli.output import print_json, print_table, printable, say, usage_line

_HEADERS = ["", *KINDS, "unchanged"]
_NAMED = 10


def as_json(difference: Difference) -> None:
    print_json(
        {
            "collection": difference.collection,
            "old": difference.old,
            "new": difference.new,
            **{name: dict(zip(_HEADERS[1:], counts, strict=True)) for name, *counts in _counts(difference)},
            "names": {
                name: {kind: getattr(changes, kind) for kind in KINDS}
                for name, changes in difference.tables.items()
            },
            "failures": difference.failures,
            "usage": asdict(difference.usage),
        }
    )


def as_text(difference: Difference) -> None:
    say(_heading(difference, repr), style="bold")
    print_table(_HEADERS, _counts(difference))
    for line in _details(difference, str):
        say(line)


def as_markdown(difference: Difference) -> None:
    rows = [_HEADERS, ["---"] + ["---:"] * 4, *_counts(difference)]
    lines = [f"### {_heading(difference, _code)}", ""]
    lines += ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    print(printable("\n".join([*lines, "", *(f"- {line}" for line in _details(difference, _code))])))


def _heading(difference: Difference, quoted: Callable[[str], str]) -> str:
    return f"{quoted(difference.collection)}: {difference.old or 'nothing'} to {difference.new}"


def _counts(difference: Difference) -> list[tuple[str, int, int, int, int]]:
    return [
        (name, len(changes.added), len(changes.changed), len(changes.removed), changes.unchanged)
        for name, changes in difference.tables.items()
    ]


def _details(difference: Difference, quoted: Callable[[str], str]) -> Iterator[str]:
    for table in ("documents", "entities", "communities"):
        for kind in KINDS:
            if names := getattr(difference.tables[table], kind):
                more = f"; and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
                yield f"{table.capitalize()} {kind}: {'; '.join(map(quoted, names[:_NAMED]))}{more}"
    yield f"Failures: {difference.failures:,}"
    yield f"Used: {usage_line(difference.usage)}"


def _code(text: str) -> str:
    """A code span, inside which a name cannot become a link, a tag or a mention."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{' '.join(text.split())}{pad}{fence}"
