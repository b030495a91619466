"""A domain and entity types that the second release proposed, without a record of their sources."""

import json

import pytest

from tests.llm.test_domain import AUTO, SECRET, erase, indiscreet
from tests.store.erasure import files_with
from tests.upgrades.conftest import unpacked


@pytest.fixture
def proposed(project, server, monkeypatch):
    """Commit 4253ba3 built it with `indiscreet`, and then again without secret.txt. It must not change."""
    monkeypatch.setenv("GRAPHRAG_BASE_URL", server.url)
    unpacked("second-release-auto.zip", project, server)
    server.intercept = indiscreet
    (project.store.root / "locks").mkdir()
    return project


def test_they_cost_nothing_at_the_upgrade_and_go_with_their_document(proposed, server):
    assert proposed.cli("rollback").returncode == 0
    assert "Zyxxaquil" in proposed.write(SECRET).ask_model().manifest.outputs["mentions"].notes["domain"]
    assert server.calls == []
    calls = erase(proposed, server)
    assert [call.task for call in calls if call.task in AUTO] == list(AUTO) and not server.asked("extract")


def test_they_go_if_their_document_was_removed_before_the_upgrade(proposed, server):
    calls = erase(proposed.write(SECRET), server)
    assert not [call for call in calls if call.task in (*AUTO, "extract")]
    proposed.write({"new.txt": "That year, Hugo Brandt left Orla Mill."}).ask_model()
    assert "Village records." in json.dumps(server.asked("extract")[0].body)


def test_a_domain_goes_if_it_names_what_only_a_pruned_document_did(proposed, server):
    assert proposed.cli("prune").returncode == 0
    assert proposed.ask_model().manifest.outputs["mentions"].notes["domain"] == "" and server.calls == []
    assert proposed.cli("prune").returncode == 0
    assert files_with(proposed, "heir Zyxxaquil") == []
