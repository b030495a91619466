"""What starts a reindex: a source that has changed and then stayed still, or the clock."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

import dagster as dg
from pydantic import BaseModel, TypeAdapter

from graphrag_assets.assets.automation.runs import SOURCE_TAG, outcome, register, request_run
from graphrag_assets.assets.messages import in_run_config_terms
from graphrag_assets.assets.names import JOB, Names
from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.indexing.batches.journal import Journal
from graphrag_assets.indexing.startup import settings_of
from graphrag_assets.ingest.listing import graph_files, list_files
from graphrag_assets.settings import Settings, declared_collections
from graphrag_assets.store.store import Store
from graphrag_assets.tables import content_id


class Sighting(BaseModel):
    """A source as it was last seen. The sensor's cursor holds one for each collection."""

    fingerprint: str
    since: float
    requested: str | None = None
    """The fingerprint of the last run. A failed run is not repeated, as each try would get a fresh budget."""


_CURSOR = TypeAdapter(dict[str, Sighting])


def _settle_seconds() -> int:
    given = os.environ.get("GRAPHRAG_SETTLE_SECONDS") or "60"
    if not given.isdecimal():
        raise UsageError(f"GRAPHRAG_SETTLE_SECONDS is {given!r}. Give a whole number of seconds.")
    return int(given)


def source_sensor(names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("source_changed"),
        description="Reindexes a declared collection, under its budget, once its files change and settle.",
        job_name=names.of(JOB),
        minimum_interval_seconds=max(1, min(30, _settle_seconds())),
        required_resource_keys={names.of("store")},
        default_status=dg.DefaultSensorStatus.STOPPED,
    )
    def source_changed(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        store: Store = getattr(context.resources, names.of("store"))
        sightings = _CURSOR.validate_json(context.cursor or "{}")
        declared, requests, notes = list(declared_collections()), [], []
        register(context.instance, declared, context.log)
        for name in declared:
            try:
                settings = settings_of(name, store)
                fingerprint = _fingerprint(settings, store)
                batch_build = Journal(store.collection(name)).build
            except GraphRAGError as error:
                context.log.error(note := f"{name}: {in_run_config_terms(str(error), names.of)}")
                notes.append(note)
                continue
            now = time.time()
            seen = sightings.setdefault(name, Sighting(fingerprint=fingerprint, since=now))
            if seen.fingerprint != fingerprint:
                seen.fingerprint, seen.since = fingerprint, now
            if seen.requested == fingerprint:
                notes.append(f"{name}: {outcome(name, fingerprint, context.instance, store, names)}")
            elif now - seen.since <= _settle_seconds():
                notes.append(f"{name}: changed, and settling.")
            elif store.collection(name).is_being_written():
                notes.append(f"{name}: changed, and waiting for a run to end.")
            elif batch_build and batch_build.waves:
                # A run would only carry that build on, with the documents that it began with.
                notes.append(f"{name}: changed, and waiting for a batch build to end.")
            else:
                seen.requested = fingerprint
                key = f"{fingerprint}:{seen.since}"
                requests.append(request_run(name, settings, key, context.log, {SOURCE_TAG: fingerprint}))
        return dg.SensorResult(
            run_requests=requests,
            skip_reason=None if requests else " | ".join(notes) or "graphrag.toml declares no collection.",
            cursor=_CURSOR.dump_json(
                {name: sightings[name] for name in declared if name in sightings}
            ).decode(),
        )

    return source_changed


def _fingerprint(settings: Settings, store: Store) -> str:
    listing = list_files(settings, store.root)
    files = [(file.path, file.size, file.mtime_ns) for file in listing.files]
    for file in graph_files(settings.graph) if settings.graph else ():
        with suppress(OSError):  # It is being replaced, so the next look differs from this one.
            status = file.stat()
            files.append((str(file), status.st_size, status.st_mtime_ns))
    return content_id(str(settings.source), files, [problem.path for problem in listing.problems])


def reindex_schedule(names: Names) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=names.of("scheduled_reindex"),
        description="Reindexes each collection of graphrag.toml, under its budget. No change, no model call.",
        job_name=names.of(JOB),
        cron_schedule=os.environ.get("GRAPHRAG_CRON") or "0 3 * * *",
        execution_timezone="UTC",
        required_resource_keys={names.of("store")},
        default_status=dg.DefaultScheduleStatus.STOPPED,
    )
    def scheduled_reindex(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        store: Store = getattr(context.resources, names.of("store"))
        declared = list(declared_collections())
        register(context.instance, declared, context.log)
        for name in declared:
            try:
                if store.collection(name).is_being_written():
                    context.log.info(f"{name!r} is skipped: a run is writing it.")
                else:
                    when = context.scheduled_execution_time.isoformat()
                    yield request_run(name, settings_of(name, store), when, context.log)
            except GraphRAGError as error:
                context.log.error(f"{name!r} is skipped: {in_run_config_terms(str(error), names.of)}")

    return scheduled_reindex
