"""What the stand-in model replies to each query prompt."""

import re

from graphrag_assets.nlp.sentences import sentences
from tests.fake_replies import NAME, checksum, first_words, tagged


def opening(prompt):
    """How the records' marks begin: they are bare numbers for a prompt of the first release."""
    return "[cite:" if tagged(prompt, "records").startswith("[cite:") else "["


def records(prompt):
    """Each record's number, and its words without the heading."""
    _, *rows = re.split(rf"(?:\A|\n){re.escape(opening(prompt))}(\d+)\] ", tagged(prompt, "records"))
    texts = (
        text.partition(":\n" if text.startswith("Passage of") else ": ")[2] or text for text in rows[1::2]
    )
    return list(zip(map(int, rows[::2]), texts, strict=True))


def score(text):
    return checksum(text) % 101


def answer(prompt):
    """It cites its context's first three records."""
    told = (f"{first_statement(text)} {opening(prompt)}{number}]." for number, text in records(prompt)[:3])
    return " ".join(told) or "The documents do not say."


def reduce(prompt):
    return answer(prompt)


def first_statement(text):
    """The start of the first sentence that is more than a heading."""
    found = sentences(text) or [""]
    return first_words(next((s for s in found if len(s.split()) > 5), found[0]), 25).rstrip(".")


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


def long_words(text):
    return set(re.findall(r"[^\W\d_]{5,}", text.lower()))


def lazy_subqueries(prompt):
    """The question with each of the first three concepts."""
    concepts = prompt.partition("\n")[0].removeprefix("Concepts: ").split("; ")
    return {"subqueries": [f"{tagged(prompt, 'question')} {concept}" for concept in concepts[:3]]}


def relevance(prompt):
    """A passage is relevant if it shares a word of five letters or more with the question."""
    asked, chosen = long_words(tagged(prompt, "question")), []
    for passage in re.split(r"^Passage of .*$", tagged(prompt, "records"), flags=re.MULTILINE):
        lines = re.findall(r"^(\d+)\) (.*)$", passage, re.MULTILINE)
        shared = [(-len(asked & long_words(text)), int(number)) for number, text in lines]
        chosen += [each for each in sorted(shared)[:2] if each[0]]
    return {"relevant": [number for _, number in sorted(chosen)], "follow_up": ""}


def lazy_records(prompt):
    rows = re.findall(r"^\[cite:(\d+)\] (.*):\n(.*)$", tagged(prompt, "records"), re.MULTILINE)
    return [(int(number), heading, text) for number, heading, text in rows]


def lazy_points(prompt):
    """Records that share the same long words with the question make one point."""
    asked, points = long_words(tagged(prompt, "question")), {}
    for number, _, text in lazy_records(prompt):
        shared = frozenset(asked & long_words(text))
        points.setdefault(shared, {"text": first_words(text, 40), "records": []})["records"].append(number)
    return {"points": list(points.values())[: int(re.findall(r"Give up to (\d+) points", prompt)[-1])]}


def lazy_answer(prompt):
    """A line for each point, with its number of documents."""
    return "\n".join(
        f"- {text.rstrip('.')} ({breadth[1]}) [cite:{number}]."
        for number, heading, text in lazy_records(prompt)
        if (breadth := re.match(r"Point made in ([\d,]+ documents?)", heading))
    )


RULES = {
    rule.__name__: rule
    for rule in (
        answer,
        reduce,
        global_map,
        drift_sketch,
        drift_step,
        lazy_subqueries,
        relevance,
        lazy_points,
        lazy_answer,
    )
}
