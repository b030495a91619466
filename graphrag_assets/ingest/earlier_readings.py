"""An unchanged file stays as an earlier release read it, since a better reading would be paid for again."""

import unicodedata
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl
from rapidfuzz import fuzz

from graphrag_assets.context.context import Context
from graphrag_assets.context.kept import FIRST_RELEASE, Earlier
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.listing import extension_of
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.ingest.source import Reading, Source
from graphrag_assets.text.plurals import counted

_LAID_OUT = (".docx", ".pdf", ".html", ".htm", ".xhtml")
_ALIKE, _LONG_TITLE = 50, 200


def with_earlier_readings(source: Source, last: LastTable, context: Context) -> Reading:
    reading = source.reading()
    now = pl.DataFrame(
        list(source.parsed.digests.items()), {"id": pl.String, "basis": pl.String}, orient="row"
    )
    now = now.join(reading.documents, left_on="id", right_on="path", how="semi")
    earlier = replace(context.earlier, rows=last.rows)
    if earlier.unhashed_since:
        unchanged = _seem_unchanged(source, reading.documents, last, earlier, earlier.unhashed_since)
        bases = now.filter(pl.col("id").is_in(unchanged)).with_columns(code=pl.lit(FIRST_RELEASE))
        earlier = replace(earlier, bases=bases.cast(pl.String))
    kept = earlier.keep(now, "path", context.settings.retry_failed)
    # Its failures go through the reading, as those of this run do.
    context.kept = replace(kept, failures=kept.failures.clear())
    if not kept:
        return reading
    fresh = kept.rest(reading.documents, "path")
    # Where a new file has come to share their ids, they need the ids that they were just given.
    contested = kept.rows.join(fresh, on="id", how="semi")["path"].implode()
    rows = kept.rows.filter(~pl.col("path").is_in(contested))
    documents = pl.concat([rows, fresh, reading.documents.filter(pl.col("path").is_in(contested))]).sort("id")
    if differing := sorted(set(rows.join(reading.documents, on=["id", "hash"], how="anti")["path"])):
        reading.warnings.append(
            f"This release reads {counted(len(differing), 'unchanged file')} differently, such as "
            f"{differing[0]}. The earlier reading is kept until `index --refresh`."
        )
    unread = [Problem(path, None, None, why) for path, why in kept.failures.select("item", "reason").rows()]
    return replace(reading, documents=documents, problems=reading.problems + unread)


def _seem_unchanged(
    source: Source, documents: pl.DataFrame, last: LastTable, earlier: Earlier, published: datetime
) -> list[str]:
    """Without a hash, a file's text and age must tell. In doubt, it has been edited."""
    old_files = {file.path for file in source.listing.files if file.mtime_ns / 1e9 < published.timestamp()}
    then, key = last.rows, ["path", "id"]
    edited = set(pl.concat([then.join(documents, key, "anti"), documents.join(then, key, "anti")])["path"])
    differing = documents.filter(~pl.col("path").is_in(list(edited))).join(then, [*key, "hash"], "anti")
    for before in last.batches(differing):
        after = source.spill.load(differing.join(before, on="id", how="semi"))
        for old, new in zip(
            *(rows.sort("id").iter_rows(named=True) for rows in (before, after)), strict=True
        ):
            path = old["path"]
            if not _same_document(old, new, extension_of(path) in _LAID_OUT, path in old_files):
                edited.add(path)
    known = set(then["path"].unique())
    return [*(known - edited), *(old_files & set(earlier.failures["item"]) - known)]


def _same_document(old: dict[str, Any], new: dict[str, Any], is_laid_out: bool, is_old: bool) -> bool:
    title = old["title"] or ""
    same_title = title == new["title"] or len(title) > _LONG_TITLE
    if not is_laid_out:
        return same_title and (old["text"], old["metadata"]) == (new["text"], new["metadata"])
    if is_old:
        return fuzz.token_set_ratio(old["text"], new["text"]) >= _ALIKE
    return same_title and _letters(old["text"]) == _letters(new["text"])


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))
