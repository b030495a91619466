"""Format 1 kept each output in a folder, with one file for each table. That reads as one shard."""

import json
import sqlite3
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import from_json

from graphrag_assets.store.files import file_digest
from graphrag_assets.store.parts import Part
from graphrag_assets.store.snapshot import REPLIES, Manifest, Output, Shard, Snapshot
from graphrag_assets.tables import content_id

ModelT = TypeVar("ModelT", bound=BaseModel)
DROPPED = "dropped"
"""The folder that an interrupted `drop` left, with the collection's files in it."""


def read_manifest(data: bytes) -> Manifest:
    """Of any format. Raises ValueError if it is damaged."""
    return _read(Manifest, data)


def read_output(data: bytes) -> Output:
    """Of any format. Raises ValueError if it is damaged."""
    return _read(Output, data)


def is_format_1(snapshot: Snapshot) -> bool:
    """Later formats record the code that made each output."""
    return not any(output.code for output in snapshot.manifest.outputs.values())


def is_intact(snapshot: Snapshot, asset: str) -> bool:
    """An output's folder is named by the content of its files."""
    folder = snapshot.files(asset)[0].parent
    digests = {path.name: file_digest(path) for path in sorted(folder.glob("[!.]*"))}
    return folder.name == f"{asset}-{content_id(digests)}"


def add_endpoints(cache: sqlite3.Connection) -> None:
    """The reply cache did not record which server gave a reply."""
    if "endpoint" not in (column for _, column, *_ in cache.execute("PRAGMA table_info(entries)").fetchall()):
        cache.execute("ALTER TABLE entries ADD COLUMN endpoint TEXT NOT NULL DEFAULT ''")


def _read(model: type[ModelT], data: bytes) -> ModelT:
    # The hook would take most of the time for a large manifest of today.
    return model.model_validate(
        json.loads(data, object_hook=_with_shards) if b'"folder"' in data else from_json(data)
    )


def _with_shards(found: dict[str, Any]) -> dict[str, Any]:
    """Any other object of the JSON stays as it is."""
    if not found.keys() >= {"asset", "folder", "rows", "failures", "discards"}:
        return found
    counts = {found["asset"]: found["rows"], "failures": found["failures"], "discards": found["discards"]}
    parts = {
        name: Part(file=f"outputs/{found['folder']}/{name}.parquet", rows=rows)
        for name, rows in (counts | {REPLIES: 0}).items()
    }
    return found | {"shards": [Shard(name="", parts=parts, notes=found.get("notes", {}))]}
