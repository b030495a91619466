"""Tables in many parts, computed by several workers, keep the promises of one process."""

import threading
from collections import Counter

import polars as pl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrag_assets import Index
from graphrag_assets.errors import BudgetReached, GraphRAGError
from graphrag_assets.store.shards import positions_of, shard_names, shard_of
from tests.fake_openai import Reply, error
from tests.fake_replies import tagged
from tests.indexing.small_shards import small_shards
from tests.project import MODEL, WHOLE_INDEX, Project
from tests.stories import MILL, villages

FILES = MILL | villages(24)


@pytest.fixture
def small():
    with small_shards():
        yield


def repeated(server):
    prompts = Counter(call.prompt for call in server.jobs if call.task != "embed")
    return sum(prompts.values()) - len(prompts)


@given(st.dictionaries(st.text(max_size=4), st.integers(1, 9), min_size=1, max_size=40), st.integers(1, 30))
def test_every_key_has_one_shard_and_only_a_single_key_makes_one_too_heavy(weights, most):
    rows = pl.DataFrame({"key": list(weights), "weight": list(weights.values())})
    names = shard_names(positions_of(rows["key"]), rows["weight"], most)
    assert names == shard_names(positions_of(rows["key"].reverse()), rows["weight"].reverse(), most)
    assert sum(0.5 ** len(name) for name in names) == 1
    loads = rows.group_by(shard_of(positions_of(rows["key"]), names)).agg(pl.col("weight").sum(), pl.len())
    assert loads.filter(pl.col("weight") > most, pl.col("len") > 1).is_empty()


def test_dagster_and_ray_give_the_index_of_one_shard_and_an_edit_touches_few(project, server, tmp_path):
    twin = Project(tmp_path / "twin")
    twin.ask_model(source=project.write(FILES).source, claims=True)
    with small_shards():
        before = project.index(ray=True, claims=True, **MODEL)
        for name in ("mentions", "entities", "relationships", "claims", "community_reports", "embeddings"):
            assert before.manifest.outputs[name].notes["shards_on_ray"] > 2, name
        assert project.graph(WHOLE_INDEX) == twin.graph(WHOLE_INDEX)
        assert Index.open(project.store.root).retrieve("Who trained under Hugo Prell?")[0].title == "marlow"
        project.write({"mill.txt": MILL["mill.txt"].replace("Tessa Marlow", "Edda Ferrow")})
        after = project.ask_model(workers="")
    notes = {name: output.notes for name, output in after.manifest.outputs.items()}
    assert notes["text_units"]["shards_computed"] == notes["mentions"]["shards_computed"] == 1
    assert 3 * notes["embeddings"]["shards_computed"] < 2 * notes["embeddings"]["shards"]
    assert len(set(after.manifest.parts) & set(before.manifest.parts)) > len(after.manifest.parts) / 2
    twin.ask_model(source=project.source)
    assert project.graph() == twin.graph()


def test_workers_share_one_budget_and_one_lesson_and_pay_once_for_equal_jobs(project, server, small):
    def think(call):
        cap = call.body.get("max_tokens", 0)
        if call.task != "embed" and cap < 3000:
            return wasted.append(call) or Reply("", "length", completion_tokens=cap)
        return None

    wasted, server.intercept, server.latency = [], think, 0.05
    project.write(FILES | {f"copy-{number}/mill.txt": MILL["mill.txt"] for number in range(8)})
    with pytest.raises(BudgetReached):
        project.ask_model(ray=True, max_tokens=40_000)
    billed = sum(counts["prompt_tokens"] + counts["completion_tokens"] for counts in server.stats.values())
    assert 20_000 < billed <= 40_000 and billed == project.build.spent.tokens
    project.ask_model(max_tokens="")
    assert 0 < len(wasted) <= 8 and repeated(server) == len(wasted)


def test_a_killed_workers_shards_are_done_again_and_only_its_calls_in_flight_are_repaid(
    project, server, small
):
    def kill_a_worker(call):
        if len(server.asked("extract")) >= 12 and not killed.is_set():
            killed.set()
            children = psutil.Process().children(recursive=True)
            next(child for child in children if "ray::Actor" in " ".join(child.cmdline())).kill()

    killed, server.intercept, server.latency = threading.Event(), kill_a_worker, 0.05
    snapshot = project.write(FILES).ask_model(ray=True, concurrency=3)
    assert killed.is_set() and snapshot.manifest.failures == 0 and repeated(server) <= 3
    assert server.most_in_flight <= 3 + 3
    assert project.column("SELECT count(DISTINCT document_id) FROM mentions") == [len(FILES)]


def test_failures_are_counted_over_the_whole_stage(project, server, small):
    broken = list(villages(24).values())[:8]
    server.intercept = lambda call: error(400, "No.") if tagged(call.prompt, "text") in broken else None
    with pytest.raises(GraphRAGError, match="jobs of mentions failed"):
        project.write(FILES).ask_model()
    assert project.ask_model(max_failure_share=0.4).manifest.outputs["mentions"].failures == 8
    server.intercept = lambda call: None
    server.calls.clear()
    assert project.ask_model().manifest.failures == 0 and len(server.asked("extract")) == 8


def test_an_error_of_the_drivers_store_ends_a_run_on_ray(project, server, small, monkeypatch):
    def lose_the_store(cache, entries):
        raise GraphRAGError("The store is gone.")

    monkeypatch.setattr("graphrag_assets.store.reply_cache.ReplyCache.put", lose_the_store)
    with pytest.raises(GraphRAGError, match="The store is gone"):
        project.write(FILES).ask_model(workers=1)
