import re

from hypothesis import given
from hypothesis import strategies as st

from graphrag_assets.evidence.sentences import sentences_of, with_numbers

LINES = ["Rule:", "- item", "  - sub", "1. step", "| a | b |", "|---|---|", "```", "# Head", "", "It is. So"]


@given(st.lists(st.sampled_from(LINES), max_size=12), st.data())
def test_sentences_follow_one_another_and_each_lies_in_one_turn(lines, data):
    text = "\n".join(["Start", *lines]).strip()
    cut = data.draw(st.integers(1, len(text) - 1))
    unit = {"text": text, "start_char": 0, "speaker": "A", "outline": [{"start_char": cut, "speaker": "B"}]}
    sentences, position = sentences_of(unit), 0
    for sentence in sentences:
        first, end = (0, cut) if sentence.speaker == "A" else (cut, len(text))
        assert max(first, position) <= sentence.start < sentence.end <= end
        position = sentence.end
    numbered = with_numbers(text, [sentence.start for sentence in sentences])
    assert sentences and re.sub(r"<\d+>", "", numbered) == text
