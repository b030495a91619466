"""Settings that change what is sent, and to whom."""

import pytest

from graphrag_assets.errors import UsageError
from graphrag_assets.llm.task import PROMPTS
from tests.fake_openai import StandIn
from tests.project import KEY
from tests.stories import MILL, villages


def instructions(call):
    return call.body["messages"][0]["content"]


def test_each_stage_can_have_its_own_model(project, server):
    project.write(villages(1)).ask_model(report_model="writer", reasoning_effort="low", language="Welsh")
    assert {
        (call.task, call.body["model"]) for call in server.calls if call.task in ("extract", "report")
    } == {
        ("extract", "stand-in"),
        ("report", "writer"),
    }
    chat = [call for call in server.calls if call.task in ("extract", "report")]
    assert all(call.body["reasoning_effort"] == "low" and "Welsh" in instructions(call) for call in chat)


def test_automatic_entity_types_are_proposed_once_and_kept(project, server):
    project.write(MILL).ask_model(entity_types="auto")
    project.write(villages(3)).ask_model()
    assert len(server.asked("entity_types")) == 1
    assert len(server.asked("extract")) == 6
    assert all(
        "organization, person, place, event." in instructions(call) for call in server.asked("extract")
    )


def test_relationships_over_the_cap_are_discarded(project, server):
    project.write(villages(2)).ask_model(max_relationships=2, gleanings=0)
    assert project.column("SELECT count(*) FROM relationship_mentions GROUP BY text_unit_id") == [2, 2]
    assert set(project.column("SELECT reason FROM discards")) == {"over max_relationships"}


def test_embeddings_can_go_to_another_endpoint_with_another_key(project, server, monkeypatch):
    monkeypatch.setenv("EMBEDDING_API_KEY", "another-key")
    with StandIn().running() as other:
        project.write(MILL).ask_model(embedding_base_url=other.url)
    assert server.asked("embed") == []
    assert {(call.task, call.headers["Authorization"]) for call in other.calls} == {
        ("embed", "Bearer another-key")
    }


def test_azure_is_called_by_deployment(project, server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("/v1"))
    project.write(MILL).ask_model(azure_api_version="2026-06-01")
    call = server.asked("extract")[0]
    assert call.path == "/openai/deployments/stand-in/chat/completions?api-version=2026-06-01"
    assert call.headers["api-key"] == KEY


def test_a_key_alone_spends_nothing(project, server):
    project.write(MILL).index(dagster=False)
    assert server.calls == []


def test_a_changed_prompt_redoes_only_its_own_stage(project, server):
    project.write(villages(4)).ask_model()
    (folder := project.folder / "prompts").mkdir()
    (folder / "report.md").write_text(
        "Be brief. " + (PROMPTS / "report.md").read_text(), "utf-8-sig", newline="\r\n"
    )
    server.calls.clear()
    project.ask_model(prompts=folder)
    assert {call.task for call in server.jobs} == {"report"}
    assert instructions(server.jobs[0]).startswith("Be brief.")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("extract.md", "{{title}} {{text}} {{txet}}", "unknown placeholder {{txet}}"),
        ("extract.md", "{{title}} {text}", "lacks {{text}}"),
        ("extrcat.md", "{{text}}", "replaces no prompt"),
    ],
)
def test_a_bad_prompt_is_refused_before_any_call(project, server, name, text, cause):
    (project.folder / "prompts").mkdir()
    (project.folder / "prompts" / name).write_text(text)
    with pytest.raises(UsageError) as raised:
        project.write(MILL).ask_model(prompts=project.folder / "prompts")
    assert cause in str(raised.value) and server.calls == []
