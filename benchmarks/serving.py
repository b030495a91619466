"""The server under load: retrievals a second and their latency, in four conditions.

    python -m benchmarks.serving CORPUS QUESTIONS [--store DIR] [--seconds 60] [--minutes 10]

The clients retrieve without a pause: alone, while slow model calls are open, across a reindex and a prune,
and for long enough to show the server's memory. QUESTIONS is JSON Lines with a `question` field.
The clients are plain sockets, because they share the machine with the server.
"""

import asyncio
import json
import os
import shutil
import socket
import statistics
import sys
import time
from collections.abc import Awaitable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import cycle
from pathlib import Path

import psutil

from benchmarks.measuring import Server, corpus_parser, index, read_lines, scratch, stand_in, write_lines
from graphrag_assets.store.store import Store

COMMAND = [sys.executable, "-m", "graphrag_assets"]
LEAST_RATE, LONGEST_P99, LONGEST_PICK_UP, MOST_GROWTH = 60, 1.0, 5.0, 1.1
SLOW_QUESTIONS = 32


def request(route: str, question: str) -> bytes:
    body = json.dumps({"question": question})
    head = f"POST /v1/collections/default/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    return f"{head}\r\nContent-Type: application/json\r\n\r\n{body}".encode()


class Load:
    def __init__(self, process: psutil.Process, port: int, questions: list[str], clients: int) -> None:
        self.process, self.port, self._clients = process, port, clients
        self._requests = cycle([request("retrieve", question) for question in questions])
        self.seen: dict[str, float] = {}
        """When each snapshot first answered."""
        self.missed: list[str] = []

    async def during(self, name: str, work: Awaitable[object], least_rate: float = 0) -> None:
        """Print one row of the table."""
        self._seconds: list[float] = []
        self._errors, self._ended = 0, False
        started, used = time.monotonic(), sum(self.process.cpu_times()[:2])
        clients = [asyncio.create_task(self._client()) for _ in range(self._clients)]
        await work
        self._ended = True
        await asyncio.gather(*clients)
        count, cuts = len(self._seconds), statistics.quantiles(self._seconds, n=100, method="inclusive")
        rate, cpu = count / (time.monotonic() - started), (sum(self.process.cpu_times()[:2]) - used) / count
        print(
            f"| {name} | {rate:.0f} | {cuts[49] * 1000:,.0f} ms | {cuts[98] * 1000:,.0f} ms | "
            f"{self._errors} | {cpu * 1000:.1f} ms |",
            flush=True,
        )
        if self._errors or (least_rate and (rate < least_rate or cuts[98] > LONGEST_P99)):
            self.missed.append(name)

    async def _client(self) -> None:
        while not self._ended:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            try:
                with closing(writer):
                    while not self._ended:
                        await self._retrieve(reader, writer)
            except (OSError, EOFError):
                self._errors += 1

    async def _retrieve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        started = time.monotonic()
        writer.write(next(self._requests))
        head = await reader.readuntil(b"\r\n\r\n")
        body = json.loads(await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0])))
        if body.get("passages"):
            self._seconds.append(time.monotonic() - started)
            self.seen.setdefault(body["snapshot"], time.monotonic())
        else:
            self._errors += 1


@contextmanager
def serving(store: Path, model: Server) -> Iterator[tuple[psutil.Popen, int]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*COMMAND, "serve", "--store", str(store), "--port", str(port), "--model", "stand-in"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GRAPHRAG_SERVE_")}
    log = store.with_name("server.log")
    with (
        log.open("w") as out,
        psutil.Popen(command, env=variables | model.environment, stderr=out) as process,
    ):
        try:
            while process.poll() is None:
                with suppress(OSError):
                    Server(port).get("healthz")
                    break
                time.sleep(0.2)
            else:
                sys.exit(log.read_text())
            yield process, port
        finally:
            process.terminate()


async def with_slow_calls(load: Load, questions: list[str], seconds: float) -> None:
    """The stand-in never answers in time, so each question stays open until its client leaves."""
    connections = [await asyncio.open_connection("127.0.0.1", load.port) for _ in range(SLOW_QUESTIONS)]
    for (_, writer), question in zip(connections, cycle(questions)):
        writer.write(request("query", question))
    replies = [asyncio.create_task(reader.read(200)) for reader, _ in connections]
    ended, _ = await asyncio.wait(replies, timeout=seconds)
    for _, writer in connections:
        writer.close()
    if ended:
        sys.exit(f"A question that should have stayed open ended with {ended.pop().result()!r}.")


async def reindex_and_prune(load: Load, source: Path, store: Path) -> float:
    """Gives the seconds from publishing until the first reply from the new snapshot."""

    async def command(*arguments: str) -> None:
        process = await asyncio.create_subprocess_exec(
            *COMMAND, *arguments, "--store", store, "--json", stdout=-1, stderr=-1
        )
        _, said = await process.communicate()
        if process.returncode:
            sys.exit(said.decode())

    rows = read_lines(source)
    rows[0]["text"] += " The lighthouse at Skerry Point was painted green."
    indexing = asyncio.create_task(command("index", str(write_lines(source, rows))))
    while (snapshot := Store(store).histories()["default"].current) in load.seen and not indexing.done():
        await asyncio.sleep(0.05)
    published = time.monotonic()
    await indexing
    await command("prune")
    await asyncio.sleep(LONGEST_PICK_UP)
    return load.seen.get(snapshot, float("inf")) - published


async def run(
    load: Load, source: Path, store: Path, asked: list[str], seconds: float, minutes: float
) -> None:
    memory: list[int] = []

    async def watch_memory() -> None:
        for _ in range(10):
            await asyncio.sleep(minutes * 6)
            memory.append(load.process.memory_info().rss >> 20)

    print(f"| Retrievals | A second | Median | 99th percentile | Errors | CPU for each |\n{'|---' * 6}|")
    await load.during("Alone", asyncio.sleep(seconds), LEAST_RATE)
    await load.during(
        f"With {SLOW_QUESTIONS} slow questions", with_slow_calls(load, asked, seconds), LEAST_RATE
    )
    update = asyncio.create_task(reindex_and_prune(load, source, store))
    await load.during("Across a reindex and a prune", update)
    await load.during(f"For {minutes:g} minutes", watch_memory(), LEAST_RATE)
    print(f"\nThe new snapshot answered {update.result():.1f} s after it was published.")
    print(f"The server's memory after each tenth of the last run, in MiB: {', '.join(map(str, memory))}.")
    if update.result() > LONGEST_PICK_UP:
        load.missed.append("Picking up a snapshot")
    if memory[-1] > memory[0] * MOST_GROWTH:
        load.missed.append("Flat memory")


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--store", type=Path, help="a local-method store of the corpus, to start from a copy")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60, help="of each of the first two runs")
    parser.add_argument("--minutes", type=float, default=10, help="of the last run")
    options = parser.parse_args()
    questions = [row["question"] for row in read_lines(options.questions)]
    with scratch() as folder, stand_in(latency=10 * options.seconds + 60) as model:
        source, store = Path(shutil.copy(options.corpus, folder)), folder / "store"
        if options.store:
            shutil.copytree(options.store, store, symlinks=True)
        else:
            index(source, store, None)
        with serving(store, model) as (process, port):
            load = Load(process, port, questions, options.clients)
            asyncio.run(run(load, source, store, questions, options.seconds, options.minutes))
    if load.missed:
        sys.exit(f"Short of the target: {'; '.join(load.missed)}.")


if __name__ == "__main__":
    main()
