"""Paid work stays valid until its input or the user's settings change, whichever release did it."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.context.kept import FIRST_RELEASE, Earlier
from graphrag_assets.graph.resolution.overrides import read_overrides
from graphrag_assets.indexing import pipeline  # noqa: F401 - importing the pipeline declares its stages
from graphrag_assets.indexing.moves import Moves
from graphrag_assets.indexing.offsets import UnitStarts
from graphrag_assets.indexing.plans import by_document, by_part
from graphrag_assets.indexing.stage import EXTRACTOR_CODE, STAGES, Stage
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.task import Prompts
from graphrag_assets.settings import Settings
from graphrag_assets.store.files import file_digest
from graphrag_assets.store.shards import overlap
from graphrag_assets.store.snapshot import BASES, Output, Snapshot, Stored
from graphrag_assets.tables import DISCARDS, FAILURES, TEXT_UNITS, content_id

# These choose which results are used, or how kept rows are dated, and change no paid result.
_SELECTING = ("overrides", "report_levels", "date_column")
_SHOWN = ("text_units", "mentions", "entities", "relationships", "claims", "community_reports")


def earlier_rows(snapshot: Snapshot) -> dict[str, int]:
    """By table, the rows that an earlier release wrote and that only a refresh would redo."""
    settings, outputs = snapshot.settings, snapshot.manifest.outputs
    counts = {
        name: min(outputs[name].earlier, outputs[name].rows)
        if outputs[name].code == STAGES[name].code(settings)
        else outputs[name].rows
        for name in _SHOWN
        if STAGES[name].leads_to_cost(settings)
    }
    return {name: count for name, count in counts.items() if count}


def is_held(stage: Stage, settings: Settings) -> bool:
    """Whether the stage must leave an earlier release's results as they are."""
    return not settings.refresh and stage.leads_to_cost(settings)


def dates_again(stage: Stage, snapshot: Snapshot | None, settings: Settings) -> bool:
    """Whether an earlier release's text units get today's dates and sections, though they keep their cuts.

    That is free only if each paid stage is an earlier release's too, and so keeps its rows.
    """
    if stage.table is not TEXT_UNITS or not snapshot:
        return False
    paid = [other for other in STAGES.values() if other.keeps and other.model(settings)]
    return all(snapshot.manifest.outputs[one.name].code != one.code(settings) for one in (stage, *paid))


def changed_choices(
    stage: Stage, output: Output, snapshot: Snapshot | None, settings: Settings, counter: str
) -> dict[str, tuple[Any, Any]]:
    """The settings that differ from those of the output: each with its value then and now."""
    now, then = stage.choices(settings, counter), output.choices
    if then is None:
        then = _first_release_choices(stage, output, snapshot, settings) if snapshot else {}
    if EXTRACTOR_CODE in now:
        # Earlier releases kept no hash of it, and a guess that it has changed could cost money.
        then = {EXTRACTOR_CODE: now[EXTRACTOR_CODE]} | then
    # A setting that is newer than the output had its default.
    then = {
        name: value for name, value in stage.choices(Settings(), counter).items() if name != "model"
    } | then
    return {name: (then.get(name), value) for name, value in now.items() if then.get(name) != value}


