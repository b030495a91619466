"""One shard of one stage, from its input parts to its output parts, and the checks that it must pass."""

from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, field
from typing import Any

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.context.kept import Earlier
from graphrag_assets.context.memos import Memos
from graphrag_assets.context.reuse import LastShards, Reuse
from graphrag_assets.errors import with_fixes
from graphrag_assets.indexing import pipeline  # noqa: F401 - importing the pipeline declares its stages
from graphrag_assets.indexing.plans import Inputs
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.llm.budget import Usage
from graphrag_assets.store.parts import Blob, decode, encode
from graphrag_assets.store.snapshot import BASES, REPLIES, Stored
from graphrag_assets.tables import DISCARDS, FAILURES, TABLES, Table, known_ids, references

ENQUEUED = "enqueued"
"""The note of a shard that waits for a batch. Its output is a draft, which is never staged."""

CHECK = "is_sound"
DESCRIPTION = "The schema is as declared, keys are unique, and every reference resolves."


@dataclass(frozen=True)
class ShardTask:
    stage: str
    shard: str
    inputs: Inputs
    endpoint: str
    shared: Mapping[str, Any]
    earlier: Earlier
    last: LastShards = field(default_factory=LastShards)


@dataclass
class ShardResult:
    blobs: dict[str, Blob] = field(default_factory=dict)
    """The table, by its name, and what is kept beside it."""
    notes: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    earlier: int = 0
    advice: list[str] = field(default_factory=list)
    memo: Blob | None = None


def compute_shard(task: ShardTask, context: Context) -> ShardResult:
    stage = STAGES[task.stage]
    tables = {
        name: given if isinstance(given, pl.DataFrame) else decode(given, TABLES[name].schema)
        for name in stage.inputs
        for given in [task.inputs.get(name, [])]
    }
    context.share(task.shared)
    context.earlier = task.earlier
    keep_earlier_rows(stage, tables, context)
    # An earlier release's rows are not what their inputs would give, so no item may build on them.
    context.reuse = None if context.kept else Reuse(task.last, stage.table.schema, context.jobs)
    frame = _computed(stage, tables, context)
    if context.cache.enqueued:
        draft = {stage.name: encode(frame)} if stage.has_drafts and frame.height else {}
        return ShardResult(draft, {ENQUEUED: context.cache.enqueued, "jobs": context.progress.known})
    result = result_of(stage, context)
    result.problems = problems_of(
        stage.table, frame, {name: tables[name] for name in task.inputs}, context.driver.memos
    )
    if frame.height:
        result.blobs[stage.name] = encode(frame)
        if context.reuse and (memo := context.reuse.memo()) is not None:
            result.memo = encode(memo)
    return result


def keep_earlier_rows(stage: Stage, tables: Mapping[str, pl.DataFrame], context: Context) -> None:
    if stage.keeps and stage.leads_to_cost(context.settings):
        context.kept = stage.keeps.kept(stage.table, tables, context)


def _computed(stage: Stage, tables: Mapping[str, pl.DataFrame], context: Context) -> pl.DataFrame:
    if not (stage.keeps and context.kept):
        frame: pl.DataFrame = stage.compute(**tables, context=context)
        return frame
    fresh = stage.compute(**stage.keeps.rest(tables, context.kept), context=context)
    return stage.keeps.whole(fresh, tables, context)


def result_of(stage: Stage, context: Context) -> ShardResult:
    """All but the table itself."""
    diagnostics, cache, kept = context.diagnostics, context.cache, context.kept
    beside = {
        FAILURES.name: _with_kept(FAILURES.frame(diagnostics.failures), kept.failures),
        DISCARDS.name: _with_kept(DISCARDS.frame(diagnostics.discards), kept.discards),
        BASES: kept.hashes,
        REPLIES: pl.DataFrame({"key": sorted(cache.keys)}, schema={"key": pl.String}),
    }
    # Estimates scale by what the known text has cost, and kept rows have cost their share.
    share = kept.rows.height / max(context.earlier.rows.height, 1)
    worth = cache.worth + Usage(*(round(share * count) for count in astuple(context.earlier.worth)[:3]))
    notes = dict(diagnostics.notes)
    notes |= {"worth": asdict(worth)} if worth.tokens else {}
    notes |= {"jobs": context.progress.known} if context.progress.known else {}
    notes |= {"unpaid": {task: asdict(usage) for task, usage in cache.unpaid.items()}} if cache.unpaid else {}
    blobs = {name: encode(frame) for name, frame in beside.items() if frame.height}
    earlier = kept.rows.height or len(kept.ids)
    advice = with_fixes(row["reason"] for row in (*diagnostics.failures, *diagnostics.discards))
    advice += with_fixes(kept.reasons())
    return ShardResult(blobs | context.files, notes, diagnostics.warnings, earlier=earlier, advice=advice)


def _with_kept(found: pl.DataFrame, kept: pl.DataFrame) -> pl.DataFrame:
    if not (found.height or kept.height):
        return found
    return pl.concat([found, kept.join(found, on=kept.columns, how="anti", nulls_equal=True)]).sort(pl.all())


def problems_of(
    table: Table, frame: pl.DataFrame, inputs: Mapping[str, pl.DataFrame | Stored], memos: Memos
) -> list[str]:
    """The inputs have passed these checks, so they vouch for the ids that they hold."""
    if frame.schema != table.schema:
        return [f"{table.name} has the schema {dict(frame.schema)}, not {dict(table.schema)}."]
    if not frame.height:
        return []
    problems = []
    if table.key:
        keys = frame.select(table.key)
        if bad := keys.height - keys.drop_nulls().n_unique():
            problems.append(f"{bad:,} rows of {table.name} have a null or repeated {', '.join(table.key)}.")
    for name, target, values in references(table, frame):
        frames = {name: given for name, given in inputs.items() if isinstance(given, pl.DataFrame)}
        if target == table.name:
            frames[target] = frame
        elif isinstance(given := inputs.get(target), Stored):
            frames[target] = memos.columns(given)
        known = known_ids(target, frames)
        if known is not None and len(
            loose := values.unique().join(known.to_frame("to"), on="to", how="anti")
        ):
            problems.append(
                f"{len(loose):,} values of {table.name}.{name} are not in {target}: {loose['to'][0]!r}."
            )
    return problems


def why_empty(failures: pl.DataFrame, discards: pl.DataFrame) -> str:
    if failures.height:
        first = failures["reason"][0]
        return f"The graph is empty. {failures.height:,} jobs failed, the first because {first}."
    if discards.height:
        item, reason = discards.select("item", "reason").row(0)
        return (
            f"The graph is empty: the text supports none of the model's findings, or held nothing to read. "
            f"Of {discards.height:,} discards, the first is {item[:60]!r}: {reason}."
        )
    return (
        "The graph is empty: the model found no entity in any chunk. The entity types may not suit the text, "
        "the model may be too small to follow the prompt, or the documents may hold no prose."
    )
