"""A stage: a plain function from tables to a table, and the settings and prompts that it depends on."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import polars as pl

from graphrag_assets.llm.task import PROMPTS, Prompts
from graphrag_assets.settings import Settings
from graphrag_assets.store.files import file_digest
from graphrag_assets.tables import TABLES, Table, content_id

Compute = Callable[..., pl.DataFrame]
STAGES: dict[str, "Stage"] = {}
"""In the order declared, which puts each after its inputs."""


@dataclass(frozen=True)
class Stage:
    compute: Compute
    settings: Sequence[str]
    prompts: Sequence[str]
    role: str | None

    @property
    def name(self) -> str:
        return self.compute.__name__

    @property
    def table(self) -> Table:
        return TABLES[self.name]

    @property
    def inputs(self) -> list[str]:
        return [name for name in inspect.signature(self.compute).parameters if name in TABLES]

    def recipe(self, settings: Settings, prompts: Prompts, counter: str) -> str:
        """Everything but the input tables that the output depends on."""
        values = [getattr(settings, name) for name in self.settings]
        parts = [file_digest(value) if isinstance(value, Path) else value for value in values]
        if self.role and (model := settings.model_for(self.role)):
            parts += [model, settings.reasoning_effort, settings.language]
            parts += [prompts.texts[name] for name in self.prompts]
        return content_id(_code(), counter, bool(settings.model), *parts)


def stage(
    settings: Sequence[str] = (), prompts: Sequence[str] = (), role: str | None = None
) -> Callable[[Compute], Compute]:
    """Declare an asset. It is named for its table, and its parameters for the tables that it reads."""

    def declare(compute: Compute) -> Compute:
        STAGES[compute.__name__] = Stage(compute, settings, prompts, role)
        return compute

    return declare


@cache
def _code() -> str:
    """Another release recomputes each table, from the replies that the ledger already holds."""
    return content_id(*map(file_digest, sorted(PROMPTS.parent.rglob("*.py"))))
