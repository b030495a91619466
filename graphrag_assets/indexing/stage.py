"""A stage: a plain function from tables to a table, and the settings and prompts that it depends on."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.context.kept import Basis
from graphrag_assets.indexing.fingerprint import fingerprint
from graphrag_assets.llm.task import Prompts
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
    basis: Basis | None

    @property
    def name(self) -> str:
        return self.compute.__name__

    @property
    def table(self) -> Table:
        return TABLES[self.name]

    @property
    def inputs(self) -> list[str]:
        return [name for name in inspect.signature(self.compute).parameters if name in TABLES]

    def model(self, settings: Settings) -> str | None:
        """The model that the stage pays for."""
        if self.role:
            return settings.model_for(self.role)
        return settings.embedding_model if "embedding_model" in self.settings else None

    def leads_to_cost(self, settings: Settings) -> bool:
        """Whether another result here could make this stage, or a later one, call a model."""
        later = (other for other in STAGES.values() if self.name in other.inputs)
        return bool(self.model(settings)) or any(other.leads_to_cost(settings) for other in later)

    def code(self, settings: Settings) -> str:
        """What the release contributes to the output."""
        return content_id(
            fingerprint(self.compute), *(Prompts().texts[name] for name in self._asks(settings))
        )

    def choices(self, settings: Settings, counter: str) -> dict[str, Any]:
        """What the user contributes, by setting. A file counts by its content."""
        values = settings.model_dump(mode="json", include=set(self.settings))
        values |= {name: file_digest(Path(values[name])) for name in ("overrides",) if values.get(name)}
        if self.role and (model := settings.model_for(self.role)):
            texts = Prompts(settings.prompts).texts
            own = {name for name in self.prompts if settings.prompts and _replaces(settings.prompts, name)}
            values |= {
                "model": model,
                "reasoning_effort": settings.reasoning_effort,
                "language": settings.language,
                "prompts": {name: content_id(texts[name]) for name in sorted(own)} or None,
            }
        return {"model": bool(settings.model), "token_counter": counter} | values

    def _asks(self, settings: Settings) -> Sequence[str]:
        return self.prompts if settings.model else ()


def _replaces(folder: Path, prompt: str) -> bool:
    return any(path.suffix.lower() in (".md", ".txt") for path in folder.glob(f"{prompt}.*"))


def stage(
    settings: Sequence[str] = (),
    prompts: Sequence[str] = (),
    role: str | None = None,
    basis: Basis | None = None,
) -> Callable[[Compute], Compute]:
    """Declare an asset. It is named for its table, and its parameters for the tables that it reads."""

    def declare(compute: Compute) -> Compute:
        STAGES[compute.__name__] = Stage(compute, settings, prompts, role, basis)
        return compute

    return declare
