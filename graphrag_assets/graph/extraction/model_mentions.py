"""Mentions from one chunk by a model: a first pass, then gleanings aimed at what it missed."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from graphrag_assets.context.context import Context
from graphrag_assets.graph.extraction.gleaning import (
    Sentence,
    passages_to_glean,
    seems_incomplete,
    sentences_of,
)
from graphrag_assets.graph.extraction.units import MARK, Unit
from graphrag_assets.graph.grounding import (
    Ground,
    Pointers,
    Screen,
    SentenceNumbers,
    Unmarked,
    discard_skipped,
    runs,
)
from graphrag_assets.graph.merging.descriptions import distinct_notes
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Salvageable, Text, on_scale
from graphrag_assets.llm.task import Task, tagged
from graphrag_assets.nlp.names.forms import numbers
from graphrag_assets.nlp.normalise import comparable, is_written, marked_key, name_key
from graphrag_assets.nlp.sentences import one_line

Row = dict[str, Any]
_LONGEST_LABEL = 300
# What a model writes for a type where it has none to give.
_NO_TYPE = re.compile(r"none|unrelated|no (?:\w+ )?relation(?:ship)?")


def _strength(value: Any) -> int:
    try:
        return max(1, round(on_scale(value, 10)))
    except ValueError:
        return 5


class FoundEntity(BaseModel):
    name: Unmarked
    type: Text = ""
    description: Unmarked = ""


class FoundRelationship(BaseModel):
    source: Unmarked
    target: Unmarked
    type: Text = ""
    description: Unmarked = ""
    strength: Annotated[int, BeforeValidator(_strength)] = 5
    sentences: SentenceNumbers = []


class FoundAlias(BaseModel):
    name: Unmarked
    alias: Unmarked


class Extraction(Salvageable):
    entities: list[FoundEntity]
    relationships: list[FoundRelationship] = Field([])
    # A list of its own, since most entities have none and an empty field on each would be paid for.
    aliases: list[FoundAlias] = Field([])


EXTRACT = Task("extract", Extraction, cap=3000, role="extraction")
GLEAN = Task("glean", Extraction, cap=2400, role="extraction")


async def model_mentions(unit: Unit, entity_types: Sequence[str], context: Context) -> list[Row]:
    settings = context.settings
    values = unit.values() | {
        "entity_types": ", ".join(entity_types),
        "max_relationships": settings.max_relationships,
    }
    found = _Found(unit, context)
    # Before the first call, when the driver would otherwise sit waiting for Ray to start.
    aimed = settings.gleanings and settings.gleaning == "aimed"
    sentences = cache(lambda: sentences_of(unit) if aimed else None)
    if not context.cache.dry:
        sentences()
    for reply in await context.cache.ask(EXTRACT.sized(unit.n_tokens), values, unit.halves):
        found.add(reply, values["text"])
    for _ in range(settings.gleanings):
        size = found.size()
        if aimed and not (found.is_cut_short or found.seems_incomplete(sentences())):
            break
        found.is_cut_short = False
        if not (again := _to_glean(unit, sentences(), found)):
            break
        task = GLEAN.sized(context.counter.count(str(again["text"])))
        try:
            for reply in await context.cache.ask(task, values | again, unit.halves):
                found.add(reply, again["text"])
        except JobFailed as fault:
            context.jobs.failed(
                *unit.describe(), type(fault)("gleaning failed, and the first pass is kept: " + str(fault))
            )
        if found.size() == size:
            break
    return found.rows()


def _to_glean(unit: Unit, sentences: Sequence[Sentence] | None, found: "_Found") -> dict[str, object]:
    """The values of a gleaning's prompt, or none if nothing seems to be missed."""
    names, values = found.names(), unit.values()
    if sentences is not None:
        pairs = [(source, target) for source, target, _ in found.relationships]
        if not (text := passages_to_glean(unit, sentences, names, pairs, found.descriptions())):
            return {}
        values |= {"text": text, "context": unit.context(None), "is_labelled": True}
        present = f" {name_key(MARK.sub('', text))} "
        names = [name for name in names if _shares_word(name_key(name), present)]
    shown = set(map(marked_key, names))
    related = "; ".join(
        f"{source} > {kind} > {target}"
        for source, target, kind in found.relationships
        if {marked_key(source), marked_key(target)} <= shown
    )
    return values | {"known": "; ".join(names), "related": tagged("related", related)}


def _shares_word(key: str, text: str) -> bool:
    return any(f" {word}" in text for word in key.split())


