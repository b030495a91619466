"""What the stand-in model replies to each query prompt."""

import re

from tests.fake_replies import NAME, checksum, first_words, tagged


def records(prompt):
    """Each record's number, and its words without the heading."""
    rows = re.findall(r"^\[(\d+)\] (.*)$", tagged(prompt, "records"), re.MULTILINE)
    return [(int(number), text.partition(": ")[2] or text) for number, text in rows]


def score(text):
    return checksum(text) % 101


def answer(prompt):
    """It cites its context's first three records."""
    told = (f"{first_words(text, 25).rstrip('.')} [{number}]." for number, text in records(prompt)[:3])
    return " ".join(told) or "The documents do not say."


def statements(prompt):
    return [{"text": first_words(text, 40), "records": [number]} for number, text in records(prompt)[:3]]


def global_map(prompt):
    return {"points": [point | {"score": score(point["text"])} for point in statements(prompt)]}


def drift_sketch(prompt):
    return f"{tagged(prompt, 'question')} {first_words(tagged(prompt, 'sample'), 80)}"


def drift_step(prompt):
    """Three follow-ups, on names of the context that the step's own hash picks."""
    step = tagged(prompt, "step")
    names = {*NAME.findall(tagged(prompt, "records")), "the start", "the middle", "the end"}
    picked = sorted(names, key=lambda name: checksum(step + name))[:3]
    return {
        "answer": statements(prompt),
        "score": score(prompt),
        "follow_ups": [f"What is known of {name}?" for name in picked],
    }


RULES = {rule.__name__: rule for rule in (answer, global_map, drift_sketch, drift_step)}
