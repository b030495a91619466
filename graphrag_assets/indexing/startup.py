"""Opening a run: its settings are checked, its collection is locked, and an older store is migrated."""

import sqlite3
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.cluster.connection import Cluster
from graphrag_assets.embeddings.local import load_embedder, named_embedder
from graphrag_assets.errors import GraphRAGError, UsageError, fix
from graphrag_assets.graph.extraction.name_extractor import check_extractor
from graphrag_assets.graph.resolution.overrides import read_overrides
from graphrag_assets.indexing.batches.journal import Journal
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.migration import has_unfinished_build, migrate, migrated
from graphrag_assets.indexing.settings_record import RecordWriter, budget_warnings
from graphrag_assets.ingest.decoding import check_encoding
from graphrag_assets.ingest.listing import graph_files, list_files
from graphrag_assets.llm.budget import Prices
from graphrag_assets.llm.openai.endpoint import EndpointMoved, endpoint_for
from graphrag_assets.llm.task import Prompts
from graphrag_assets.nlp.tokens import ESTIMATE, TokenCounter, counter_for
from graphrag_assets.settings import DEFAULT, GIVEN, Record, Settings, resolve_settings
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.settings_record import allow_rebuild, has_paid, read_record, repair_state
from graphrag_assets.store.store import Store

_PLAIN_TEXT, _LARGE_SOURCE = (".txt", ".md", ".jsonl", ".csv"), 3 * 2**20
_GRAPH_MODELS = ("extraction_model", "resolution_model", "summary_model", "report_model")


@contextmanager
def disk_errors(store: Store) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.DatabaseError, pl.exceptions.ComputeError) as error:
        if isinstance(error, pl.exceptions.ComputeError) and "os error" not in str(error):
            raise
        raise GraphRAGError(
            f"The store at {store.location} cannot be read or written: {error}. "
            "The published index is as it was."
        ) from None


@contextmanager
def open_build(
    store: Store,
    name: str,
    given: Mapping[str, Any],
    run_id: str | None = None,
    dry: bool = False,
) -> Iterator[Build]:
    """The one factory behind the command line and the Dagster resource. A dry build writes nothing."""
    collection = store.collection(name)

    repairs = allow_rebuild(store, name, given)
    settings = settings_of(name, store, given)
    # Before any advice to move, which a pending batch would refuse.
    for batch in () if dry else Journal(collection).out:
        batch.require_endpoint()
    _check(settings, name, dry)
    with ExitStack() as stack, disk_errors(store):
        # Before anything is written, so that the earlier release can still open the store.
        if not settings.refresh and has_unfinished_build(store, collection):
            if not dry:
                raise UsageError(_unfinished(store, name))
            repairs.append(_unfinished(store, name))
        if not dry:
            store.create()
            stack.enter_context(collection.writing())
            repairs += repair_state(store, name)
            migrate(store, collection)
            store.refresh_catalog()
        # Again, now that no other run can publish.
        record = read_record(store, name)
        settings = _resolved(collection, given, record)
        cluster = stack.enter_context(closing(Cluster(settings.ray_address)))
        if is_large := not dry and _is_large_first_build(settings, store, collection):
            # So early that it starts on another core while this process gets ready.
            cluster.start()
        counter, warnings = _counter(settings, collection.recall("counter"))
        if dry:
            collection.parts = collection.parts.with_scratch(
                Path(stack.enter_context(tempfile.TemporaryDirectory()))
            )
        if previous := store.published(name):
            previous = migrated(replace(previous, parts=collection.parts))
        cache = collection.open_cache(read_only=dry)
        run_id, record_writer = run_id or str(uuid.uuid4()), RecordWriter(collection, record)
        build = Build(
            store, collection, previous, settings, record_writer, counter, cache, cluster, run_id, dry
        )
        stack.callback(build.scheduler.close)
        stack.callback(build.batches.close)
        build.warnings += repairs + warnings + budget_warnings(settings, record)
        if not settings.model and (idle := [name for name in given if name in _GRAPH_MODELS]):
            build.warnings.append(
                f"{idle[0]} " + fix("has no effect without {model}, so this is the local method.")
            )
        if settings.fields and not settings.model_for("fields"):
            build.warnings.append(
                "The fields are left out, since there is no model. "
                + fix("Pass {fields_model} to fill them.")
            )
        if given.get("fields_model") and not settings.fields:
            build.warnings.append("fields_model has no effect, since no fields are declared.")
        if settings.model and "name_extractor" in given and settings.name_extractor:
            build.warnings.append("name_extractor has no effect with a model, which finds the names itself.")
        if given.get("batch") and settings.batch and not settings.batched_models:
            build.warnings.append(
                fix("{batch=True} has no effect here: no call of this build goes to a model.")
            )
        if not dry:
            stack.callback(_tidy, build)
        if is_large:
            build.scheduler.expect_much_work()
        yield build


