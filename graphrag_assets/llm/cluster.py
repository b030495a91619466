"""Starting Ray embedded, or joining a cluster, and spreading CPU work over it."""

import logging
import os
import shutil
import site
import socket
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from graphrag_assets.errors import GraphRAGError, UsageError

NAMESPACE = "graphrag-assets"
# Ray reads these as it is imported. Without them it reports usage, and hangs under `uv run`.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_LONGEST_TEMP_PATH = 24

SharedT = TypeVar("SharedT")
BatchT = TypeVar("BatchT")
ResultT = TypeVar("ResultT")


class Cluster:
    """Ray starts at the first use, and not at all if there is none."""

    def __init__(self, address: str | None = None) -> None:
        self.address = address
        self._started = False
        self._scratch: Path | None = None

    def start(self) -> None:
        if self._started:
            return
        os.environ.update(_QUIET)
        host = _check_reachable(self.address) if self.address else "127.0.0.1"
        if host.startswith("127."):
            # Despite its name, this binds Ray to loopback on Linux too.
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        import ray

        if ray.is_initialized():
            return
        options: dict[str, Any] = {
            "namespace": NAMESPACE,
            "logging_level": logging.ERROR,
            "log_to_driver": False,
        }
        try:
            with warnings.catch_warnings(action="ignore"):
                self._started = True
                if self.address:
                    ray.init(self.address, **options)
                else:
                    self._start_embedded(options)
        except Exception as error:
            self.stop()
            raise GraphRAGError(_explain(error, self.address)) from None

    def _start_embedded(self, options: Mapping[str, Any]) -> None:
        import ray

        # Ray's socket paths, which lie beneath this folder, must be short.
        parent = tempfile.gettempdir()
        self._scratch = Path(
            tempfile.mkdtemp(prefix="ray-", dir=parent if len(parent) < _LONGEST_TEMP_PATH else "/tmp")
        )
        with _own_home():
            ray.init(
                "local",
                include_dashboard=False,
                object_store_memory=256 * 2**20,
                _temp_dir=str(self._scratch),
                **options,
            )

    def stop(self) -> None:
        if self._started:
            import ray

            ray.shutdown()
            self._started = False
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def spread(
        self, function: Callable[[SharedT, BatchT], ResultT], shared: SharedT, batches: Iterable[BatchT]
    ) -> Iterator[ResultT]:
        """`function` on each batch, in order, on whichever nodes there are. A lost task runs again."""
        self.start()
        import ray

        task = ray.remote(max_retries=30, scheduling_strategy="SPREAD")(function)
        reference = ray.put(shared)
        running: deque[Any] = deque()
        try:
            for batch in batches:
                running.append(task.remote(reference, batch))
                if len(running) > 2 * ray.cluster_resources().get("CPU", 1):
                    yield ray.get(running.popleft())
            while running:
                yield ray.get(running.popleft())
        except ray.exceptions.RayError as error:
            raise worker_error(error) from None


def worker_error(error: BaseException) -> GraphRAGError:
    last_line = str(error).strip().splitlines()[-1]
    return GraphRAGError(
        f"A Ray worker failed: {last_line} Every node needs the same release of graphrag-assets."
    )


@contextmanager
def _own_home() -> Iterator[None]:
    """Ray probes cloud metadata addresses unless its processes find this file in their home."""
    home = Path(tempfile.gettempdir()) / f"graphrag-assets-ray-{os.getuid()}"
    home.mkdir(mode=0o700, exist_ok=True)
    if home.stat().st_uid != os.getuid():
        raise GraphRAGError(f"{home} belongs to another user. Remove it, or set TMPDIR.")
    if not (config := home / "ray_bootstrap_config.yaml").exists():
        config.write_text("{}\n")
    changed = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}
    before = {name: os.environ.get(name) for name in changed}
    os.environ.update(changed)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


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
        raise GraphRAGError(f"No Ray cluster answers at {address} ({error}). Check --ray-address.") from None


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
