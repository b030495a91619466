"""The settings that may be `auto`. A proposal stands for as long as the text that it was made from."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl
from pydantic import BaseModel, Field

from graphrag_assets.context.context import Context
from graphrag_assets.errors import GraphRAGError, fix
from graphrag_assets.graph.grounding import Screen
from graphrag_assets.llm.replies.parsing import Text
from graphrag_assets.llm.task import ReplyT, Task
from graphrag_assets.nlp.lexicon import is_common
from graphrag_assets.nlp.noise import without_noise
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.settings import Settings
from graphrag_assets.store.proposals import REVISION, Proposal, Proposals, auto_settings
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import MENTIONS, content_id

_SAMPLES, _SAMPLE_TOKENS, _MOST_TYPES, _DOMAIN_TOKENS = 8, 300, 12, 200
# In a dry run, this stands for a proposal of the usual length, so that no cached reply seems to fit.
_UNKNOWN_DOMAIN = "The model has yet to describe these documents. " * 8
# What stands in for a proposal that had to go, until the model gives another.
_NEUTRAL = {"domain": "", "entity_types": ", ".join(Settings().entity_types)}
_WORD = re.compile(r"[^\W\d_]{2,}")
_WITHIN_SENTENCE = re.compile(rf"(?<=[^.!?] ){_WORD.pattern}")
Unit = tuple[str | None, str]
"""A text unit's title and text."""


class ProposedTypes(BaseModel):
    types: list[Text]


class ProposedDomain(BaseModel):
    domain: Text = Field(min_length=1)


ENTITY_TYPES = Task("entity_types", ProposedTypes, cap=200, role="extraction")
DOMAIN = Task("domain", ProposedDomain, cap=400, role="extraction")


def settle_proposals(tables: Mapping[str, Stored], context: Context) -> dict[str, Any]:
    """What the shards of a stage that asks a model must agree on. Its notes keep the domain for queries."""
    settings, collection, notes = context.settings, context.driver.collection, context.diagnostics.notes
    values = {"domain": one_line(settings.domain or ""), "entity_types": ", ".join(settings.entity_types)}
    # It is the first stage that asks a model, and so the one that proposes.
    extracts, shared = context.diagnostics.stage == MENTIONS.name, dict[str, Any]()
    if auto := auto_settings(settings):
        record = Proposals.load(collection, context.driver.previous) if collection else Proposals()
        if extracts:
            _revise(record, auto, "" if "domain" in auto else values["domain"], tables["text_units"], context)
        values |= {name: _in_force(record, name, context) for name in auto}
        now, notes[REVISION] = {name: values[name] for name in auto}, record.revision
        told = ({name: old[name].text for name in auto if name in old} for old in reversed(record.versions))
        # After a rollback, the mentions may be of documents that hold the erased names.
        staged = collection.staged(MENTIONS.name) if collection else None
        is_revised = extracts or (staged and staged.notes.get(REVISION) == record.revision)
        shared = {"former": [old for old in told if now | old != now], "erased": is_revised and record.erased}
        shared = {name: value for name, value in shared.items() if value}
    if values["domain"] or "domain" in auto:
        notes["domain"] = values["domain"]
    if extracts:
        notes["entity_types"], shared["entity_types"] = (
            values["entity_types"],
            values["entity_types"].split(", "),
        )
    return shared | {"domain": values["domain"] or None}


def traced(proposal: Proposal, text_units: Stored, is_first: bool) -> Proposal:
    """An earlier release's proposal with its sources, from the oldest text units that were built with it.

    Unless they are the first, it may come from a document that has been pruned since.
    """
    sample, words = list(map(_hash, _sample(text_units))), set(_WORD.findall(proposal.text.lower()))
    names = _names(words, _units(text_units))
    capitalised = {word.lower() for word in _WITHIN_SENTENCE.findall(proposal.text) if not word.islower()}
    if not is_first and _absent({word for word in capitalised if not is_common(word)}, text_units):
        sample.append("pruned")
    return Proposal(text=proposal.text, sample=sample, names=sorted(names))


def stands(proposal: Proposal, text_units: Stored) -> bool:
    """Whether all the text that it was made from is still there, in whichever documents."""
    if proposal.sample is None:
        return False
    missing = set(proposal.sample).difference(map(_hash, _units(text_units)))
    return not (missing or _absent(set(_WORD.findall(proposal.text.lower())) & {*proposal.names}, text_units))


def _in_force(record: Proposals, name: str, context: Context) -> str:
    if proposal := record.current(name):
        return proposal.text
    if name == "domain" and not context.cache.dry:
        raise GraphRAGError("The domain has not been proposed yet. Materialize mentions first.")
    return _UNKNOWN_DOMAIN if name == "domain" else _NEUTRAL[name]


