"""Build on a Ray cluster whose nodes share no network namespace and no folder, and lose one in mid-run.

Needs root, iproute2 and `minio`: `python -m benchmarks.lost_node`. The store is a bucket, and the model
is the stand-in. All of it runs in namespaces of its own, with no route out.
"""

import asyncio
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from aiohttp import web

from graphrag_assets.store.store import Store
from tests.cluster.nodes import wait_until
from tests.fake_openai import StandIn
from tests.project import MODEL_FLAGS, ROOT, Project
from tests.store.s3.servers import BUCKET, KEY_ID, SECRET, minio
from tests.stories import villages

SERVICES, HEAD = "10.77.0.1", "10.77.0.2:6379"
DOCUMENTS = villages(30)
CALLS_BEFORE_LOSS = 4
# Small shards, so that a small corpus keeps every worker busy.
INDEX = (
    "import graphrag_assets.ingest.documents as d, graphrag_assets.cli as c; d.MOST_BYTES = 3000; c.main()"
)
RAY = "from ray.scripts.scripts import main; main()"
OWN_FOLDERS = 'mount --bind "$0" /tmp && mount -t tmpfs none /dev/shm && cd /tmp && exec "$@"'
TABLES = ("text_units", "entities", "relationships", "communities", "community_reports", "embeddings")


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


class Host:
    """Its /tmp is its home, holds its own copy of the package, and hides the other hosts' folders."""

    def __init__(self, number, folder, token):
        self.name, self.address = f"node{number}", f"10.77.0.{number}"
        self.folder, self.log = folder / self.name, folder / f"{self.name}.log"
        shutil.copytree(ROOT / "graphrag_assets", self.folder / "graphrag_assets")
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": "/tmp",
            "PYTHONPATH": "/tmp",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": token,
            "RAY_worker_register_timeout_seconds": "300",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
        }
        ip(f"netns add {self.name}")
        ip(f"link add {self.name} type veth peer name eth0 netns {self.name}")
        ip(f"link set {self.name} master lan up")
        ip(f"-n {self.name} address add {self.address}/24 dev eth0")
        ip(f"-n {self.name} link set eth0 up")
        ip(f"-n {self.name} link set lo up")

    def python(self, *arguments, variables=None, **options):
        command = ["ip", "netns", "exec", self.name, "sh", "-c", OWN_FOLDERS, self.folder, sys.executable]
        return psutil.Popen([*command, "-c", *arguments], env=self.variables | (variables or {}), **options)

    def start_ray(self, *arguments):
        """On a busy machine, Ray can give up on its own agents. Then it is started again."""
        common = ["--block", "--object-store-memory=100000000", f"--node-ip-address={self.address}"]
        for _ in range(4):
            with self.log.open("wb") as log:
                ray = self.python(RAY, "start", *common, *arguments, stdout=log, stderr=log)
            while ray.poll() is None:
                if "Ray runtime started" in self.log.read_text():
                    print(f"Started {self.address}.", flush=True)
                    return
                time.sleep(0.2)
            self._kill_all()
        raise SystemExit(self.log.read_text())

    def lose(self):
        """The cable goes first, so that no peer is told of the end."""
        ip(f"link set {self.name} down")
        self._kill_all()

    def _kill_all(self):
        for pid in subprocess.check_output(["ip", "netns", "pids", self.name]).split():
            with suppress(psutil.Error):
                psutil.Process(int(pid)).kill()


def serve_model(model, callers):
    @web.middleware
    async def count(request, handler):
        callers[request.remote] += 1
        return await handler(request)

    app, loop = model.app(), asyncio.new_event_loop()
    app.middlewares.append(count)
    loop.run_until_complete((runner := web.AppRunner(app)).setup())
    loop.run_until_complete(web.TCPSite(runner, SERVICES, 8000).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()


def run(folder, stack):
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    for command in ("link set lo up", "link add lan type bridge", f"address add {SERVICES}/24 dev lan"):
        ip(command)
    ip("link set lan up")
    serve_model(model := StandIn(latency=0.5), callers := Counter())
    variables = {
        "AWS_ENDPOINT_URL": f"http://{SERVICES}:{stack.enter_context(minio(folder / 'minio', SERVICES))}",
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "OPENAI_BASE_URL": f"http://{SERVICES}:8000/v1",
        "OPENAI_API_KEY": "stand-in",
        "GRAPHRAG_TOKEN_COUNTER": "estimate",
    }
    token = secrets.token_hex(16)
    head, *workers = hosts = [Host(number, folder, token) for number in (2, 3, 4)]
    for host in hosts:
        stack.callback(host.lose)
    head.start_ray("--head", "--port=6379", "--num-cpus=0", "--include-dashboard=false")
    for worker in workers:
        worker.start_ray(f"--address={HEAD}", "--num-cpus=1")
    Project(head.folder).write(DOCUMENTS)

    def index(prefix, *more):
        arguments = ["index", "documents", "--store", f"s3://{BUCKET}/{prefix}", *MODEL_FLAGS, "--json"]
        return head.python(INDEX, *arguments, *more, variables=variables, stdout=subprocess.PIPE)

    began, build = time.monotonic(), index("cluster", "--ray-address", HEAD)
    wait_until(lambda: callers[workers[1].address] >= CALLS_BEFORE_LOSS or build.poll() is not None, 600)
    workers[1].lose()
    print(
        f"Lost {workers[1].address} after {len(model.calls)} calls, {model.in_flight} in flight.", flush=True
    )
    summary = json.loads(build.communicate()[0])
    assert build.returncode == 0, summary
    calls, model.latency = len(model.calls), 0
    repeated = len(model.asked("extract")) - len({call.prompt for call in model.asked("extract")})
    print(f"Published in {time.monotonic() - began:.0f} s. Calls by node: {dict(callers)}.")
    print(f"{calls} calls, of which {repeated} extractions were repeated.", flush=True)

    (undisturbed := index("alone")).communicate()
    assert undisturbed.returncode == 0
    os.environ.update(variables, GRAPHRAG_CACHE=str(folder / "reader"))
    ours, theirs = (Store(f"s3://{BUCKET}/{prefix}").snapshot("default") for prefix in ("cluster", "alone"))
    differing = [table for table in TABLES if not ours.read(table).equals(theirs.read(table))]
    print(f"A build in one process makes {len(model.calls) - calls} calls. Tables that differ: {differing}.")
    assert not differing


if __name__ == "__main__":
    if sys.argv[1:] != ["--inside"]:
        os.execvp("unshare", ["unshare", "--net", "--mount", sys.executable, "-m", __spec__.name, "--inside"])
    with tempfile.TemporaryDirectory(dir="/tmp") as made, ExitStack() as ending:
        run(Path(made), ending)
