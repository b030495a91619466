import dagster as dg
import pytest

from tests.deployment.location import Location
from tests.project import MODEL
from tests.stories import MILL


@pytest.fixture
def site(tmp_path, monkeypatch):
    location = Location(tmp_path).declare(mill=MODEL).fill("mill", MILL)
    for name, value in location.variables.items():
        monkeypatch.setenv(name, value)
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as location.instance:
        yield location


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 0.0

        def time(self):
            return self.now

    monkeypatch.setattr("graphrag_assets.assets.automation.watching.time", made := Clock())
    monkeypatch.setattr("graphrag_assets.assets.automation.monitoring.time", made)
    return made
