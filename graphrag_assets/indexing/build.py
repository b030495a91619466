"""One run on one collection: it holds the lock, computes the stages that changed, and counts the cost."""

import sqlite3
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, astuple, dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.graph.resolution.overrides import read_overrides
from graphrag_assets.indexing import upgrades
from graphrag_assets.indexing.checks import problems_of
from graphrag_assets.indexing.endpoints import Endpoints
from graphrag_assets.indexing.remembered_budget import remember_budget
from graphrag_assets.indexing.stage import Stage
from graphrag_assets.llm.budget import Prices, Usage
from graphrag_assets.llm.engine import Engine
from graphrag_assets.llm.openai.endpoint import endpoint_for
from graphrag_assets.llm.task import Prompts
from graphrag_assets.llm.transport import Transport
from graphrag_assets.settings import Settings, resolve_settings
from graphrag_assets.store.files import replace_file
from graphrag_assets.store.repair import allow_rebuild, repair_state
from graphrag_assets.store.reply_cache import ReplyCache
from graphrag_assets.store.snapshot import REPLIES, Output, Snapshot
from graphrag_assets.store.store import Store
from graphrag_assets.tables import COMMUNITIES, DISCARDS, FAILURES, content_id
from graphrag_assets.text.tokens import ESTIMATE, TokenCounter, counter_for
from graphrag_assets.work import Place, Progress, Work

_BUILT_ON = ("documents", "relationships", "communities")


@dataclass(frozen=True)
class Draft:
    """A table that was just computed, and is not yet written."""

    stage: Stage
    frame: pl.DataFrame
    work: Work
    recipe: str
    inputs: dict[str, str]
    problems: list[str]


