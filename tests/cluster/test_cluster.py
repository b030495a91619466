"""Runs that join a cluster of several nodes."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
from bisect import bisect_left
from collections import Counter
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import pytest

from graphrag_assets.cluster.connection import Cluster
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.tables import content_id
from tests.cluster.nodes import RayCluster, free_port, wait_until
from tests.project import MODEL, MODEL_FLAGS, ROOT, Project
from tests.stories import MILL, villages

PER_SECOND = 8
SMALL_SHARDS = [sys.executable, "-m", "tests.indexing.small_shards"]
# As another run would, it makes the shared limiter: here on the one node that has a CPU.
LIMITER_ON_WORKER = """
import ray, sys
from graphrag_assets.llm.limiter import Limiter, Limits
ray.init(sys.argv[1], namespace="graphrag-assets")
options = {"name": sys.argv[2], "lifetime": "detached", "num_cpus": 0.1, "max_concurrency": 1000}
limiter = ray.remote(Limiter).options(**options).remote()
ray.get(limiter.acquire.remote([1], Limits()))
"""
# However little work there is.
ALWAYS_SPREAD = """
import graphrag_assets.indexing.scheduler, graphrag_assets.cli
graphrag_assets.indexing.scheduler._WORTH_SENDING = 0
graphrag_assets.cli.main()
"""


@pytest.fixture(scope="module")
def head():
    # Ray's socket paths, which lie beneath this folder, must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        started = RayCluster(Path(folder))
        yield started
        started.stop()


@pytest.fixture
def cluster(head, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", head.variables["RAY_AUTH_TOKEN"])
    return head


def test_losing_the_node_of_a_worker_and_the_limiter_loses_no_work_and_keeps_the_quota(
    cluster, project, server, tmp_path
):
    project.write(villages(40))
    twin = Project(tmp_path / "twin")
    twin.ask_model(source=project.source)
    server.calls.clear()
    port, first = urlsplit(server.url).port, cluster.add_worker()
    cluster.run(LIMITER_ON_WORKER, cluster.address, f"limiter-{content_id(server.url, MODEL['model'])}")
    flags = ["--ray-address", cluster.address, "--requests-per-minute", 60 * PER_SECOND, "--concurrency", 64]
    # All but the first calls hang on until their node is lost, so the last shard is left for one that joins.
    held, is_lost = set(), threading.Event()

    async def hold(call):
        while not is_lost.is_set() and len(server.asked("extract")) > 4:
            held.add(call.prompt)
            await asyncio.sleep(0.05)

    server.intercept = hold
    with subprocess.Popen(
        [*SMALL_SHARDS, *project.arguments(["index", project.source, *MODEL_FLAGS, *flags])], cwd=ROOT
    ) as run:
        try:
            wait_until(lambda: first.calls(port))
            second = cluster.add_worker()
            wait_until(lambda: second.calls(port) and first.calls(port))
            first.kill()
            lost_at = len(server.calls)
            is_lost.set()
            assert run.wait(200) == 0
        finally:
            run.kill()
    assert project.graph() == twin.graph() and len(server.calls) > lost_at + 20
    counts = Counter(call.prompt for call in server.calls)
    assert set() < {prompt for prompt, count in counts.items() if count > 1} <= held
    assert max(counts.values()) == 2
    times = sorted(call.arrived for call in server.calls if call.task != "embed")
    assert max(bisect_left(times, time + 5) - at for at, time in enumerate(times)) <= 5 * PER_SECOND * 1.2


def test_local_extraction_and_embedding_spread_and_give_the_same_index(cluster, project, tmp_path):
    if not any(node.process.is_running() for node in cluster.nodes[1:]):
        cluster.add_worker()
    twin = Project(tmp_path / "twin")
    twin.index(source=project.write(MILL).source, dagster=False)
    cluster.run(
        ALWAYS_SPREAD, *project.arguments(["index", project.source, "--ray-address", cluster.address])
    )
    outputs = project.store.snapshot("default").manifest.outputs
    assert outputs["mentions"].notes["shards_on_ray"] and outputs["embeddings"].notes["shards_on_ray"]
    tables = ("entities", "relationships", "embeddings")
    assert project.graph(tables) == twin.graph(tables)


def test_a_wrong_token_is_named(cluster, project, server, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "another-token")
    done = project.write(MILL).run("index", project.source, *MODEL_FLAGS, "--ray-address", cluster.address)
    assert done.returncode == 1 and "RAY_AUTH_TOKEN" in done.stderr and "Traceback" not in done.stderr


def test_a_node_with_another_release_is_refused(cluster, project, server, tmp_path):
    (other := tmp_path / "graphrag_assets-9.9.dist-info").mkdir()
    (other / "METADATA").write_text("Metadata-Version: 2.1\nName: graphrag-assets\nVersion: 9.9\n")
    cluster.add_worker(PYTHONPATH=str(tmp_path))
    server.latency = 2
    flags = [*MODEL_FLAGS, "--ray-address", cluster.address, "--json"]
    done = project.write(villages(20)).run("index", project.source, *flags)
    assert done.returncode == 1 and "has graphrag-assets 9.9" in json.loads(done.stdout)["error"]


@pytest.mark.parametrize(
    ("address", "code", "words"), [(None, 1, "No Ray cluster"), ("head", 2, "host:port")]
)
def test_a_cluster_that_is_not_there_is_named(project, server, address, code, words):
    address = address or f"127.0.0.1:{free_port()}"
    done = project.write(MILL).cli("index", project.source, *MODEL_FLAGS, "--ray-address", address)
    assert done.returncode == code and words in done.stderr and "Traceback" not in done.stderr


def test_a_machine_that_is_no_node_is_told_to_become_one(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setattr("psutil.process_iter", lambda attributes: [])
    with patch.dict(os.environ), pytest.raises(GraphRAGError, match=f"ray start --address {cluster.address}"):
        Cluster(cluster.address).start()
