"""Questions on a store in a bucket."""

from concurrent.futures import ThreadPoolExecutor

from graphrag_assets import Index
from graphrag_assets.llm.budget import Usage
from graphrag_assets.query.spending import Recorder, spent_today
from graphrag_assets.store.history import drop
from graphrag_assets.store.store import Store
from tests.query.using import use_everything

MILL = "Orla Finch runs Lillevik Mill with Hugo Prell. Hugo Prell met Orla Finch in Marlow."


def record(url, times=1):
    recorder = Recorder(Store(url), "default")
    for _ in range(times):
        recorder.add("local", "m", Usage(1, 10, 1, 0.5), 1)
        recorder.write()


def test_an_open_index_outlives_a_prune_and_a_drop_and_revives_nothing(remote, server):
    remote.write({"mill.txt": MILL}).index(dagster=False)
    used, unused = (Index.open(remote.url, model="stand-in") for _ in range(2))
    expected = use_everything(used, "Orla Finch")
    remote.write({"mill.txt": "Ada Stone keeps bees."}).index(dagster=False)
    assert remote.cli("prune", "--keep", "1").returncode == 0
    assert remote.copies_with("Lillevik") == remote.objects_with("Lillevik") == []
    assert use_everything(unused, "Orla Finch") == expected
    assert remote.column("SELECT sum(calls) FROM question_usage") == [len(server.calls)]
    drop(remote.store, "default")
    assert used.ask("Who is Orla Finch?").usage.calls
    assert remote.objects("collections") == []
    assert spent_today(remote.store).calls == len(server.calls)


def test_readers_that_record_at_once_lose_nothing_and_share_one_object(remote, proxy):
    remote.store.create()
    before, proxy.failing_share = remote.objects(), 0.2
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(record, [remote.url] * 4, [5] * 4))
    assert proxy.faults["done, but an error"]
    assert spent_today(remote.store) == Usage(20, 200, 20, 10.0)
    assert set(remote.objects()) - set(before) == {"question-usage.parquet"}


def test_read_only_credentials_record_nothing_and_raise_nothing(remote, proxy):
    remote.store.create()
    proxy.before = lambda request: None if request.command == "GET" else (403, b"")
    record(remote.url, 2)
    assert spent_today(remote.store) == Usage()
