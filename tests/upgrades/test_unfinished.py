"""A build that an earlier release paid for and did not publish is not paid for again unasked."""

import json
import os
from contextlib import closing
from datetime import UTC, datetime

import pytest

from graphrag_assets import BudgetReached, UsageError
from graphrag_assets.indexing.batches.journal import Batch, BatchBuild, Journal
from graphrag_assets.store.reply_cache import CacheEntry
from tests.stories import MILL

NEW = {"new.txt": "Ida Vik sold a boiler to Bo Lind."}


def leave_pending(project, kind="reply", at=None):
    """As a run that stopped after one call leaves the cache."""
    collection = project.write(NEW).store.collection("default")
    with collection.lock.held(), closing(collection.open_cache()) as cache:
        cache.put({"an old prompt's key": CacheEntry(kind, b"{}")})
        cache.add_calls(
            "stopped", at or datetime.max.replace(tzinfo=UTC), "mentions", "stand-in", (1, 9, 9, None)
        )


def leave_batch(project):
    journal = Journal(project.write(NEW).store.collection("default"))
    journal.build = build = BatchBuild()
    names = {"build": build.id, "stage": "mentions", "recipe": "old", "model": "stand-in"}
    url = os.environ["OPENAI_BASE_URL"]
    journal.add(Batch(**names, embeddings=False, endpoint=url, access={}), [])


@pytest.mark.parametrize("leave", [leave_pending, leave_batch])
def test_index_stops_before_any_call_and_leaves_the_store_to_the_earlier_release(
    second_release, server, leave
):
    leave(second_release)
    with pytest.raises(UsageError, match=r"unfinished.*that release.*--refresh.*prune --unfinished"):
        second_release.index(dagster=False)
    register = json.loads((second_release.store.root / "graphrag-store.json").read_bytes())
    assert register["format"] == 2 and not server.calls


def test_a_dry_run_warns_and_gives_the_price(second_release):
    leave_pending(second_release)
    done = second_release.cli("index", second_release.source, "--dry-run", "--json")
    assert done.json["estimate"]["calls"] and "unfinished" in " ".join(done.json["warnings"])


def test_refresh_accepts_the_cost_once_for_all_later_runs(second_release):
    leave_pending(second_release)
    second_release.index(dagster=False, refresh=True)
    second_release.index(dagster=False)


def test_only_a_prune_of_unfinished_work_gives_the_build_up(second_release, server):
    leave_pending(second_release)
    assert second_release.cli("rollback").returncode == second_release.cli("prune", "--yes").returncode == 0
    with pytest.raises(UsageError, match="unfinished"):
        second_release.index(dagster=False)
    assert second_release.cli("prune", "--unfinished", "--yes").returncode == 0
    second_release.index(dagster=False)
    assert server.asked("extract")


@pytest.mark.parametrize(
    "left",
    [{"kind": "vector"}, {"at": datetime(2020, 1, 1, tzinfo=UTC)}],
    ids=["vectors, which are found by their text", "a build that a later one replaced"],
)
def test_what_would_not_be_paid_for_again_stops_nothing(second_release, left):
    leave_pending(second_release, **left)
    second_release.index(dagster=False)


def test_a_first_build_is_not_told_to_prune_since_that_needs_a_snapshot(project, server):
    with pytest.raises(BudgetReached):
        project.write(MILL).ask_model(max_tokens=6000, concurrency=1)
    # Earlier releases kept no record of the settings.
    project.store.collection("default").erase_file("settings.json")
    with pytest.raises(UsageError, match="--refresh") as raised:
        project.ask_model()
    assert "prune" not in str(raised.value)


def test_this_releases_unfinished_build_carries_on(project, server):
    with pytest.raises(BudgetReached):
        project.write(MILL).ask_model(max_tokens=6000, concurrency=1)
    assert server.asked("extract")
    project.ask_model(max_tokens=900_000)
