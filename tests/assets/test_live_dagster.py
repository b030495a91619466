"""A real webserver and daemon, as `make ui` starts them, driven by `trigger` and the source sensor."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from graphrag_assets.assets.webserver import Webserver
from graphrag_assets.errors import GraphRAGError
from tests.assets.declaring import Declared
from tests.cluster.nodes import free_port
from tests.fake_openai import StandIn
from tests.project import KEY, MODEL, ROOT
from tests.stories import MILL

SETTLE_SECONDS = 3
SENSOR = {
    "repositoryLocationName": "graphrag",
    "repositoryName": "__repository__",
    "sensorName": "source_changed",
}
TICKS = """query($sensor: SensorSelector!) { sensorOrError(sensorSelector: $sensor) {
  ... on Sensor { sensorState { ticks { skipReason runs { status creationTime } } } } } }"""


def eventually(check, seconds=240):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(GraphRAGError):
            if found := check():
                return found
        time.sleep(0.5)
    pytest.fail(f"{check.__name__} did not hold within {seconds} s.")


class Live(Declared):
    def __init__(self, folder, model):
        super().__init__(folder)
        self.model, self.port = model, free_port()
        self.web = Webserver(f"http://127.0.0.1:{self.port}")

    def arguments(self, arguments):
        """No --store: the server's own is used."""
        return list(map(str, arguments))

    def trigger(self, collection, *flags):
        return self.cli("trigger", "--url", self.web.url, "--collection", collection, "--json", *flags)

    def partitions(self):
        nodes = self.web.ask('{ assetNodes(assetKeys: [{path: ["documents"]}]) { partitionKeys } }')
        return [key for node in nodes["assetNodes"] for key in node["partitionKeys"]]

    def ticks(self):
        return self.web.ask(TICKS, sensor=SENSOR)["sensorOrError"]["sensorState"]["ticks"]


