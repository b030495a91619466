from graphrag_assets.server import registry
from graphrag_assets.server.limits import Limits
from graphrag_assets.store.s3 import bucket
from tests.server.running import ask_until_refused, billed, serving, states, until
from tests.stories import MILL


def test_the_server_answers_through_an_outage_and_then_follows_the_bucket(remote, proxy, monkeypatch, caplog):
    monkeypatch.setattr(registry, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(bucket, "_ATTEMPTS", 1)
    first = remote.write(MILL).index(dagster=False)
    with serving(remote.on_an_empty_disk().store) as running:
        proxy.before = lambda request: (503, b"")
        until(lambda: states(running) == {"default": ("stale", first.id)})
        assert "The store cannot be read" in caplog.text
        assert running.query("Who built Orla Mill?", method="global").json()["snapshot"] == first.id
        proxy.before = lambda request: None
        second = remote.write({"ferry.txt": "The ferry of Ness Harbour sank."}).index(dagster=False)
        until(lambda: states(running) == {"default": ("ready", second.id)})
        assert running.retrieve("ferry").json()["passages"][0]["document_id"] == "ferry.txt"


def test_two_servers_on_one_bucket_share_the_daily_budget(remote, server):
    remote.write(MILL).index(dagster=False)
    options = {"limits": Limits(daily_tokens=8000), "model": "stand-in"}
    with (
        serving(remote.store, **options) as one,
        serving(remote.on_an_empty_disk().store, **options) as other,
    ):
        assert ask_until_refused([one, other], "Who built Orla Mill?") > 1
    assert billed(server) <= 8000
