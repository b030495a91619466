"""Leases, and writers that meet."""

import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from graphrag_assets.errors import CollectionBusy
from graphrag_assets.indexing.publication import publish
from graphrag_assets.indexing.startup import open_build
from graphrag_assets.store.history import prune
from graphrag_assets.store.reply_cache import CacheEntry
from graphrag_assets.store.s3.lease import LeaseLost
from graphrag_assets.store.store import History, Store
from tests.cluster.nodes import wait_until
from tests.project import MODEL, MODEL_FLAGS, ROOT
from tests.store.s3.conftest import taken_over
from tests.stories import MILL, villages

SHORT_LEASE = "import graphrag_assets.store.s3.lease as l, graphrag_assets.cli as c; l.SECONDS = 3; c.main()"


def test_a_second_writer_is_turned_away_until_the_first_has_ended(remote, monkeypatch):
    monkeypatch.setattr("graphrag_assets.store.s3.lease.SECONDS", 12)
    remote.store.create()
    other = Store(remote.url).collection("default")
    with remote.store.collection("default").writing():
        assert other.is_being_written()
        with pytest.raises(CollectionBusy), other.writing():
            pass
    assert not other.is_being_written()
    with other.writing():
        other.remember("turn", 2)


def test_writers_of_different_collections_lose_none_of_each_others_changes(remote):
    def write(name):
        store = Store(remote.url)
        store.create()
        with store.collection(name).writing():
            for turn in "123":
                history = History(current=turn, snapshots=[turn])
                store.update(lambda histories, new=history: histories.update({name: new}), writer=name)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    assert {name: one.current for name, one in remote.store.histories().items()} == dict.fromkeys("abcd", "3")


def test_a_writer_that_lost_its_lease_can_neither_publish_nor_prune(remote, server, proxy):
    first = remote.write(MILL).ask_model()
    remote.write(villages(1))
    with open_build(remote.store, "default", MODEL) as build, ExitStack() as stack:
        build.materialize_all()

        def take_over_at_the_last_moment(request):
            if request.command == "PUT" and request.path.endswith("graphrag-store.json"):
                proxy.before = lambda request: None
                stack.enter_context(taken_over(remote))

        proxy.before = take_over_at_the_last_moment
        with pytest.raises(LeaseLost):
            publish(build)
    assert remote.store.snapshot("default").id == first.id

    remote.ask_model()
    keys = remote.objects("collections")
    with ExitStack() as stack:

        def take_over_before_erasing(request):
            if "delimiter" in request.path and "snapshots" in request.path:
                proxy.before = lambda request: None
                stack.enter_context(taken_over(remote))

        proxy.before = take_over_before_erasing
        with pytest.raises(LeaseLost):
            prune(remote.store, "default")
    assert remote.objects("collections") == keys and len(server.asked("extract")) == 4


def test_the_run_after_a_kill_waits_for_the_lease_and_pays_only_for_what_is_left(remote, server):
    remote.write(villages(6))
    stalled = threading.Event()

    async def stall_the_fourth(call):
        if len(server.asked("extract")) > 3 and not stalled.is_set():
            stalled.set()
            while run.poll() is None:
                await asyncio.sleep(0.05)

    server.intercept = stall_the_fourth
    arguments = remote.arguments(["index", remote.source, *MODEL_FLAGS, "--concurrency", 1])
    with subprocess.Popen([sys.executable, "-c", SHORT_LEASE, *arguments], cwd=ROOT) as run:
        try:
            wait_until(lambda: stalled.is_set() or run.poll() is not None)
            time.sleep(2)
        finally:
            run.kill()
    assert remote.on_an_empty_disk().store.collection("default").is_being_written()
    assert remote.ask_model().manifest.outputs["documents"].rows == 6
    assert len(server.asked("extract")) == 6 + 1


def test_a_reply_whose_segment_is_damaged_counts_as_unpaid(remote, caplog):
    remote.store.create()
    collection, entries = (
        remote.store.collection("default"),
        {key: CacheEntry("reply", b"abc") for key in "xy"},
    )
    with collection.writing():
        with closing(collection.open_cache()) as cache:
            cache.put(entries | {"z": CacheEntry("split", b"")})
        [segment] = remote.objects("collections/default/replies/values")
        remote.bucket.put(segment, b"abcabd")
        with closing(collection.open_cache()) as cache:
            assert sorted(cache.get_many("xyz")) == ["x", "z"] and cache.unsettled() == 3
    assert segment in caplog.text
