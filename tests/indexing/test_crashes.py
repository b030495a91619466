"""Real runs, through Ray, that are killed or interrupted."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from collections import Counter

import psutil
import pytest

from graphrag_assets.indexing.scheduler import run_interruptibly
from graphrag_assets.indexing.stage import STAGES
from tests.project import COMMAND, MODEL, MODEL_FLAGS, ROOT, WHOLE_INDEX, Project
from tests.stories import MILL, villages

IN_FLIGHT = 3
# Forks, so that each killed run costs no imports. It dies as it records a result that none has died at.
KILLER = f"""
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
        Project(Path(sys.argv[1])).index(claims=True, **{MODEL})
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture
def undisturbed(project, server, tmp_path):
    """What the update gives when nothing goes wrong, and its calls. `project` is left just before it."""
    twin = Project(tmp_path / "twin")
    for each in (twin, project):
        each.write(MILL).ask_model(claims=True)
        each.write(villages(12, sentences=30))
    server.calls.clear()
    twin.ask_model()
    calls, server.calls = len(server.jobs), []
    return twin.graph(WHOLE_INDEX), calls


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
    arguments = project.arguments(["index", *MODEL_FLAGS, "--set", "workers=2", "--concurrency", IN_FLIGHT])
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
