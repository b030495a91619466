"""The arrays that queries map into memory. A row is a position in the text unit, entity or report table."""

import io
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from graphrag_assets.store.parts import Blob
from graphrag_assets.tables import SEARCH_INDEX
from graphrag_assets.text.terms import hashes, phrase, terms
from graphrag_assets.text.titles import split_qualifier

Arrays = dict[str, NDArray[Any]]
_OPENING_CHARACTERS, _LONGEST_SUBJECT = 24, 24
_K1, _B, _BATCH = 1.2, 0.75, 16_384


def build_search_index(tables: Sequence[pl.DataFrame], files: dict[str, Blob]) -> pl.DataFrame:
    for name, array in search_arrays(*tables).items():
        np.save(buffer := io.BytesIO(), np.ascontiguousarray(array))
        files[f"{name}.npy"] = Blob(buffer.getvalue(), suffix=".npy")
    return SEARCH_INDEX.frame({"file": name, "bytes": len(blob.data)} for name, blob in files.items()).sort(
        "file"
    )


def search_arrays(
    text_units: pl.DataFrame,
    documents: pl.DataFrame,
    entities: pl.DataFrame,
    entity_mentions: pl.DataFrame,
    reports: pl.DataFrame,
    embeddings: pl.DataFrame,
) -> Arrays:
    titles = documents.select(document_id="id", title=pl.col("title").fill_null(""))
    units = (
        text_units.drop("title")
        .join(titles.with_row_index("document"), on="document_id", maintain_order="left")
        .with_row_index("unit")
        .with_columns(is_first=pl.col("start_char") == pl.col("start_char").min().over("document"))
    )
    mentions = _placed_mentions(entity_mentions, units, entities)
    texts = Texts(units["title"] + "\n" + units["text"])
    groups: dict[str, Arrays] = {
        "unit": {
            "documents": units["document"].to_numpy(),
            "vectors": _vectors(embeddings, "text_unit", units["id"]),
        },
        "entity": _some_vectors(embeddings, entities["id"]) | {"terms": texts.rarest(entities["title"])},
        "report": {"vectors": _vectors(embeddings, "report", reports["community_id"])},
        "unit_terms": texts.bm25,
        "unit_words": texts.in_order(),
        "report_terms": Texts(reports["full_content"]).bm25,
        "names": _names(entities),
        "subjects": _subjects(units, mentions, texts),
        **_graph(mentions, units.height, entities.height),
    }
    return {f"{group}.{name}": array for group, arrays in groups.items() for name, array in arrays.items()}


class Texts:
    """Texts as terms. A term's number in the arrays is its place among the sorted hashes."""

    def __init__(self, texts: pl.Series) -> None:
        seen: dict[str, int] = {}
        found = [_numbered(texts.slice(start, _BATCH), seen) for start in range(0, len(texts) or 1, _BATCH)]
        self._keys, places = np.unique(hashes(seen), return_inverse=True)
        self._numbers = dict(zip(seen, places.tolist(), strict=True))
        self._lengths = np.concatenate([lengths for _, lengths in found])
        self._terms = places[np.concatenate([numbers for numbers, _ in found])]
        self.bm25 = {"keys": self._keys} | self._scores()
        self.rarity = np.log((len(texts) + 1) / (np.diff(self.bm25["starts"]) + 0.5))

    def numbers(self, text: str) -> list[int]:
        return sorted({self._numbers[term] for term in terms(text) if term in self._numbers})

    def rarest(self, names: Iterable[str]) -> NDArray[np.int32]:
        """The term by which each name is spotted in a text, or -1."""
        return np.array([max(self.numbers(n), key=self.rarity.item, default=-1) for n in names], np.int32)

    def in_order(self) -> Arrays:
        return {"starts": np.cumsum(np.append(0, self._lengths)), "rows": self._terms.astype(np.int32)}

    def _scores(self) -> Arrays:
        """For each term, the texts that hold it and its score in each, by Lucene's formula."""
        count, lengths = len(self._lengths), self._lengths
        pairs, uses = np.unique(
            self._terms * count + np.repeat(np.arange(count), lengths), return_counts=True
        )
        owners, rows = np.divmod(pairs, max(count, 1))
        holders = np.bincount(owners)[owners]
        relative = lengths[rows] * count / max(lengths.sum(), 1)
        scores = (
            np.log1p((count - holders + 0.5) / (holders + 0.5))
            * uses
            / (uses + _K1 * (1 - _B + _B * relative))
        )
        return _lists(owners, rows, scores, len(self._keys))


