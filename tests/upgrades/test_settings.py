"""The settings of a store from before each collection had a record of them."""

import json
import subprocess
from importlib.metadata import version

import pytest

from graphrag_assets.indexing.startup import settings_of
from tests.project import COMMAND, ROOT


def test_an_upgraded_collection_keeps_its_settings_and_stays_with_its_endpoint(
    second_release, server, monkeypatch
):
    monkeypatch.delenv("GRAPHRAG_BASE_URL")
    for command in (["index", second_release.source], ["query", "Who built Orla Mill?"]):
        refused = second_release.cli(*command)
        assert refused.returncode == 2 and "base_url" in refused.stderr
    snapshot = second_release.index(dagster=False, base_url=server.url)
    settings = snapshot.settings
    assert (settings.model, settings.claims, settings.exclude) == ("stand-in", True, ("hr",))
    assert (settings.max_tokens, settings.previews, server.calls) == (900_000, False, [])


@pytest.mark.parametrize("lax", [0, 1], ids=["the older", "the newer"])
def test_a_rolled_back_store_keeps_the_exclusion_of_either_snapshot_through_a_prune(second_release, lax):
    store = second_release.store
    first = store.collection("default").snapshot(store.histories()["default"].snapshots[lax]).manifest
    store.collection("default").save(first.model_copy(update={"settings": first.settings | {"exclude": []}}))
    assert second_release.cli("rollback").returncode == second_release.cli("prune", "--yes").returncode == 0
    assert second_release.index(dagster=False).settings.exclude == ("hr",)


def test_the_flags_of_a_batch_build_that_was_begun_before_the_upgrade_hold_over_the_file(
    second_release, monkeypatch
):
    collection = second_release.store.collection("default")
    given = {"batch": True, "model": "second", "exclude": ["hr"]}
    begun = {"given": given, "settings": second_release.store.snapshot("default").manifest.settings | given}
    collection.write_file("batches.json", json.dumps({"build": begun}).encode())
    monkeypatch.setenv("GRAPHRAG_CONFIG", str(config := second_release.folder / "graphrag.toml"))
    config.write_text('model = "stand-in"\nexclude = ["*.tmp"]')
    settings = settings_of("default", second_release.store)
    assert (settings.batch, settings.model, settings.exclude) == (True, "second", ("hr",))


def test_a_collection_with_replies_from_two_endpoints_must_name_one(second_release, server, monkeypatch):
    monkeypatch.delenv("GRAPHRAG_BASE_URL")
    second_release.store.collection("default").remember(
        "endpoints", {"stand-in": ["http://a/v1", server.url]}
    )
    assert "base_url" in second_release.cli("query", "Who built Orla Mill?").stderr and not server.calls


def test_version_names_the_format_that_an_index_leaves(second_release):
    second_release.index(dagster=False)
    written = json.loads((second_release.store.root / "graphrag-store.json").read_bytes())["format"]
    shown = subprocess.run([*COMMAND, "--version"], capture_output=True, text=True, check=True).stdout
    assert written > 2 and shown == f"graphrag-assets {version('graphrag-assets')} (store format {written})\n"
    assert f"## {version('graphrag-assets')}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
