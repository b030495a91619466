"""Whether a chunk is worth a second reading, and which parts of it, each under its speaker's name."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations, groupby
from typing import NamedTuple

from graphrag_assets.evidence.sentences import defused
from graphrag_assets.graph.extraction.units import Unit
from graphrag_assets.nlp.extraction.capitals import blind_spot
from graphrag_assets.nlp.extraction.finder import names_by_sentence
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.outline import SECTION_SEPARATOR
from graphrag_assets.nlp.sentences import Span

GAP = "\n[…]\n"
# The share of a chunk that may be sent for relationships, and again for ideas. Missed names have no limit.
_SHARE = 0.15
# In characters. Less than this is small talk or a caption.
_SHORTEST_STRETCH = 400
# A good reading passes over a few names, and the finder sees some that are none. This many are a sign.
_MANY_NAMES = 6
# Fewer are a sign too, from this many on, if they are over two thirds of the chunk's names.
_SEVERAL_NAMES = 3
# A stretch that no record touches is a sign if it has this share of the chunk,
_UNTOUCHED_SHARE = 0.75
# and this many tokens, which is more than an aside.
_UNTOUCHED_TOKENS = 300
_REFERS_BACK = re.compile(r"^(?:It|Its|This|That|These|Those)\b|\b(?i:he|she|they|him|his|her|them|their)\b")
_ENGLISH = re.compile(r"\b(?i:the|of|and|that|with|you)\b")
_LONG_WORD = re.compile(r"(\w{6})\w*")


class Sentence(NamedTuple):
    start: int
    end: int
    names: list[str]
    """The keys of those that the local finder sees."""


def sentences_of(unit: Unit) -> list[Sentence] | None:
    """None crosses a change of speaker or section. There is no list where the finder is blind."""
    if blind_spot(unit.text):
        return None
    return [
        Sentence(start, end, [name_key(name.text) for name in names if start <= name.start < end])
        for span, names in names_by_sentence(unit.text, unit.title)
        for start, end in unit.divided(span)
    ]


def seems_incomplete(
    unit: Unit, sentences: Sequence[Sentence], names: Iterable[str], pointed: Collection[int]
) -> bool:
    """Whether a reading that gave these names, and pointed at these sentence numbers, left much out."""
    known = list(map(name_key, names))
    # The title and the speakers come with every chunk, which need not say anything of them.
    around = f" {name_key(unit.surroundings())} "
    seen = {key for each in sentences for key in each.names if f" {key} " not in around}
    missed = len(seen.intersection(_missed_names(sentences, known)))
    is_most = missed >= _SEVERAL_NAMES and 3 * missed > 2 * len(seen)
    if missed >= _MANY_NAMES or is_most or (missed and not known):
        return True
    least = len(unit.text) * max(_UNTOUCHED_SHARE, _UNTOUCHED_TOKENS / max(unit.n_tokens, 1))
    # Most readings point all over their chunk, which spares the search for their names.
    return all(_longest_untouched(unit, keys, pointed) >= least for keys in ((), known))


def _longest_untouched(unit: Unit, known: Sequence[str], pointed: Collection[int]) -> int:
    """The characters in the longest run of sentences that have no known name and are no record's evidence."""
    longest = start = 0
    for number, sentence in enumerate(unit.sentences, 1):
        text = name_key(unit.spoken((sentence.start, sentence.end))) if known else ""
        # A script without spaces shows no ends of words.
        if number in pointed or any((f" {key} " if key.isascii() else key) in f" {text} " for key in known):
            start = sentence.end
        longest = max(longest, sentence.end - start)
    return longest


def passages_to_glean(
    unit: Unit,
    sentences: Sequence[Sentence],
    names: Iterable[str],
    pairs: Iterable[tuple[str, str]],
    descriptions: str,
) -> str:
    """What the first reading, which gave these names, pairs and descriptions, seems to have passed over."""
    known, room = list(map(name_key, names)), _SHARE * len(unit.text)
    related = {frozenset(map(name_key, pair)) for pair in pairs}
    missed = list(_missed_names(sentences, known).values())
    aimed = {*missed, *_within(room, sentences, _with_unrelated_names(unit, sentences, known, related))}
    aimed |= {_lead_in(unit, sentences, position) for position in aimed}
    aimed.update(
        _within(max(room, _SHORTEST_STRETCH), sentences, _undescribed(unit, sentences, descriptions))
    )
    # A missed name is the surest gap, so its passage leads, in case the model gives only a few.
    starts = [
        sentences[at].start for position in missed for at in (position, _lead_in(unit, sentences, position))
    ]
    runs = sorted(
        _runs(unit, sentences, aimed), key=lambda run: not any(run[0] <= at < run[1] for at in starts)
    )
    return GAP.join(_labelled(unit, run) for run in runs)


