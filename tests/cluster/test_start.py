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
# It prints the error, and any of Ray's processes that are left.
RAYLET_DIES = """
from graphrag_assets.cluster import connection
connection.os.environ.update(connection._QUIET | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"})
import psutil
from ray._private import services

def start_raylet(*arguments, start=services.start_raylet, **options):
    raylet = start(*arguments, **options)
    raylet.process.kill()
    return raylet

services.start_raylet = start_raylet
embedded = connection.Cluster()
print(embedded.start().exception())
print(*(child.name() for child in psutil.Process().children() if child.name() in ("gcs_server", "raylet")))
embedded.close()
"""


@pytest.fixture
def overloaded(monkeypatch):
    """Ray's start fails as it does when its raylet dies, and any two shards would repay it."""

    def embedded_ray(options):
        raise ChildProcessError("its raylet ended while starting. The machine may be overloaded.")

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


def test_a_node_that_dies_while_starting_is_named_and_leaves_no_process():
    done = subprocess.run([sys.executable, "-c", RAYLET_DIES], capture_output=True, text=True, timeout=120)
    told = "Ray did not start: its raylet ended while starting. The machine may be overloaded."
    assert done.stdout.strip() == told, done.stderr
