"""Batch builds as the tests run them, and what they are compared by."""

import json
from collections import Counter
from itertools import product

from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.indexing.startup import open_build
from tests.project import MODEL

BATCH = {"batch": True, "batch_poll_seconds": 0.01}
PRICED = MODEL | {"prices": {model: {"input": 2, "output": 8} for model in MODEL.values()}}
_DOINGS = ["sold wool", "lent barges", "wrote letters", "owed rent", "taught fencing", "brewed cider"]
_PLACES = ["beside a frozen river", "during harvest fairs", "under heavy protest"]
PAIR = {
    f"pair-{number}.txt": f"In {1801 + number}, Tessa Marlow {doing} with Hugo Prell {place}."
    for number, (doing, place) in enumerate(product(_DOINGS, _PLACES))
}
"""So much on two people that their descriptions, and their relationship's, are summarised."""


def extract(project, **settings):
    """A batch build as far as `mentions`, which is quick. Gives that output."""
    given = {"source": project.source, "model": "stand-in", "gleanings": 0} | BATCH | settings
    with open_build(project.store, "default", given) as project.build:
        project.build.materialize_all(STAGES[name] for name in ("documents", "text_units", "mentions"))
    return project.build.outputs["mentions"]


def contents(project, collection="default"):
    """Every table's parts, which are named by their bytes, with its failures and discards."""
    outputs = project.store.snapshot(collection).manifest.outputs
    return {
        name: [output.parts(table) for table in (name, "failures", "discards")]
        for name, output in outputs.items()
        if name != "documents"
    }


def repeated(server):
    """The chat prompts and the embedded texts that were answered more than once."""
    chats = [json.dumps(call.body["messages"]) for call in server.calls if call.task != "embed"]
    texts = [text for call in server.asked("embed") if call.batched for text in call.body["input"]]
    return [said for said, times in Counter(chats + texts).items() if times > 1]


def billed(server):
    return tuple(
        sum(stats[count] for stats in server.stats.values())
        for count in ("calls", "prompt_tokens", "completion_tokens")
    )


def recorded(project):
    return project.rows("SELECT sum(calls), sum(prompt_tokens), sum(completion_tokens) FROM usage")[0]
