"""How often the model is shown the gold evidence for a field. No model is called.

    python -m benchmarks.fields DATA

Each of ContractNLI's 17 statements is a boolean field. A clause is a statement that an agreement entails or
contradicts, and it counts only if every word of all its evidence is shown. Nearly all these agreements are
read whole, so they are also tried with smaller contexts, and in the middle of other legal text.
"""

import argparse
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.measuring import read_lines
from graphrag_assets.fields.excerpts import Document, Excerpt
from graphrag_assets.settings import DocumentField, Settings

# Characters of policies on either side of an agreement.
PADDING = 60_000


def is_shown(spans: Sequence[Sequence[int]], text: str, offset: int, excerpt: Excerpt) -> bool:
    return all(
        any(first <= at < last for first, last in near)
        for start, end in spans
        for near in [[s for s in excerpt.sentences if s[0] < end + offset and start + offset < s[1]]]
        for at in range(start + offset, end + offset)
        if text[at].isalpha()
    )


def measure(
    agreements: Mapping[str, tuple[str, int, Document]],
    gold: Sequence[dict[str, Any]],
    together: int,
    tokens: int,
) -> str:
    shown, shares = [], []
    for first in range(0, len(gold), together):
        statements = {row["name"]: row for row in gold[first : first + together]}
        fields = {n: DocumentField(type="boolean", description=s["statement"]) for n, s in statements.items()}
        for id_, (text, offset, document) in agreements.items():
            for excerpt in document.excerpts(fields, tokens):
                shares.append(excerpt.share)
                for row in map(statements.__getitem__, excerpt.fields):
                    if spans := row["entailment"].get(id_) or row["contradiction"].get(id_):
                        shown.append(is_shown(spans, text, offset, excerpt))
    calls = len(shares) / len(agreements) / len(range(0, len(gold), together))
    return (
        f"{sum(shown)} of {len(shown)} clauses ({sum(shown) / len(shown):.1%}), "
        f"{calls:.1f} calls a document, each reading {sum(shares) / len(shares):.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    gold = read_lines(data / "contract-nli/gold.jsonl")
    texts = {row["id"]: row["text"] for row in read_lines(data / "contract-nli/corpus.jsonl")}
    policies = "\n\n".join(path.read_text("utf-8") for path in sorted((data / "policies").rglob("*.md")))
    plain, padded, chance = {}, {}, random.Random(0)
    for id_, text in texts.items():
        start = chance.randrange(len(policies) - 2 * PADDING)
        before, after = (policies[at : at + PADDING] for at in (start, start + PADDING))
        long = f"{before}\n\n{text}\n\n{after}"
        plain[id_], padded[id_] = (text, 0, Document(text)), (long, PADDING + 2, Document(long))
    default = Settings().context_tokens
    for label, agreements, tokens in (
        ("as they are", plain, default),
        ("as they are", plain, 2000),
        ("among policies", padded, default),
    ):
        for together in (1, 3, len(gold)):
            print(
                f"{label}, {tokens} tokens, {together} fields:", measure(agreements, gold, together, tokens)
            )


if __name__ == "__main__":
    main()
