"""Writes a small source and reads it, for the tests of each format."""

import json
from dataclasses import replace
from pathlib import Path

from graphrag_assets.context.context import Driver
from graphrag_assets.ingest.listing import list_files
from graphrag_assets.ingest.parsing import ParsedFiles
from graphrag_assets.ingest.source import Reading, Source
from graphrag_assets.ingest.spill import open_spill
from graphrag_assets.settings import Settings


def write(folder: Path, files: dict[str, str | bytes]) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def read(source: Path, files: dict[str, str | bytes] | None = None, **settings) -> Reading:
    write(source, files or {})
    driver = Driver(source / "graphrag-store")
    chosen = Settings(source=source, **settings)
    with open_spill() as spill:
        reading = Source(list_files(chosen, driver.store), chosen, driver, spill, ParsedFiles()).reading()
        return replace(reading, documents=spill.load(reading.documents.sort("id")))


def rows(reading: Reading) -> list[tuple[str, str, str]]:
    return reading.documents.select("id", "title", "text").rows()


def texts(reading: Reading) -> list[str]:
    return sorted(reading.documents["text"])


def metadata(reading: Reading) -> list[dict]:
    return [json.loads(value) for value in reading.documents["metadata"]]


def items(reading: Reading) -> list[str]:
    return [problem.item for problem in reading.problems]


def refusal(reading: Reading) -> str:
    """The reason why a source's only file gave nothing."""
    (problem,) = reading.problems
    assert problem.line is None
    assert reading.documents.is_empty()
    return problem.reason
