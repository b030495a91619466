"""What a stage left out, and what it has to tell the user."""

from dataclasses import dataclass, field
from typing import Any

Row = dict[str, str | None]


@dataclass
class Diagnostics:
    stage: str = ""
    failures: list[Row] = field(default_factory=list)
    discards: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    """Shown in Dagster and kept with the output. The numbers of a stage's shards are added up."""

    def fail(self, item: str, document_id: str | None, reason: str) -> None:
        self.failures.append(self._row(item, document_id, reason))

    def discard(self, item: str, document_id: str | None, reason: str) -> None:
        self.discards.append(self._row(item, document_id, reason))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def _row(self, item: str, document_id: str | None, reason: str) -> Row:
        return {"stage": self.stage, "item": item, "document_id": document_id, "reason": reason}