def _unfinished(store: Store, name: str) -> str:
    message = (
        f"An earlier release left a build of {name!r} unfinished. The prompts have changed since, so its "
        "replies and batches would be paid for again. Finish it with that release, and then upgrade. "
    ) + fix("Or pass {refresh=True} to pay for the whole collection with this one.")
    if name in store.histories():
        message += " To pay again for that build alone, first give it up with `prune --unfinished`."
    return message


def settings_of(name: str, store: Store, given: Mapping[str, Any] | None = None) -> Settings:
    """Those that a run would have."""
    return _resolved(store.collection(name), given or {}, read_record(store, name))


def _resolved(collection: Collection, given: Mapping[str, Any], record: Record) -> Settings:
    if record.value("allow_removals") and not Journal(collection).build:
        # The batch build has failed, so its next run may come much later and meet other removals.
        record = record.without({"allow_removals"})
    settings = resolve_settings(collection.name, given, record)
    has_lost_its_model = record.value("model") and settings.origin_of("model") == DEFAULT
    if has_lost_its_model and has_paid(collection):
        raise UsageError(
            f"Collection {collection.name!r} was built with model = {record.value('model')!r}, and that "
            f"line is gone from {record.settings['model'].file}. "
            + fix("Put it back, or to replace the model's graph with the local method's, pass {model=}.")
        )
    _refuse_widening(settings, record)
    with suppress(UsageError):
        # Azure has no batches for embeddings.
        if settings.batch and settings.embedding_model and endpoint_for(settings, embeddings=True).is_azure:
            return settings.model_copy(update={"batch_embeddings": False})
    return settings


def _refuse_widening(settings: Settings, before: Record) -> None:
    """The file wins over what a collection remembers, but must not bring back what a flag left out."""
    for name in ("exclude", "include"):
        then, now = before.settings.get(name), settings.record.settings.get(name)
        if not (then and now and then.value and then.origin in ("flag", "variable")):
            continue
        old, new = set(then.value), set(getattr(settings, name))
        is_wider = not (old <= new if name == "exclude" else new and new <= old)
        if is_wider and now.origin not in ("flag", then.origin):
            raise UsageError(
                f"An earlier run was given {name} = {then.value}, and {settings.origin_of(name)} has "
                f"{sorted(new)}, which could take in more files. "
                + fix(f"Make the two agree, or pass {{{name}}} with the patterns that you want from now on.")
            )


def _is_large_first_build(settings: Settings, store: Store, collection: Collection) -> bool:
    """Whether the run is sure to need Ray."""
    if collection.name in store.histories() or Journal(collection).out:
        return False
    texts = (file for file in list_files(settings, store.root).files if file.path.endswith(_PLAIN_TEXT))
    return sum(file.size for file in texts) > _LARGE_SOURCE


def _tidy(build: Build) -> None:
    # On a full disk this fails too, and the next run does it.
    with suppress(GraphRAGError), disk_errors(build.store):
        if build.usage:
            build.save_usage()
            if not build.has_published:
                build.store.refresh_catalog()


def _check(settings: Settings, name: str, dry: bool) -> None:
    """Refuse what is wrong before anything is written or paid for."""
    if settings.source is None and settings.graph is None:
        raise UsageError(
            f"Collection {name!r} has no source. Name a file or folder, or declare it in graphrag.toml."
        )
    if settings.source and not settings.source.exists():
        raise UsageError(f"The source {settings.source} does not exist.")
    if settings.graph:
        graph_files(settings.graph)
    if settings.encoding:
        check_encoding(settings.encoding)
    Prompts(settings.prompts)
    if embedder := named_embedder(settings):
        load_embedder(embedder)
    if settings.overrides:
        read_overrides(settings.overrides)
    check_extractor(settings)
    # Whoever switches the model off knows that the fields go with it.
    is_switched_off = "model" in settings.record.settings and settings.origin_of("fields") != GIVEN
    if settings.fields and not (settings.model_for("fields") or is_switched_off):
        raise UsageError(
            "Fields need a model. "
            + fix("Pass {fields_model} for them alone, which keeps the graph free. ")
            + fix("Or pass {model}.")
        )
    for model, embeddings in ((settings.main_chat_model, False), (settings.embedding_model, True)):
        try:
            if model:
                endpoint_for(settings, embeddings)
        except UsageError as error:
            # A dry run needs no endpoint, but its prices would be wrong at another.
            if not dry or isinstance(error, EndpointMoved):
                raise
    if settings.max_cost is not None:
        Prices(settings).require_all()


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
