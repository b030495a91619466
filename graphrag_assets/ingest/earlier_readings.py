"""An unchanged file stays as an earlier release read it, since a better reading would be paid for again."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl
from rapidfuzz import fuzz

from graphrag_assets.context.context import Context
from graphrag_assets.context.kept import Earlier
from graphrag_assets.ingest.listing import SourceFile, extension_of, list_files
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.ingest.source import Reading
from graphrag_assets.store.files import file_digest

_LAID_OUT = (".docx", ".pdf", ".html", ".htm")
_ALIKE, _LONG_TITLE = 50, 200


def with_earlier_readings(reading: Reading, context: Context) -> Reading:
    readable = set(reading.documents["path"])
    files = [
        file for file in list_files(context.settings, context.driver.store).files if file.path in readable
    ]
    now = pl.DataFrame(
        [(file.path, file_digest(file.location)) for file in files], ["id", "basis"], orient="row"
    )
    earlier = context.earlier
    if earlier.unhashed_since:
        unchanged = _seem_unchanged(files, reading.documents, earlier, earlier.unhashed_since)
        bases = now.filter(pl.col("id").is_in(unchanged)).with_columns(code=pl.lit("first release"))
        earlier = replace(earlier, bases=bases.cast(pl.String))
    kept = earlier.keep(now.cast(pl.String), "path", context.settings.retry_failed)
    # Its failures go through the reading, as those of this run do.
    context.kept = replace(kept, failures=kept.failures.clear())
    if not kept:
        return reading
    fresh = kept.rest(reading.documents, "path")
    # Where a new file has come to share their ids, they need the ids that they were just given.
    contested = kept.rows.join(fresh, on="id", how="semi")["path"].implode()
    rows = kept.rows.filter(~pl.col("path").is_in(contested))
    documents = pl.concat([rows, fresh, reading.documents.filter(pl.col("path").is_in(contested))]).sort("id")
    if differing := sorted(set(rows.join(reading.documents, on=["id", "title", "text"], how="anti")["path"])):
        reading.warnings.append(
            f"This release reads {len(differing):,} unchanged files differently, such as {differing[0]}. "
            "They are kept as they were read before; `index --refresh` reads them again."
        )
    unread = [Problem(path, None, None, why) for path, why in kept.failures.select("item", "reason").rows()]
    return replace(reading, documents=documents, problems=reading.problems + unread)


def _seem_unchanged(
    files: Sequence[SourceFile], documents: pl.DataFrame, earlier: Earlier, published: datetime
) -> list[str]:
    """Without a hash, a file's text and age must tell. In doubt, it has been edited."""
    then, now = (frame.sort("id").rows_by_key("path", named=True) for frame in (earlier.rows, documents))
    failed, unchanged = set(earlier.failures["item"]), []
    for file in files:
        is_old = file.mtime_ns / 1e9 < published.timestamp()
        before, after = then.get(file.path, []), now[file.path]
        if not before:
            same = is_old and file.path in failed
        else:
            same = len(before) == len(after) and all(
                _same_document(*pair, extension_of(file.path) in _LAID_OUT, is_old)
                for pair in zip(before, after, strict=True)
            )
        if same:
            unchanged.append(file.path)
    return unchanged


def _same_document(old: dict[str, Any], new: dict[str, Any], is_laid_out: bool, is_old: bool) -> bool:
    if old["id"] != new["id"]:
        return False
    title = old["title"] or ""
    same_title = title == new["title"] or len(title) > _LONG_TITLE
    if not is_laid_out:
        return same_title and (old["text"], old["metadata"]) == (new["text"], new["metadata"])
    if is_old:
        return fuzz.token_set_ratio(old["text"], new["text"]) >= _ALIKE
    return same_title and _letters(old["text"]) == _letters(new["text"])


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))
