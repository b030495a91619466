"""The setting `domain`, and a user's prompts that were written before it."""

import json
from pathlib import Path

import pytest

import graphrag_assets.indexing
from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.llm.task import Prompts
from tests.fake_openai import Reply
from tests.stories import MILL, villages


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
