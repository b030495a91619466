"""What the benchmarks share: a stand-in in its own process, and the cost of a command with its children."""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import psutil

MODELS = ["--model", "stand-in", "--embedding-model", "stand-in-embedder"]
_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    memory: int
    """The peak sum over all processes, in MiB, with shared pages counted once."""
    driver_memory: int
    driver_cpu: float
    stdout: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)

    def __str__(self) -> str:
        return (
            f"{self.wall:.1f} s wall, {self.cpu:.1f} s CPU, {self.memory:,} MiB "
            f"(driver: {self.driver_cpu / max(self.cpu, 0.01):.1%} of the CPU, {self.driver_memory:,} MiB)"
        )


@dataclass(frozen=True)
class Server:
    port: int

    @property
    def environment(self) -> dict[str, str]:
        return {"OPENAI_BASE_URL": f"http://127.0.0.1:{self.port}/v1", "OPENAI_API_KEY": "unused"}

    def get(self, path: str) -> Any:
        with urlopen(f"http://127.0.0.1:{self.port}/{path}") as response:
            return json.load(response)

    def chat(self) -> dict[str, int]:
        """The chat calls and tokens so far, as the server counted them."""
        tasks = [counts for task, counts in self.get("stats").items() if task != "embed"]
        return {name: sum(t[name] for t in tasks) for name in ("calls", "prompt_tokens", "completion_tokens")}


@contextmanager
def stand_in(latency: float = 0, module: str = "tests.fake_openai") -> Iterator[Server]:
    if not os.environ.get("TIKTOKEN_CACHE_DIR"):
        sys.exit("Set TIKTOKEN_CACHE_DIR to a folder for tiktoken's vocabulary, so that counts are exact.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        server = Server(free.getsockname()[1])
    command = [sys.executable, "-m", module, "--port", str(server.port), "--latency", str(latency)]
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None:
                with suppress(OSError):
                    server.get("stats")
                    break
                time.sleep(0.2)
            yield server
        finally:
            process.terminate()


def measured(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Cost:
    """Ray's processes are not all waited for, so they are sampled."""
    cpu: dict[int, float] = {}
    memory = driver = samples = 0
    with tempfile.TemporaryFile("w+") as out:
        started = time.monotonic()
        first = psutil.Popen(list(map(str, command)), stdout=out, env={**os.environ, **(environment or {})})
        while first.returncode is None:
            shares, samples = 0, samples + 1
            with suppress(psutil.Error):
                driver = max(driver, first.memory_info().rss)
                for process in (first, *first.children(recursive=True)):
                    with suppress(psutil.Error):
                        cpu[process.pid] = sum(process.cpu_times()[:2])
                        # This one is slow to read.
                        shares += process.memory_full_info().pss if samples % 4 == 0 else 0
            memory = max(memory, shares)
            with suppress(psutil.TimeoutExpired):
                first.wait(_SAMPLE_SECONDS)
        wall = time.monotonic() - started
        out.seek(0)
        printed = out.read()
    if first.returncode:
        sys.exit(f"{printed[-2000:]}\nThe command ended with {first.returncode}.")
    return Cost(wall, sum(cpu.values()), memory >> 20, driver >> 20, cpu.get(first.pid, 0), printed)


def index_command(store: Path | str, *arguments: object) -> list[object]:
    return [sys.executable, "-m", "graphrag_assets", "index", "--store", store, "--json", *arguments]


def index(source: Path, store: Path | str, server: Server | None, *flags: object) -> Cost:
    """By the stand-in's models, or with no server by the local method."""
    command = index_command(store, source, *flags)
    return measured([*command, *MODELS], server.environment) if server else measured(command)


def read_lines(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return path


def corpus_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="JSON Lines of id, title and text")
    return parser


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
