"""Starting Ray embedded, or joining a cluster."""

import asyncio
import logging
import os
import socket
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

from graphrag_assets.cluster.embedded import embedded_ray
from graphrag_assets.errors import GraphRAGError, UsageError, fix

NAMESPACE = "graphrag-assets"
# Ray reads these as it is imported. Without them it reports usage, hangs under `uv run`, and answers
# SIGTERM with a stack dump.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}


class RayUnavailable(GraphRAGError):
    """Ray did not start, or gave no worker."""


class Cluster:
    """Ray starts at the first use, and not at all if there is none."""

    def __init__(self, address: str | None = None) -> None:
        self.address = address
        self._starting: Future[None] | None = None
        self._opened = ExitStack()
        # Ray's processes die with the thread that made them, so this one lasts until `close`.
        self._thread = ThreadPoolExecutor(1)

    def start(self) -> Future[None]:
        """In the background, so that the caller can get its work ready meanwhile."""
        if self._starting is None:
            os.environ.update(_QUIET)
            host = _check_reachable(self.address) if self.address else "127.0.0.1"
            if self.address:
                _check_local_node(self.address)
            if host.startswith("127."):
                # Despite its name, this binds Ray to loopback on Linux too.
                os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
            import ray  # noqa: F401 - here, since two threads that import at once can deadlock

            self._starting = self._thread.submit(self._connect)
            # A waiter that is cancelled must not cancel the start for the others.
            while not (self._starting.running() or self._starting.done()):
                time.sleep(0.001)
        return self._starting

    async def started(self) -> None:
        if not (starting := self.start()).done():
            await asyncio.wrap_future(starting)
        starting.result()

    def _connect(self) -> None:
        import ray

        if ray.is_initialized():
            return
        options: dict[str, Any] = {
            "namespace": NAMESPACE,
            "logging_level": logging.ERROR,
            "log_to_driver": False,
        }
        self._opened.enter_context(_notices_on_stderr())
        try:
            with warnings.catch_warnings(action="ignore"):
                if self.address:
                    self._opened.callback(ray.shutdown)
                    ray.init(self.address, **options)
                else:
                    self._opened.enter_context(embedded_ray(options))
        except Exception as error:
            raise RayUnavailable(_explain(error, self.address)) from None

    def close(self) -> None:
        if self._starting:
            wait([self._starting])
        self._opened.close()
        self._thread.shutdown()


def worker_error(error: BaseException) -> GraphRAGError:
    last_line = str(error).strip().splitlines()[-1]
    return GraphRAGError(
        f"A Ray worker failed: {last_line} Every node needs the same release of graphrag-assets."
    )


@contextmanager
def _notices_on_stderr() -> Iterator[None]:
    """Ray tells of a lost node on stdout, where `--json` promises one document."""
    from ray._private import worker

    original = worker.print_to_stdstream

    def on_stderr(data: dict[str, Any], ignore_prefix: bool) -> None:
        original(data | {"is_err": True}, ignore_prefix)

    worker.print_to_stdstream = on_stderr
    try:
        yield
    finally:
        worker.print_to_stdstream = original


def _check_reachable(address: str) -> str:
    """Ray itself would try for minutes. Gives the host's address."""
    if address == "auto":
        return ""
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or "://" in host or int(port) > 65535:
        raise UsageError(f"{address!r} is no Ray address. Give the head's host:port, such as ray-head:6379.")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=5) as connection:
            return str(connection.getpeername()[0])
    except OSError as error:
        raise GraphRAGError(
            f"No Ray cluster answers at {address} ({error}). " + fix("Check {ray_address}.")
        ) from None


def _check_local_node(address: str) -> None:
    """Ray would wait a minute for one, and then abort the whole process."""
    # A sidecar container shares its socket, but not its processes.
    sockets = Path(os.environ.get("RAY_TMPDIR", "/tmp")).glob("ray/session_latest/sockets/raylet*")
    if not any(sockets) and all(found.info["name"] != "raylet" for found in psutil.process_iter(["name"])):
        raise GraphRAGError(
            f"This machine is no node of the Ray cluster at {address}, and Ray can be reached only through "
            f"one. Run here first: ray start --address {address} --num-cpus 0"
        )


def _explain(error: Exception, address: str | None) -> str:
    said = " ".join(str(error).split())[:400]
    if not address:
        return f"Ray did not start: {said}"
    if "token" in said.lower():
        return (
            f"The Ray cluster at {address} wants its token. Set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH "
            "to the one that it was started with."
        )
    return f"Cannot join the Ray cluster at {address}: {said}"
