"""Real runs, through Ray, that are killed or interrupted."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter

import psutil
import pytest

from graphrag_assets.indexing.scheduler import run_interruptibly
from graphrag_assets.indexing.stage import STAGES
from tests.fake_openai import StandIn
from tests.project import COMMAND, MODEL_FLAGS, ROOT, WHOLE_INDEX, Project
from tests.stories import MILL, villages

IN_FLIGHT = 3
# Forks, so that each killed run costs no imports. It dies as it records a result that none has died at.
KILLER = """
import os, signal, sys
from pathlib import Path
from graphrag_assets.indexing import pipeline
from tests.project import Project
import openai

for passed in sys.stdin:
    if not (child := os.fork()):
        def die_at(event, arguments):
            name = event == "os.rename" and Path(arguments[1]).name.removesuffix(".json")
            if name in sys.argv[2:] and name not in passed.split():
                print(name, end=" ", flush=True)
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(die_at)
        Project(Path(sys.argv[1])).ask_model()
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture(scope="module")
def twin(tmp_path_factory, clean_environment):
    """A copy of a project just before an update, and what the update gives when nothing goes wrong."""
    project = Project(tmp_path_factory.mktemp("twin") / "updated")
    with StandIn().running() as stand_in, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", stand_in.url)
        project.write(MILL).ask_model(claims=True)
        project.write(villages(12, sentences=30))
        before = shutil.copytree(project.folder, project.folder.with_name("before"), symlinks=True)
        stand_in.calls.clear()
        project.ask_model()
        return before, (project.graph(WHOLE_INDEX), len(stand_in.jobs))


@pytest.fixture
def undisturbed(twin, project, server, monkeypatch):
    """The tables and the number of calls of that update. `project` is left just before it."""
    before, outcome = twin
    shutil.copytree(before, project.folder, symlinks=True, dirs_exist_ok=True)
    project.store.refresh_catalog()
    monkeypatch.setenv("GRAPHRAG_BASE_URL", server.url)
    return outcome


def test_a_run_killed_in_each_stage_in_turn_ends_as_an_undisturbed_one(project, server, undisturbed):
    before = project.graph(WHOLE_INDEX)
    targets, passed = [*STAGES, "graphrag-store"], []
    command = [sys.executable, "-c", KILLER, project.folder, *targets]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT
    ) as killer:
        while set(passed) != set(targets):
            print(*passed, file=killer.stdin, flush=True)
            *died_at, code = killer.stdout.readline().split()
            assert int(code) == -signal.SIGKILL, f"never reached: {set(targets) - set(passed)}"
            passed += died_at
            assert project.graph(WHOLE_INDEX) == before
    project.ask_model()
    assert (project.graph(WHOLE_INDEX), len(server.jobs)) == undisturbed


@pytest.mark.parametrize(
    ("task", "blow"), [("extract", signal.SIGKILL), ("report", signal.SIGINT), ("extract", signal.SIGTERM)]
)
def test_a_run_stopped_amid_its_calls_leaves_no_ray_and_repays_only_those_in_flight(
    project, server, undisturbed, task, blow
):
    before, reached = project.graph(WHOLE_INDEX), threading.Event()

    def slow_down(call):
        if len(server.asked(task)) >= 6:
            server.latency = 1
            reached.set()

    server.intercept = slow_down
    arguments = project.arguments(
        ["index", project.source, *MODEL_FLAGS, "--set", "workers=2", "--concurrency", IN_FLIGHT]
    )
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as run:
        try:
            assert reached.wait(240)
            family = psutil.Process(run.pid).children(recursive=True)
            assert any(process.name() == "raylet" for process in family)
        finally:
            os.kill(run.pid, blow)
        try:
            said = run.communicate(timeout=120)[1]
        finally:
            run.kill()
    assert run.returncode == (-blow if blow == signal.SIGKILL else 130)
    assert "Traceback" not in said and "PC: @" not in said
    assert blow == signal.SIGKILL or "replies are kept" in said
    _, alive = psutil.wait_procs(family, timeout=20)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert project.graph(WHOLE_INDEX) == before

    server.intercept, server.latency = lambda call: None, 0
    project.ask_model()
    assert project.graph(WHOLE_INDEX) == undisturbed[0]
    assert sum(count - 1 for count in Counter(call.prompt for call in server.jobs).values()) <= IN_FLIGHT


def test_an_interrupt_that_lands_in_a_background_task_still_ends_the_run():
    class Interrupted(BaseException):
        """As Dagster raises."""

    def interrupt(*_):
        raise Interrupted

    async def background():
        signal.raise_signal(signal.SIGINT)

    async def work():
        await asyncio.gather(background(), asyncio.sleep(5), return_exceptions=True)

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        with asyncio.Runner() as runner, pytest.raises(Interrupted):
            run_interruptibly(runner.get_loop(), work())
        assert signal.getsignal(signal.SIGINT) is interrupt
    finally:
        signal.signal(signal.SIGINT, before)
