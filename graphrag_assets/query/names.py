"""Finding the names that hold some words, through a sorted list of every ending of every word."""

import re

import numpy as np
import polars as pl

from graphrag_assets.analysis.explorer.folding import ARTICLE, folded
from graphrag_assets.retrieval.lists import Lists, Rows

_KEPT_LETTERS, _LONGEST_WORD = 12, 200
_FEWEST_INSIDE = 3
"""Fewer Latin letters than this lie inside most names, so they are looked for only at the starts of words."""
_LAST_CHARACTER = "\U0010ffff"


class NameSearch:
    def __init__(self, names: pl.Series) -> None:
        """`names` has a list of spellings for each row."""
        rows = names.to_frame("name").with_row_index("row").explode("name").drop_nulls()
        self._names = rows.with_columns(folded(pl.col("name"))).rechunk()
        word = pl.col("word")
        used = (
            self._names.select(word=pl.col("name").str.split(" "))
            .with_row_index("name")
            .explode("word")
            .with_columns(number=word.rank("dense") - 1)
        )
        words = used.select("word", "number").unique("number")
        self._holders = Lists.of(
            used["number"].to_numpy(), used["name"].to_numpy(), np.zeros(used.height), words.height
        )
        self._endings = (
            words.with_columns(
                start=pl.int_ranges(word.str.len_chars().clip(1, _LONGEST_WORD), dtype=pl.Int16)
            )
            .explode("start")
            .select("number", "start", ending=word.str.slice("start", _KEPT_LETTERS))
            .sort("ending")
            .rechunk()
        )

    def find(self, search: str) -> Rows:
        """Whole names first, then those with a word that starts so, then the rest; each in order."""
        typed: str = pl.select(folded(pl.lit(search))).item()
        if not (wanted := re.sub(ARTICLE, "", typed)):
            return np.empty(0, np.int64)
        words, name = sorted(set(wanted.split(" "))), pl.col("name")
        holding = min(map(self._words_with, words), key=lambda found: self._holders.sizes[found].sum())
        begins = (" " + name).str.contains(f" {wanted}", literal=True)
        tier = pl.when(name == typed).then(0).when(name == wanted).then(1).when(begins).then(2).otherwise(3)
        return (
            self._names[self._holders.gather(holding)[1]]
            .filter(name.str.contains(word, literal=True) for word in words)
            .select("row", tier=tier)
            .sort("tier", "row")["row"]
            .unique(maintain_order=True)
            .to_numpy()
        )

    def _words_with(self, letters: str) -> Rows:
        start = letters[:_KEPT_LETTERS]
        first, end = self._endings["ending"].search_sorted(pl.Series([start, start + _LAST_CHARACTER]))
        found = self._endings[first:end]
        if len(letters) < _FEWEST_INSIDE and letters.isascii() and letters.isalpha():
            found = found.filter(start=0)
        return found["number"].to_numpy()
