"""A dry run: the same stages in a scratch folder. A reply that the cache lacks is counted, not asked for."""

from dataclasses import dataclass
from typing import Any

from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.estimates.forecast import Range, StageCost, forecast
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.llm.budget import Usage
from graphrag_assets.settings import Settings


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
    build.materialize_all(_needed(build.settings))
    costs = {
        name: StageCost(
            model,
            Usage(**output.notes.get("worth", {})),
            {task: Usage(**usage) for task, usage in output.notes.get("unpaid", {}).items()},
        )
        for name, output in build.outputs.items()
        if (model := STAGES[name].model(build.settings))
    }
    tables = {name: build.collection.stored(output) for name, output in build.outputs.items()}
    stages, read = forecast(costs, tables, build.scheduler.client), build.outputs["documents"]
    failures = build.collection.read(read, "failures").to_dicts()
    return Forecast(read.notes["documents"], read.notes["other_files"], stages, failures, read.warnings)


def _needed(settings: Settings) -> list[Stage]:
    return [stage for stage in STAGES.values() if not stage.inputs or stage.leads_to_cost(settings)]
