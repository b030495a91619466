"""When the embedded Ray starts, what it runs, and what happens if it does not start."""

import subprocess
import sys

import pytest

from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.indexing.startup import open_build
from tests.indexing.small_shards import small_shards
from tests.project import MODEL_FLAGS
from tests.stories import villages

# It prints a task's result, and any of Ray's agents that run.
ONE_TASK = """
import psutil
from graphrag_assets.cluster.connection import Cluster

embedded = Cluster()
embedded.start().result()
import ray
print(ray.get(ray.remote(lambda: 10 + 1).remote()))
print(*(child.name() for child in psutil.Process().children(recursive=True) if "Agent" in child.name()))
embedded.close()
"""


@pytest.fixture
def overloaded(monkeypatch):
    """Ray's start fails, and any two shards would repay it."""

    def embedded_ray(options):
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr("graphrag_assets.cluster.connection.embedded_ray", embedded_ray)
    monkeypatch.setattr("graphrag_assets.indexing.scheduler._WORTH_STARTING", -1)


def test_a_run_goes_on_in_the_driver_if_ray_does_not_start(project, server, overloaded):
    done = project.write(villages(4)).cli("index", project.source, *MODEL_FLAGS, "--json")
    assert done.returncode == 0 and done.json["documents"]["added"] == 4 and done.json["rows"]["entities"]
    [warning] = [warning for warning in done.json["warnings"] if "Ray did not start" in warning]
    assert "went on in its own process" in warning


@small_shards()
def test_an_update_turns_to_ray_only_once_its_shards_prove_slow(project, server, overloaded, monkeypatch):
    def tries_ray(trial, century):
        monkeypatch.setattr("graphrag_assets.indexing.scheduler._TRIAL", trial)
        project.write({name: text.replace("In 18", f"In {century}") for name, text in files.items()})
        with open_build(project.store, "default", {}) as build:
            build.materialize_all(STAGES[name] for name in ("documents", "text_units", "mentions"))
        return any("Ray did not start" in warning for warning in build.warnings)

    files = villages(40)
    project.write(files).ask_model()
    # A first build of so much text would be worth it. So is waiting for slow replies.
    monkeypatch.setattr("graphrag_assets.indexing.scheduler._WORTH_STARTING", 0.1)
    server.latency = 0.2
    assert not tries_ray(trial=600, century=17)
    assert tries_ray(trial=0, century=16)


def test_a_run_that_asked_for_workers_fails_if_ray_does_not_start(project, server, overloaded):
    done = project.write(villages(4)).cli("index", project.source, *MODEL_FLAGS, "--set", "workers=2")
    assert done.returncode == 1 and "Ray did not start" in done.stderr


def test_tasks_run_without_rays_agents_even_inside_a_ray_job(monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", '{"runtime_env": {"env_vars": {"TEAM": "sea"}}}')
    done = subprocess.run([sys.executable, "-c", ONE_TASK], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["11"], done.stderr
