"""What the stand-in model replies to each prompt of `evaluate`."""

import re

from graphrag_assets.nlp.sentences import sentences
from tests.fake_replies import as_shown, checksum, tagged

CRITERIA = ("comprehensiveness", "diversity", "empowerment", "directness")


def judge(prompt):
    return {
        name: {"reason": "A hash.", "winner": ("first", "second", "tie")[checksum(name + prompt) % 3]}
        for name in CRITERIA
    }


def correctness(prompt):
    return {"reason": "A hash.", "winner": ("first", "second", "tie")[checksum(prompt) % 3]}


def stated_count(prompt):
    """The answer's first number."""
    found = re.search(r"\d+", as_shown(prompt, "text"))
    return {"words": found[0], "count": int(found[0])} if found else {"words": "", "count": None}


def stated_items(prompt):
    """The answer's bullets, each matched to the entry with the same text."""
    known = {item: int(number) for number, item in re.findall(r"(\d+)\. (.+)", as_shown(prompt, "known"))}
    bullets = map(str.strip, re.findall(r"^- (.+)", as_shown(prompt, "text"), re.MULTILINE))
    return {"items": [{"words": words, "match": known.get(words)} for words in bullets]}


def question(prompt):
    """It asks about the longest words of the longest sentence."""
    evidence = max(sentences(tagged(prompt, "passage")), key=len, default="")
    longest = sorted((word.strip(".,;:") for word in evidence.split()), key=len, reverse=True)
    return {
        "evidence": evidence,
        "question": f"What is said of {' and '.join(longest[1:4])}?",
        "answer": "".join(longest[:1]),
    }


def unanswerable(prompt):
    return {"question": f"Who is Zq{checksum(prompt)}?"}


def answered(prompt):
    """Yes if they share a word of five letters or more."""
    asked = {word for word in tagged(prompt, "question").lower().strip("?").split() if len(word) >= 5}
    return {"answered": bool(asked & set(tagged(prompt, "passage").lower().split()))}


RULES = {
    rule.__name__: rule
    for rule in (judge, correctness, stated_count, stated_items, question, unanswerable, answered)
}
