"""What the model has proposed for the settings that are `auto`, and which documents that came from.

A proposal is replaced when text that it came from is removed. The former ones stay until `prune`, because
the replies that were paid for are cached under prompts that hold them.
"""

import re
from collections.abc import Collection as Several
from collections.abc import Sequence
from typing import Any, Self

from pydantic import BaseModel

from graphrag_assets.settings import Settings
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.migrations import format2
from graphrag_assets.store.snapshot import Snapshot

REVISION = "proposal_revision"
"""The note in which a stage says what it was built on."""
_STATE = "proposals"
_SETTINGS = ("domain", "entity_types")
# A record is about what these fields name.
_SUBJECTS = ("name", "source", "target", "subject")


class Proposal(BaseModel):
    text: str
    """As prompts show it."""
    sample: list[str] | None = None
    """A hash of each text unit that the model saw. None if that is not known."""
    names: list[str] = []
    """The documents' names that it, or one that it replaced, has shown to the model. In lower case."""


class Proposals(BaseModel):
    versions: list[dict[str, Proposal]] = []
    """By setting, the oldest first."""
    erased: list[str] = []
    """Those of their names that no document holds any more."""
    revision: int = 0

    @classmethod
    def load(cls, collection: Collection, published: Snapshot | None) -> Self:
        record = cls.model_validate(collection.recall(_STATE) or {})
        for name in _SETTINGS:
            # If the state file is lost, the snapshot has the text too.
            kept = format2.proposal_text(collection, name) or (published and proposal_of(published, name))
            if kept and not record.current(name):
                record.versions = record.versions or [{}]
                record.versions[-1][name] = Proposal(text=kept)
        return record

    def save(self, collection: Collection) -> None:
        collection.remember(_STATE, self.model_dump())
        for name in _SETTINGS:
            format2.forget_proposal_text(collection, name)

    def current(self, name: str) -> Proposal | None:
        return next((version[name] for version in reversed(self.versions) if name in version), None)

    def names(self) -> set[str]:
        return {name for version in self.versions for one in version.values() for name in one.names}


def auto_settings(settings: Settings) -> list[str]:
    values = settings.domain or "", ", ".join(settings.entity_types)
    auto = [name for name, value in zip(_SETTINGS, values, strict=True) if value.strip().lower() == "auto"]
    return auto if settings.model else []


def proposal_of(snapshot: Snapshot, name: str) -> str | None:
    """The one that its mentions were extracted with, if the setting was `auto`."""
    if name not in auto_settings(snapshot.settings):
        return None
    return snapshot.manifest.outputs["mentions"].notes.get(name)


def forget_unused(collection: Collection, kept: Sequence[Snapshot], unfinished: bool) -> None:
    """For `prune`. The published snapshot is the first. `unfinished` says if a run's replies stay too."""
    if collection.state_damage() or not (record := Proposals.load(collection, kept[0])).versions:
        return
    revisions = [snapshot.manifest.outputs["mentions"].notes.get(REVISION, 0) for snapshot in kept]
    if unfinished and revisions[0] != record.revision:
        return
    used = {
        (name, output.notes.get(name))
        for snapshot in kept
        for name in auto_settings(snapshot.settings)
        for output in snapshot.manifest.outputs.values()
    }
    versions = [{n: one for n, one in old.items() if (n, one.text) in used} for old in record.versions]
    record.versions = list(filter(None, versions))
    if set(revisions) == {record.revision}:
        for proposal in (one for version in record.versions for one in version.values()):
            proposal.names = [name for name in proposal.names if name not in record.erased]
    record.erased = sorted(record.names().intersection(record.erased))
    record.save(collection)


def without_names(value: Any, names: Several[str]) -> Any:
    """A reply or rows as plain values, less the records on these names. Elsewhere each name is blanked."""
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, names))})(?![^\W_])", re.IGNORECASE)

    def is_about(item: Any) -> bool:
        return isinstance(item, dict) and any(pattern.search(str(item.get(key) or "")) for key in _SUBJECTS)

    def cleaned(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: cleaned(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [cleaned(inner) for inner in item if not is_about(inner)]
        return pattern.sub("[erased]", item) if isinstance(item, str) else item

    return cleaned(value) if names else value
