"""Warnings about entries of the overrides file that match nothing."""

from collections.abc import Iterable, Mapping
from typing import Any

from graphrag_assets.settings import Settings


def listed(entries: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(entries))


def unmatched(key: str, entries: Iterable[str], view: str) -> str:
    return (
        f"In the overrides, {key} lists {listed(entries)}, which no document yields. "
        f"Check the spelling against the {view} view."
    )


def unmatched_relationships(notes: Mapping[str, Any], rows: int, settings: Settings) -> list[str]:
    idle = [pair for pair, count in notes.get("dropped_relationships", {}).items() if not count]
    return [unmatched("drop_relationships", idle, "relationships")] if idle else []
