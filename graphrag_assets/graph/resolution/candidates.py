"""Groups of names that may be one entity, found without comparing all pairs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import starmap

import numpy as np
import polars as pl
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from graphrag_assets.context.memos import Memos
from graphrag_assets.graph.resolution.neighbours import NameVectors, mutual_neighbours
from graphrag_assets.nlp.lexicon import SMALL, is_common
from graphrag_assets.nlp.names.forms import initials, must_differ
from graphrag_assets.nlp.names.other_names import is_acronym
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.tables import TEXT, TEXTS

LARGEST_GROUP = 6
_NEIGHBOURS = 3
_LEAST_COSINE = 0.8
_LEAST_LIKENESS = 0.8
_WINDOW, _MOST_EDITS = 3, 2
# A short name inside more names than this is a common word or a family name.
_MOST_CONTAINERS = 3
_CONTAINED, _ACRONYM, _NUMBERED = 0.8, 0.85, 0.75
# Names whose forms are found in a CPU second.
_PACE = 4e4
# What parts a name from its subtitle or its gloss.
_SUBTITLE = re.compile(r"\s-+\s|--|—|\s–\s|:\s|：|(?<=\d),?\s(?=\W?[^\W\d])|\s\(")
_NUMBER_LAST = re.compile(r"(\D{3,}?) ?(\d{1,3})")

Pair = tuple[str, str, float]
"""Two keys and how alike they are, from 0 to 1."""


def candidate_groups(
    names: pl.DataFrame, vectors: NameVectors, may_join: Callable[[str, str], bool], memos: Memos
) -> list[list[str]]:
    """Disjoint groups of keys. `names` has each `key` with its `name`, and its `row` in `vectors` if any."""
    names = names.sort("key")
    keys, forms = names["key"].to_list(), memos.of_groups(_forms, names.select("key", "name"), "key", _PACE)
    links: dict[tuple[str, str], float] = {}
    for source in (
        _embedded_pairs(names.drop_nulls("row"), vectors, memos),
        _misspelt_pairs(names),
        _contained_pairs(forms),
        _acronyms(forms),
    ):
        for one, other, score in source:
            pair = (one, other) if one < other else (other, one)
            links[pair] = max(links.get(pair, 0), round(score, 3))
    numbered = {(min(pair), max(pair)) for pair in _numbered_pairs(keys)}
    links |= {pair: links.get(pair, _NUMBERED) for pair in numbered}

    def may_be_same(one: str, other: str) -> bool:
        return may_join(one, other) and ((one, other) in numbered or not must_differ(one, other))

    return _gathered(links, may_be_same)


def subtitled_pairs(names: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The keys of `RFC 2119` and `RFC 2119: Key words for use in RFCs`, however long the subtitle."""
    for key, name in names.items():
        if (gap := _SUBTITLE.search(name)) and (short := name_key(name[: gap.start()])) in names:
            yield short, key


def _embedded_pairs(names: pl.DataFrame, vectors: NameVectors, memos: Memos) -> Iterator[Pair]:
    keys, rows = names["key"].to_list(), names["row"].to_numpy().astype(np.intp)
    for one, other, cosine in mutual_neighbours(vectors, rows, _NEIGHBOURS, _LEAST_COSINE, memos):
        yield keys[one], keys[other], cosine


def _misspelt_pairs(names: pl.DataFrame) -> Iterator[Pair]:
    """Names a few edits apart lie close when sorted: forwards, backwards, or with their words in order."""
    key = pl.col("key")
    frame = names.filter(key.str.len_chars() > 4)
    for form in (key, key.str.reverse(), key.str.split(" ").list.sort().list.join(" ")):
        ordered = frame.select(form.alias("form"), key).sort("form", "key")
        forms, lengths = ordered["form"].to_list(), ordered["form"].str.len_chars().to_numpy()
        for step in range(1, min(_WINDOW + 1, len(forms))):
            edits = cpdist(
                forms[:-step], forms[step:], scorer=OSA.distance, score_cutoff=_MOST_EDITS, workers=-1
            )
            likeness = 1 - edits / np.maximum(lengths[:-step], lengths[step:])
            near = np.flatnonzero((edits <= _MOST_EDITS) & (likeness >= _LEAST_LIKENESS))
            ones, others = (ordered["key"].gather(at).to_list() for at in (near, near + step))
            yield from zip(ones, others, likeness[near].tolist(), strict=True)


