"""The stage that fills `field_values`, and pays for each field of each text once.

A reading is cached under its text and its field, and not under the prompt that it came from. So it outlives
other fields, the document's id and title, and a later release's prompt. The key and `_Entry` are therefore
part of the store's format: changing either makes users pay again.
"""

from collections.abc import Mapping, Set
from typing import Any

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.fields.reader import PROMPT, FieldReader, Results
from graphrag_assets.fields.values import Reading
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.cache import ASK_AGAIN, Unpaid, reply_entry, revived
from graphrag_assets.llm.task import Message, Task
from graphrag_assets.store.reply_cache import CacheEntry
from graphrag_assets.tables import FIELD_VALUES, content_id

ROLE = "fields"
FIELD_COUNTS = "fields"
"""The note that counts each field's documents."""
_COUNTED = ("found", "not found", "failed", "read in part")


class _Entry(Reading):
    prompt: str
    """A hash, by which `refresh` knows an earlier release's reading."""
    context_tokens: int
    build: str
    """The batch build that made it. That runs the stage several times, and retries a failure only once."""


def fill_fields(documents: pl.DataFrame, context: Context) -> pl.DataFrame:
    settings, diagnostics = context.settings, context.diagnostics
    texts: list[tuple[str, str]] = documents.select("id", "text").rows()
    read = context.jobs.each(texts, lambda row: _CachedFields(*row, context).read(), lambda row: ("", row[0]))
    rows, counts = [], {name: dict.fromkeys(_COUNTED, 0) for name in sorted(settings.fields)}
    for (document_id, text), readings in zip(texts, read, strict=True):
        for name, reading in sorted((readings or {}).items()):
            counts[name][reading.status] += 1
            counts[name]["read in part"] += reading.share_read not in (None, 1)
            shared = {"document_id": document_id, "field": name, "type": settings.fields[name].type}
            rows += [shared | row for row in _rows(reading, text)]
    diagnostics.notes[FIELD_COUNTS] = counts
    return FIELD_VALUES.frame(rows)


def _rows(reading: Reading, text: str) -> list[dict[str, Any]]:
    shared = {"status": reading.status, "share_read": reading.share_read}
    found = [
        shared | {"value": value, "start_char": start, "end_char": end, "quote": text[start:end]}
        for value, start, end in reading.values
    ]
    return found or [shared]


class _CachedFields:
    """The fields of one document."""

    def __init__(self, document_id: str, text: str, context: Context) -> None:
        self._document_id, self._text, self._context = document_id, text, context
        self._cache, self._settings = context.cache, context.settings
        self._answered: set[str] = set()
        self._is_unpaid = False
        """A dry run or a batch has yet to get a reply, which is no failure."""
        self._prompt = content_id(context.prompts.texts[PROMPT])
        own_prompt = self._prompt if PROMPT in context.prompts.replaced else None
        source = self._settings.model_for(ROLE), self._settings.reasoning_effort, own_prompt, content_id(text)
        self._keys = {
            name: content_id(*source, name, field.description, field.type, sorted(field.choices), field.many)
            for name, field in self._settings.fields.items()
        }

    async def read(self) -> dict[str, Reading]:
        reader = FieldReader(self._cache.client, ROLE, self._complete, self._keep)
        # So that two copies of a text wait for one call.
        async with self._cache.claimed(min(self._keys.values())):
            entries = await self._cache.look_up(list(self._keys.values()))
            known = {name: self._usable(key, entries.get(key)) for name, key in self._keys.items()}
            readings: dict[str, Reading] = {name: entry for name, entry in known.items() if entry}
            if missing := {name: self._settings.fields[name] for name in known if name not in readings}:
                readings |= await reader.read(self._text, missing)
        if not self._is_unpaid:
            self._report(readings, unanswered=missing.keys() - self._answered)
        return readings

    def _report(self, readings: Mapping[str, Reading], unanswered: Set[str]) -> None:
        for name, reading in readings.items():
            if reading.failure:
                cause = f"{name}: {reading.failure}".removesuffix(f". {ASK_AGAIN}")
                reason = cause if name in unanswered else f"{cause}. " + ASK_AGAIN
                self._context.diagnostics.fail(name, self._document_id, reason)
        # Only these count towards max_failure_share. A bad value is cached, and would stop every later run.
        if unanswered:
            self._context.jobs.on_failure(f"{self._document_id!r}: {readings[min(unanswered)].failure}")

    def _usable(self, key: str, found: CacheEntry | None) -> _Entry | None:
        settings, build = self._settings, self._cache.build
        entry: _Entry | None = revived(_Entry, found) if found else None
        if not entry or (settings.refresh and entry.prompt != self._prompt):
            return None
        if entry.failure and settings.retry_failed and not (build and entry.build == build):
            return None
        if entry.share_read not in (None, 1) and entry.context_tokens < settings.context_tokens:
            return None
        return entry if self._cache.use(key, found) else None

    async def _complete(self, task: Task[Results], messages: list[Message]) -> tuple[Results, Usage]:
        """The call's own key holds only what batches have returned for it, and no snapshot needs that."""
        cache, key = self._cache, self._cache.key(task, messages)
        entry = (await cache.look_up([key])).get(key)
        if entry and entry.kind == "attempts":
            cache.use(key, entry)
        if self._settings.retry_failed and key in cache.attempts and cache.attempts[key].build != cache.build:
            # That is the reply which failed.
            del cache.attempts[key]
        try:
            return await cache.complete(task, messages, key)
        except Unpaid:
            self._is_unpaid = True
            raise
        finally:
            cache.keys.discard(key)

    def _keep(self, readings: Mapping[str, Reading], usage: Usage) -> None:
        tokens, build, entries = self._settings.context_tokens, self._cache.build, {}
        for name, reading in readings.items():
            entry = _Entry(**dict(reading), prompt=self._prompt, context_tokens=tokens, build=build)
            entries[self._keys[name]] = reply_entry(entry, usage, shared_by=len(readings))
        self._cache.keep(entries)
        self._answered.update(readings)
