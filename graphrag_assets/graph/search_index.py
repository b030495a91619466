"""The arrays that queries map into memory. A row is a position in the text unit, entity or report table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.tables import SEARCH_INDEX
from graphrag_assets.text.terms import hashes, phrase, terms
from graphrag_assets.text.titles import split_qualifier

Arrays = dict[str, NDArray[Any]]


def build_search_index(
    text_units: pl.DataFrame,
    documents: pl.DataFrame,
    entities: pl.DataFrame,
    entity_mentions: pl.DataFrame,
    reports: pl.DataFrame,
    embeddings: pl.DataFrame,
    folder: Path,
) -> pl.DataFrame:
    titles = documents.select(document_id="id", title=pl.col("title").fill_null("")).with_row_index(
        "document"
    )
    units = text_units.join(titles, on="document_id", maintain_order="left").with_row_index("unit")
    groups = {
        "unit": {
            "documents": units["document"].to_numpy(),
            "vectors": _vectors(embeddings, "text_unit", units["id"]),
        },
        "entity": _some_vectors(embeddings, entities["id"]),
        "report": {"vectors": _vectors(embeddings, "report", reports["community_id"])},
        "unit_terms": _bm25(f"{title}\n{text}" for title, text in units.select("title", "text").iter_rows()),
        "report_terms": _bm25(reports["full_content"]),
        **_graph(units, entities, entity_mentions),
    }
    files = []
    for group, arrays in groups.items():
        for name, array in arrays.items():
            path = folder / f"{group}.{name}.npy"
            np.save(path, np.ascontiguousarray(array))
            files.append({"file": path.name, "bytes": path.stat().st_size})
    return SEARCH_INDEX.frame(files).sort("file")


def _bm25(texts: Iterable[str]) -> Arrays:
    """For each term, the texts that hold it and its score in each."""
    import bm25s

    vocabulary: dict[str, int] = {}
    numbered = [[vocabulary.setdefault(term, len(vocabulary)) for term in terms(text)] for text in texts]
    if not vocabulary:
        return _keyed([], np.zeros(0, np.int32), np.zeros(0, np.float32))
    scorer = bm25s.BM25(k1=1.2, b=0.75)
    keys = hashes(vocabulary)
    scorer.index((numbered, vocabulary), create_empty_token=False, show_progress=False)
    scores = scorer.scores
    return _keyed(np.repeat(keys, np.diff(scores["indptr"])), scores["indices"], scores["data"])


def _graph(units: pl.DataFrame, entities: pl.DataFrame, mentions: pl.DataFrame) -> dict[str, Arrays]:
    numbered = entities.with_row_index("entity")
    names = [
        (key, row)
        for row, title, aliases in numbered.select("entity", "title", "aliases").iter_rows()
        for key in {phrase(form) for name in (title, *aliases) for form in (name, split_qualifier(name)[0])}
    ]
    pairs = (
        mentions.join(units.select("unit", "title", text_unit_id="id"), on="text_unit_id")
        .join(numbered.select("entity", entity_id="id"), on="entity_id")
        .group_by("unit", "entity")
        .agg(about=(pl.col("name") == pl.col("title")).any().cast(pl.Float32))
    )
    unit, entity, about = (pairs[column].to_numpy() for column in ("unit", "entity", "about"))
    rows = np.array([row for _, row in names])
    return {
        "names": _keyed(hashes(key for key, _ in names), rows, np.ones(len(names))),
        "unit_entities": _lists(unit, entity, about, units.height),
        "entity_units": _lists(entity, unit, about, entities.height),
    }


def _lists(owners: NDArray[Any], rows: NDArray[Any], weights: NDArray[Any], count: int) -> Arrays:
    """A weighted list of rows for each owner, as a compressed sparse matrix."""
    order = np.lexsort((rows, owners))
    return {
        "starts": np.searchsorted(owners[order], np.arange(count + 1)).astype(np.int64),
        "rows": rows[order].astype(np.int32),
        "weights": weights[order].astype(np.float32),
    }


def _keyed(keys: Any, rows: NDArray[Any], weights: NDArray[Any]) -> Arrays:
    distinct, owners = np.unique(np.asarray(keys, np.uint64), return_inverse=True)
    return {"keys": distinct} | _lists(owners, rows, weights, len(distinct))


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
