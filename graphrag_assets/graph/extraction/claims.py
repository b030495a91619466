"""Claims about entities, each with a quote that is located in its document."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date
from typing import Annotated, Any, Literal

import polars as pl
from pydantic import BaseModel, BeforeValidator, Field

from graphrag_assets.context.context import Context
from graphrag_assets.graph.extraction.units import Unit, units_of
from graphrag_assets.graph.grounding import (
    Pointers,
    Screen,
    SentenceNumbers,
    Unmarked,
    discard_skipped,
    locate,
    runs,
)
from graphrag_assets.graph.merging.quotes import Quotes
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.normalise import marked_key, name_key
from graphrag_assets.nlp.sentences import Span, one_line
from graphrag_assets.tables import CLAIM_IDENTITY, CLAIMS, content_id


def _status(value: object) -> str:
    said = str(value).strip().lower()
    return said if said in ("true", "false") else "suspected"


class FoundClaim(BaseModel):
    subject: Text
    object: Text = ""
    type: Text = ""
    status: Annotated[Literal["true", "false", "suspected"], BeforeValidator(_status)] = "suspected"
    start_date: Text = ""
    end_date: Text = ""
    description: Unmarked = ""
    sentences: SentenceNumbers = []
    quote: Unmarked = ""
    """From a model that cannot point, or under the user's copy of an earlier prompt."""


class FoundClaims(Salvageable):
    claims: list[FoundClaim] = Field(json_schema_extra={"maxItems": 12})


CLAIM = Task("claims", FoundClaims, cap=1800, role="extraction")
DROPPED_SUBJECT = "its subject was dropped"
# In place of the id of an entity that the overrides drop.
_DROPPED = "dropped"


def extract_claims(
    text_units: pl.DataFrame,
    mentions: pl.DataFrame,
    entity_mentions: pl.DataFrame,
    context: Context,
) -> pl.DataFrame:
    named: dict[str, dict[str, str]] = defaultdict(dict)
    listed = set()
    # The prompt has the names as they were extracted, so a glossary or a correction does not change it.
    use = ["text_unit_id", "name"]
    extracted = mentions.filter(pl.col("target").is_null(), pl.col("name").str.strip_chars() != "").select(
        use
    )
    resolved = extracted.join(
        entity_mentions.select(*use, "entity_id"), on=use, how="left", maintain_order="left"
    )
    for unit_id, name, entity_id in resolved.fill_null(_DROPPED).iter_rows():
        # One spelling of a name is enough for the prompt.
        if (spelling := (unit_id, marked_key(name), entity_id)) not in listed:
            listed.add(spelling)
            named[unit_id][name] = entity_id

    aliases: dict[str, dict[str, str]] = defaultdict(dict)
    for unit_id, alias, name in mentions.select(*use, "alias_of").drop_nulls().iter_rows():
        aliases[unit_id][alias] = name

    async def ask(unit: Unit) -> list[dict[str, Any]]:
        values = unit.values() | {
            "known": "; ".join(_without_aliases(named[unit.id], aliases[unit.id])),
            "claim_subject": context.settings.claim_subject,
        }
        replies = await context.cache.ask(CLAIM.sized(unit.n_tokens), values, unit.halves)
        for reply in replies:
            discard_skipped(reply, unit.document_id, context)
        pointers = Pointers(unit, values["text"], context)
        found = [claim for reply in replies for claim in reply.claims]
        rows = (_row(claim, _span(claim, unit, pointers), unit, named[unit.id], context) for claim in found)
        return [row for row in rows if row]

    units = [unit for unit in units_of(text_units) if unit.id in named]
    found = context.jobs.each(units, ask, Unit.describe)
    # Neighbouring chunks overlap, and may both hold a claim.
    claims = CLAIMS.frame(row for rows in found for row in rows or [])
    return claims.unique("id", keep="first", maintain_order=True)


def _without_aliases(names: Collection[str], aliases: Mapping[str, str]) -> list[str]:
    """In a list, an alias would pass for another entity. Two that are given for each other both stay."""
    main = {name for name in names if name not in aliases}
    return sorted(name for name in names if aliases.get(name) not in main)


def _span(claim: FoundClaim, unit: Unit, pointers: Pointers) -> Span | None:
    """The sentences that the model points at, else those that it copied, else the one that fits the claim."""
    statement = f"{claim.subject} {claim.description}"
    numbers = pointers.checked(claim.sentences, claim.description or claim.subject, statement)
    if claim.quote and not numbers:
        return locate(claim.quote, unit.text)
    return Quotes(unit).best(claim.description, runs(unit, numbers))


def _row(
    claim: FoundClaim, span: Span | None, unit: Unit, entities: dict[str, str], context: Context
) -> dict[str, Any] | None:
    subject = _entity(claim.subject, entities)
    if not (subject and span):
        reason = "its quote is not in the chunk" if subject else "its subject is no entity of the chunk"
        context.diagnostics.discard(claim.description or claim.subject, unit.document_id, reason)
        return None
    if subject == _DROPPED:
        context.diagnostics.discard(claim.description or claim.subject, unit.document_id, DROPPED_SUBJECT)
        return None
    screen = Screen(context, f"{unit.surroundings()} {unit.text}", unit.document_id, CLAIM)
    if screen.rejects(claim.description, "it", claim.description):
        return None
    quote, kind, target = unit.text[span[0] : span[1]], claim.type.lower(), _entity(claim.object, entities)
    target = None if target == _DROPPED else target
    row = {
        "subject_id": subject,
        "object_id": target,
        "type": kind,
        "status": claim.status,
        "start_date": _date(claim.start_date),
        "end_date": _date(claim.end_date),
        "description": one_line(claim.description or quote),
        "source_text": quote,
        "text_unit_id": unit.id,
        "document_id": unit.document_id,
        "start_char": unit.start_char + span[0],
        "end_char": unit.start_char + span[1],
        "date": unit.date,
    }
    return row | {"id": content_id(*(row[column] for column in CLAIM_IDENTITY))}


def _entity(name: str, entities: dict[str, str]) -> str | None:
    """The chunk's entity of that name, or the only one whose name holds it."""
    for form in (str, marked_key, name_key):
        if holders := {entity for known, entity in entities.items() if form(known) == form(name)}:
            break
    else:
        holders = {entities[known] for known in entities if f" {name_key(name)} " in f" {name_key(known)} "}
    return holders.pop() if len(holders) == 1 else None


def _date(text: str) -> str | None:
    match = re.match(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?(?=T|$)", text)
    try:
        return match[0] if match and date(*(int(part or 1) for part in match.groups())) else None
    except ValueError:
        return None
