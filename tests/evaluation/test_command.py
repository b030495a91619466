import json

import pytest

from graphrag_assets import Index, UsageError
from graphrag_assets.evaluation.candidate import Candidate, check_model
from graphrag_assets.llm.task import Prompts
from graphrag_assets.settings import Settings
from tests.evaluation.conftest import QUESTIONS
from tests.fake_evaluation import CRITERIA
from tests.fake_openai import RULES, error

MODEL = ("--model", "stand-in")
NO_MODEL = ("--model", "none", "--method", "local")
BOTH = ("--method", "local", "--method", "basic")
# No search for penguins finds Nansen first.
MISSED = {"question": "Who collected emperor penguin eggs?", "gold_ids": ["fridtjof-nansen.md"]}


def values(report, side=0):
    return {name: own["value"] for name, own in report["candidates"][side]["measures"].items()}


def test_the_report_scores_each_kind_of_label(examples, questions):
    done = examples.cli("evaluate", questions(), "--json", "--threshold", "recall=100%")
    found = values(done.json)
    assert done.returncode == 0
    for name in ("recall", "evidence_retrieved", "cited", "evidence", "answer", "right_refusals"):
        assert found[name] == 1, name
    assert found["wrong_refusals"] == 0


def test_recall_counts_the_first_k_distinct_documents(examples, questions):
    asked = MISSED["question"]
    ranked = list(dict.fromkeys(p.document_id for p in Index.open(examples.store.root).retrieve(asked, 18)))
    path = questions({"question": asked, "gold_ids": ranked[2:4]})
    assert (
        values(examples.cli("evaluate", path, "-k", 3, "--method", "retrieve", "--json").json)["recall"]
        == 0.5
    )


def test_a_missed_threshold_exits_with_6_after_listing_the_misses(examples, questions):
    done = examples.cli("evaluate", questions(QUESTIONS[0], MISSED), "-k", 1, "--threshold", "0.8")
    assert done.returncode == 6
    assert (
        "Line 2: Who collected emperor penguin eggs?\n    did not retrieve fridtjof-nansen.md" in done.stdout
    )
    assert "recall is 50.0%, and must be at least 80.0%" in done.stderr


def test_unknown_gold_ids_are_reported_and_only_a_threshold_counts_them(examples, questions):
    path = questions({"question": QUESTIONS[0]["question"], "gold_ids": "Tom Crean; gone.md"})
    command = ("evaluate", path, "--method", "retrieve", "--json")
    lenient, strict = examples.cli(*command), examples.cli(*command, "--threshold", "1")
    assert (values(lenient.json)["recall"], values(strict.json)["recall"]) == (1, 0.5)
    for done in (lenient, strict):
        assert done.json["unknown_gold_ids"] == ["gone.md"]
        assert "'gone.md'" in done.stderr


def test_a_questions_history_filter_and_spans_are_used(examples, questions):
    history = [{"role": "user", "content": "Who was Douglas Mawson?"}]
    path = questions(
        {"question": "When did he die?", "history": history, "gold_ids": ["douglas-mawson.md"]},
        MISSED | {"where": {"id": "fridtjof-nansen.md"}, "gold_spans": [[19, 90]]},
    )
    found = values(examples.cli("evaluate", path, "--method", "retrieve", "-k", 2, "--json").json)
    assert (found["recall"], found["evidence_retrieved"]) == (1, 1)


@pytest.mark.parametrize(
    ("last", "flags", "cause"),
    [
        ({"question": "Who?", "where": {"colour": "red"}}, (), "line 4: "),
        (MISSED, ("--judge", "stand-in"), "compares two"),
        (MISSED, (*BOTH, "--method", "global"), "two at most"),
        (MISSED, ("--method", "local", "--method", "lokal"), "no method 'lokal'"),
        (MISSED, ("--max-cost", 1), "needs the price"),
    ],
)
def test_a_mistake_is_refused_before_any_call(examples, questions, server, last, flags, cause):
    done = examples.cli("evaluate", questions(*QUESTIONS, last), *MODEL, *flags)
    assert (done.returncode, server.calls) == (2, [])
    assert cause in done.stderr


def test_each_side_takes_the_default_method_for_its_model(examples, questions, server):
    report = examples.cli("evaluate", questions(QUESTIONS[0]), *MODEL, "--model", "none", "--json").json
    assert [side["method"] for side in report["candidates"]] == ["agent", "local"]
    assert values(report)["cited"] == 1


def test_one_failing_question_loses_no_other(examples, questions, server):
    path = questions({"question": "Why " * 20_000}, *QUESTIONS[:2])
    done = examples.cli("evaluate", path, *MODEL, "--json")
    assert (done.returncode, done.json["failed"]) == (3, 1)
    assert [bool(row["candidates"][0]["answer"]) for row in done.json["results"]] == [False, True, True]


