"""The setting `domain`, and a user's prompts that were written before it."""

import json
from pathlib import Path

import pytest

import graphrag_assets.indexing
from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.llm.task import Prompts
from tests import fake_replies
from tests.fake_openai import Reply
from tests.store.erasure import files_with
from tests.stories import MILL, villages

SECRET = {"secret.txt": "The heir Zyxxaquil hid the deeds of Orla Mill from Tessa Marlow."}
AUTO = {"domain": "auto", "entity_types": "auto"}


def instructions(server):
    return {call.task: call.body["messages"][0]["content"] for call in server.calls if call.task != "embed"}


def test_auto_is_proposed_once_and_told_to_every_stage(project, server):
    server.intercept = lambda call: Reply({"domain": "Village records."}) if call.task == "domain" else None
    project.write(MILL | villages(1)).ask_model(domain="auto", claims=True, entity_types="auto")
    told = instructions(server)
    assert "About the documents" not in told.pop("domain")
    assert {"entity_types", "extract", "claims", "report"} <= set(told)
    assert all("About the documents: Village records.\n" in text for text in told.values())
    server.calls.clear()
    project.write({"new.txt": "That year, Hugo Brandt left Orla Mill."}).ask_model()
    assert "Village records." in instructions(server)["extract"] and not server.asked("domain")
    assert (
        project.store.snapshot("default").manifest.outputs["mentions"].notes["domain"] == "Village records."
    )


def indiscreet(call):
    """A model that puts a sample's name in its proposals, and from there in replies on other documents."""
    if "zyxxaquil" not in json.dumps(call.body.get("messages", "")).lower():
        return Reply({"domain": "Village records."}) if call.task == "domain" else None
    if call.task == "extract" and "Vexford" in call.prompt:
        reply = fake_replies.extract(call.prompt)
        reply["entities"][-1]["description"] += " Like Zyxxaquil."
        reply["entities"].append({"name": "Zyxxaquil", "type": "zyxxaquil kin", "description": "The heir."})
        return Reply(reply)
    proposals = {"domain": "Records of the heir Zyxxaquil.", "entity_types": ["zyxxaquil kin", "place"]}
    key = {"entity_types": "types"}.get(call.task, call.task)
    return Reply({key: proposals[call.task]}) if call.task in proposals else None


def erase(project, server, secret=None, **settings):
    """Gives the calls that it took."""
    server.calls.clear()
    project.write({"secret.txt": secret}).ask_model(**settings)
    assert project.cli("prune").returncode == 0
    assert files_with(project, "Zyxxaquil") == []
    assert "zyxxaquil" not in json.dumps([call.body for call in server.calls]).lower()
    return server.calls


@pytest.mark.parametrize("auto", [{"entity_types": "auto"}, AUTO], ids=" and ".join)
def test_a_proposal_goes_with_a_sampled_document_and_nothing_is_paid_again(
    project, server, auto, monkeypatch
):
    # So that a corpus which is small enough to be sampled has summaries.
    monkeypatch.setattr("graphrag_assets.graph.merging.descriptions._SHORT_TOKENS", 100)
    server.intercept = indiscreet
    project.write(MILL | SECRET | villages(1, people=3, sentences=40)).ask_model(chunk_size=100, **auto)
    assert "state.json" in files_with(project, "Zyxxaquil") and server.asked("summarise")
    paid = {call.prompt for call in server.calls if call.task != "embed"}
    calls = erase(project, server)
    assert [call.task for call in calls if call.task in AUTO] == list(auto)
    assert not server.asked("extract") and not server.asked("summarise")
    assert paid.isdisjoint(call.prompt for call in calls)
    # The replies are cached under the new proposal, so they outlast the prune.
    server.calls.clear()
    project.ask_model(refresh=True)
    assert server.jobs == []


def test_a_redacted_document_leaves_the_proposal_even_if_the_model_gives_no_other(project, server):
    server.intercept = indiscreet
    project.write(MILL | SECRET).ask_model(**AUTO)
    server.intercept = lambda call: Reply(None, refusal="No.") if call.task in AUTO else None
    erase(project, server, SECRET["secret.txt"].replace(" Zyxxaquil", ""))
    assert len(server.asked("extract")) == 1
    assert any("domain is dropped" in text for text in project.store.snapshot("default").manifest.warnings)


def test_a_proposal_that_is_no_longer_used_is_pruned(project, server):
    server.intercept = indiscreet
    project.write(MILL | SECRET).ask_model(**AUTO)
    erase(project, server, domain="Mills.", entity_types="person")


def test_a_moved_document_keeps_the_proposal(project, server):
    project.write(MILL).ask_model(**AUTO)
    server.calls.clear()
    project.write({"mill.txt": None, "old/mill.txt": MILL["mill.txt"]}).ask_model()
    assert server.calls == []


def test_a_refused_proposal_stops_the_run_before_extraction(project, server):
    server.intercept = lambda call: Reply(None, refusal="No.") if call.task == "domain" else None
    with pytest.raises(GraphRAGError, match="proposed no domain"):
        project.write(MILL).ask_model(domain="auto")
    assert not server.asked("extract")


def test_the_first_releases_prompts_are_still_accepted(tmp_path):
    released = json.loads(
        Path(graphrag_assets.indexing.__file__).with_name("first_release.json").read_bytes()
    )
    texts = {name: text for stage in released["stages"].values() for name, text in stage["prompts"].items()}
    for name, text in texts.items():
        (tmp_path / f"{name}.md").write_text(text, "utf-8")
    assert Prompts(tmp_path).replaced == set(texts) >= {"extract", "glean", "report"}
    (tmp_path / "extract.md").write_text("{{title}} {{context}}")
    with pytest.raises(UsageError, match=r"lacks \{\{text\}\}"):
        Prompts(tmp_path)
