"""An index that many questions share, for longer than its snapshot is kept."""

import asyncio
import gc
import shutil
import threading
import time
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from graphrag_assets import Index
from graphrag_assets.query import answering
from graphrag_assets.query import index as index_module
from graphrag_assets.query.loop import Loops
from graphrag_assets.retrieval.held import HeldTable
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
    entered, freed = blocked(monkeypatch, answering, "Sources")
    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(index.ask, QUESTION) for _ in range(8)]
        assert entered.acquire(timeout=60)
        assert index.retrieve(QUESTION) and not any(answer.done() for answer in answers)
        freed.set()
    assert all(answer.result().citations for answer in answers)


def test_answers_keep_to_one_thread_while_retrievals_queue():
    retrievals, freed = Loops("retrievals", 1), threading.Event()
    answers = Loops("answers", 3, gives_way_to=retrievals)

    async def thread_of_job(until_set):
        await asyncio.to_thread(until_set.wait, 60)
        return threading.get_ident()

    def threads_of_three():
        done = threading.Event()
        jobs = [answers.submit(thread_of_job(done)) for _ in range(3)]
        done.set()
        return len({job.result() for job in jobs})

    assert threads_of_three() == 3
    for _ in range(2):
        retrievals.submit(thread_of_job(freed))
    assert threads_of_three() == 1
    freed.set()


def test_a_result_does_not_wait_for_the_jobs_that_queue_behind_it():
    loops, entered, queued = Loops("answers", 1), threading.Event(), threading.Event()

    async def keep_the_thread():
        entered.set()
        queued.wait(60)

    async def results_so_far():
        return sum(job.done() for job in jobs)

    loops.submit(keep_the_thread())
    entered.wait(60)
    jobs = [loops.submit(results_so_far()) for _ in range(4)]
    queued.set()
    assert [job.result() for job in jobs] == [0, 1, 2, 3]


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
    # The loops let go of a question just after its caller has the answer.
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
