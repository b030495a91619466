"""Computing one stage's output: the shards whose inputs have changed, beside those that have not."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from graphrag_assets.context.context import Context, Driver
from graphrag_assets.context.memos import Memos, Narrow
from graphrag_assets.context.reuse import LastShards
from graphrag_assets.graph.extraction.proposals import settle_proposals
from graphrag_assets.indexing.offsets import UnitStarts
from graphrag_assets.indexing.plans import Planned
from graphrag_assets.indexing.scheduler import Scheduler
from graphrag_assets.indexing.shard import (
    ENQUEUED,
    ShardResult,
    ShardTask,
    keep_earlier_rows,
    problems_of,
    result_of,
    why_empty,
)
from graphrag_assets.indexing.stage import PLAIN_PACE, Stage
from graphrag_assets.indexing.upgrades import EarlierResults
from graphrag_assets.store.parts import Blob, Part, Parts, decode, encode
from graphrag_assets.store.proposals import REVISION
from graphrag_assets.store.shards import overlap, row_hashes
from graphrag_assets.store.snapshot import IN_UNITS, MEMOS, Output, Shard, Stored
from graphrag_assets.tables import DISCARDS, FAILURES, FIELD_VALUES, MENTIONS, content_id

# These count what one run did, so a shard that is used again adds nothing to them.
_OF_ONE_RUN = ("embedded", "summarised")
# Among a shard's memos, the one on its items. The first shard also holds those of the driver's steps.
_ITEMS = "items"


@dataclass(frozen=True)
class StageRun:
    stage: Stage
    recipe: str
    endpoint: str
    scheduler: Scheduler
    parts: Parts
    driver: Driver
    earlier: EarlierResults
    known: Sequence[Output]
    """The stage's last outputs, whose shards may be used again."""
    upstream: Sequence[Output]
    """The run's outputs so far. A memo of theirs may serve this stage too."""
    narrow: dict[str, Narrow]

    def shards(
        self, tables: Mapping[str, Stored], units: Stored | None
    ) -> tuple[list[Shard], dict[str, Any]]:
        """With notes on how they were come by. The text units are for a stage that is `in_units`."""
        if not self.stage.is_on(self.scheduler.settings):
            return [Shard(name="")], {}
        context = self.scheduler.context(self.stage.name, self.endpoint)
        firsts = (shard for output in (*self.upstream, *self._reusable) for shard in output.shards[:1])
        known = {key: part for shard in firsts for key, part in shard.memos.items()}
        spread = partial(self.scheduler.spread, in_threads=True)
        memos = Memos(self.parts, self.recipe, known, spread, self.narrow)
        context.driver = replace(self.driver, spread=self.scheduler.spread, recipe=self.recipe, memos=memos)
        # A proposal is one small call that all the others wait for, so it is not worth a wave of batches.
        enqueues, context.cache.enqueues = context.cache.enqueues, False
        # The prompt for fields has no domain and no entity types.
        if self.stage.role and context.settings.model and self.stage.table is not FIELD_VALUES:
            context.share(settle_proposals(tables, context))
        self.earlier.follow_moves(tables)
        if self.stage.keeps and self.stage.keeps.repair:
            context.earlier = self.earlier.of("", with_rows=False)
        if self.stage.prepare:
            context.shared = {**context.shared, **self.stage.prepare(tables, context)}
        context.cache.enqueues = enqueues
        if self.stage.plan:
            plan = self.stage.plan({**tables, units.table: units} if units else tables, context)
            shards, notes = self._planned(plan, context.shared)
            if units:
                self._place(shards, plan, UnitStarts.recall(units, memos), memos)
            # A proposal's reply is not listed: the collection remembers what it said.
            notes = add_up([notes, result_of(self.stage, context).notes])
        else:
            shards, notes = self._whole(tables, context), {}
        if shards:
            shards[0].memos = shards[0].memos | memos.used
        return shards, notes

    @property
    def _reusable(self) -> list[Output]:
        """The known outputs whose memos may serve."""
        refresh = self.scheduler.settings.refresh
        return [output for output in self.known if output.recipe == self.recipe and not refresh]

    def _planned(
        self, plan: Sequence[Planned], shared: Mapping[str, Any]
    ) -> tuple[list[Shard], dict[str, Any]]:
        settings, tally = self.scheduler.settings, self.scheduler.coordinator.tally
        keys = [content_id(self.recipe, sorted(shared.items()), shard.name, shard.digest) for shard in plan]
        recipe = content_id(self.recipe, sorted(shared.items()))
        known = {shard.key: shard for output in self.known for shard in output.shards}
        shards = [self._again(known.get(key)) for key in keys]
        stale = [position for position, shard in enumerate(shards) if shard is None]
        for planned, shard in zip(plan, shards, strict=True):
            jobs = shard.notes.get("jobs", 0) if shard else 0
            tally.advance(planned.name, jobs, jobs if shard else planned.rows)

        def task(planned: Planned) -> ShardTask:
            tally.restart(planned.name)
            name, last = planned.name, self._last_shards(planned.name, recipe)
            earlier = self.earlier.of(name)
            return ShardTask(self.stage.name, name, planned.load(), self.endpoint, shared, earlier, last)

        def store(index: int, result: ShardResult) -> None:
            position, jobs = stale[index], result.notes.get("jobs", 0)
            shards[position] = self._stored(plan[position].name, keys[position], result)
            tally.advance(plan[position].name, jobs, jobs)

        # A shard with a memo of its items may have next to nothing to do.
        is_update = any(_ITEMS in old.memos for output in self._reusable for old in output.shards)
        pace = PLAIN_PACE if is_update else self.stage.pace
        seconds = sum(plan[position].size for position in stale) / pace
        if self.stage.embeds and not settings.embedding_model:
            # The local embedder is slow, but here it has every core, so only more nodes can help.
            seconds = 30 * seconds if settings.ray_address else 0
        # From S3, many at once and before the event loop runs.
        self.parts.paths(part for position in stale for part in plan[position].parts)
        tasks = [partial(task, plan[position]) for position in stale]
        on_ray = self.scheduler.compute(tasks, store, seconds, waits=bool(self.stage.model(settings)))
        if too_many := tally.verdict():
            raise too_many
        notes = {"shards": len(plan), "shards_computed": len(stale), "shards_on_ray": on_ray}
        return [shard for shard in shards if shard], notes

    def _again(self, shard: Shard | None) -> Shard | None:
        """The shard, unless it has failures to ask for again or has lost a part."""
        if not shard or shard.problems or FAILURES.name in shard.parts or self.scheduler.settings.refresh:
            return None
        memos = {key: part for key, part in shard.memos.items() if key in (_ITEMS, IN_UNITS)}
        needed = [*shard.parts.values(), *([memos[IN_UNITS]] if IN_UNITS in memos else [])]
        if ENQUEUED in shard.notes or not all(map(self.parts.has, needed)):
            return None
        done = {name: 0 for name in _OF_ONE_RUN if name in shard.notes}
        return shard.model_copy(update={"notes": shard.notes | done, "memos": memos})

    def _place(
        self, shards: Sequence[Shard], plan: Sequence[Planned], starts: UnitStarts, memos: Memos
    ) -> None:
        """Write the table of each shard that is new, or that cites a text unit which has moved."""
        table = self.stage.table
        due = [
            (shard, planned.moved)
            for shard, planned in zip(shards, plan, strict=True)
            if IN_UNITS in shard.memos and shard.moved != planned.moved
        ]
        self.parts.paths(shard.memos[IN_UNITS] for shard, _ in due)

        def placed(data: bytes) -> Blob:
            return encode(starts.in_documents(decode([data], table.schema)))

        # Not on the workers, since each shard would have to bring the starts of all text units.
        blobs = memos.spread(placed, (self.parts.get(shard.memos[IN_UNITS]) for shard, _ in due), 0)
        for (shard, moved), blob in zip(due, blobs, strict=True):
            shard.parts = shard.parts | {table.name: self.parts.put(table.name, blob)}
            shard.moved = moved

    def _last_shards(self, name: str, recipe: str) -> LastShards:
        """Those of the latest output that has any with a memo. A shard may have split or merged since."""
        table, pairs = self.stage.name, list[tuple[Part, Part]]()
        for output in self._reusable:
            found = (old for old in output.shards if _ITEMS in old.memos and overlap(old.name, name))
            pairs = [(old.memos.get(IN_UNITS, old.parts[table]), old.memos[_ITEMS]) for old in found] or pairs
        whole = self.parts.readable(part for pair in pairs for part in pair)
        pairs = [(rows, memo) for rows, memo in pairs if rows in whole and memo in whole]
        return LastShards(recipe, [whole[rows] for rows, _ in pairs], [whole[memo] for _, memo in pairs])

    def _whole(self, tables: Mapping[str, Stored], context: Context) -> list[Shard]:
        stage = self.stage
        context.earlier = self.earlier.of("", with_rows=bool(stage.keeps))
        if stage.keeps and stage.leads_to_cost(context.settings):
            read = {name: stage.keeps.read(tables[name], context) for name in stage.keeps.inputs}
            keep_earlier_rows(stage, read, context)
        computed = stage.compute(**tables, context=context)
        if context.cache.enqueued:
            return [Shard(name="", notes={ENQUEUED: context.cache.enqueued})]
        frames = [("", computed)] if isinstance(computed, pl.DataFrame) else computed
        shards = list(self._checked(frames, tables, context.driver.memos))
        if too_many := self.scheduler.coordinator.tally.verdict():
            raise too_many
        # What belongs to no shard goes with the first.
        first = self._stored(shards[0].name, shards[0].key, result_of(stage, context))
        first = first.model_copy(
            update={"parts": shards[0].parts | first.parts, "problems": shards[0].problems}
        )
        return [first, *shards[1:]]

    def _checked(
        self, frames: Iterable[tuple[str, pl.DataFrame | Part]], tables: Mapping[str, Stored], memos: Memos
    ) -> Iterator[Shard]:
        """Rows that are as they were, and that cite the same tables, are not encoded or checked again."""
        table, known = self.stage.table, {old.key: old for output in self._reusable for old in output.shards}
        targets = {column.refers_to for column in table.columns}
        cited = content_id([given.parts for name, given in tables.items() if name in targets])
        for name, frame in frames:
            if isinstance(frame, Part):
                yield Shard(name=name, parts={table.name: frame})
                continue
            key = content_id(pl.__version__, cited, row_hashes(frame.with_row_index()).sum())
            if (old := known.get(key)) and (part := old.parts.get(table.name)) and self.parts.has(part):
                yield Shard(name=name, key=key, parts={table.name: part}, problems=old.problems)
                continue
            blob = encode(frame)
            shard = Shard(name=name, key=key, problems=problems_of(table, frame, tables, memos))
            if part := self._encoded_otherwise(name, frame, blob):
                shard.key, shard.parts = "", {table.name: part}
            elif frame.height:
                shard.parts = {table.name: self.parts.put(table.name, blob)}
            yield shard

    def _encoded_otherwise(self, name: str, frame: pl.DataFrame, blob: Blob) -> Part | None:
        """The last part, if it has the same rows in other bytes, as after an upgrade of Polars."""
        table = self.stage.table
        for output in self.known[:1]:
            for last in Stored(table.name, output.shards, self.parts).only([name]).parts:
                if last == self.parts.name(table.name, blob) or last.rows != frame.height:
                    continue
                if self.parts.has(last) and frame.equals(decode(self.parts.paths([last]), table.schema)):
                    return last
        return None

    def _stored(self, name: str, key: str, result: ShardResult) -> Shard:
        # Such a table is stored once its evidence is placed.
        in_units = result.blobs.pop(self.stage.name, None) if self.stage.in_units else None
        memos = {_ITEMS: result.memo, IN_UNITS: in_units}
        return Shard(
            name=name,
            key=key,
            parts={kind: self.parts.put(self.stage.name, blob) for kind, blob in result.blobs.items()},
            memos={kind: self.parts.put(MEMOS, blob) for kind, blob in memos.items() if blob},
            notes=result.notes,
            warnings=result.warnings,
            problems=result.problems,
            advice=result.advice,
            earlier=result.earlier,
        )


