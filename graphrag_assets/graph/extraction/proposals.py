"""The settings that may be `auto`. Each is settled once, or every new document would change every prompt."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from pydantic import BaseModel, Field

from graphrag_assets.context.context import Context
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.graph.screening import Screen
from graphrag_assets.llm.replies.parsing import Text
from graphrag_assets.llm.task import ReplyT, Task
from graphrag_assets.settings import Settings
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import MENTIONS
from graphrag_assets.text.noise import without_noise
from graphrag_assets.text.sentences import one_line

_SAMPLES, _SAMPLE_TOKENS, _MOST_TYPES, _DOMAIN_TOKENS = 8, 300, 12, 200
# In a dry run, this stands for a proposal of the usual length, so that no cached reply seems to fit.
_UNKNOWN_DOMAIN = "The model has yet to describe these documents. " * 8


class ProposedTypes(BaseModel):
    types: list[Text]


class ProposedDomain(BaseModel):
    domain: Text = Field(min_length=1)


ENTITY_TYPES = Task("entity_types", ProposedTypes, cap=200, role="extraction")
DOMAIN = Task("domain", ProposedDomain, cap=400, role="extraction")


def settle_domain(tables: Mapping[str, Stored], context: Context) -> str | None:
    """What every prompt is told about the documents. The stage's notes keep it for queries."""
    domain = one_line(context.settings.domain or "")
    if domain.lower() == "auto":
        domain = _proposed_domain(tables, context)
    if domain:
        context.diagnostics.notes["domain"] = domain
    return domain or None


def _proposed_domain(tables: Mapping[str, Stored], context: Context) -> str:
    collection, previous = context.driver.collection, context.driver.previous
    if collection and (kept := collection.recall("domain")):
        return str(kept)
    # The state file may have been lost, and a new proposal would have everything paid for again.
    was_proposed = previous and one_line(previous.settings.domain or "").lower() == "auto"
    if previous and was_proposed and (kept := previous.manifest.outputs["mentions"].notes.get("domain")):
        return str(kept)
    proposed = ""
    # The first stage that asks a model. A dry run would otherwise count the call in each.
    if context.diagnostics.stage == MENTIONS.name:
        sample = corpus_sample(tables["text_units"], context)
        for reply in _propose(DOMAIN, sample, context):
            if not Screen(context, sample, None, DOMAIN).rejects("domain", "the proposal", reply.domain):
                proposed = context.counter.clip(one_line(reply.domain), _DOMAIN_TOKENS)
    elif not context.cache.dry:
        raise GraphRAGError("The domain has not been proposed yet. Materialize mentions first.")
    if context.cache.dry:
        return proposed or _UNKNOWN_DOMAIN
    if not proposed:
        raise GraphRAGError(
            f"The model proposed no domain: {_why(context, 'it repeated the example')}. "
            "Describe the documents in the setting domain."
        )
    if collection:
        collection.remember("domain", proposed)
    return proposed


def settle_entity_types(tables: Mapping[str, Stored], context: Context) -> dict[str, Any]:
    if not context.settings.model:
        return {}
    types = _entity_types(tables["text_units"], context)
    context.diagnostics.notes["entity_types"] = ", ".join(types)
    return {"entity_types": list(types)}


def _entity_types(text_units: Stored, context: Context) -> Sequence[str]:
    collection = context.driver.collection
    if [name.lower() for name in context.settings.entity_types] != ["auto"]:
        return context.settings.entity_types
    if collection and (kept := collection.recall("entity_types")):
        return list(kept)
    replies = _propose(ENTITY_TYPES, corpus_sample(text_units, context), context)
    names = (name.lower() for reply in replies for name in reply.types if name)
    proposed = list(dict.fromkeys(names))[:_MOST_TYPES]
    if context.cache.dry:
        return proposed or Settings().entity_types
    if not proposed:
        why = _why(context, "its list was empty")
        raise GraphRAGError(f"The model proposed no entity types: {why}. Name them with --entity-types.")
    if collection:
        collection.remember("entity_types", proposed)
    return proposed


def corpus_sample(text_units: Stored, context: Context) -> str:
    """Ids are hashes, so the first few are a fair sample."""
    batches = text_units.batches(["id", "title", "text"])
    firsts = pl.concat(batch.sort("id").head(4 * _SAMPLES) for batch in batches).sort("id").head(4 * _SAMPLES)
    samples = [
        context.counter.clip(f"From {title}:\n{text}" if title else text, _SAMPLE_TOKENS)
        for title, text in zip(firsts["title"], map(without_noise, firsts["text"]), strict=True)
        if text
    ]
    return "\n\n".join(samples[:_SAMPLES])


def _propose(task: Task[ReplyT], sample: str, context: Context) -> list[ReplyT]:
    [replies] = context.jobs.each(
        [{"text": sample}], lambda given: context.cache.ask(task, given), lambda _: ("the sample", None)
    )
    return replies or []


def _why(context: Context, otherwise: str) -> str:
    failures = context.diagnostics.failures
    return str(failures[-1]["reason"]) if failures else otherwise
