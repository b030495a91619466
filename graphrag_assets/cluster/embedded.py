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

from graphrag_assets.errors import GraphRAGError

_LONGEST_TEMP_PATH = 24
# The autoscaler, the log forwarder and the dashboard's head take half of the start, and `ray.init` has no
# switch for them.
_IDLE_SERVICES = ("start_monitor", "start_log_monitor", "start_api_server")
# The raylet insists on two agents, for metrics and for runtime environments. They would take most of the rest
# of the start, and 130 MiB. `cat` stands in for each, and ends with the raylet. A port of -1 is none.
_NO_AGENTS = [
    "--dashboard_agent_command=sh -c 'exec cat'",
    "--runtime_env_agent_command=sh -c 'exec cat'",
    "--dashboard_agent_listen_port=-1",
    "--metrics-agent-port=-1",
    "--metrics_export_port=-1",
    "--runtime_env_agent_port=-1",
]
_START_SECONDS = 300
# Ray gives each step of its start 5 to 60 seconds, which a loaded machine can exceed.
_PATIENCE = {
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
        stack.enter_context(_swept_if_killed(scratch))
        _start(scratch, options)
        yield


@contextmanager
def _swept_if_killed(scratch: str) -> Iterator[None]:
    """Ray's processes die with a killed run, but its files would stay."""
    # Its input ends when this process does.
    sweep = ["sh", "-c", 'read -r _; rm -rf "$0"', scratch]
    with subprocess.Popen(
        sweep, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
    ) as sweeper:
        try:
            yield
        finally:
            sweeper.kill()


def _start(scratch: str, options: Mapping[str, Any]) -> None:
    import ray

    variables = {
        "RAY_gcs_server_port_wait_time_s": str(_START_SECONDS),
        # Each thread of a worker would otherwise get a heap of its own, and keep what it frees.
        "MALLOC_ARENA_MAX": "1",
        # Workers inherit this process's environment, so they need no runtime environment of a Ray job's.
        "RAY_JOB_CONFIG_JSON_ENV_VAR": "{}",
    }
    with _own_home(), _environment(variables), _patched_start():
        ray.init(
            "local",
            include_dashboard=False,
            object_store_memory=96 * 2**20,
            _temp_dir=scratch,
            _skip_env_hook=True,
            _system_config={
                # Nothing reads these, and each message between processes would pay for them.
                "enable_metrics_collection": False,
                "event_stats": False,
                "task_events_report_interval_ms": 0,
                "prestart_worker_first_driver": False,
                # At Ray's usual priority, workers get next to no time on a busy machine.
                "worker_niceness": 0,
                # It makes the agents' input a pipe from the raylet.
                "enable_pipe_based_agent_to_parent_health_check": True,
                **_PATIENCE,
            },
            **options,
        )


@contextmanager
def _patched_start() -> Iterator[None]:
    from ray._private import services
    from ray._private.node import Node

    start_process = services.start_ray_process

    def without_agents(command: list[str], kind: str, **options: Any) -> Any:
        # Of a repeated flag, the last counts.
        return start_process(command + _NO_AGENTS if kind == "raylet" else command, kind, **options)

    patches: list[tuple[object, str, object]] = [
        (services, "start_ray_process", without_agents),
        (Node, "start_ray_processes", _until_registered(Node.start_ray_processes)),
        *((Node, name, lambda *_, **__: None) for name in _IDLE_SERVICES),
    ]
    with ExitStack() as restore:
        for owner, name, replacement in patches:
            restore.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        yield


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
