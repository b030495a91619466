"""Estimates, budgets, prices and the record of real use."""

import genai_prices
import pytest

from graphrag_assets.errors import BudgetReached
from tests.fake_openai import StandIn
from tests.indexing.batches.builds import BATCH
from tests.project import MODEL_FLAGS
from tests.stories import MILL, villages

KEYS = ("calls", "prompt_tokens", "completion_tokens")
PRICES = {"stand-in": {"input": 1, "output": 4}, "stand-in-embedder": {"input": 0.5}}


def served(server):
    return {key: sum(stats[key] for stats in server.stats.values()) for key in KEYS}


def within(forecast, used):
    return all(forecast["range"]["low"][key] <= used[key] <= forecast["range"]["high"][key] for key in KEYS)


def test_a_dry_run_calls_nothing_writes_nothing_and_foresees_the_build(project, server):
    project.write(villages(30))
    forecast = project.cli("index", project.source, *MODEL_FLAGS, "--claims", "--dry-run", "--json").json
    assert server.calls == [] and not project.store.root.exists()
    assert forecast["documents"]["added"] == 30 and forecast["estimate"]["cost"] is None
    project.ask_model(claims=True)
    first_pass = forecast["stages"]["mentions"]["likely"]
    assert first_pass["calls"] == 30
    assert first_pass["prompt_tokens"] == pytest.approx(server.stats["extract"]["prompt_tokens"], rel=0.02)
    low, high = (forecast["stages"]["claims"][end]["prompt_tokens"] for end in ("low", "high"))
    assert low <= server.stats["claims"]["prompt_tokens"] <= high
    assert within(forecast, served(server))


def test_a_dry_run_counts_only_what_the_ledger_lacks(project, server):
    built = project.write(files := villages(30)).ask_model()
    cold = served(server)
    assert project.cli("index", "--dry-run", "--json").json["estimate"]["calls"] == 0
    edit = {"village-03.txt": files["village-03.txt"].replace("season", "year", 1)}
    removal, addition = {"village-03.txt": None}, {"new.txt": villages(2, seed=5)["village-00.txt"]}
    for change in (edit, removal, addition):
        server.stats.clear()
        forecast = project.write(change).cli("index", "--dry-run", "--json").json
        assert project.store.snapshot("default").id == built.id
        assert forecast["estimate"]["prompt_tokens"] < cold["prompt_tokens"] / 3
        built = project.ask_model()
        low, high = (forecast["range"][end]["prompt_tokens"] for end in ("low", "high"))
        assert low <= served(server)["prompt_tokens"] <= high, change


def test_a_dry_run_needs_no_key_and_the_local_method_costs_nothing(project):
    project.write(MILL)
    assert project.cli("index", project.source, "--dry-run", "--json").json["estimate"]["calls"] == 0
    assert "unknown" in project.cli("index", project.source, "--dry-run", "--model", "stand-in").stdout


def test_runs_under_a_token_budget_never_pass_it_and_pay_nothing_twice(project, server):
    project.write(villages(20))
    server.latency, runs = 0.02, 0
    while project.store.published("default") is None:
        server.stats.clear()
        try:
            project.ask_model(max_tokens=12_000)
        except BudgetReached:
            runs += 1
        used = served(server)
        assert 0 < used["prompt_tokens"] + used["completion_tokens"] <= 12_000
    prompts = [call.prompt for call in server.jobs]
    assert runs > 2 and len(set(prompts)) == len(prompts)
    assert project.column("SELECT sum(calls) FROM usage") == [len(server.calls)]


def test_a_cost_budget_stops_the_run(project, server):
    with pytest.raises(BudgetReached, match=r"\$0.02"):
        project.write(villages(20)).ask_model(max_cost=0.02, prices=PRICES)
    used = served(server)
    assert 0 < (used["prompt_tokens"] + 4 * used["completion_tokens"]) / 1e6 <= 0.02


def test_the_budget_gives_exit_code_4_and_an_unknown_price_refuses_to_start(project, server):
    command = ["index", project.write(MILL).source, *MODEL_FLAGS, "--json"]
    refused = project.cli(*command, "--max-cost", "5")
    assert refused.returncode == 2 and "price of 'stand-in'" in refused.stderr and server.calls == []
    stopped = project.cli(*command, "--max-tokens", "3000")
    assert stopped.returncode == 4 and stopped.json["usage"]["calls"] == len(server.calls) > 0


def test_usage_is_what_the_server_counted(project, server):
    project.write(villages(4)).ask_model(prices=PRICES)
    [(calls, sent, received, cost)] = project.rows(
        "SELECT sum(calls), sum(prompt_tokens), sum(completion_tokens), sum(cost) FROM usage"
    )
    assert dict(zip(KEYS, (calls, sent, received), strict=True)) == served(server)
    embedded = server.stats["embed"]["prompt_tokens"]
    assert cost == pytest.approx((sent - embedded / 2 + 4 * received) / 1e6)


@pytest.mark.parametrize(
    ("url", "model", "provider"),
    [
        ("https://api.cerebras.ai/v1", "gpt-oss-120b", "cerebras"),
        ("https://api.groq.com/openai/v1?tag=1", "openai/gpt-oss-120b", "groq"),
        ("https://openrouter.ai/api/v1", "openai/gpt-oss-120b", "openrouter"),
        ("", "gpt-5.6", "openai"),
        ("https://gateway.invalid/v1", "gpt-5.6", None),
    ],
)
def test_a_dry_run_takes_the_price_that_the_endpoint_asks(project, monkeypatch, url, model, provider):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    done = project.write(MILL).cli("index", project.source, "--model", model, "--dry-run", "--json")
    used = done.json["estimate"]
    tokens = genai_prices.Usage(input_tokens=used["prompt_tokens"], output_tokens=used["completion_tokens"])
    listed = provider and float(genai_prices.calc_price(tokens, model, provider_id=provider).total_price)
    assert used["cost"] == pytest.approx(listed)


@pytest.mark.parametrize("batch", [{}, BATCH], ids=["live", "batch"])
def test_each_model_is_priced_at_its_own_endpoint(project, server, list_as_openai, batch):
    with StandIn().running() as embedder:
        list_as_openai(embedder)
        models = {"model": "gpt-5.6", "embedding_model": "text-embedding-3-small"}
        project.write(MILL).ask_model(**models, embedding_base_url=embedder.url, **batch)
    costs = dict(project.rows("SELECT model, sum(cost) FROM usage GROUP BY model"))
    assert costs["gpt-5.6"] is None
    assert project.column("SELECT min(cost) FROM usage WHERE model LIKE 'text-%'")[0] > 0
