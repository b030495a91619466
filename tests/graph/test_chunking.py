import random
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets.ingest.chunking import split_documents, split_text
from graphrag_assets.text.sentences import sentences
from graphrag_assets.text.tokens import TokenCounter
from tests.stories import names, sentence

COUNTER = TokenCounter()
PIECES = [
    "Anna left. ",
    "why? ",
    "word ",
    "\n",
    "\n\n",
    "# Heading\n",
    "鑫淼𠮷野。",
    "👩‍👩‍👧",
    "é",
    "x" * 90,
    "  ",
]
TEXTS = st.one_of(st.text(max_size=300), st.lists(st.sampled_from(PIECES), max_size=120).map("".join))


def chunks(text, size, overlap):
    return [text[start:end] for start, end, _ in split_text(text, size, overlap, COUNTER)]


def prose(seed, count):
    chance, cast = random.Random(seed), names(30)
    return [sentence(chance, cast) + chance.choice([" "] * 6 + ["\n\n"]) for _ in range(count)]


@given(TEXTS, st.integers(8, 60), st.integers(0, 4))
def test_chunks_cover_the_text_in_order_within_their_size(text, size, overlap):
    spans = list(split_text(text, size, overlap, COUNTER))
    covered = {position for start, end, _ in spans for position in range(start, end)}
    assert all(position in covered or character.isspace() for position, character in enumerate(text))
    assert all(tokens == COUNTER.count(text[start:end]) <= size for start, end, tokens in spans)
    for (start, end, _), (next_start, next_end, _) in pairwise(spans):
        assert start <= next_start and end < next_end
        assert COUNTER.count(text[next_start:end]) <= overlap + 1


def test_chunks_end_where_sentences_do_and_overlap():
    found = chunks("".join(prose(0, 300)), 200, 30)
    assert all(chunk.endswith("season.") and chunk.startswith("In 18") for chunk in found)
    assert all(second[:30] in first for first, second in pairwise(found))


@settings(max_examples=25)
@given(st.integers(0, 100), st.integers(0, 1499), st.integers(0, 12))
def test_an_edit_leaves_distant_chunks_unchanged(seed, place, added):
    lines = prose(seed, 1500)
    edited = lines[:place] + prose(seed + 1, added) + lines[place + 1 :]
    before, after = (chunks("".join(text), 200, 20) for text in (lines, edited))
    assert len(before) > 100 and len(set(after) - set(before)) <= 20


def test_no_chunk_splits_a_character():
    text = "鑫淼灯塔守望着𠮷野河口。" * 20 + "👩‍👩‍👧" * 10
    found = chunks(text, 8, 0)
    assert "".join(found) == text
    assert not any(chunk.startswith("\u200d") or chunk.endswith("\u200d") for chunk in found)


def test_repeated_chunks_have_ids_of_their_own_and_exact_offsets():
    text = "𠮷 says the same thing again.\n\n" * 6
    units = split_documents(
        pl.DataFrame({"id": ["a", "b"], "title": "", "text": [text, text]}), 10, 0, COUNTER
    )
    assert units["id"].n_unique() == units.height == 12
    assert all(
        text[start:end] == chunk for chunk, start, end in units["text", "start_char", "end_char"].rows()
    )


class Tally(TokenCounter):
    """Notes how many characters it was asked to count."""

    def __init__(self):
        object.__setattr__(self, "lengths", [])

    def count(self, text):
        self.lengths.append(len(text))
        return super().count(text)


@pytest.mark.parametrize("blank", ["\xa0\n", " ", "\u3000\r\n"])
def test_a_long_run_of_blanks_ends_a_chunk_and_is_never_counted(blank):
    text, counter = "Anna left. " * 200 + blank * 40_000 + "then Bo came. " * 200, Tally()
    spans = list(split_text(text, 300, 30, counter))
    assert max(end - start for start, end, _ in spans) < 2000
    assert sum(counter.lengths) < 40_000


def test_many_blank_lines_between_sentences_are_counted_only_a_few_times():
    text, counter = ("Anna left." + "\xa0\n" * 20) * 1000, Tally()
    assert all(tokens <= 1200 for _, _, tokens in split_text(text, 1200, 100, counter))
    assert sum(counter.lengths) < 60 * len(text)


def test_a_sentence_ends_after_its_footnote_mark():
    assert sentences("Crean left.[^1] Wild stayed.^2 Both lived.") == [
        "Crean left.[^1]",
        "Wild stayed.^2",
        "Both lived.",
    ]
