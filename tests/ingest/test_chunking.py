import random
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets.ingest.chunking import split_documents, split_text
from graphrag_assets.nlp.sentences import sentences
from graphrag_assets.nlp.tokens import TokenCounter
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
    "\n```\n",
    "\n| a | b |\n",
    "|---|---|\n",
    "\n- item ",
    "\nANA: We left. ",
    "\nBO:\n",
    "\n§ 3 Fees\n",
    "\n===\n",
    "\f",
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


@settings(max_examples=10)
@given(st.integers(0, 100), st.integers(0, 1499), st.integers(0, 12))
def test_an_edit_leaves_distant_chunks_unchanged(seed, place, added):
    lines = prose(seed, 1500)
    edited = lines[:place] + prose(seed + 1, added) + lines[place + 1 :]
    before, after = (chunks("".join(text), 200, 20) for text in (lines, edited))
    assert len(before) > 100 and len(set(after) - set(before)) <= 20


def manual(seed, count):
    """Its blocks, each of a size that fits a chunk of 200 tokens."""
    chance, cast = random.Random(seed), names(30)

    def lines(form):
        return "\n".join(form.format(chance.randrange(10**6)) for _ in range(chance.randint(2, 9)))

    kinds = [
        lambda: " ".join(sentence(chance, cast) for _ in range(chance.randint(1, 4))),
        lambda: f"## Part {chance.randrange(10**6)}",
        lambda: "```\n" + lines("# Stop. Go {}.\n") + "\n```",
        lambda: "These work:\n\n" + lines("- Use {}. It is new."),
        lambda: "| Name | Use |\n|---|---|\n" + lines("| {} | Old. Slow. |"),
    ]
    return [chance.choices(kinds, [6, 1, 1, 1, 1])[0]() for _ in range(count)]


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([0, 40]))
def test_no_chunk_starts_or_ends_inside_code_a_table_or_an_introduced_list_that_fits(seed, overlap):
    parts = manual(seed, 60)
    text = "\n\n".join(parts)
    edges = {edge for start, end, _ in split_text(text, 200, overlap, COUNTER) for edge in (start, end)}
    for part in (part for part in parts if "\n" in part):
        start = text.index(part)
        assert edges.isdisjoint(range(start + 1, start + len(part)))


def test_code_and_tables_that_do_not_fit_are_cut_between_lines():
    lines = ["```", *(f"say('Stop. Go {n}.')" for n in range(60)), "```", *["| Old. Slow. | New. |"] * 60]
    found = chunks("\n".join(lines), 50, 10)
    assert len(found) > 10 and {line for chunk in found for line in chunk.split("\n")} == set(lines)


def test_a_chunk_that_is_mostly_full_ends_with_its_section_and_the_next_does_not_overlap_it():
    sections = [f"## Part {n}\n\n" + " ".join(["Anna left the port."] * 26) for n in range(5)]
    assert chunks("\n\n".join(sections), 200, 30) == sections


@settings(max_examples=10)
@given(st.integers(0, 100), st.integers(0, 599))
def test_an_edit_to_a_manual_leaves_distant_chunks_unchanged(seed, place):
    parts = manual(seed, 600)
    edited = parts[:place] + manual(seed + 1, 2) + parts[place + 1 :]
    before, after = (chunks("\n\n".join(text), 200, 20) for text in (parts, edited))
    assert len(before) > 100 and len(set(after) - set(before)) <= 20


def test_no_chunk_splits_a_character():
    text = "鑫淼灯塔守望着𠮷野河口。" * 20 + "👩‍👩‍👧" * 10
    found = chunks(text, 8, 0)
    assert "".join(found) == text
    assert not any(chunk.startswith("\u200d") or chunk.endswith("\u200d") for chunk in found)


def test_repeated_chunks_have_ids_of_their_own_and_exact_offsets():
    text = "𠮷 says the same thing again.\n\n" * 6
    units = split_documents(
        pl.DataFrame({"id": ["a", "b"], "path": "rows.csv", "text": [text, text]}), 10, 0, COUNTER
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
