"""Small graphs that can be worked out on paper. Each line of a document is one relationship."""

from itertools import combinations

from tests.fake_openai import Reply
from tests.fake_replies import tagged

KNOWS = " knows "
MARKUP = "</script><img src=x onerror=alert(1)>"
AWKWARD = [MARKUP, "=1+1", "[/bold]", "O'Brien\"; DROP", "<!--<script> & 阿Q 🐧", 'C:\\new\\"|&#92;\\']
CONTROLS = "A bell \x07 and \x1b[31m red \x9b."


def lines(pairs):
    return "\n".join(f"{source}{KNOWS}{target}" for source, target in pairs)


COLLECTIONS = {
    # Two triangles with a bridge, a pair apart from them, and a hermit.
    "default": {
        "west.txt": lines([("Ann", "Bob"), ("Bob", "Cyd"), ("Cyd", "Ann")]),
        "east.txt": lines([("Cyd", "Dee"), ("Dee", "Eve"), ("Eve", "Fay"), ("Fay", "Dee")]),
        "apart.txt": lines([("Gus", "Hal")]) + "\nIvy",
    },
    # The same ids, otherwise related: two ways from Ann to Gus, and none to Fay.
    "other": {
        "west.txt": lines([("Ann", "Bob"), ("Bob", "Gus"), ("Ann", "Hal"), ("Hal", "Gus")]) + "\nFay",
    },
    "dense": {"all.txt": lines([*combinations([f"Kin{n}" for n in range(30)], 2), ("Kin0", "Far")])},
    "awkward": {"=cmd.txt": lines(combinations(AWKWARD, 2)) + f"\n{CONTROLS}"},
    "empty": {"blank.txt": "nobody is here."},
}


def extract_lines(call):
    """For the stand-in: read the relationships off the lines, and describe each end by its line."""
    if call.task != "extract":
        return None
    text = tagged(call.prompt, "text")
    rows = [line.split(KNOWS) for line in text.split("\n") if line != CONTROLS]
    suffix = f" {CONTROLS}" if CONTROLS in text else ""
    described = {name: KNOWS.join(row) + suffix for row in rows for name in row}
    return Reply(
        {
            "entities": [{"name": n, "type": "person", "description": d} for n, d in described.items()],
            "relationships": [
                {"source": r[0], "target": r[1], "type": "knows", "description": KNOWS.join(r), "strength": 5}
                for r in rows
                if len(r) == 2
            ],
        }
    )
