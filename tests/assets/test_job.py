"""How the job ends when a step fails outside the build's own code."""

import dagster as dg
import pytest

from graphrag_assets import GraphRAGError
from graphrag_assets.assets import job
from graphrag_assets.assets.names import COLLECTIONS, JOB


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (OSError("Interrupted system call"), GraphRAGError),
        (dg.DagsterExecutionInterruptedError(), KeyboardInterrupt),
    ],
)
def test_an_interrupt_is_known_by_its_type_and_not_by_its_words(project, monkeypatch, error, raised):
    @dg.asset(partitions_def=COLLECTIONS)
    def failing():
        raise error

    definitions = dg.Definitions([failing], jobs=[dg.define_asset_job(JOB)])
    monkeypatch.setattr(job, "asset_definitions", lambda *_, **__: definitions)
    with pytest.raises(BaseException) as ended:
        project.index()
    assert ended.type is raised
