from graphrag_assets.server import registry
from graphrag_assets.store.s3 import bucket
from tests.server.running import serving, until
from tests.stories import MILL


def test_the_server_answers_through_an_outage_and_then_follows_the_bucket(remote, proxy, monkeypatch, caplog):
    monkeypatch.setattr(registry, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(bucket, "_ATTEMPTS", 1)
    first = remote.write(MILL).index(dagster=False)
    with serving(remote.on_an_empty_disk().store) as running:
        proxy.before = lambda request: (503, b"")
        until(lambda: "The store cannot be read" in caplog.text)
        assert running.query("Who built Orla Mill?", method="global").json()["snapshot"] == first.id
        proxy.before = lambda request: None
        second = remote.write({"ferry.txt": "The ferry of Ness Harbour sank."}).index(dagster=False)
        until(lambda: running.retrieve("ferry").json()["snapshot"] == second.id)
        assert running.retrieve("ferry").json()["passages"][0]["document_id"] == "ferry.txt"