class Build:
    def __init__(self, store: Store, name: str, settings: Settings, engine: Engine, run_id: str) -> None:
        self.store, self.settings, self.engine, self.run_id = store, settings, engine, run_id
        self.collection = store.collection(name)
        self.previous = store.published(name)
        self.started_at = datetime.now(UTC)
        self.progress: Progress = lambda stage, done, total: None
        self.outputs: dict[str, Output] = {}
        self.usage: dict[str, Usage] = {}
        """By stage."""
        self.warnings = engine.warnings
        self.given: Mapping[str, Any] = {}
        """The settings from the command line or run config."""
        self.error: BaseException | None = None
        self.endpoints = Endpoints(self.collection, settings)
        self.warnings += [] if settings.refresh else self.endpoints.warnings()
        self._stage = ""

    @cached_property
    def _past(self) -> Snapshot | None:
        """The published snapshot, if the tables that an update builds on can still be read."""
        outputs = self.previous.manifest.outputs if self.previous else {}
        if lost := [name for name in _BUILT_ON if name in outputs and not self.collection.has(outputs[name])]:
            self.warnings.append(
                f"The last snapshot's {lost[0]} table is lost or damaged, so this was built as a first run, "
                "from the replies that are kept."
            )
            return None
        return self.previous

    def recipe(self, stage: Stage) -> str:
        """Everything but the input tables that the output depends on."""
        return content_id(stage.code(self.settings), sorted(self._choices(stage).items()))

    def changed_choices(self, stage: Stage, output: Output) -> dict[str, tuple[Any, Any]]:
        return upgrades.changed_choices(stage, output, self.previous, self.settings, self._counter)

    def is_current(self, stage: Stage, output: Output) -> bool:
        """Whether this run's settings, and either this release or the rule on upgrades, allow the output."""
        same_code = output.code == stage.code(self.settings) and not output.earlier
        return (same_code or upgrades.is_held(stage, self.settings)) and not self.changed_choices(
            stage, output
        )

    def reusable(self, stage: Stage, inputs: Mapping[str, Output]) -> Output | None:
        """An earlier output of the same inputs and recipe, with no failures to ask for again."""
        if not inputs or self.settings.refresh or (stage.table is COMMUNITIES and self.settings.recluster):
            return None
        wanted = {name: output.digest for name, output in inputs.items()}
        published = self.previous.manifest.outputs.get(stage.name) if self.previous else None
        for output in filter(None, (published, self.collection.staged(stage.name))):
            whole = not (output.failures or output.problems) and self.collection.has(output)
            if whole and output.inputs == wanted and self.is_current(stage, output):
                return output.model_copy(update={"choices": self._choices(stage)})
        return None

    def compute(
        self, stage: Stage, tables: Mapping[str, pl.DataFrame], folder: Path
    ) -> tuple[pl.DataFrame, Work]:
        self._stage, self.engine.reply_cache.recipe = stage.name, self.recipe(stage)
        endpoint = self.endpoints.now.get(stage.model(self.settings) or "", "")
        place = Place(
            stage.name, self.store.root, self.collection, self._past, folder, self.progress, endpoint
        )
        work = Work(self.settings, self.engine, place)
        last = self._past.manifest.outputs.get(stage.name) if self._past else None
        past = self._past if last and self.collection.has(last) else None
        work.earlier = upgrades.earlier_results(stage, past, self.settings, self._counter)
        if stage.basis and stage.leads_to_cost(self.settings):
            earlier = work.earlier.without_loose_ends(stage.table, stage.basis.column, tables)
            work.kept = earlier.keep(stage.basis.of(tables), stage.basis.column, self.settings.retry_failed)
        frame = stage.compute(**tables, work=work)
        if last and work.kept:
            share = work.kept.rows.height / max(last.rows, 1)
            worth = Usage(**last.notes.get("worth", {}))
            work.once.worth += Usage(*(round(share * count) for count in astuple(worth)[:3]))
            for found, kept in ((work.failures, work.kept.failures), (work.discards, work.kept.discards)):
                known = FAILURES.frame(found)
                found += kept.join(known, on=kept.columns, how="anti", nulls_equal=True).to_dicts()
        return frame, work

    @property
    def _counter(self) -> str:
        return self.engine.client.counter.name

    def _choices(self, stage: Stage) -> dict[str, Any]:
        return stage.choices(self.settings, self._counter)

    def draft(self, stage: Stage, inputs: Mapping[str, Output]) -> Draft:
        tables = {name: self.collection.read(output) for name, output in inputs.items()}
        frame, work = self.compute(stage, tables, self.collection.new_draft())

        def ids_of(table: str) -> pl.Series:
            return self.collection.read(self.staged(table), columns=["id"])["id"]

        digests = {name: output.digest for name, output in inputs.items()}
        return Draft(
            stage, frame, work, self.recipe(stage), digests, problems_of(stage.table, frame, ids_of, work)
        )

    def write(self, draft: Draft) -> Output:
        work, name = draft.work, draft.stage.name
        self.engine.reply_cache.flush()
        tables = {
            name: draft.frame,
            FAILURES.name: FAILURES.frame(work.failures).sort(pl.all()),
            DISCARDS.name: DISCARDS.frame(work.discards).sort(pl.all()),
            "bases": work.kept.bases,
            REPLIES: pl.DataFrame({"key": sorted(work.once.keys)}, schema={"key": pl.String}),
        }
        folder, digest = self.collection.seal(name, work.place.folder, tables)
        worth = {"worth": asdict(work.once.worth)} if work.once.worth.tokens else {}
        return Output(
            asset=name,
            folder=folder,
            digest=digest,
            recipe=draft.recipe,
            code=draft.stage.code(self.settings),
            choices=self._choices(draft.stage),
            earlier=work.kept.rows.height,
            inputs=draft.inputs,
            rows=draft.frame.height,
            failures=len(work.failures),
            discards=len(work.discards),
            problems=draft.problems,
            warnings=work.warnings,
            notes=work.notes | worth,
        )

    def staged(self, asset: str) -> Output:
        output = self.collection.staged(asset)
        if output is None or not self.collection.has(output):
            raise GraphRAGError(
                f"{asset} of {self.collection.name!r} has not been built. Materialize it first."
            )
        return output

    def record_call(self, model: str, usage: Usage) -> None:
        if not self.usage and self.settings.model:
            self.collection.remember("counter", self.engine.client.counter.name)
        self.endpoints.record_call(model)
        self.usage[self._stage] = self.usage.get(self._stage, Usage()) + usage
        spent = usage.prompt_tokens, usage.completion_tokens, usage.cost
        self.engine.reply_cache.add_call(self.run_id, self.started_at, self._stage, model, spent)

    def save_usage(self) -> None:
        """From the reply cache, so that a killed run's spending shows up after the next."""
        replace_file(self.collection.usage, self.engine.reply_cache.usage())


