"""The stand-in's rules, applied to Microsoft GraphRAG's prompts and given in its reply formats."""

import re

from tests import fake_replies
from tests.fake_openai import StandIn, serve
from tests.fake_replies import checksum, first_words

TYPES = ["ORGANIZATION", "PERSON", "GEO", "EVENT"]
# The first that a prompt holds names its task.
MARKERS = {
    "glean": "MANY entities and relationships were missed",
    "extract": "-Real Data-",
    "summarise": "Description List:",
    "report": "IMPACT SEVERITY RATING",
    "other": "",
}


def between(text: str, opening: str, closing: str) -> str:
    return text.rsplit(opening, 1)[-1].split(closing, 1)[0]


def extraction(prompt: str, wanted: range) -> str:
    chunk = between(prompt.rsplit("-Real Data-", 1)[1], "\nText: ", "\n#####")
    described, pairs = fake_replies.names_and_pairs(chunk)
    rank = {name: position for position, name in enumerate(described)}
    records = [
        f'("entity"<|>{name}<|>{TYPES[checksum(name) % 4]}<|>{told})'
        for name, told in described.items()
        if rank[name] in wanted
    ]
    records += [
        f'("relationship"<|>{a}<|>{b}<|>{told}<|>5)'
        for (a, b), told in pairs.items()
        if max(rank[a], rank[b]) in wanted
    ]
    return "\n##\n".join(records) + "\n<|COMPLETE|>"


def report(prompt: str) -> dict[str, object]:
    lines = between(prompt, "\nText:\n", "The report should").splitlines()
    rows = [line.split(",", 2)[1:] for line in lines if re.match(r"\d+,.*,", line)] or [["Empty", ""]]
    return {
        "title": " and ".join(name for name, _ in rows[:2]),
        "summary": first_words(" ".join(text for _, text in rows), 80),
        "rating": 1.0 + len(rows) % 9,
        "rating_explanation": "By size.",
        "findings": [{"summary": name, "explanation": first_words(text, 80)} for name, text in rows[:6]],
    }


class PeerStandIn(StandIn):
    def read(self, body: dict) -> tuple[str, str]:
        if "input" in body:
            return super().read(body)
        prompt = "\n".join(message["content"] or "" for message in body["messages"])
        return next(task for task, marker in MARKERS.items() if marker in prompt), prompt

    def answer(self, task: str, prompt: str) -> object:
        match task:
            case "extract":
                return extraction(prompt, range(12))
            case "glean":
                # The peer appends this to the first reply, and would lose a record without the separator.
                return "##" + extraction(prompt, range(12, 16))
            case "summarise":
                notes = between(prompt, "Description List:", "\n#######")
                return first_words(re.sub(r'[\[\]"]', "", notes), 80)
        return report(prompt) if task == "report" else first_words(prompt, 20)


if __name__ == "__main__":
    serve(PeerStandIn)
