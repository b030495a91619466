"""Mentions from one chunk by a model: a first pass, then gleanings aimed at what it missed."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from graphrag_assets.context.context import Context
from graphrag_assets.graph.extraction.grounding import Ground
from graphrag_assets.graph.extraction.local.blind_spots import blind_spot
from graphrag_assets.graph.extraction.local.names import names_by_sentence
from graphrag_assets.graph.extraction.units import Unit, halves
from graphrag_assets.graph.screening import Screen, discard_skipped
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Salvageable, Text, on_scale
from graphrag_assets.llm.task import Task
from graphrag_assets.text.normalise import comparable, is_written, marked_key, name_key
from graphrag_assets.text.sentences import Span, one_line

Row = dict[str, Any]
_LONGEST_LABEL = 300


def _strength(value: Any) -> int:
    try:
        return max(1, round(on_scale(value, 10)))
    except ValueError:
        return 5


class FoundEntity(BaseModel):
    name: Text
    type: Text = ""
    description: Text = ""


class FoundRelationship(BaseModel):
    source: Text
    target: Text
    type: Text = ""
    description: Text = ""
    strength: Annotated[int, BeforeValidator(_strength)] = 5


class Extraction(Salvageable):
    entities: list[FoundEntity]
    relationships: list[FoundRelationship] = Field([])


EXTRACT = Task("extract", Extraction, cap=2400, role="extraction")
GLEAN = Task("glean", Extraction, cap=1200, role="extraction")


async def model_mentions(unit: Unit, entity_types: Sequence[str], context: Context) -> list[Row]:
    settings = context.settings
    values = {
        "title": unit.title,
        "text": unit.text,
        "entity_types": ", ".join(entity_types),
        "max_relationships": settings.max_relationships,
    }
    found = _Found(unit, context)
    # Before the first call, when the driver would otherwise sit waiting for Ray to start.
    aimed = settings.gleanings and settings.gleaning == "aimed"
    sighted = cache(lambda: _sighted(unit) if aimed else None)
    if not context.cache.dry:
        sighted()
    for reply in await context.cache.ask(EXTRACT.sized(unit.n_tokens), values, halves):
        found.add(reply)
    for _ in range(settings.gleanings):
        known = found.names()
        text = _text_to_glean(unit, sighted(), [name_key(name) for name in known])
        if not text:
            break
        present = f" {name_key(text)} "
        names = [name for name in known if text is unit.text or _shares_word(name_key(name), present)]
        try:
            for reply in await context.cache.ask(
                GLEAN, values | {"text": text, "known": "; ".join(names)}, halves
            ):
                found.add(reply)
        except JobFailed as fault:
            context.jobs.failed(
                *unit.describe(), type(fault)(f"gleaning failed, and the first pass is kept: {fault}")
            )
        if found.names() == known:
            break
    return [*found.entities.values(), *found.relationships.values()]


def _sighted(unit: Unit) -> dict[str, Span] | None:
    """The first sentence of each name that the local finder sees, or None where it is blind."""
    if blind_spot(unit.text):
        return None
    first: dict[str, Span] = {}
    for sentence, names in names_by_sentence(unit.text, unit.title):
        for name in names:
            first.setdefault(name_key(name.text), sentence)
    return first


def _text_to_glean(unit: Unit, sighted: dict[str, Span] | None, known_keys: Sequence[str]) -> str:
    if sighted is None:
        return unit.text
    known = f" {' | '.join(known_keys)} "
    missed = {span for key, span in sighted.items() if f" {key} " not in known}
    return "\n".join(one_line(unit.text[start:end]) for start, end in sorted(missed))


def _shares_word(key: str, text: str) -> bool:
    return any(f" {word}" in text for word in key.split())


class _Found:
    """One chunk's mentions so far. What the chunk does not support is discarded as it arrives."""

    def __init__(self, unit: Unit, context: Context) -> None:
        self._unit, self._context = unit, context
        self._screen = Screen(context, f"{unit.title} {unit.text}", unit.document_id, EXTRACT, GLEAN)
        self._ground = Ground(unit.text, unit.title, self._screen.prompt, bool(context.settings.language))
        self.entities: dict[str, Row] = {}
        """By spelling. Only resolution merges names, since it records why and obeys the overrides."""
        self.relationships: dict[tuple[str, str, str], Row] = {}

    def names(self) -> list[str]:
        """The first spelling of each name."""
        first: dict[str, str] = {}
        for name in self.entities:
            first.setdefault(marked_key(name), name)
        return list(first.values())

    def add(self, reply: Extraction) -> None:
        discard_skipped(reply, self._unit.document_id, self._context)
        spellings = Counter(map(name_key, {entity.name for entity in reply.entities}))
        for entity in reply.entities:
            if name := self._ground.spelling(entity.name, entity.description):
                # Listed beside "The Who", "WHO" must not take its letter case.
                if spellings[name_key(name)] > 1 and self._ground.has_verbatim(entity.name):
                    name = one_line(entity.name)
                self._add_entity(name, entity.type, entity.description)
            else:
                self._discard(entity.name, "the chunk does not name it")
        room = self._context.settings.max_relationships
        for relationship in reply.relationships:
            label = f"{relationship.source} > {relationship.target}"
            source, target = self._end(relationship.source), self._end(relationship.target)
            if not (source and target):
                self._discard(label, "the chunk does not name one of its ends")
            elif source == target:
                self._discard(label, "relates an entity to itself")
            elif not room:
                self._discard(label, "over max_relationships")
            else:
                room -= self._add_relationship(source, target, relationship)

    def _end(self, name: str) -> str | None:
        """The listed entity that a relationship's end means, or else a name of the chunk."""
        if name in self.entities:
            return name
        alike = [listed for listed in self.entities if name_key(listed) == name_key(name)]
        if same := [listed for listed in alike if marked_key(listed) == marked_key(name)]:
            return same[0]
        if len(alike) == 1 and not is_written(name, comparable(self._unit.text)):
            return alike[0]
        return self._ground.spelling(name)

    def _add_entity(self, name: str, kind: str, description: str) -> None:
        row = self.entities.setdefault(name, {"name": name, "type": "other", "description": ""})
        if row["type"] == "other":
            row["type"] = one_line(kind).lower() or "other"
        row["description"] = row["description"] or self._own_words(name, description)

    def _own_words(self, item: str, description: str) -> str:
        return "" if self._screen.rejects(item, "its description", description) else one_line(description)

    def _add_relationship(self, source: str, target: str, found: FoundRelationship) -> bool:
        kind = one_line(found.type.replace("_", " ")).lower() or "related to"
        if (source, target, kind) in self.relationships:
            return False
        description = self._own_words(f"{source} > {target}", found.description)
        for end in (source, target):
            self._add_entity(end, "", description)
        self.relationships[source, target, kind] = {
            "name": source,
            "target": target,
            "type": kind,
            "description": description,
            "strength": float(found.strength),
        }
        return True

    def _discard(self, item: str, reason: str) -> None:
        self._context.diagnostics.discard(item[:_LONGEST_LABEL], self._unit.document_id, reason)
