"""An index that many questions share, for longer than its snapshot is kept."""

import asyncio
import gc
import shutil
import threading
import time
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from graphrag_assets import Index
from graphrag_assets.query import answering
from graphrag_assets.query import index as index_module
from graphrag_assets.query.loop import QuestionPool
from graphrag_assets.retrieval.reader import HeldTable
from tests.query.using import use_everything
from tests.server.running import until

QUESTION = "Who reached the South Pole first?"


def blocked(monkeypatch, module, name):
    """Make a function keep its thread, as heavy work does. Gives how many are in it, and what frees them."""
    original, entered, freed = getattr(module, name), threading.Semaphore(0), threading.Event()

    def blocking(*arguments, **options):
        entered.release()
        assert freed.wait(60)
        return original(*arguments, **options)

    monkeypatch.setattr(module, name, blocking)
    return entered, freed


def test_heavy_questions_delay_no_retrieval(index, monkeypatch):
    entered, freed = blocked(monkeypatch, answering, "Quoter")
    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(index.ask, QUESTION) for _ in range(8)]
        assert entered.acquire(timeout=60)
        assert index.retrieve(QUESTION) and not any(answer.done() for answer in answers)
        freed.set()
    assert all(answer.result().citations for answer in answers)


def test_a_pool_lets_two_jobs_compute_and_any_number_wait():
    pool, computing, most = QuestionPool(8), set(), []
    all_wait = threading.Barrier(8)

    async def job():
        await asyncio.to_thread(all_wait.wait, 60)
        computing.add(me := threading.get_ident())
        time.sleep(0.02)
        most.append(len(computing))
        computing.remove(me)

    for future in [pool.submit(job) for _ in range(8)]:
        future.result()
    assert max(most) <= 2


def test_a_job_that_is_cancelled_while_it_queues_never_begins():
    pool, freed, begun = QuestionPool(1), threading.Event(), []

    async def job(name):
        begun.append(name)
        freed.wait(60)

    _, cancelled, last = (pool.submit(partial(job, name)) for name in ("first", "cancelled", "last"))
    cancelled.cancel()
    freed.set()
    last.result()
    assert begun == ["first", "last"]


def test_retrievals_that_wait_for_their_embedder_do_so_side_by_side(written, server):
    index = Index.open(written.store.root, concurrency=8)

    async def until_all_are_here(call):
        while server.most_in_flight < 8:
            await asyncio.sleep(0.01)

    async def retrieve_all():
        return await asyncio.wait_for(asyncio.gather(*(index.aretrieve(QUESTION) for _ in range(8))), 60)

    server.intercept = until_all_are_here
    assert all(asyncio.run(retrieve_all()))


def test_heavy_retrievals_stall_no_stream(index, monkeypatch):
    entered, freed = blocked(monkeypatch, index_module, "passage_of")
    with ThreadPoolExecutor(4) as pool:
        found, pieces = [pool.submit(index.retrieve, QUESTION) for _ in range(4)], []
        assert entered.acquire(timeout=60)
        assert index.ask(QUESTION, on_text=pieces.append).text == "".join(pieces)
        assert not any(passages.done() for passages in found)
        freed.set()


def test_first_questions_at_once_read_no_more_than_one_does(written, server, monkeypatch):
    reads, read = Counter(), HeldTable.read

    def slow_read(table, columns=None):
        reads[next(iter(table._schema.names()[1:])), tuple(columns or ())] += 1
        time.sleep(0.01)
        return read(table, columns)

    monkeypatch.setattr(HeldTable, "read", slow_read)
    expected = use_everything(Index.open(written.store.root, model=""))
    alone = reads.copy()
    reads.clear()
    index = Index.open(written.store.root, model="")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use_everything, [index] * 4)) == [expected] * 4
    assert reads == alone


def test_an_index_needs_no_file_once_it_is_open(written, server, tmp_path):
    store = shutil.copytree(
        written.store.root, tmp_path / "store", symlinks=True, ignore=shutil.ignore_patterns("*.draft")
    )
    index = Index.open(store)
    shutil.rmtree(store / "collections")
    assert use_everything(index) == use_everything(Index.open(written.store.root))


def test_a_dropped_index_is_freed(written, server):
    index = Index.open(written.store.root)
    use_everything(index)
    reader = weakref.ref(index._reader)
    del index
    # The pools let go of a question just after its caller has the answer.
    until(lambda: (gc.collect(), reader())[1] is None)


def test_questions_cancelled_at_any_moment_keep_no_place_at_the_model(written, server):
    index = Index.open(written.store.root, concurrency=1)

    async def cancel_many():
        for wait in range(30):
            asking = [asyncio.ensure_future(index.aretrieve(QUESTION)) for _ in range(3)]
            await asyncio.sleep(wait / 5000)
            for task in asking:
                task.cancel()
        return await asyncio.wait_for(index.aretrieve(QUESTION), 60)

    assert asyncio.run(cancel_many())
