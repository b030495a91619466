"""The settings of a store from before each collection had a record of them."""

import json
import subprocess
from importlib.metadata import version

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


def test_a_rollback_and_a_prune_of_an_upgraded_store_change_no_setting(second_release):
    store = second_release.store
    first = store.collection("default").snapshot(store.histories()["default"].snapshots[0]).manifest
    store.collection("default").save(first.model_copy(update={"settings": first.settings | {"exclude": []}}))
    assert second_release.cli("rollback").returncode == second_release.cli("prune", "--yes").returncode == 0
    assert second_release.index(dagster=False).settings.exclude == ("hr",)


def test_version_names_the_format_that_an_index_leaves(second_release):
    second_release.index(dagster=False)
    written = json.loads((second_release.store.root / "graphrag-store.json").read_bytes())["format"]
    shown = subprocess.run([*COMMAND, "--version"], capture_output=True, text=True, check=True).stdout
    assert written > 2 and shown == f"graphrag-assets {version('graphrag-assets')} (store format {written})\n"
    assert f"## {version('graphrag-assets')}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
