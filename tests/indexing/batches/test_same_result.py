"""One corpus, built live and in batches."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests import fake_replies
from tests.fake_openai import Reply, StandIn
from tests.indexing.batches.builds import BATCH, PAIR, PRICED, billed, contents, recorded, repeated
from tests.project import KEY, ROOT, Project
from tests.stories import villages

FILES = villages(3, people=3, sentences=5) | PAIR
SETTINGS = PRICED | {"claims": True, "gleaning": "whole", "domain": "auto"}
# It forks, so that no run costs imports. The first dies by itself, between a bill and the note of it.
RUNNER = f"""
import os, signal, sys
from pathlib import Path
from graphrag_assets.store.reply_cache import ReplyCache
from tests.project import Project
import openai

for order in sys.stdin:
    if not (child := os.fork()):
        print(os.getpid(), flush=True)
        if order.strip() == "bill":
            bill = ReplyCache.set_usage
            ReplyCache.set_usage = lambda *given: (bill(*given), os.kill(os.getpid(), signal.SIGKILL))
        Project(Path(sys.argv[1])).ask_model(**{SETTINGS | BATCH})
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def build(folder, prepare=lambda server: None, **settings):
    project = Project(folder).write(FILES)
    with StandIn().running() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", server.url)
        patch.setenv("OPENAI_API_KEY", KEY)
        prepare(server)
        project.ask_model(**SETTINGS | settings)
    return SimpleNamespace(project=project, server=server, spent=project.build.spent)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    return build(tmp_path_factory.mktemp("live"))


@pytest.fixture(scope="module")
def batched(tmp_path_factory):
    return build(tmp_path_factory.mktemp("batched"), **BATCH)


def test_a_batch_build_equals_a_live_one_and_costs_half(live, batched):
    assert contents(batched.project) == contents(live.project)
    assert {"extract", "glean", "summarise", "claims", "report", "embed"} <= set(batched.server.stats)
    assert batched.spent.tokens == live.spent.tokens
    # A few calls are live: the proposal of a domain, and the tests of the embedder.
    assert 0.5 < batched.spent.cost / live.spent.cost < 0.55
    assert [call.task for call in batched.server.calls if not call.batched and call.task != "embed"] == [
        "domain"
    ]
    assert recorded(batched.project) == billed(batched.server)


def test_nothing_is_left_at_the_provider_or_in_the_journal(batched):
    assert batched.server.batches.made and not batched.server.batches.files
    assert not list(batched.project.store.root.rglob("batch*.json"))


def test_batches_are_neither_remembered_nor_part_of_any_recipe(live, batched):
    manifests = [each.project.store.snapshot("default").manifest for each in (live, batched)]
    assert "batch" not in manifests[1].settings
    first, second = ({name: output.recipe for name, output in each.outputs.items()} for each in manifests)
    assert first == second


def test_a_build_that_is_killed_again_and_again_and_meets_an_expiry_equals_a_live_one(live, project, server):
    project.write(FILES)
    routes = server.batches
    routes.outcomes, routes.page = ["expired"], 1
    runner = subprocess.Popen(
        [sys.executable, "-c", RUNNER, project.folder], stdin=-1, stdout=-1, text=True, bufsize=1, cwd=ROOT
    )

    def run(order="", before=None, after=None):
        def killing_at(wanted):
            return lambda route: os.kill(child, signal.SIGKILL) if route == wanted else None

        print(order, file=runner.stdin)
        child = int(runner.stdout.readline())
        routes.before, routes.after = killing_at(before), killing_at(after)
        code = int(runner.stdout.readline())
        routes.before = routes.after = lambda route: None
        return code

    with runner:
        codes = [run(after="upload"), run(after="create"), run(after="content"), run("bill")]
        codes += [run(before="delete"), run(before="create"), run(after="delete"), run()]
    assert codes == [-signal.SIGKILL] * 7 + [0]
    assert "expired" in {batch.shown["status"] for batch in routes.made.values()}
    assert contents(project) == contents(live.project)
    assert not repeated(server) and not routes.files
    assert recorded(project) == billed(server)


def test_bad_replies_and_bad_batches_end_as_they_do_live(tmp_path):
    def trouble(server):
        first, second, third = (text[:40] for text in list(FILES.values())[:3])
        server.batches.outcomes = ["partial", "failed", "cancelled", "idle", "partial"]

        def intercept(call):
            if call.task == "extract" and first in call.prompt and call.prompt.count("season") > 2:
                return Reply('{"entities": [{"na', "length", completion_tokens=call.body["max_tokens"])
            if call.task == "extract" and second in call.prompt and not call.body["temperature"]:
                return Reply("I would rather write a poem.")
            if call.task == "claims" and third in call.prompt:
                return Reply(None, refusal="No.")
            if call.task == "summarise" and len(fake_replies.jobs(call.prompt)) > 1:
                return Reply({"results": fake_replies.summarise(call.prompt)["results"][1:]})
            return None

        server.intercept = intercept

    # A build asks again for a refusal only once, however many times it runs the stage.
    live = build(tmp_path / "live", trouble, retry_failed=True)
    batched = build(tmp_path / "batched", trouble, retry_failed=True, **BATCH)
    assert contents(batched.project) == contents(live.project)
    assert batched.project.column("SELECT reason FROM failures") == [
        "the model refused (No.). --retry-failed asks again"
    ]
    assert len(batched.server.asked("claims")) == len(live.server.asked("claims"))
    assert any(call.prompt.count("<job ") == 1 for call in batched.server.asked("summarise"))
    assert len(batched.server.asked("extract")) == len(live.server.asked("extract")) > len(FILES) + 3
    assert any(call.body["temperature"] for call in batched.server.asked("extract"))
    assert recorded(batched.project) == billed(batched.server)
