import json

import pytest

QUESTIONS = [
    {
        "question": "Which pub did Tom Crean open in Annascaul?",
        "gold_ids": ["tom-crean.md"],
        "evidence": "he opened a pub called the South Pole Inn",
        "answer": "the South Pole Inn",
    },
    {"question": "Where is the James Caird kept now?", "gold_ids": ["james-caird.md"]},
    {"question": "Who is Zqx?", "unanswerable": True},
]


@pytest.fixture
def questions(tmp_path):
    """Writes a question file, by default of three that the example corpus gets right."""

    def write(*records):
        path = tmp_path / "questions.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records or QUESTIONS))
        return path

    return write
