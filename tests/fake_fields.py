"""What the stand-in replies about fields. Each is stated in the first sentence that holds its name."""

import json
import re

from tests.fake_replies import MARK, as_shown

VALUES = {"number": r"-?\d+(?:,\d{3})*(?:\.\d+)?", "date": r"\d{4}-\d\d-\d\d|\b\d{4}\b"}


def asked_fields(prompt):
    return [json.loads(line) for line in as_shown(prompt, "fields").split("\n")]


def value_in(sentence, field):
    """True, the first number, date or choice, or else the whole sentence."""
    if field["type"] == "boolean":
        return "true"
    pattern = VALUES.get(field["type"]) or "|".join(map(re.escape, field.get("choices", ())))
    found = pattern and re.search(pattern, sentence, re.IGNORECASE)
    return found[0] if found else sentence


def fields(prompt):
    _, *pieces = MARK.split(as_shown(prompt, "text"))
    texts = (" ".join(piece.partition("\n[…]")[0].split()) for piece in pieces[1::2])
    # Headings come last.
    sentences = sorted(zip(pieces[::2], texts, strict=True), key=lambda pair: pair[1].startswith("#"))
    results = []
    for field in asked_fields(prompt):
        name = field["field"].replace("_", " ").casefold()
        stated = [
            {"sentences": [int(number)], "value": value_in(text, field)}
            for number, text in sentences
            if name in text.casefold()
        ]
        results.append({"field": field["field"], **(stated or [{"sentences": [], "value": ""}])[0]})
    return {"results": results}


RULES = {"fields": fields}
