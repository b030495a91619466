"""A Ray of one run's own, which stays on loopback and starts no more than it needs."""

import os
import secrets
import shutil
import site
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from graphrag_assets.errors import GraphRAGError

_LONGEST_TEMP_PATH = 24
# The autoscaler, the log forwarder and the dashboard's head take half of the start, and `ray.init` has no
# switch for them. A Ray that renames these methods merely starts more slowly.
_IDLE_SERVICES = ("start_monitor", "start_log_monitor", "start_api_server")
_START_SECONDS = 300
# Ray gives each step of its start 5 to 60 seconds, which a loaded machine can exceed.
_PATIENCE = {
    "agent_register_timeout_ms": _START_SECONDS * 1000,
    "gcs_rpc_server_connect_timeout_s": _START_SECONDS,
    "health_check_timeout_ms": _START_SECONDS * 1000,
    "raylet_start_wait_time_s": _START_SECONDS,
    "worker_register_timeout_seconds": _START_SECONDS,
}


@contextmanager
def embedded_ray(options: Mapping[str, Any]) -> Iterator[None]:
    import ray

    # Ray's socket paths, which lie beneath this folder, must be short.
    parent = tempfile.gettempdir()
    scratch = tempfile.mkdtemp(prefix="ray-", dir=parent if len(parent) < _LONGEST_TEMP_PATH else "/tmp")
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        stack.callback(ray.shutdown)
        # The raylet gives up if its agents are slow, after a time that cannot be set.
        died = retry_if_exception_type(ChildProcessError)
        Retrying(retry=died, stop=stop_after_attempt(3), reraise=True)(_start, scratch, options)
        stack.enter_context(_swept_if_killed(scratch))
        yield


@contextmanager
def _swept_if_killed(scratch: str) -> Iterator[None]:
    """Ray's node dies with a killed run, but its agents would spend a minute trying to report that."""
    agents: list[str] = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.name() == "raylet":
                agents += [str(agent.pid) for agent in child.children()]
    # Its input ends when this process does.
    sweep = ["sh", "-c", 'read -r _; kill -9 "$@"; rm -rf "$0"', scratch, *agents]
    with subprocess.Popen(
        sweep, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
    ) as sweeper:
        try:
            yield
        finally:
            sweeper.kill()


def _start(scratch: str, options: Mapping[str, Any]) -> None:
    import ray
    from ray._private.node import Node

    # Each thread of a worker would otherwise get a heap of its own, and keep what it frees.
    variables = {"RAY_gcs_server_port_wait_time_s": str(_START_SECONDS), "MALLOC_ARENA_MAX": "1"}
    with _own_home(), _environment(variables), ExitStack() as restore:
        if start := getattr(Node, "start_ray_processes", None):
            restore.callback(setattr, Node, "start_ray_processes", start)
            setattr(Node, "start_ray_processes", _until_registered(start))  # noqa: B010
        for name in _IDLE_SERVICES:
            if method := getattr(Node, name, None):
                restore.callback(setattr, Node, name, method)
                setattr(Node, name, lambda *_, **__: None)
        ray.init(
            "local",
            include_dashboard=False,
            object_store_memory=96 * 2**20,
            _temp_dir=scratch,
            _system_config={
                # Nothing reads these, and each message between processes would pay for them.
                "enable_metrics_collection": False,
                "event_stats": False,
                "task_events_report_interval_ms": 0,
                "prestart_worker_first_driver": False,
                # At Ray's usual priority, workers get next to no time on a busy machine.
                "worker_niceness": 0,
                **_PATIENCE,
            },
            **options,
        )


def _until_registered(start: Callable[[Any], None]) -> Callable[[Any], None]:
    """Ray waits 30 seconds for its node to register, and has no switch for that. So wait before it does."""
    from ray.exceptions import RayError

    def start_and_wait(node: Any) -> None:
        start(node)
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and not node.dead_processes():
            with suppress(RayError):
                if node.get_gcs_client().get_all_node_info(timeout=5):
                    return
            time.sleep(0.05)
        dead = ", ".join(name for name, _ in node.dead_processes())
        node.kill_all_processes(check_alive=False)
        if dead:
            raise ChildProcessError(f"its {dead} ended while starting. The machine may be overloaded.")
        raise TimeoutError(f"it was not ready after {_START_SECONDS} seconds. The machine may be overloaded.")

    return start_and_wait


@contextmanager
def _own_home() -> Iterator[None]:
    """Ray probes cloud metadata addresses unless its processes find this file in their home."""
    home = Path(tempfile.gettempdir()) / f"graphrag-assets-ray-{os.getuid()}"
    home.mkdir(mode=0o700, exist_ok=True)
    if home.stat().st_uid != os.getuid():
        raise GraphRAGError(f"{home} belongs to another user. Remove it, or set TMPDIR.")
    if not (config := home / "ray_bootstrap_config.yaml").exists():
        config.write_text("{}\n")
    if not (token := home / ".ray" / "auth_token").exists():
        # Ray would make one, and say so on the user's terminal.
        token.parent.mkdir(mode=0o700, exist_ok=True)
        draft = token.with_name(f"draft-{os.getpid()}")
        draft.touch(mode=0o600)
        draft.write_text(secrets.token_hex(32))
        with suppress(FileExistsError):
            token.hardlink_to(draft)
        draft.unlink()
    with _environment({"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}):
        yield


@contextmanager
def _environment(changed: Mapping[str, str]) -> Iterator[None]:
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
