"""The search index is written in segments: one for each shard of text units, of entities and of reports.

A segment holds only what its own shard determines, so an update leaves the others alone. Its rows are
positions in that shard, and it names terms and entities by their hashes. It holds no vectors.
"""

import hashlib
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.nlp.language import ENGLISH, UNKNOWN, detect
from graphrag_assets.nlp.stems import grams, has_stems, stems
from graphrag_assets.nlp.terms import hashes, phrase, terms
from graphrag_assets.nlp.titles import split_qualifier
from graphrag_assets.store.parts import Blob
from graphrag_assets.tables import SEARCH_INDEX

Segment = dict[str, NDArray[Any]]
Analyse = Callable[[str], list[str]]
LAYOUT = 4
"""Raise this when a segment's arrays or the terms of a text change: readers then rebuild older segments."""
PAGE_LABELS = "page_labels"
"""The metadata field that lists a PDF's printed page numbers."""
_OPENING_CHARACTERS = 24
"""A name that starts within these opens its text unit, as after "Sir" or "The late"."""
_BATCH = 16_384
"""So many texts are split into words at once, which bounds the memory."""
_LONGEST_VALUE = 120
"""A longer metadata value is prose, and no label."""
_MOST_VALUES = 40
"""Only a document's first text unit has more labels, or a wide row would swell the index."""
_CONTEXT = ("title", "date", "section", "speaker", "table_header")


def write_segments(
    documents: pl.DataFrame,
    text_units: pl.DataFrame,
    entity_mentions: pl.DataFrame,
    entities: pl.DataFrame,
    reports: pl.DataFrame,
    files: dict[str, Blob],
) -> pl.DataFrame:
    """Add to `files` the segment of whichever tables have rows."""
    given = {
        "units": (documents, text_units, entity_mentions),
        "entities": (entities,),
        "reports": (reports,),
    }
    for kind, tables in given.items():
        if tables[0].height:
            files[part_name(kind)] = Blob(_encoded(SEGMENTS[kind][0](*tables)), suffix=".arrow")
    return SEARCH_INDEX.frame(
        {"file": f"{name}-{hashlib.sha256(blob.data).hexdigest()[:32]}", "bytes": len(blob.data)}
        for name, blob in files.items()
    )


def part_name(kind: str) -> str:
    return f"{kind}-{LAYOUT}"


def language_codes(languages: Iterable[str]) -> NDArray[np.uint32]:
    """As numbers, for a segment to hold."""
    return np.array(list(languages), "S4").view("<u4")


def decode_segment(data: bytes) -> Segment:
    return {column.name: column[0].to_numpy() for column in pl.read_ipc(data)}