def output_of(asset: str, shards: Sequence[Shard], **facts: Any) -> Output:
    def rows(table: str) -> int:
        return sum(shard.parts[table].rows for shard in shards if table in shard.parts)

    return Output(
        asset=asset,
        shards=list(shards),
        digest=content_id([(shard.name, shard.parts.get(asset)) for shard in shards]),
        rows=rows(asset),
        failures=rows(FAILURES.name),
        discards=rows(DISCARDS.name),
        earlier=sum(shard.earlier for shard in shards),
        problems=[problem for shard in shards for problem in shard.problems],
        warnings=list(dict.fromkeys(warning for shard in shards for warning in shard.warnings)),
        notes=add_up(shard.notes for shard in shards),
        **facts,
    )


def reviewed(stage: Stage, output: Output, scheduler: Scheduler, parts: Parts) -> Output:
    """With what can be said only of the whole table."""
    settings = scheduler.settings
    if ENQUEUED in output.notes:
        return output
    if revision := output.notes.get(REVISION):
        # So that each later stage runs, and takes its replies over from the former proposal.
        output.digest = content_id(output.digest, revision)
    if stage.table is MENTIONS and output.notes.get("domain") == "":
        output.warnings.append(
            "The proposed domain is dropped, because text that it came from is gone. Prompts have none until "
            "the model proposes another, when the documents next change."
        )
    if stage.review:
        output.warnings += stage.review(output.notes, output.rows, settings)
    if stage.table is MENTIONS and settings.model and not output.rows and "unpaid" not in output.notes:
        failures, discards = (
            Stored(table.name, output.shards, parts).read() for table in (FAILURES, DISCARDS)
        )
        output.problems.append(why_empty(failures, discards))
    return output


def add_up(notes: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Numbers are summed, at any depth. Of anything else, the last stands."""
    total: dict[str, Any] = {}
    for note in notes:
        for name, value in note.items():
            if isinstance(value, dict):
                value = add_up([total.get(name, {}), value])
            elif isinstance(value, int | float) and isinstance(total.get(name), int | float):
                value += total[name]
            total[name] = value
    return total