class EarlierResults:
    """What a stage may keep of the published snapshot."""

    def __init__(self, stage: Stage, snapshot: Snapshot | None, settings: Settings, counter: str) -> None:
        self._stage, self._snapshot, self._code = stage, snapshot, stage.code(settings)
        output = snapshot.manifest.outputs.get(stage.name) if snapshot else None
        self._output, self._moves, self._arrivals = None, Moves(), dict[str, pl.DataFrame]()
        if output and is_held(stage, settings) and (output.code != self._code or output.earlier):
            changed = changed_choices(stage, output, snapshot, settings, counter)
            self._output = None if changed.keys() - _SELECTING else output

    def follow_moves(self, tables: Mapping[str, Stored]) -> None:
        """From here on, the rows of a document that has moved are found under its new id."""
        output, snapshot = self._output, self._snapshot
        if not (output and snapshot and self._stage.keeps):
            return
        self._moves = Moves.since(snapshot, tables)
        if self._moves and self._stage.plan in (by_document, by_part):
            shards = [old for old in output.shards if all(map(snapshot.parts.has, old.parts.values()))]
            for table in (self._stage.name, BASES, FAILURES.name, DISCARDS.name):
                self._arrivals[table] = self._moves.arrivals(Stored(table, shards, snapshot.parts))

    def of(self, shard: str, with_rows: bool = True) -> Earlier:
        """Without rows, it has a table from which the stage reads what it needs."""
        output, snapshot = self._output, self._snapshot
        if not (output and snapshot):
            return Earlier(code=self._code)
        shards = [
            old
            for old in output.shards
            if overlap(old.name, shard) and all(map(snapshot.parts.has, old.parts.values()))
        ]
        if not with_rows and len(shards) < len(output.shards):
            return Earlier(code=self._code)
        stored = Stored(self._stage.name, shards, snapshot.parts)

        def read(table: str) -> pl.DataFrame:
            rows, (kind, _, name) = replace(stored, table=table).read(), shard.rpartition("/")
            if self._stage.in_units and table == stored.table:
                rows = self._starts.in_units(rows)
            if self._arrivals and kind in ("", "text_units"):
                return self._moves.in_shard(name, rows, self._arrivals[table])
            return self._moves.followed(rows)

        hashes, failures, discards = map(read, (BASES, FAILURES.name, DISCARDS.name))
        return Earlier(
            read(stored.table) if with_rows else pl.DataFrame(),
            self._code,
            hashes.filter(pl.col("code") != self._code),
            failures,
            discards,
            sum((Usage(**old.notes.get("worth", {})) for old in shards), Usage()),
            snapshot.manifest.created_at if output.code == FIRST_RELEASE else None,
            None if with_rows else stored,
        )

    @cached_property
    def _starts(self) -> UnitStarts:
        """Where the text units started when the snapshot's evidence was placed."""
        assert self._snapshot
        units = self._snapshot.stored(TEXT_UNITS.name)
        whole = (
            shard.name for shard in units.shards if all(map(units.files.has, units.only([shard.name]).parts))
        )
        return UnitStarts.read(units.only(whole))


def _first_release_choices(
    stage: Stage, output: Output, snapshot: Snapshot, settings: Settings
) -> dict[str, Any]:
    """That release kept no hash of the user's prompts and overrides, but one hash of all that it used."""
    then, counter = snapshot.settings, snapshot.manifest.counter
    files = {"prompts": settings.prompts, "overrides": settings.overrides}
    guess = then.model_copy(update=files)
    choices, used = stage.choices(guess, counter), _first_release()["stages"].get(stage.name)
    has_files = any(getattr(either, name) for either in (then, settings) for name in files)
    if used and has_files and _first_release_recipe(stage, used, guess, counter) != output.recipe:
        # Of the two, a change of overrides is the likelier, and costs less to assume.
        choices["overrides" if "overrides" in used["settings"] else "prompts"] = "as it was"
    if "overrides" in choices and read_overrides(settings.overrides).has_vocabulary:
        # That release had no glossary and no corrections.
        choices["overrides"] = "as it was"
    return choices


def _first_release_recipe(stage: Stage, used: Mapping[str, Any], settings: Settings, counter: str) -> str:
    values = [getattr(settings, name) for name in used["settings"]]
    parts = [file_digest(value) if isinstance(value, Path) else value for value in values]
    if model := stage.model(settings):
        own = stage.choices(settings, counter)["prompts"] or {}
        texts = Prompts(settings.prompts).texts
        parts += [model, settings.reasoning_effort, settings.language]
        parts += [texts[name] if name in own else text for name, text in used["prompts"].items()]
    return content_id(_first_release()["code"], counter, bool(settings.model), *parts)


@cache
def _first_release() -> Any:
    return json.loads(Path(__file__).with_name("first_release.json").read_bytes())
