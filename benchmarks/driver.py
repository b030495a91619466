"""How many calls a minute one core of the driver can serve, with workers that do nothing else.

    python -m benchmarks.driver [--workers 4] [--calls 20000] [--latency 1]

Each call goes through the real client, port, budget, limiter and reply cache. Only HTTP is left out. The
limiter is measured in the driver, as an embedded run has it, and as an actor, as a cluster has it.
"""

import argparse
import asyncio
import os
import random
import time
from functools import partial

import psutil

from benchmarks.measuring import scratch
from graphrag_assets.indexing.coordinator import SharedLimiter
from graphrag_assets.indexing.startup import open_build
from graphrag_assets.indexing.worker import Worker
from graphrag_assets.llm.openai.connection import Connection, Response
from graphrag_assets.llm.task import Prose, Task
from graphrag_assets.store.store import Store

TASK = Task("resolve", Prose, cap=1000, role="extraction")
# About as long as a reply of extraction.
REPLY = "word " * 400
# The jobs of one shard of text.
SHARD = 250
SETTINGS = {
    "model": "stand-in",
    "token_counter": "estimate",
    "max_tokens": 10**12,
    "requests_per_minute": 10**6,
    "concurrency": 2048,
}


async def call_for_shard(worker: Worker, shard: str, latency: float) -> None:
    async def post(*_: object) -> Response:
        # Unevenly, so that replies do not come back in the blocks that their calls left in.
        await asyncio.sleep(seconds := random.uniform(0.5, 1.5) * latency)
        return Response(200, seconds=seconds, content=REPLY, finish_reason="stop", completion_tokens=400)

    Connection.post = post
    loop = worker._loop = asyncio.get_running_loop()
    context = worker.context(
        "mentions", shard, "", lambda w: asyncio.run_coroutine_threadsafe(w, loop).result()
    )
    jobs = [{"jobs": f"{shard} {number}"} for number in range(SHARD)]
    await worker.call(context.jobs.each, jobs, partial(context.cache.ask, TASK), lambda job: (shard, None))
    await worker._driver.finish_shard()


def limiter_cpu() -> float:
    children = psutil.Process().children(recursive=True)
    return sum(sum(child.cpu_times()[:2]) for child in children if child.name().startswith("ray::Limiter"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--calls", type=int, default=20_000)
    parser.add_argument("--latency", type=float, default=1, help="seconds for a reply, on average")
    options = parser.parse_args()
    # Nothing is sent there.
    os.environ.update(OPENAI_BASE_URL="http://127.0.0.1:9/v1", OPENAI_API_KEY="unused")
    given = SETTINGS | {"workers": options.workers}
    with (
        scratch() as folder,
        open_build(Store(folder / "store"), "default", given | {"source": folder}) as build,
    ):
        scheduler, coordinator = build.scheduler, build.scheduler.coordinator

        async def call(name: str, shards: int) -> None:
            work = [lambda n=number: (f"{name} {n}", options.latency) for number in range(shards)]
            await asyncio.gather(*(scheduler._workers().run(4, call_for_shard, shard) for shard in work))

        for place in ("the driver", "an actor"):
            scheduler.run(call(f"warming up {place}", options.workers))
            before = build.spent.calls, time.process_time(), limiter_cpu(), time.monotonic()
            scheduler.run(call(place, options.calls // SHARD))
            after = build.spent.calls, time.process_time(), limiter_cpu(), time.monotonic()
            calls, driver, actor, wall = (late - early for early, late in zip(before, after, strict=True))
            print(f"With the limiter in {place}: {calls:,} calls, made at {60 * calls / wall:,.0f} a minute")
            print(f"  One core of the driver serves {60 * calls / driver:,.0f} a minute", flush=True)
            if actor:
                print(f"  One core of the limiter serves {60 * calls / actor:,.0f} a minute")
            coordinator.limiters.clear()
            coordinator.new_limiter = partial(SharedLimiter, scheduler._cluster)


if __name__ == "__main__":
    main()