def _numbered(texts: pl.Series, seen: dict[str, int]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The texts' terms end to end, and each text's count. Python reads each run between blanks only once."""
    runs = texts.str.extract_all(r"\S+").to_frame("run").with_row_index("text").explode("run").drop_nulls()
    distinct = runs["run"].unique().sort()
    numbers = [[seen.setdefault(term, len(seen)) for term in terms(run)] for run in distinct.to_list()]
    known = pl.DataFrame(
        {"run": distinct, "size": list(map(len, numbers))}, {"run": pl.String, "size": pl.Int64}
    )
    known = known.with_columns(start=pl.col("size").cum_sum() - pl.col("size"))
    found = runs.join(known, on="run", maintain_order="left")
    sizes, starts = found["size"].to_numpy(), found["start"].to_numpy()
    places = np.arange(sizes.sum()) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
    lengths = np.bincount(found["text"].to_numpy(), sizes, len(texts)).astype(np.int64)
    return np.fromiter(chain.from_iterable(numbers), np.int32)[places], lengths


def _placed_mentions(mentions: pl.DataFrame, units: pl.DataFrame, entities: pl.DataFrame) -> pl.DataFrame:
    """With whether the name is the document's title, and whether the text unit opens with it."""
    opening = pl.col("text").str.slice(0, 200).str.replace(r"^\W+", "").str.to_lowercase()
    heads = units.select("unit", "is_first", text_unit_id="id", title=_bare("title"), opening=opening)
    name = pl.col("name").str.to_lowercase()
    offset = pl.col("opening").str.find(name, literal=True)
    return (
        mentions.select("text_unit_id", "entity_id", "name")
        .join(heads, on="text_unit_id")
        .join(entities.select(entity_id="id", own=_bare("title")).with_row_index("entity"), on="entity_id")
        .with_columns(
            is_title=(_bare("name") == pl.col("title")) | (pl.col("own") == pl.col("title")), offset=offset
        )
        .with_columns(opens=pl.col("offset") == pl.col("offset").min().over("unit"))
        .with_columns(opens=(pl.col("opens") & (pl.col("offset") <= _OPENING_CHARACTERS)).fill_null(False))
        .sort("unit", "entity", "name")
    )


def _bare(column: str) -> pl.Expr:
    return pl.col(column).str.replace(r" \([^()]+\)$", "").str.to_lowercase().str.strip_prefix("the ")


def _graph(mentions: pl.DataFrame, units: int, entities: int) -> dict[str, Arrays]:
    """Each mention weighs how far its text unit is about the entity, from 0 to 1."""
    about = pl.when("is_title").then(1.0).when("opens").then(0.7).otherwise(0.0)
    pairs = mentions.group_by("unit", "entity").agg(about=(about * (1 + pl.col("is_first")) / 2).max())
    unit, entity, weight = (pairs[column].to_numpy() for column in ("unit", "entity", "about"))
    return {
        "unit_entities": _lists(unit, entity, weight, units),
        "entity_units": _lists(entity, unit, weight, entities),
    }


def _names(entities: pl.DataFrame) -> Arrays:
    names = [
        (key, row)
        for row, (title, aliases) in enumerate(entities.select("title", "aliases").iter_rows())
        for key in {phrase(form) for name in (title, *aliases) for form in {name, split_qualifier(name)[0]}}
    ]
    keys, owners = np.unique(hashes(key for key, _ in names), return_inverse=True)
    return {"keys": keys} | _lists(owners, [row for _, row in names], np.ones(len(names)), len(keys))


def _subjects(units: pl.DataFrame, mentions: pl.DataFrame, texts: Texts) -> Arrays:
    """What each document is about, by its title and its opening name: for each term, its share of those.

    These link passages even where a name was missed, or is spelt with a word more or less.
    """
    titles = units.filter("is_first").select("unit", name="title")
    openings = mentions.filter("opens", "is_first").select("unit", "name")
    subjects = sorted(
        {
            (unit, tuple(numbers))
            for unit, name in pl.concat([titles, openings]).iter_rows()
            if 0 < len(numbers := texts.numbers(split_qualifier(name)[0])) <= _LONGEST_SUBJECT
        }
    )
    owners = np.array([number for _, numbers in subjects for number in numbers], np.int64)
    rows = np.repeat(np.arange(len(subjects)), [len(numbers) for _, numbers in subjects] or 0)
    rarity = np.bincount(rows, texts.rarity[owners], len(subjects))
    return _lists(owners, rows, texts.rarity[owners] / rarity[rows], len(texts.rarity)) | {
        "units": np.array([unit for unit, _ in subjects], np.int32),
        "rarity": rarity.astype(np.float32),
    }


def _lists(owners: ArrayLike, rows: ArrayLike, weights: ArrayLike, count: int) -> Arrays:
    """A weighted list of rows for each owner, as a compressed sparse matrix."""
    owners, rows = np.asarray(owners, np.int64), np.asarray(rows, np.int32)
    order = np.argsort(owners << 32 | rows, kind="stable")
    return {
        "starts": np.searchsorted(owners[order], np.arange(count + 1)).astype(np.int64),
        "rows": rows[order],
        "weights": np.asarray(weights, np.float32)[order],
    }


def _vectors(embeddings: pl.DataFrame, kind: str, ids: pl.Series) -> NDArray[np.float32]:
    """A row for each id. One whose embedding failed gets zeros, and is found by its words alone."""
    width = len(embeddings["vector"][0]) if embeddings.height else 0
    matrix = np.zeros((len(ids), width), np.float32)
    places = _places(embeddings, kind, ids)
    for batch in places.iter_slices(4096):
        vectors = embeddings["vector"].gather(batch["place"]).list.to_array(width)
        matrix[batch["row"].to_numpy()] = vectors.to_numpy()
    return matrix


def _some_vectors(embeddings: pl.DataFrame, ids: pl.Series) -> Arrays:
    """The local method leaves most entities without a vector, so only those that have one take room."""
    rows = _places(embeddings, "entity", ids)["row"]
    return {"rows": rows.to_numpy(), "vectors": _vectors(embeddings, "entity", ids.gather(rows))}


def _places(embeddings: pl.DataFrame, kind: str, ids: pl.Series) -> pl.DataFrame:
    known = embeddings.select("kind", "id").with_row_index("place").filter(kind=kind)
    return ids.to_frame("id").with_row_index("row").join(known, on="id", maintain_order="left")