class _Found:
    """One chunk's mentions so far. What the chunk does not support is discarded as it arrives."""

    def __init__(self, unit: Unit, context: Context) -> None:
        self._unit, self._context = unit, context
        # The domain may be all that says who "we" is.
        around = f"{unit.surroundings()}\n{context.cache.domain or ''}"
        self._screen = Screen(context, f"{around} {unit.text}", unit.document_id, EXTRACT, GLEAN)
        self._ground = Ground(unit.text, around, self._screen.prompt, bool(context.settings.language))
        self.entities: dict[str, Row] = {}
        """By spelling. Only resolution merges names, since it records why and obeys the overrides."""
        self.relationships: dict[tuple[str, str, str], Row] = {}
        self._pointed: dict[tuple[str, str, str], set[int]] = defaultdict(set)
        """The numbers of the sentences behind each relationship."""
        self.is_cut_short = False
        """Whether a reply used all its room for relationships, or had parts that could not be read."""

    def rows(self) -> list[Row]:
        related = (
            row | {"spans": self._unit.stored_spans(runs(self._unit, self._pointed[key]))}
            for key, row in self.relationships.items()
        )
        return [*self.entities.values(), *related]

    def names(self) -> list[str]:
        """The first spelling of each name."""
        first: dict[str, str] = {}
        for name in self.entities:
            first.setdefault(marked_key(name), name)
        return list(first.values())

    def size(self) -> int:
        return len(self.names()) + len(self.relationships)

    def seems_incomplete(self, sentences: Sequence[Sentence] | None) -> bool:
        return seems_incomplete(
            self._unit, sentences or (), self.names(), set().union(*self._pointed.values())
        )

    def descriptions(self) -> str:
        return " ".join(row["description"] for row in (*self.entities.values(), *self.relationships.values()))

    def add(self, reply: Extraction, shown: object) -> None:
        """`shown` is the numbered text that the reply is to."""
        pointers = Pointers(self._unit, shown, self._context)
        discard_skipped(reply, self._unit.document_id, self._context)
        spellings = Counter(map(name_key, {entity.name for entity in reply.entities}))
        for entity in reply.entities:
            if name := self._ground.spelling(entity.name, entity.description, entity.type):
                # Listed beside "The Who", "WHO" must not take its letter case.
                if spellings[name_key(name)] > 1 and self._ground.has_verbatim(entity.name):
                    name = one_line(entity.name)
                self._add_entity(name, entity.type, entity.description)
            else:
                self._discard(entity.name, "the chunk does not name it")
        for alias in reply.aliases:
            self._add_alias(alias)
        room = self._context.settings.max_relationships
        for relationship in reply.relationships:
            label = f"{relationship.source} > {relationship.target}"
            source, target = self._end(relationship.source), self._end(relationship.target)
            if not (source and target):
                self._discard(label, "the chunk does not name one of its ends")
            elif source == target:
                self._discard(label, "relates an entity to itself")
            elif self._is_no_relationship(source, target, relationship):
                self._discard(label, "the reply shows that the chunk does not relate them")
            elif not room:
                self._discard(label, "over max_relationships")
            else:
                room -= self._add_relationship(source, target, relationship, pointers)
        self.is_cut_short |= not room or bool(reply.skipped)

    def _is_no_relationship(self, source: str, target: str, found: FoundRelationship) -> bool:
        """Its type says so, or it has the least strength and no sentence to show for it."""
        if _NO_TYPE.fullmatch(name_key(found.type)):
            return True
        if found.strength > 1 or found.sentences:
            return False
        said = (name_key(self._unit.text[each.start : each.end]) for each in self._unit.sentences)
        return not any(name_key(source) in text and name_key(target) in text for text in said)

    def _add_alias(self, found: FoundAlias) -> None:
        if name_key(found.alias) in ("", name_key(found.name)):
            return
        label = f"{found.alias} = {found.name}"
        alias, name = self._ground.spelling(found.alias), self._end(found.name)
        if not (alias and name and name in self.entities):
            self._discard(label, "the chunk does not name the alias or its entity")
            return
        own, other = (set(numbers(name_key(each))) for each in (name, alias))
        if own and other and own.isdisjoint(other):
            self._discard(label, "an alias has other numbers than its entity")
        elif alias != name:
            self.entities.setdefault(alias, self.entities[name] | {"name": alias})["alias_of"] = name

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

    def _add_relationship(
        self, source: str, target: str, found: FoundRelationship, pointers: Pointers
    ) -> bool:
        kind = one_line(found.type.replace("_", " ")).lower() or "related to"
        label = f"{source} > {target}"
        description = self._own_words(label, found.description)
        statement = f"{label} {kind} {description}"
        self._pointed[source, target, kind] |= pointers.checked(found.sentences, label, statement)
        if row := self.relationships.get((source, target, kind)):
            # It counts once, but may be told again with another figure or reason.
            if description not in row["description"]:
                row["description"] = " ".join(
                    distinct_notes([row["description"], description], source)
                ).strip()
            return False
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