@pytest.fixture(scope="module")
def live(tmp_path_factory, clean_environment):
    with StandIn().running() as model:
        site = Live(tmp_path_factory.mktemp("live"), model)
        site.declare(paid=MODEL, capped=MODEL, gappy=MODEL, lost={})
        site.fill("paid", MILL).fill("capped", MILL).fill("gappy", MILL | {"broken.json": '{"text": "cut'})
        variables = site.variables | {
            "DAGSTER_HOME": str(site.home),
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": KEY,
            "GRAPHRAG_SETTLE_SECONDS": str(SETTLE_SECONDS),
        }
        command = ["dagster", "dev", "--workspace", str(ROOT / "workspace.yaml"), "--port", str(site.port)]
        with (site.folder / "dagster.log").open("wb") as log:
            process = psutil.Popen(
                [sys.executable, "-m", *command],
                env=os.environ | variables,
                cwd=site.folder,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

        def collections_are_listed():
            assert process.poll() is None, (site.folder / "dagster.log").read_text()
            return site.partitions()

        try:
            eventually(collections_are_listed)
            yield site
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            process.wait()


def test_trigger_builds_a_collection_and_gives_what_the_model_served(live):
    live.model.stats.clear()
    done = live.trigger("paid", "--set", "temperature=none")
    assert done.returncode == 0, done.stderr
    result = done.json
    assert result["published"] and result["snapshot"] == live.store.snapshot("paid").id
    assert result["documents"] == {"added": 3, "changed": 0, "removed": 0, "unchanged": 0}
    assert result["failures"] == 0 and result["usage"]["calls"] > 3
    for count in ("calls", "prompt_tokens", "completion_tokens"):
        assert result["usage"][count] == sum(stats[count] for stats in live.model.stats.values())
    assert "text_units: 3 rows" in done.stderr and result["url"] in done.stderr
    assert all(KEY in call.headers["Authorization"] for call in live.model.calls)
    assert live.dagster_files_with(result["snapshot"]) and not live.dagster_files_with(KEY)


def test_trigger_exits_with_2_for_settings_that_the_server_refuses(live):
    done = live.trigger("lost")
    assert done.returncode == done.json["exit_code"] == 2
    assert done.json["error"] == f"The source {live.source / 'lost'} does not exist."


@pytest.mark.parametrize(
    ("collection", "flags", "cause"),
    [
        ("pade", [], "it has: capped, gappy, lost, paid"),
        ("paid", ["--set", "chunksize=9"], "Unknown setting 'chunksize'"),
        ("paid", ["--max-tokens", "-1"], "max_tokens"),
    ],
)
def test_trigger_exits_with_2_before_any_run_for_wrong_usage(live, collection, flags, cause):
    done = live.trigger(collection, *flags)
    assert done.returncode == 2 and cause in done.json["error"] and "run_id" not in done.json


def test_trigger_exits_with_3_when_a_document_was_left_out(live):
    done = live.trigger("gappy")
    assert (done.returncode, done.json["failures"], done.json["published"]) == (3, 1, True)
    assert live.column("SELECT item FROM failures WHERE collection = 'gappy'") == ["broken.json"]


def test_trigger_exits_with_4_at_the_budget_and_publishes_nothing(live):
    calls = len(live.model.calls)
    done = live.trigger("capped", "--max-tokens", 10)
    assert done.returncode == 4, done.stderr
    assert done.json["usage"]["calls"] == 0 and len(live.model.calls) == calls
    assert live.store.published("capped") is None


def test_trigger_exits_with_6_when_the_evaluation_holds_the_index_back(live):
    (questions := live.folder / "questions.jsonl").write_text(
        '{"question": "Who?", "gold_ids": ["lost.txt"]}'
    )
    flags = "--set", f"evaluation_questions={questions}", "--set", "evaluation_thresholds=recall=1"
    done = live.trigger("paid", *flags)
    assert done.returncode == 6 and "recall is 0.0%" in done.json["error"]


def test_trigger_cancels_a_run_that_outlasts_its_timeout(live):
    done = live.trigger("capped", "--timeout", 0)
    assert done.returncode == 1 and "(--timeout): the run was cancelled" in done.json["error"]
    assert live.web.poll(done.json["run_id"], None)[0] == "CANCELED"
    assert live.store.published("capped") is None


def test_the_sensor_starts_one_run_once_a_source_has_stopped_changing(live):
    live.fill("watched", MILL).declare(watched=MODEL)
    live.web.ask(
        "mutation($sensor: SensorSelector!) { startSensor(sensorSelector: $sensor) { __typename } }",
        sensor=SENSOR,
    )

    def two_ticks_saw_changes():
        live.fill("watched", {"draft.txt": f"Tessa Marlow was writing at {time.time()}."})
        return sum("settling" in (tick["skipReason"] or "") for tick in live.ticks()) >= 2

    def runs():
        return [run for tick in live.ticks() for run in tick["runs"]]

    def run_has_ended():
        return [run for run in runs() if run["status"] in ("SUCCESS", "FAILURE")]

    def source_is_left_alone():
        return any("unchanged" in (tick["skipReason"] or "") for tick in live.ticks())

    eventually(two_ticks_saw_changes)
    last_change = time.time()
    live.fill("watched", {"draft.txt": "Tessa Marlow has finished."})
    eventually(run_has_ended)
    eventually(source_is_left_alone)
    [run] = runs()
    assert run["status"] == "SUCCESS" and run["creationTime"] > last_change + SETTLE_SECONDS
    assert live.column("SELECT text FROM documents WHERE id = 'draft.txt'") == ["Tessa Marlow has finished."]


def test_trigger_names_a_server_that_does_not_answer(project):
    url = f"http://127.0.0.1:{free_port()}"
    done = project.cli("trigger", "--url", url.replace("//", "//ann:hunter2@"), "--json")
    assert done.returncode == 1 and f"No Dagster answers at {url}" in done.json["error"]
    assert "hunter2" not in done.stdout + done.stderr


def test_trigger_says_when_the_address_is_not_dagsters(project, server):
    done = project.cli("trigger", "--url", server.url)
    assert done.returncode == 1 and "not as Dagster does" in done.stderr
    assert project.cli("trigger", "--url", "localhost:3000").returncode == 2