def _forms(names: pl.DataFrame) -> pl.DataFrame:
    """Each key with up to two words fewer, as its initials, and whether it could be an acronym itself."""
    rows = []
    for key, name in names.iter_rows():
        parts = key.split()
        shorter = {
            " ".join(parts[:at] + parts[at + cut :]) for cut in (1, 2) for at in range(len(parts) - cut + 1)
        }
        # A tool's acronym is often written in lower case.
        may_be_acronym = is_acronym(name) or (2 < len(name) < 6 and name.islower() and not is_common(key))
        rows.append(
            (key, sorted(short for short in shorter if len(short) > 2), sorted(initials(key)), may_be_acronym)
        )
    schema = pl.Schema({"key": TEXT, "shorter": TEXTS, "initials": TEXTS, "is_acronym": pl.Boolean()})
    return pl.DataFrame(rows, schema, orient="row")


def _standing_for(forms: pl.DataFrame, column: str, short: pl.Series) -> list[tuple[str, str]]:
    """Each of the short keys with the keys that have it as a form, unless those are too many to mean much."""
    found = forms.select(column, "key").explode(column).filter(pl.col(column).is_in(short.implode()))
    return found.filter(pl.len().over(column) <= _MOST_CONTAINERS).rows()


def _contained_pairs(forms: pl.DataFrame) -> Iterator[Pair]:
    for short, key in _standing_for(forms, "shorter", forms["key"]):
        if short not in SMALL and not is_common(short):
            yield short, key, _CONTAINED * (1 + len(short) / len(key)) / 2


def _numbered_pairs(keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A name that comes with only one number may go without it, or stand for a longer name.

    So `COVID-19` may be `COVID`, and `ubi7` may be `Universal Base Image` or `Acme Universal Base Image 7`.
    """
    stems: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for key in keys:
        if key[-1].isdigit() and (match := _NUMBER_LAST.fullmatch(key)) and not is_common(match[1]):
            stems[match[1]].append((key, match[2]))
    only = {stem: found[0] for stem, found in stems.items() if len({number for _, number in found}) == 1}
    short = {stem + number: key for stem, found in stems.items() for key, number in found if " " not in stem}
    for key in keys if stems else ():
        if key in only:
            yield key, only[key][0]
        parts = key.split()
        if short and len(parts) > 2:
            number = parts.pop() if parts[-1].isdigit() else ""
            letters = "".join([part[0] for part in parts])
            if number:
                ends = (letters[start:] + number for start in range(3))
                yield from ((short[end], key) for end in ends if end in short)
            elif letters in only and key.replace(" ", "").isalpha():
                yield only[letters][0], key


def _acronyms(forms: pl.DataFrame) -> Iterator[Pair]:
    acronyms = forms.filter("is_acronym")["key"]
    return ((letters, key, _ACRONYM) for letters, key in _standing_for(forms, "initials", acronyms))


def _gathered(
    links: Mapping[tuple[str, str], float], may_join: Callable[[str, str], bool]
) -> list[list[str]]:
    """Strongest links first. Two groups join only if half their pairs are linked, against chaining."""
    groups: dict[str, list[str]] = {}
    for _, (one, other) in sorted((-score, pair) for pair, score in links.items()):
        left, right = groups.get(one, [one]), groups.get(other, [other])
        if left is right or len(left) + len(right) > LARGEST_GROUP:
            continue
        across = [(a, b) if a < b else (b, a) for a in left for b in right]
        if 2 * len(links.keys() & across) >= len(across) and all(starmap(may_join, across)):
            joined = sorted(left + right)
            groups.update(dict.fromkeys(joined, joined))
    return sorted(group for key, group in groups.items() if key == group[0])
