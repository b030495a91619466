"""A bucket that stops answering in the middle of a build."""

import asyncio
import threading
from contextlib import ExitStack

import pytest

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.store.s3 import bucket, replies
from graphrag_assets.store.s3.lease import LeaseLost
from tests.cluster.nodes import wait_until
from tests.indexing.batches import builds
from tests.store.s3.conftest import taken_over
from tests.stories import villages

FILES = villages(24, sentences=1)
PAUSED = "Model calls are paused until their replies can be saved to s3://"


@pytest.fixture
def down(remote, server, proxy, monkeypatch):
    """An event that the third extraction sets. While it is set, the bucket fails."""
    monkeypatch.setattr(replies, "_FLUSH_SECONDS", 0.05)
    monkeypatch.setattr(replies, "_BEHIND_SECONDS", 0.3)
    monkeypatch.setattr(bucket, "_LONGEST_WAIT", 0.1)
    monkeypatch.setattr(bucket, "_ATTEMPTS", 2)
    remote.write(FILES)
    event = threading.Event()

    async def go_down(call):
        if len(server.asked("extract")) == 3:
            event.set()
        await asyncio.sleep(0.1 if event.is_set() else 0)

    server.intercept = go_down
    proxy.before = lambda request: (503, b"") if event.is_set() else None
    return event


def extract(remote, **settings):
    return builds.extract(remote, batch=False, concurrency=1, **settings)


@pytest.mark.parametrize("where", [{}, {"workers": 1}], ids=["driver", "ray"])
def test_calls_pause_until_replies_can_be_saved_and_none_is_paid_twice(remote, server, down, caplog, where):
    made = []

    def come_back():
        down.wait()
        try:
            wait_until(lambda: PAUSED in caplog.text)
            made.append(len(server.calls))
        finally:
            down.clear()

    threading.Thread(target=come_back, daemon=True).start()
    assert not extract(remote, **where).failures
    assert made[0] < 10 and "model calls go on" in caplog.text
    assert len(server.calls) == len(FILES) == remote.column("SELECT sum(calls) FROM usage")[0]


def test_an_outage_that_does_not_end_loses_only_a_few_replies(remote, server, down, monkeypatch):
    monkeypatch.setattr(bucket, "_WRITER_SECONDS", 1.5)
    with pytest.raises(GraphRAGError, match="keeps answering HTTP 503"):
        extract(remote)
    assert len(server.calls) < 10


def test_after_ctrl_c_a_writer_does_not_wait_for_the_bucket(remote, down, monkeypatch):
    monkeypatch.setattr(bucket, "_INTERRUPTED_SECONDS", 0.1)
    remote.store.create()
    collection = remote.store.collection("default")
    with pytest.raises(GraphRAGError, match="Cannot reach"), collection.writing():
        down.set()
        try:
            raise KeyboardInterrupt
        finally:
            collection.write_file("usage.parquet", b"")


def test_a_write_that_waited_is_not_made_once_the_lease_is_lost(remote, proxy):
    remote.store.create()
    collection = remote.store.collection("default")
    with collection.writing(), ExitStack() as stack:

        def fail_and_take_over(request):
            if request.command == "PUT" and request.path.endswith("state.json"):
                proxy.before = lambda request: None
                stack.enter_context(taken_over(remote))
                return 503, b""
            return None

        proxy.before = fail_and_take_over
        with pytest.raises(LeaseLost):
            collection.remember("turn", 1)
    assert collection.recall("turn") is None