def _encoded(segment: Segment) -> bytes:
    """As one row, with a list for each array."""
    frame = pl.DataFrame([pl.Series(name, array).implode() for name, array in segment.items()])
    frame.write_ipc(buffer := io.BytesIO(), compression="zstd", compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def _unit_segment(documents: pl.DataFrame, text_units: pl.DataFrame, mentions: pl.DataFrame) -> Segment:
    about = documents.select(
        document_id="id",
        title=pl.col("title").fill_null(""),
        labels=pl.Series(map(_labels, documents["id"], documents["metadata"]), dtype=pl.List(pl.String)),
    )
    units = (
        text_units.drop("title")
        .join(about.with_row_index("document"), on="document_id", maintain_order="left")
        .with_row_index("unit")
        .with_columns(is_first=pl.col("start_char") == pl.col("start_char").min().over("document"))
    )
    labels = pl.when("is_first").then("labels").otherwise(pl.col("labels").list.head(1 + _MOST_VALUES))
    units = units.with_columns(labels.list.join("\n"))
    searched = pl.concat_str(*_CONTEXT, "text", separator="\n", ignore_nulls=True)
    placed = _placed_mentions(mentions, units)
    pairs = placed.group_by("unit", "entity_id", maintain_order=True).agg(pl.max("is_title", "opens"))
    # What a document is about, by its title and its opening name.
    subjects = pl.concat(
        [
            units.filter("is_first").select("unit", name="title"),
            placed.filter("opens", "is_first").select("unit", "name"),
        ]
    ).unique(maintain_order=True)
    languages = units["language"].fill_null(ENGLISH).replace(UNKNOWN, ENGLISH)
    return {
        **_postings(units.select(searched).to_series(), languages, units["labels"], with_grams=True),
        "languages": language_codes(languages),
        "document_count": np.array([documents.height]),
        "documents": _narrow(units["document"]),
        "is_first": units["is_first"].to_numpy(),
        "titles": hashes(units.select(_bare("title")).to_series()),
        "mention_units": _narrow(pairs["unit"]),
        "mention_entities": hashes(pairs["entity_id"]),
        "mention_is_title": pairs["is_title"].to_numpy(),
        "mention_opens": pairs["opens"].to_numpy(),
        "subject_units": _narrow(subjects["unit"]),
        **_hashed("subject", (terms(split_qualifier(name)[0]) for name in subjects["name"])),
    }


def _entity_segment(entities: pl.DataFrame) -> Segment:
    names = (
        [phrase(form) for name in (title, *aliases) for form in (name, split_qualifier(name)[0])]
        for title, aliases in entities.select("title", "aliases").iter_rows()
    )
    return {
        "ids": hashes(entities["id"]),
        "titles": hashes(entities.select(_bare("title")).to_series()),
        **_hashed("name", names),
        **_hashed("term", map(terms, entities["title"])),
    }


def _report_segment(reports: pl.DataFrame) -> Segment:
    texts = reports["full_content"]
    postings = _postings(texts, pl.Series(map(detect, texts), dtype=pl.String))
    return {name: array for name, array in postings.items() if name != "words"}


SEGMENTS: dict[str, tuple[Callable[..., Segment], Sequence[str]]] = {
    "units": (_unit_segment, ("documents", "text_units", "entity_mentions")),
    "entities": (_entity_segment, ("entities",)),
    "reports": (_report_segment, ("community_reports",)),
}
"""For each kind: how it is built, and from which tables."""


def _labels(document_id: str, metadata: str | None) -> list[str]:
    """The id and the short metadata values, such as an author or a ticket's number."""
    values = [value for name, value in json.loads(metadata or "{}").items() if name != PAGE_LABELS]
    return [document_id, *(text for text in dict.fromkeys(_leaves(values)) if len(text) <= _LONGEST_VALUE)]


def _leaves(values: list[Any]) -> Iterator[str]:
    """The texts and whole numbers at any depth, the outermost first."""
    while values:
        yield from (str(value) for value in values if type(value) in (str, int))
        nested = (
            held.values() if isinstance(held, dict) else held
            for held in values
            if isinstance(held, dict | list)
        )
        values = list(chain.from_iterable(nested))


def _postings(
    texts: pl.Series, languages: pl.Series, labels: pl.Series | None = None, with_grams: bool = False
) -> Segment:
    """For each term, the texts that hold it and how often. A term's number is its place among the keys.

    A label's term counts once where the text lacks it. Labels, stems and n-grams add nothing to its length.
    """
    seen: dict[str, int] = {}
    numbers, lengths = _in_batches(texts, seen)
    stem_numbers, stem_holders = _by_language(texts, languages, seen, stems)
    holders = np.append(np.repeat(np.arange(len(lengths)), lengths), stem_holders)
    order = np.argsort(holders, kind="stable")
    numbers, holders = np.append(numbers, stem_numbers)[order], holders[order]
    gram_numbers, gram_holders = _by_language(
        texts, languages if with_grams else languages.clear(), seen, grams
    )
    label_numbers, label_lengths = _in_batches(texts.clear() if labels is None else labels, seen)
    keys, places = np.unique(hashes(seen), return_inverse=True)
    words, count = places[numbers], max(len(texts), 1)
    written = np.append(words * count + holders, places[gram_numbers] * count + gram_holders)
    labelled = places[label_numbers] * count + np.repeat(np.arange(len(label_lengths)), label_lengths)
    labelled = np.unique(labelled)
    pairs, uses = np.unique(np.append(written, labelled), return_counts=True)
    at = np.searchsorted(pairs, labelled)
    uses[at] = np.maximum(uses[at] - 1, 1)
    owners, rows = np.divmod(pairs, count)
    arrays = {"sizes": np.bincount(owners), "rows": rows, "uses": uses, "lengths": lengths, "words": words}
    arrays["word_counts"] = np.bincount(holders, minlength=len(texts))
    return {"keys": keys} | {name: _narrow(array) for name, array in arrays.items()}


def _by_language(
    texts: pl.Series, languages: pl.Series, seen: dict[str, int], analyse: Callable[..., list[str]]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Further terms of the texts whose language has stems, and the text that holds each."""
    numbers, holders = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
    for language in filter(has_stems, languages.unique().sort()):
        rows = (languages == language).arg_true()
        own, sizes = _in_batches(texts.gather(rows), seen, partial(analyse, language=language))
        numbers.append(own)
        holders.append(np.repeat(rows.to_numpy(), sizes))
    return np.concatenate(numbers), np.concatenate(holders)


def _in_batches(
    texts: pl.Series, seen: dict[str, int], analyse: Analyse = terms
) -> tuple[NDArray[Any], NDArray[Any]]:
    starts = range(0, len(texts) or 1, _BATCH)
    found = [_numbered(texts.slice(start, _BATCH), seen, analyse) for start in starts]
    return np.concatenate([numbers for numbers, _ in found]), np.concatenate([sizes for _, sizes in found])


def _numbered(texts: pl.Series, seen: dict[str, int], analyse: Analyse) -> tuple[NDArray[Any], NDArray[Any]]:
    """The texts' terms end to end, and each text's count. Python reads each run between blanks only once."""
    runs = texts.str.extract_all(r"\S+").to_frame("run").with_row_index("text").explode("run").drop_nulls()
    distinct = runs["run"].unique().sort()
    numbers = [[seen.setdefault(term, len(seen)) for term in analyse(run)] for run in distinct.to_list()]
    known = pl.DataFrame(
        {"run": distinct, "size": list(map(len, numbers))}, {"run": pl.String, "size": pl.Int64}
    )
    known = known.with_columns(start=pl.col("size").cum_sum() - pl.col("size"))
    found = runs.join(known, on="run", maintain_order="left")
    sizes, starts = found["size"].to_numpy(), found["start"].to_numpy()
    places = np.arange(sizes.sum()) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
    lengths = np.bincount(found["text"].to_numpy(), sizes, len(texts)).astype(np.int64)
    return np.fromiter(chain.from_iterable(numbers), np.int32)[places], lengths


def _placed_mentions(mentions: pl.DataFrame, units: pl.DataFrame) -> pl.DataFrame:
    """With whether the name is the document's title, and whether the text unit opens with it."""
    opening = pl.col("text").str.slice(0, 200).str.replace(r"^\W+", "").str.to_lowercase()
    heads = units.select("unit", "is_first", text_unit_id="id", title=_bare("title"), opening=opening)
    offset = pl.col("opening").str.find(pl.col("name").str.to_lowercase(), literal=True)
    return (
        mentions.select("text_unit_id", "entity_id", "name")
        .join(heads, on="text_unit_id")
        .with_columns(is_title=_bare("name") == pl.col("title"), offset=offset)
        .with_columns(opens=pl.col("offset") == pl.col("offset").min().over("unit"))
        .with_columns(opens=(pl.col("opens") & (pl.col("offset") <= _OPENING_CHARACTERS)).fill_null(False))
        .sort("unit", "entity_id", "name")
    )


def _bare(column: str) -> pl.Expr:
    return pl.col(column).str.replace(r" \([^()]+\)$", "").str.to_lowercase().str.strip_prefix("the ")


def _hashed(name: str, groups: Iterable[Iterable[str]]) -> Segment:
    """The distinct keys of each group, end to end."""
    distinct = [sorted(set(group)) for group in groups]
    return {
        f"{name}_keys": hashes(chain.from_iterable(distinct)),
        f"{name}_sizes": _narrow(np.fromiter(map(len, distinct), np.int64)),
    }


def _narrow(counts: pl.Series | NDArray[Any]) -> NDArray[Any]:
    array = np.asarray(counts)
    return array.astype(np.min_scalar_type(array.max(initial=0)))
