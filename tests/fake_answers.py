"""What the stand-in model replies to each query prompt."""

import re

from graphrag_assets.nlp.sentences import sentences
from tests.fake_replies import NAME, checksum, first_words, tagged


def shown(prompt):
    """Each record's number and its text."""
    _, *rows = re.split(r"(?:\A|\n)\[cite:(\d+)\] ", tagged(prompt, "records"))
    return list(zip(map(int, rows[::2]), rows[1::2], strict=True))


def parts(text):
    """The numbered sentences or findings of a record."""
    _, *rows = re.split(r"(?:\nFrom .*?: )?<(\d+)>", text)
    return list(zip(map(int, rows[::2]), rows[1::2], strict=True))


def records(prompt):
    """Each record's number, and its words without the heading, the numbers, or a point's sentences."""

    def words(text):
        text = re.sub(r"<\d+>", "", text.partition("\nFrom ")[0])
        return text.partition(":\n" if text.startswith("Passage of") else ": ")[2] or text

    return [(number, words(text)) for number, text in shown(prompt)]


def pointed(prompt):
    """For each record, a statement and a pointer at it: its first full sentence, if they are numbered."""
    for (number, text), (_, words) in zip(shown(prompt), records(prompt), strict=True):
        if own := parts(text):
            part, said = next((each for each in own if len(each[1].split()) > 5), own[0])
            yield f"{number}.{part}", said
        else:
            yield str(number), words


def score(text):
    return checksum(text) % 101


def answer(prompt):
    """It cites its context's first three records."""
    told = (f"{first_statement(text)} [cite:{pointer}]." for pointer, text in list(pointed(prompt))[:3])
    return " ".join(told) or "The documents do not say."


def reduce(prompt):
    return answer(prompt)


def first_statement(text):
    """The start of the first sentence that is more than a heading."""
    found = sentences(text) or [""]
    return first_words(next((s for s in found if len(s.split()) > 5), found[0]), 25).rstrip(".")


def statements(prompt):
    return [
        {"text": first_words(text, 40), "records": [pointer]} for pointer, text in list(pointed(prompt))[:3]
    ]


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
    points = re.findall(r"(?m)^\[cite:(\d+)\] Point made in (\S+ documents?)[^:]*: ?(.*)\n.*?<1>(.*)", prompt)
    return "\n".join(
        f"- {(said or first).rstrip('.')} ({breadth}) [cite:{number}]."
        for number, breadth, said, first in points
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
