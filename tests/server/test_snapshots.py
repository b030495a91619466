"""The server follows its store."""

import gc
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphrag_assets.server import registry
from graphrag_assets.store.history import drop, prune, rollback
from tests.server.running import publish_copy, serving, stall_answers, states, until

QUESTION = "Who built Orla Mill?"


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(registry, "POLL_SECONDS", 0.05)


def is_freed(reference):
    gc.collect()
    return reference() is None


def test_a_question_in_progress_ends_on_its_snapshot_after_a_publish_and_a_prune(copied, examples, server):
    old, new = copied.snapshot("default").id, examples.store.snapshot("default").id
    release = stall_answers(server)
    with serving(copied) as running, ThreadPoolExecutor() as pool:
        first = weakref.ref(running.service.registry.entries["default"].index)
        slow = pool.submit(running.query, QUESTION, method="drift")
        until(lambda: server.asked("drift_sketch"))
        publish_copy(examples.store, copied, "default")
        prune(copied, "default")
        until(lambda: states(running) == {"default": ("ready", new)})
        assert running.retrieve("Tom Crean").json()["snapshot"] == new
        release.set()
        answer = slow.result().json()
        assert answer["snapshot"] == old and answer["citations"][0]["document_id"].endswith(".txt")
        until(lambda: is_freed(first))


def test_rolled_back_new_and_dropped_collections_are_followed(copied, written, examples, server):
    old = copied.snapshot("default").id
    publish_copy(examples.store, copied, "default")
    with serving(copied) as running:
        rollback(copied, "default", old)
        publish_copy(written.store, copied, "second")
        until(lambda: states(running) == {"default": ("ready", old), "second": ("ready", old)})
        assert not server.calls
        drop(copied, "default")
        until(lambda: list(states(running)) == ["second"])
        assert running.retrieve(QUESTION).status_code == 404
        assert running.retrieve(QUESTION, "second").json()["passages"]


def test_a_damaged_collection_takes_down_no_other_and_is_served_once_mended(copied, written, server, caplog):
    publish_copy(written.store, copied, "second")
    copied.snapshot("second").files("relationships")[0].write_bytes(b"damaged")
    with serving(copied) as running:
        refused = running.retrieve(QUESTION, "second")
        assert refused.status_code == 503 and str(copied.root) not in refused.text
        assert states(running)["second"] == ("unavailable", None) and "'second'" in caplog.text
        assert running.retrieve(QUESTION).json()["passages"]
        publish_copy(written.store, copied, "second")
        until(lambda: running.retrieve(QUESTION, "second").status_code == 200)


def test_a_snapshot_that_cannot_be_opened_leaves_the_last_one_in_use(copied, examples, server):
    old = copied.snapshot("default").id
    with serving(copied) as running:
        copied.publish("default", examples.store.snapshot("default").manifest)
        until(lambda: states(running) == {"default": ("stale", old)})
        assert running.retrieve(QUESTION).json()["snapshot"] == old


def test_a_store_that_cannot_be_read_is_stale_until_it_can(copied, server):
    register, snapshot = copied.root / "graphrag-store.json", copied.snapshot("default").id
    with serving(copied) as running:
        whole = register.read_bytes()
        register.write_text("{")
        until(lambda: states(running) == {"default": ("stale", snapshot)})
        assert running.retrieve(QUESTION).json()["passages"]
        register.write_bytes(whole)
        until(lambda: states(running) == {"default": ("ready", snapshot)})


def test_a_store_that_does_not_answer_is_stale(copied, server, monkeypatch):
    monkeypatch.setattr(registry, "_STALE_SECONDS", 0.2)
    register, pipe = copied.root / "graphrag-store.json", copied.root / "pipe"
    with serving(copied) as running:
        # Reading a pipe waits, as reading from a lost network share does.
        os.mkfifo(pipe)
        writer = os.open(pipe, os.O_RDWR)
        pipe.replace(register)
        until(lambda: states(running)["default"][0] == "stale")
    register.unlink()
    os.close(writer)
