"""A dry run: the same stages in memory, with each reply that the reply cache lacks counted and not asked for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.indexing import pipeline  # noqa: F401 - importing the pipeline declares its stages
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.estimates.forecast import Range, Tally, forecast
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.llm.budget import Usage
from graphrag_assets.settings import Settings
from graphrag_assets.store.snapshot import Output


@dataclass(frozen=True)
class Forecast:
    documents: dict[str, int]
    other_files: dict[str, int]
    stages: dict[str, Range]
    failures: list[dict[str, Any]]
    warnings: list[str]

    @property
    def total(self) -> Range:
        return sum(self.stages.values(), Range())


def dry_run(build: Build) -> Forecast:
    tables: dict[str, pl.DataFrame] = {}
    same: dict[str, Output] = {}
    tallies: dict[str, Tally] = {}
    published = build.previous.manifest.outputs if build.previous else {}
    for stage in _needed(build.settings):
        inputs = {name: same[name] for name in stage.inputs if name in same}
        model = stage.model(build.settings)
        if len(inputs) == len(stage.inputs) and (kept := build.reusable(stage, inputs)):
            same[stage.name], tables[stage.name] = kept, build.collection.read(kept)
            tally = Tally(model or "", Usage(**kept.notes.get("worth", {})), {})
        else:
            frame, work = build.compute(stage, {name: tables[name] for name in stage.inputs}, Path())
            tables[stage.name], tally = frame, Tally(model or "", work.once.worth, work.once.unpaid)
            if not stage.inputs:
                reading = work
            last = published.get(stage.name)
            if last and build.collection.has(last) and frame.equals(build.collection.read(last)):
                same[stage.name] = last
        if model:
            tallies[stage.name] = tally
    stages = forecast(tallies, tables, build.engine.client)
    notes = reading.notes
    return Forecast(notes["documents"], notes["other_files"], stages, reading.failures, reading.warnings)


def _needed(settings: Settings) -> list[Stage]:
    """The documents, the stages that pay, and all that those read."""
    names = {"documents"}
    for stage in reversed(STAGES.values()):
        if stage.name in names or stage.model(settings):
            names |= {stage.name, *stage.inputs}
    return [stage for stage in STAGES.values() if stage.name in names]
