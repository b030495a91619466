"""The code location in this process, used as the UI and the daemon use it."""

from datetime import UTC, datetime
from functools import cached_property

import dagster as dg
from dagster._core.instance.ref import InstanceRef

from graphrag_assets.assets.names import JOB
from jobs.definitions import defs
from tests.assets.declaring import Declared


class Location(Declared):
    instance: dg.DagsterInstance
    """In memory, which is quicker for runs."""

    @cached_property
    def on_disk(self):
        """Schedules and other processes need an instance that they can open again."""
        return dg.DagsterInstance.from_config(str(self.home))

    def materialize(self, *assets, config=None, collection="mill", tags=None):
        """As the UI does: these assets, or else all."""
        self.instance.add_dynamic_partitions("collection", [collection])
        return defs.resolve_job_def(JOB).execute_in_process(
            config,
            instance=self.instance,
            partition_key=collection,
            asset_selection=[dg.AssetKey(name) for name in assets] or None,
            tags=tags,
            raise_on_error=False,
        )

    def reexecute(self, run_id, from_failure=True):
        """As the UI's button does, with the run's tags."""
        options = dg.ReexecutionOptions(run_id)
        if from_failure:
            options = dg.ReexecutionOptions.from_failure(run_id, self.instance)
        tags = self.instance.get_run_by_id(run_id).tags
        return dg.execute_job(
            dg.reconstructable(reindex), self.instance, tags=tags, reexecution_options=options
        )

    def history(self):
        """Every event of every run, as Dagster stores it."""
        runs = self.instance.get_runs()
        return "".join(
            dg.serialize_value(event) for run in runs for event in self.instance.all_logs(run.run_id)
        )

    def sense(self, sensor, cursor=None):
        with dg.build_sensor_context(
            self.instance,
            # Without one, Dagster would not look up the partitions of a tick's runs.
            instance_ref=InstanceRef.from_dir(str(self.home)),
            cursor=cursor,
            definitions=defs,
            resources={"store": self.store},
        ) as context:
            return defs.resolve_sensor_def(sensor).evaluate_tick(context)

    def scheduled(self):
        with dg.build_schedule_context(
            self.on_disk,
            scheduled_execution_time=datetime(2030, 1, 1, 3, tzinfo=UTC),
            resources={"store": self.store},
            repository_def=defs.get_repository_def(),
        ) as context:
            return defs.resolve_schedule_def("scheduled_reindex").evaluate_tick(context).run_requests


def reindex():
    return defs.resolve_job_def(JOB)


def metadata_of(result, asset):
    [materialization] = result.asset_materializations_for_node(asset)
    return materialization.metadata


def rows_of(table, *columns):
    return [tuple(record.data[column] for column in columns) for record in table.records]


def failure_of(result):
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data
