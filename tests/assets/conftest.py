import dagster as dg
import pytest

from tests.assets.location import Location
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

    monkeypatch.setattr("graphrag_assets.assets.automation.triggers.time", made := Clock())
    monkeypatch.setattr("graphrag_assets.assets.automation.runs.time", made)
    monkeypatch.setattr("graphrag_assets.assets.automation.batches.time", made)
    return made


@pytest.fixture
def gate(site):
    """Settings under which a run is held back for as long as `wanted.txt` is no document."""
    questions = site.folder / "questions.jsonl"
    questions.write_text('{"question": "Who rowed the ferry?", "gold_ids": ["wanted.txt"]}')
    return {"evaluation_questions": str(questions), "evaluation_thresholds": "recall=1"}