def test_the_judge_sees_both_orders_and_its_votes_follow_the_answers(
    examples, questions, server, monkeypatch
):
    def prefers_quotations(prompt):
        first_is_model = "[model]" in prompt.partition("</first>")[0]
        return {name: {"winner": "second" if first_is_model else "first"} for name in CRITERIA}

    monkeypatch.setitem(RULES, "answer", lambda prompt: "[model] He opened a pub.")
    monkeypatch.setitem(RULES, "judge", prefers_quotations)
    command = ("evaluate", questions(*QUESTIONS[:2]), *MODEL, *NO_MODEL, "--judge", "other")
    report = examples.cli(*command, "--json").json
    assert len(server.asked("judge")) == 4
    assert report["usage"]["calls"] == len(server.calls)
    assert [side["usage"]["calls"] for side in report["candidates"]] == [len(server.asked("answer")), 0]
    for name in CRITERIA:
        assert (report["judge"][name]["b_wins"], report["judge"][name]["orders_disagree"]) == (2, 0)
    assert report["difference"]["answer"]["value"] == 1
    shown = examples.cli(*command).stdout
    assert all(words in shown for words in ("B - A", "disagree", "words for A", "Misses of A"))


def test_one_budget_covers_both_candidates_and_the_judge(examples, questions, server):
    many = [{"question": f"What did Shackleton do in {year}?"} for year in range(1907, 1917)]
    path, small = questions(*many), ("--set", "context_tokens=500")
    flags = (*MODEL, *NO_MODEL, "--judge", "other", *small, "--json")
    done = examples.cli("evaluate", path, *flags, "--max-tokens", 32_000)
    used = done.json["usage"]
    assert done.returncode == 4
    assert 0 < done.json["finished"] < 10
    assert used["calls"] == len(server.calls) > len(server.asked("answer"))
    assert used["prompt_tokens"] + used["completion_tokens"] <= 32_000


def test_generated_questions_are_seeded_checked_and_marked(examples, server, tmp_path):
    def generate(name, *flags):
        assert examples.cli("evaluate", tmp_path / name, "--generate", 5, *MODEL, *flags).returncode == 0
        return list(map(json.loads, (tmp_path / name).read_text().splitlines()))

    rows = generate("a.jsonl")
    assert rows == generate("b.jsonl") != generate("c.jsonl", "--set", "seed=1")
    answerable = [row for row in rows if row["type"] == "answerable"]
    assert len({row["gold_ids"][0] for row in answerable}) == len(rows) - 1 == 4
    for row in answerable:
        assert row["evidence"][0] in (examples.EXAMPLES / row["gold_ids"][0]).read_text()
    assert (
        "5 of them model-written"
        in examples.cli("evaluate", tmp_path / "a.jsonl", "--method", "retrieve").stdout
    )


def test_generating_overwrites_nothing_and_keeps_no_invented_evidence(
    examples, questions, server, monkeypatch
):
    path = questions()
    before = path.read_bytes()
    assert examples.cli("evaluate", path, "--generate", 2, *MODEL).returncode == 2
    assert (path.read_bytes(), server.calls) == (before, [])
    invented = {"evidence": "They all flew home by balloon.", "question": "How?", "answer": "By balloon"}
    monkeypatch.setitem(RULES, "question", lambda prompt: invented)
    new = path.with_name("new.jsonl")
    assert examples.cli("evaluate", new, "--generate", 2, *MODEL).returncode == 1
    assert not new.exists()


def test_a_refused_key_stops_the_evaluation_and_keeps_the_retrieval_scores(examples, questions, server):
    server.intercept = lambda call: error(401, "Bad key")
    done = examples.cli("evaluate", questions(*[QUESTIONS[1]] * 12), *MODEL, "--json")
    assert done.returncode == 1
    assert 5 <= done.json["failed"] < 12
    assert values(done.json) == {"recall": 1}


def test_reranking_is_checked_at_once_and_its_budget_may_be_for_the_other_side(examples):
    place = (str(examples.store.root), "default", None, "retrieve")
    assert Candidate.published(*place, {"rerank": "false", "relevance_budget": "20"}).model is None
    with pytest.raises(UsageError, match="needs a chat model"):
        Candidate.published(*place, {"rerank": "true"})


def test_an_outdated_prompt_is_refused_before_the_first_question(server, tmp_path):
    (tmp_path / "answer.md").write_text(Prompts().texts["answer"].replace("[unanswered]", "Sorry"), "utf-8")
    check_model(Settings(prompts=tmp_path), None)
    with pytest.raises(UsageError, match=r"answer\.md is out of date"):
        check_model(Settings(prompts=tmp_path), "stand-in")