def _missed_names(sentences: Sequence[Sentence], known: Sequence[str]) -> dict[str, int]:
    """Each with the position of its first sentence."""
    listed, first = f" {' | '.join(known)} ", dict[str, int]()
    for position, sentence in enumerate(sentences):
        for key in sentence.names:
            if f" {key} " not in listed:
                first.setdefault(key, position)
    return first


def _with_unrelated_names(
    unit: Unit, sentences: Sequence[Sentence], known: Sequence[str], related: Collection[frozenset[str]]
) -> Iterator[int]:
    seen = set(related)
    for position, sentence in enumerate(sentences):
        text = f" {name_key(unit.text[sentence.start : sentence.end])} "
        present = [key for key in known if f" {key} " in text]
        pairs = {frozenset((a, b)) for a, b in combinations(present, 2) if a not in b and b not in a}
        if pairs - seen:
            seen |= pairs
            yield position


def _undescribed(unit: Unit, sentences: Sequence[Sentence], descriptions: str) -> list[int]:
    """The weightiest stretch of one turn or section that no description draws on. Ideas have no capitals."""
    used = set(_LONG_WORD.findall(descriptions.lower()))
    words = [set(_LONG_WORD.findall(unit.text[start:end].lower())) for start, end, _ in sentences]

    def kind(position: int) -> tuple[bool, object]:
        is_used = 2 * len(words[position] & used) > len(words[position])
        return is_used, unit.place_at(sentences[position].start)

    stretches = (list(run) for (is_used, _), run in groupby(range(len(sentences)), kind) if not is_used)
    long = [run for run in stretches if sentences[run[-1]].end - sentences[run[0]].start >= _SHORTEST_STRETCH]
    return max(long, key=lambda run: sum(len(words[position] - used) for position in run), default=[])


def _within(room: float, sentences: Sequence[Sentence], positions: Iterable[int]) -> Iterator[int]:
    """Up to the one that fills the room."""
    for position in positions:
        yield position
        if (room := room - (sentences[position].end - sentences[position].start)) <= 0:
            return


def _lead_in(unit: Unit, sentences: Sequence[Sentence], position: int) -> int:
    """What a sentence is read by: the one before it, which says who "she" is, or its table's header."""
    place, before = unit.place_at(sentences[position].start), position
    text = unit.text[sentences[position].start : sentences[position].end]
    if not text.startswith("|") and _ENGLISH.search(unit.text) and not _REFERS_BACK.search(text):
        return position
    while before and unit.place_at(sentences[before - 1].start) == place:
        is_row = [unit.text[sentences[at].start] == "|" for at in (before - 1, before)]
        if not all(is_row):
            return before if is_row[1] else before - 1
        before -= 1
    return before


def _runs(unit: Unit, sentences: Sequence[Sentence], positions: Collection[int]) -> list[Span]:
    runs: list[Span] = []
    for position in sorted(positions):
        start, end, _ = sentences[position]
        if position - 1 in positions and unit.place_at(start) == unit.place_at(runs[-1][0]):
            start = runs.pop()[0]
        runs.append((start, end))
    return runs


def _labelled(unit: Unit, span: Span) -> str:
    place, passage = unit.place_at(span[0]), unit.spoken(span, with_numbers=True)
    outer, _, own = (place.section or "").rpartition(SECTION_SEPARATOR)
    has_heading = passage.partition("\n")[0].strip("# ") == own
    section = outer if has_heading else place.section
    heading = f"# {section}\n" if section else ""
    speaker = f"[{place.speaker.upper()}] " if place.speaker else ""
    return defused(heading + speaker) + passage