def _revise(
    record: Proposals, auto: Sequence[str], domain: str, text_units: Stored, context: Context
) -> None:
    """Propose what has not been proposed, or has lost its text, and find the names that have gone."""
    collection, previous = context.driver.collection, context.driver.previous
    gone = _absent(record.names(), text_units)
    is_unchanged = previous and previous.stored("text_units").parts == text_units.parts
    # A run that changes nothing spends nothing, so the next one that does will ask.
    waits = (
        auto_settings(previous.settings) if previous and is_unchanged and not context.settings.refresh else []
    )
    before, version = record.model_copy(deep=True), dict[str, Proposal]()
    for name in auto:
        # The entity types are proposed with the domain in view.
        context.cache.domain = version["domain"].text if version else domain
        last = record.current(name)
        if last and (stands(last, text_units) or (name in waits and last.sample is None)):
            version[name] = last
            continue
        fresh = None if last and name in waits else _proposed(name, text_units, context, is_needed=not last)
        version[name] = fresh = fresh or Proposal(text=_NEUTRAL[name])
        fresh.names = sorted({*fresh.names, *(last.names if last else ())} - gone)
    if any(proposal != record.current(name) for name, proposal in version.items()):
        record.versions.append(version)
    record.erased = sorted(gone.difference(*(_WORD.findall(one.text.lower()) for one in version.values())))
    if record != before:
        record.revision += 1
        if collection and not context.cache.dry:
            record.save(collection)


def _proposed(name: str, text_units: Stored, context: Context, is_needed: bool) -> Proposal | None:
    """None if the model gives none. That stops only a first build, so that it never holds up an erasure."""
    units = _sample(text_units)
    texts = (f"From {title}:\n" * bool(title) + without_noise(text) for title, text in units)
    sample = "\n\n".join(context.counter.clip(text, _SAMPLE_TOKENS) for text in texts)
    if name == "domain":
        screen, text = Screen(context, sample, None, DOMAIN), ""
        for reply in _ask(DOMAIN, sample, context):
            if not screen.rejects("domain", "the proposal", reply.domain):
                text = context.counter.clip(one_line(reply.domain), _DOMAIN_TOKENS)
        problem, advice = "The model proposed no domain: ", "Describe the documents in the setting domain."
        otherwise = "it repeated the example"
    else:
        types = (
            kind.lower() for reply in _ask(ENTITY_TYPES, sample, context) for kind in reply.types if kind
        )
        text = ", ".join(list(dict.fromkeys(types))[:_MOST_TYPES])
        problem, advice = "The model proposed no entity types: ", fix("Name them with {entity_types}.")
        otherwise = "its list was empty"
    if text:
        names = _names(set(_WORD.findall(text.lower())), units)
        return Proposal(text=text, sample=list(map(_hash, units)), names=sorted(names))
    if context.cache.dry:
        return Proposal(text=_UNKNOWN_DOMAIN) if name == "domain" else None
    if is_needed:
        failures = context.diagnostics.failures
        raise GraphRAGError(problem + str(failures[-1]["reason"] if failures else otherwise) + ". " + advice)
    return None


def _ask(task: Task[ReplyT], sample: str, context: Context) -> list[ReplyT]:
    [replies] = context.jobs.each(
        [{"text": sample}], lambda given: context.cache.ask(task, given), lambda _: ("the sample", None)
    )
    return replies or []


def _sample(text_units: Stored) -> list[Unit]:
    """Ids are hashes, so the first few are a fair sample."""
    batches = text_units.batches(["id", "title", "text"])
    firsts = pl.concat(batch.sort("id").head(4 * _SAMPLES) for batch in batches).sort("id").head(4 * _SAMPLES)
    return [(title, text) for _, title, text in firsts.iter_rows() if without_noise(text)][:_SAMPLES]


def _hash(unit: Unit) -> str:
    return content_id(*unit)


def _names(words: set[str], units: Iterable[Unit]) -> set[str]:
    """Those of the words that the units write, and never in lower case."""
    written = {
        word
        for title, text in units
        for word in _WORD.findall(f"{title or ''} {text}")
        if word.lower() in words
    }
    return {word for word in map(str.lower, written) if word not in written and not is_common(word)}


def _units(text_units: Stored) -> Iterable[Unit]:
    return (unit for batch in text_units.batches(["title", "text"]) for unit in batch.iter_rows())


def _absent(words: set[str], text_units: Stored) -> set[str]:
    """Those of the words that no text unit holds."""
    text, absent = pl.concat_str("title", "text", separator=" ", ignore_nulls=True).str.to_lowercase(), words
    for batch in text_units.batches(["title", "text"]) if words else ():
        lowered = batch.select(text).to_series()
        absent = {word for word in absent if not lowered.str.contains(rf"(^|\PL){word}(\PL|$)").any()}
    return set(absent)
