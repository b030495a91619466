"""The resource that the assets use: the open Build of the run's collection."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dagster as dg
import tenacity

from graphrag_assets.assets.reporting import PARTITION_TAG
from graphrag_assets.assets.settings_in_force import settings_in_force
from graphrag_assets.errors import CollectionBusy, GraphRAGError, UsageError
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.opening import open_build
from graphrag_assets.indexing.tally import OnProgress
from graphrag_assets.store.store import Store
from resources.settings import ClusterResource, ModelResource, with_settings_of

STORE_TAG = "graphrag/store"
"""On each run that has started: the store in which it holds or awaits its collection's lock."""
_LOG_SECONDS = 10


class BuildResource(with_settings_of("build")):  # type: ignore[misc]
    """One run on one collection: how its source is read and its graph is built. It holds the lock."""

    store: dg.ResourceDependency[Store]
    model: dg.ResourceDependency[ModelResource]
    cluster: dg.ResourceDependency[ClusterResource]

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Build | GraphRAGError]:
        run, log, instance = context.run, context.log, context.instance
        assert run and log and instance
        with ExitStack() as stack:
            try:
                build = self._open_in_turn(stack, run, log, instance)
            except GraphRAGError as error:
                # The first asset fails with it.
                yield error
                return
            rows = settings_in_force(build.settings)
            lines = [f"  {row['setting']} = {row['value']}, from {row['from']}" for row in rows]
            log.info("\n".join(["Settings in force (all others have their defaults):", *lines]))
            build.progress = _logged(log)
            yield build

    def _open_in_turn(
        self, stack: ExitStack, run: dg.DagsterRun, log: dg.DagsterLogManager, instance: dg.DagsterInstance
    ) -> Build:
        name = run.tags.get(PARTITION_TAG)
        if name is None:
            raise UsageError("A run builds one collection. Choose its partition.")
        instance.add_run_tags(run.run_id, {STORE_TAG: str(self.store.root)})
        own = {setting: value for setting, value in self.given().items() if setting != "model"}
        given = own | self.model.given() | self.cluster.given()

        def say_once(state: tenacity.RetryCallState) -> None:
            if state.attempt_number == 1:
                log.info(f"Waiting for the run that is writing {name!r}.")

        in_turn = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(CollectionBusy),
            wait=tenacity.wait_fixed(1),
            before_sleep=say_once,
        )
        return in_turn(lambda: stack.enter_context(open_build(self.store, name, given, run.run_id)))


def _logged(log: dg.DagsterLogManager) -> OnProgress:
    last = time.monotonic()

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last
        if done and time.monotonic() - last > _LOG_SECONDS:
            last = time.monotonic()
            log.info(f"{stage}: {done:,} of {total:,}")

    return progress
