"""Servers that keep to the documented Batch API, without the stand-in's habits."""

import json

import pytest
from aiohttp import web

from graphrag_assets import BatchesWaiting, BudgetReached, GraphRAGError, UsageError
from tests.fake_batches import Batch
from tests.fake_openai import error
from tests.indexing.batches.builds import extract, repeated
from tests.stories import villages


@pytest.fixture
def routes(project, server):
    project.write(villages(5, sentences=3))
    return server.batches


def refusing(status, *names):
    return lambda route: error(status, "No") if route in names else None


@pytest.mark.parametrize("status", [404, 500])
def test_a_server_that_lists_no_files_is_sent_only_those_of_batches(project, routes, status):
    stored = set()
    routes.before, routes.after = refusing(status, "list_files"), lambda route: stored.update(routes.files)
    assert not extract(project).failures
    [batch] = routes.made.values()
    assert stored == {batch.shown["input_file_id"], batch.shown["output_file_id"]}


def test_a_server_that_has_batches_and_takes_no_files_is_refused_before_any_call(project, server, routes):
    routes.before = refusing(404, "list_files", "upload")
    with pytest.raises(UsageError, match="has no Batch API"):
        extract(project)
    assert not server.calls


def test_a_batch_whose_answer_was_lost_is_found_behind_older_ones(project, routes):
    def lose_answer(route):
        if route == "create" and "old" not in routes.made:
            routes.made["old"] = Batch({"id": "old", "status": "completed", "created_at": 1}, [], "completed")
            return error(502, "Bad gateway")
        return None

    routes.after, routes.page = lose_answer, 1
    assert not extract(project).failures
    assert len(routes.made) == 2 and not routes.files


def test_an_expiry_is_not_held_against_requests_that_have_no_error_code(project, server, routes):
    def drop_codes(route):
        for name, (shown, content) in routes.files.items():
            if shown["purpose"] == "batch_output":
                rows = (json.loads(line) | {"error": None} for line in content.splitlines())
                routes.files[name] = shown, "\n".join(map(json.dumps, rows)).encode()

    routes.before, routes.outcomes = drop_codes, ["expired"]
    assert not extract(project, max_attempts=1).failures and not repeated(server)


@pytest.mark.parametrize(("times", "failures"), [(1, 0), (2, 1)])
def test_the_line_that_a_failed_batch_names_is_given_up_only_at_the_second(project, routes, times, failures):
    def name_a_line(route):
        for batch in routes.made.values():
            if batch.shown["errors"]:
                batch.shown["errors"]["data"][0]["line"] = 1

    routes.before, routes.outcomes = name_a_line, ["failed"] * times
    assert extract(project).failures == failures


def test_results_that_never_come_are_paid_for_only_twice(project, routes):
    routes.before = refusing(404, "content")
    with pytest.raises(GraphRAGError, match="pays for no more"):
        extract(project)
    assert len(routes.made) == 2 and not routes.files


def test_lost_results_count_against_the_budget_of_later_runs(project, routes):
    with pytest.raises(BatchesWaiting) as first:
        extract(project, wait=False)
    most = first.value.details["batches"][0]["most_tokens"]
    routes.before = refusing(404, "content")
    with pytest.raises(BatchesWaiting) as second:
        extract(project, wait=False, max_tokens=int(1.6 * most))
    assert second.value.details["batches"][0]["most_tokens"] <= 0.6 * most
    routes.before = lambda route: None
    with pytest.raises(BudgetReached):
        extract(project, max_tokens=most)


def test_drop_waits_for_a_slow_cancellation_however_often_it_looks(project, routes):
    routes.seconds = 1000
    with pytest.raises(BatchesWaiting):
        extract(project, wait=False)
    [batch], looks = routes.made.values(), iter(range(30))

    def linger(route):
        is_slow = route == "retrieve" and batch.outcome == "cancelled" and next(looks, None) is not None
        return web.json_response(batch.shown) if is_slow else None

    routes.before = linger
    assert project.cli("drop", "--yes").returncode == 0
    assert batch.shown["status"] == "cancelled" and not routes.files
