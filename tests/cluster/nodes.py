"""A real Ray cluster on loopback, started as its operators would: `ray start` for each node."""

import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil

# `ray start`, which refuses to join a head while the variable that keeps Ray on loopback is set.
RAY = """
import ray._private.ray_constants as constants, ray._private.services as services
from ray.scripts.scripts import main
constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: "127.0.0.1"
main()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


class Node:
    def __init__(self, arguments, environment, log):
        common = ["--block", "--object-store-memory=100000000", "--min-worker-port=0", "--max-worker-port=0"]
        with log.open("wb") as out:
            command = [sys.executable, "-c", RAY, "start", *common, *arguments]
            self.process = psutil.Popen(command, env=environment, stdout=out, stderr=out, cwd=log.parent)
        wait_until(lambda: "Ray runtime started" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def calls(self, port):
        """Whether one of its processes is connected to this port."""
        with suppress(psutil.Error):
            family = self.process.children(recursive=True)
            return any(link.raddr and link.raddr.port == port for p in family for link in p.net_connections())
        return False

    def kill(self):
        with suppress(psutil.Error):
            for process in (*self.process.children(recursive=True), self.process):
                with suppress(psutil.Error):
                    process.kill()
            self.process.wait()


class RayCluster:
    def __init__(self, folder):
        self.folder, self.nodes, port = folder, [], free_port()
        self.address = f"127.0.0.1:{port}"
        # With this file in its home, Ray does not probe cloud metadata addresses.
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        self.variables = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        self._start(["--head", f"--port={port}", "--num-cpus=0", "--include-dashboard=false"])

    def add_worker(self, **variables):
        return self._start([f"--address={self.address}", "--num-cpus=1"], **variables)

    def run(self, script, *arguments):
        command = [sys.executable, "-c", script, *map(str, arguments)]
        return subprocess.run(command, env=os.environ | self.variables, check=True, timeout=200)

    def stop(self):
        for node in reversed(self.nodes):
            node.kill()

    def _start(self, arguments, **variables):
        # No model cache in this home: a worker must need nothing but the package.
        own = {"HOME": str(self.folder), "HF_HOME": str(self.folder), "RAY_TMPDIR": str(self.folder)}
        log = self.folder / f"node-{len(self.nodes)}.log"
        self.nodes.append(Node(arguments, os.environ | self.variables | own | variables, log))
        return self.nodes[-1]
