"""Runs compose.yaml without Docker: each service as a plain process on this Linux machine.

    python deploy/rehearse.py [COMMAND...]

Commands, variables and health checks are read from compose.yaml and the Dockerfile. Only host names, ports
and paths are replaced. With a command, it runs that once all is healthy, and then asks the server about each
collection that it published. With none, it serves until Ctrl-C. Needs the extras `deploy` and `serve`, and
PostgreSQL's server programs.

Dagster, PostgreSQL and the server listen on loopback. A Ray of several nodes may also listen elsewhere.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import yaml

from graphrag_assets.store.store import Store

DEPLOY = Path(__file__).resolve().parent
PROGRAMS = Path(sys.executable).parent
PORTS = ("3000", "4000", "5432", "6379", "8080")
SECRETS = ("POSTGRES_PASSWORD", "RAY_AUTH_TOKEN", "GRAPHRAG_SERVE_TOKEN")
SERVER = "http://server:8080"
START_SECONDS, PICK_UP_SECONDS = 300, 30
# Ray would replace 127.0.0.1 with the machine's outward address.
RAY_HOST = "127.0.0.2"


class Rehearsal:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        made_up = {name: secrets.token_hex(16) for name in SECRETS}
        self.outside = made_up | dict(os.environ)
        self.services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
        self.project = Path(self.outside.get("GRAPHRAG_PROJECT") or DEPLOY.parent).resolve()

    def local(self, text: str) -> str:
        """Text meant for a container, as it must read on this machine."""
        hosts = "|".join(self.services)
        text = text.replace("ray-head:", f"{RAY_HOST}:")
        text = re.sub(rf"(host(?:name)?(?:: |=))(?:{hosts})\b", r"\g<1>127.0.0.1", text)
        text = re.sub(rf"\b(?:{hosts})(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        text = re.sub(rf"\b({'|'.join(PORTS)})\b", lambda port: self.ports[port[0]], text)
        text = re.sub(
            r"(?<![\w/])/(app|data|home|project)\b",
            lambda top: str(self.project if top[1] == "project" else self.folder / top[1]),
            text,
        )
        return re.sub(r"\$\{(\w+)(?::-(.*?)|:\?.*?)?\}", lambda v: self.outside.get(v[1]) or v[2] or "", text)

    def lay_out_image(self) -> None:
        app, home = self.folder / "app", self.folder / "home" / "graphrag"
        for folder in (app / "dagster-home", home, self.folder / "logs", self.folder / "bin"):
            folder.mkdir(parents=True)
        ray, real = self.folder / "bin" / "ray", shlex.quote(str(PROGRAMS / "ray"))
        addressed = f'[ "$1" = start ] && set -- "$@" --node-ip-address={RAY_HOST}'
        ray.write_text(f'#!/bin/sh\n{addressed}\nexec {real} "$@"\n')
        ray.chmod(0o755)
        (home / "ray_bootstrap_config.yaml").write_text("{}\n")
        for name in ("jobs", "resources"):
            shutil.copytree(DEPLOY.parent / name, app / name)
        for target in (app / "workspace.yaml", app / "dagster-home" / "dagster.yaml"):
            target.write_text(self.local((DEPLOY / target.name).read_text()))

    def environment(self, name: str) -> dict[str, str]:
        image = dict(re.findall(r"^ENV (\w+)=(.*)$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE))
        declared = image | self.services[name].get("environment", {})
        values = {key: self.local(text) if text else self.outside.get(key) for key, text in declared.items()}
        inherited = {key: text for key, text in os.environ.items() if key.startswith(("HF_", "SSL_", "LANG"))}
        here = {
            "PATH": os.pathsep.join(
                [str(self.folder / "bin"), str(PROGRAMS), postgres_programs(), os.environ["PATH"]]
            ),
            # This machine's caches, so that nothing is downloaded twice.
            "HF_HOME": os.environ.get("HF_HOME") or str(Path.home() / ".cache" / "huggingface"),
            "TIKTOKEN_CACHE_DIR": os.environ.get("TIKTOKEN_CACHE_DIR"),
            "RAY_TMPDIR": str(self.folder),
        }
        return {key: text for layer in (inherited, values, here) for key, text in layer.items() if text}

    def up(self) -> None:
        self.lay_out_image()
        needs = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        for name in TopologicalSorter(needs).static_order():
            service = self.services[name]
            if name == "postgres":
                self.start_postgres()
            else:
                command = [self.local(word) for word in shlex.split(service["command"])]
                for replica in range(int(self.local(str(service.get("deploy", {}).get("replicas", 1))))):
                    self.start(name, ["bash", str(DEPLOY / "entrypoint.sh"), *command], replica)
                    if command[0] == "ray":
                        self.await_ray_node(f"{name}-{replica + 1}")
            self.await_health(name)

    def start_postgres(self) -> None:
        """What the postgres image does at its first start."""
        variables, folder = self.environment("postgres"), self.folder / "postgres"
        folder.mkdir(mode=0o700)
        (folder / "password").write_text(variables["POSTGRES_PASSWORD"])
        user = "postgres" if os.geteuid() == 0 else None
        if user:
            self.folder.chmod(0o711)
            shutil.chown(folder, user)
        options: dict[str, Any] = {
            "env": variables,
            "user": user,
            "cwd": folder,
            "stdout": subprocess.DEVNULL,
        }
        owner = f"--username={variables['POSTGRES_USER']}"
        subprocess.run(
            ["initdb", "data", owner, "--pwfile=password", "-A", "scram-sha-256"], check=True, **options
        )
        creation = f"CREATE DATABASE {variables['POSTGRES_DB']}".encode()
        subprocess.run(
            ["postgres", "--single", "-D", "data", "postgres"],
            input=creation,
            stderr=subprocess.DEVNULL,
            check=True,
            **options,
        )
        address = ["-h", "127.0.0.1", "-p", self.ports["5432"], "-k", str(folder)]
        self.start("postgres", ["postgres", "-D", str(folder / "data"), *address], user=user)

    def start(self, name: str, command: list[str], replica: int = 0, user: str | None = None) -> None:
        label = f"{name}-{replica + 1}"
        with (self.folder / "logs" / f"{label}.log").open("wb") as log:
            process = subprocess.Popen(
                command,
                env=self.environment(name),
                cwd=self.folder / "app",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=user,
                start_new_session=True,
            )
        self.processes[label] = process
        self.stack.callback(stop, process)

    def await_ray_node(self, label: str) -> None:
        """Nodes that start together on one machine choose the same socket, and all but one die."""
        deadline = time.monotonic() + START_SECONDS
        while "Ray runtime started" not in self.log_of(label):
            self.check_running()
            if time.monotonic() > deadline:
                self.fail(label, f"has not started after {START_SECONDS} s")
            time.sleep(0.5)

    def await_health(self, name: str) -> None:
        probe = [self.local(word) for word in self.services[name]["healthcheck"]["test"][1:]]
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            time.sleep(2)
            self.check_running()
            with suppress(subprocess.TimeoutExpired):
                if not subprocess.run(
                    probe, env=self.environment(name), capture_output=True, timeout=60
                ).returncode:
                    print(f"{name} is healthy.", file=sys.stderr)
                    return
        self.fail(f"{name}-1", f"is not healthy after {START_SECONDS} s")

    def ask_server(self) -> None:
        for name, history in Store(self.environment("server")["GRAPHRAG_STORE"]).histories().items():
            request = Request(
                f"{self.local(SERVER)}/v1/collections/{quote(name)}/query",
                json.dumps({"question": "What are the main themes?", "method": "global"}).encode(),
                {
                    "Authorization": f"Bearer {self.outside['GRAPHRAG_SERVE_TOKEN']}",
                    "Content-Type": "application/json",
                },
            )
            deadline, answer = time.monotonic() + PICK_UP_SECONDS, dict[str, Any]()
            while answer.get("snapshot") != history.current:
                if time.monotonic() > deadline:
                    self.fail("server-1", f"does not answer from the published snapshot of {name}")
                time.sleep(5)
                with suppress(HTTPError), urlopen(request, timeout=START_SECONDS) as response:
                    answer = json.load(response)
            print(
                f"The server answered from {name}, with {len(answer['citations'])} citations.",
                file=sys.stderr,
            )

    def check_running(self) -> None:
        for label, process in self.processes.items():
            if process.poll() is not None:
                self.fail(label, f"has exited with {process.returncode}")

    def log_of(self, label: str) -> str:
        return (self.folder / "logs" / f"{label}.log").read_text(errors="replace")

    def fail(self, label: str, what: str) -> None:
        sys.exit(f"{label} {what}. The end of its log:\n{self.log_of(label)[-3000:]}")


def free_ports(count: int) -> list[str]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [str(listener.getsockname()[1]) for listener in listeners]


def postgres_programs() -> str:
    # Debian keeps the server's programs off the PATH.
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if initdb := found[-1] if found else shutil.which("initdb"):
        return str(Path(initdb).parent)
    sys.exit("PostgreSQL's initdb was not found. On Debian: apt-get install postgresql")


def stop(process: subprocess.Popen[bytes]) -> None:
    """As Docker stops a container: ask its first process, then kill what is left."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(30)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def main(command: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        # Ray's socket paths, which lie beneath this folder, must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        rehearsal = Rehearsal(folder, stack)
        rehearsal.up()
        url, token = rehearsal.local("http://webserver:3000"), folder / "token"
        token.touch(0o600)
        token.write_text(rehearsal.outside["GRAPHRAG_SERVE_TOKEN"])
        print(f"Dagster is at {url}. The store and logs are in {folder} until this ends.", file=sys.stderr)
        print(f"The server is at {rehearsal.local(SERVER)}, and its token is in {token}.", file=sys.stderr)
        if command:
            as_in_code = rehearsal.environment("code") | {"GRAPHRAG_DAGSTER_URL": url}
            if not (code := subprocess.run(command, env=as_in_code).returncode):
                rehearsal.ask_server()
            return code
        while True:
            time.sleep(2)
            rehearsal.check_running()
    return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