@contextmanager
def disk_errors(store: Store) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.DatabaseError, pl.exceptions.ComputeError) as error:
        if isinstance(error, pl.exceptions.ComputeError) and "os error" not in str(error):
            raise
        raise GraphRAGError(
            f"The store at {store.root} cannot be read or written: {error}. The published index is as it was."
        ) from None


@contextmanager
def open_build(
    store: Store,
    name: str,
    given: Mapping[str, Any],
    run_id: str | None = None,
    dry: bool = False,
    transport: Transport | None = None,
) -> Iterator[Build]:
    """The one factory behind the command line and the Dagster resource. A dry build writes nothing."""
    collection = store.collection(name)

    repairs = allow_rebuild(store, name, given)
    _check(settings_of(name, store, given), name, dry)
    with ExitStack() as stack, disk_errors(store):
        if not dry:
            store.create()
            stack.enter_context(collection.writing())
            repairs += repair_state(store, name)
            store.refresh_catalog()
        # Again, now that no other run can publish.
        settings = settings_of(name, store, given)
        counter, warnings = _counter(settings, collection.recall("counter"))
        if not dry:
            warnings += remember_budget(store, name, settings)
        ledger = ReplyCache(collection.reply_cache if not dry or collection.reply_cache.exists() else None)
        engine = Engine(
            settings,
            counter,
            ledger,
            on_usage=lambda *call: build.record_call(*call),
            transport=transport,
            dry=dry,
            collection=collection,
        )
        stack.callback(engine.close)
        build = Build(store, name, settings, engine, run_id or str(uuid.uuid4()))
        build.given = given
        build.warnings += repairs + warnings
        if not settings.model and (
            idle := [n for n in given if n.endswith("_model") and n != "embedding_model"]
        ):
            build.warnings.append(f"{idle[0]} has no effect without --model, so this is the local method.")
        if not dry:
            stack.callback(_tidy, build)
        yield build


def settings_of(name: str, store: Store, given: Mapping[str, Any] | None = None) -> Settings:
    previous = store.published(name)
    return resolve_settings(name, given, previous.manifest.settings if previous else None)


def _tidy(build: Build) -> None:
    # On a full disk this fails too, and the next run does it.
    with suppress(GraphRAGError), disk_errors(build.store):
        build.collection.clear_drafts()
        if build.usage:
            build.save_usage()
            build.store.refresh_catalog()


def _check(settings: Settings, name: str, dry: bool) -> None:
    """Refuse what is wrong before anything is written or paid for."""
    if settings.source is None:
        raise UsageError(
            f"Collection {name!r} has no source. Name a file or folder, or declare it in graphrag.toml."
        )
    if not settings.source.exists():
        raise UsageError(f"The source {settings.source} does not exist.")
    Prompts(settings.prompts)
    if settings.overrides:
        read_overrides(settings.overrides)
    if settings.max_cost is not None:
        Prices(settings).require_all()
    for model, embeddings in ((settings.model, False), (settings.embedding_model, True)):
        if model and not dry:
            endpoint_for(settings, embeddings)


def _counter(settings: Settings, recorded: str | None) -> tuple[TokenCounter, list[str]]:
    """A collection keeps its first paid run's counter, or its chunks would shift and be paid for again."""
    if not settings.model:
        return TokenCounter(), []
    if chosen := recorded if settings.token_counter == "auto" else settings.token_counter:
        return TokenCounter(chosen), []
    counter = counter_for(settings.model)
    warning = (
        "tiktoken's vocabulary could not be loaded, so this collection counts tokens by a cautious estimate. "
        "For exact counts, set TIKTOKEN_CACHE_DIR before a collection's first run."
    )
    return counter, [warning] if counter.name == ESTIMATE else []
