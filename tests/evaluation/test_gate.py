import dagster as dg
import pytest

from graphrag_assets import Index, UsageError, build
from graphrag_assets.assets.checks import MEETS_THRESHOLDS
from graphrag_assets.evaluation.thresholds import ThresholdMissed
from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.indexing.startup import settings_of
from graphrag_assets.settings import Settings
from tests.project import MODEL, MODEL_FLAGS

DOCUMENTS = {
    "mill.txt": "The miller at Orla Mill sells flour to Lillevik and to Anna Berg.",
    "ferry.txt": "The ferry from Lillevik takes Anna Berg to Stone Island each morning.",
}
ASKED = {"question": "Who sells flour?", "gold_ids": ["mill.txt"]}


def test_a_missed_threshold_holds_back_the_publish_and_loses_nothing(
    project, server, questions, monkeypatch, tmp_path
):
    gate = {"evaluation_questions": questions(ASKED), "evaluation_thresholds": "recall=100%"}
    first = project.write(DOCUMENTS).index(**MODEL, **gate)
    assert project.build.evaluation["measures"]["recall"]["value"] == 1

    project.write({"mill.txt": None, "inn.txt": "The inn at Lillevik is kept by Per Holm and Anna Berg."})
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    held = project.cli("index", "--json")
    assert held.returncode == 6
    assert "recall is 0.0%" in held.stderr and "did not retrieve mill.txt" in held.stderr
    assert Index.open(project.store.root).snapshot == first.id
    assert not server.asked("answer")
    with dg.DagsterInstance.get() as instance:
        events = instance.all_logs(instance.get_runs()[0].run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    checks = [event.dagster_event.asset_check_evaluation_data for event in events]
    assert [check.passed for check in checks if check.check_name == MEETS_THRESHOLDS] == [False]

    monkeypatch.delenv("DAGSTER_HOME")
    server.calls.clear()
    summary = build(store=project.store.root, evaluation_thresholds="", evaluation_model="stand-in")
    assert summary["published"]
    assert summary["usage_by_stage"]["evaluation"]["calls"] == len(server.jobs)
    assert len(server.asked("answer")) == 1
    assert all(ASKED["question"] in call.prompt for call in server.jobs)


def test_a_forbidden_citation_holds_back_the_publish(project, questions):
    source, store = project.write(DOCUMENTS).source, project.store.root
    path = questions({"question": "Who sells flour?", "forbidden_ids": ["mill.txt"], "exact_count": 1})
    gate = {"evaluation_questions": path, "evaluation_method": "local"}
    with pytest.raises(UsageError, match="exact_count needs a model"):
        build(source, store=store, **gate, evaluation_thresholds="exact_count=1")
    with pytest.raises(ThresholdMissed, match=r"cited the forbidden mill\.txt"):
        build(source, store=store, **gate, evaluation_thresholds="forbidden_ids=0")


def test_a_bad_question_file_stops_a_build_before_it_pays(project, server, questions):
    path = questions(ASKED, {"answer": "flour"})
    done = project.write(DOCUMENTS).cli(
        "index", project.source, *MODEL_FLAGS, "--set", f"evaluation_questions={path}"
    )
    assert (done.returncode, server.calls) == (2, [])
    assert "line 2" in done.stderr


def test_thresholds_without_questions_are_refused(project):
    with pytest.raises(UsageError, match="evaluation_questions"):
        build(project.write(DOCUMENTS).source, store=project.store.root, evaluation_thresholds="recall=1")


def test_no_stage_depends_on_the_evaluations_settings(tmp_path):
    plain = Settings(**MODEL)
    gated = Settings(
        **MODEL,
        evaluation_questions=tmp_path,
        evaluation_thresholds="recall=1",
        evaluation_method="basic",
        evaluation_model="other",
    )
    for stage in STAGES.values():
        assert stage.choices(plain, "estimate") == stage.choices(gated, "estimate")


def test_a_run_that_is_held_back_leaves_the_check_on_for_the_next(project, questions):
    source, store = project.write(DOCUMENTS).source, project.store.root
    lost = questions(ASKED | {"gold_ids": ["lost.txt"]})
    for given in ({"evaluation_questions": lost, "evaluation_thresholds": "recall=1"}, {}):
        with pytest.raises(ThresholdMissed):
            build(source, store=store, **given)
    assert build(source, store=store, evaluation_questions="")["published"]
    assert not settings_of("default", project.store).evaluation_questions
