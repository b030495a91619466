"""What questions cost: their own model and budget, and the record of it in the store."""

import asyncio
import json
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from graphrag_assets import BudgetReached, Index, UsageError
from graphrag_assets.query.spending import spent_today
from graphrag_assets.store.history import drop
from tests.project import COMMAND, Project
from tests.server.running import until

QUESTION = "Who reached the South Pole first?"
PRICES = {"stand-in": {"input": 1, "output": 2}}
TOTALS = "SELECT method, model, questions, calls FROM question_usage ORDER BY ALL"


@pytest.fixture
def own(written, server, tmp_path):
    """A copy of the store, in which nothing is recorded yet."""
    unrecorded = shutil.ignore_patterns("*question-usage*")
    shutil.copytree(written.store.root, tmp_path / "store", symlinks=True, ignore=unrecorded)
    return Project(tmp_path)


def test_a_model_and_a_budget_hold_for_one_question_only(index, server):
    assert index.ask(QUESTION, model="").extractive
    index.ask(QUESTION, model="another")
    with pytest.raises(BudgetReached):
        index.ask(QUESTION, max_tokens=200)
    with pytest.raises(UsageError, match="needs the price"):
        index.ask(QUESTION, max_cost=1)
    index.ask(QUESTION)
    assert [call.body["model"] for call in server.asked("answer")] == ["another", "stand-in"]


@pytest.mark.parametrize("bad", [{"max_tokens": -1}, {"max_cost": float("nan")}, {"model": 7}])
def test_a_bad_model_or_budget_is_named_before_any_call(index, server, bad):
    with pytest.raises(UsageError, match=next(iter(bad))):
        index.ask(QUESTION, **bad)
    assert not server.calls


def test_answered_and_failed_questions_are_recorded_without_their_text(own):
    built = own.store.collection("default").usage.read_bytes()
    index = Index.open(own.store.root, prices=PRICES)
    with own.store.collection("default").writing():
        index.retrieve(QUESTION)
        answer = index.ask(QUESTION, "local")
        with pytest.raises(BudgetReached):
            index.ask(QUESTION, "basic", max_tokens=200)
    assert own.rows(TOTALS) == [
        ("basic", "stand-in-embedder", 1, 1),
        ("local", "stand-in", 1, 1),
        ("local", "stand-in-embedder", 1, 1),
        ("retrieve", "stand-in-embedder", 1, 1),
    ]
    asked = "SELECT sum(prompt_tokens + completion_tokens) FROM question_usage WHERE method = 'local'"
    assert own.column(asked) == [answer.usage.tokens]
    [(sent, received)] = own.rows(
        "SELECT prompt_tokens, completion_tokens FROM question_usage WHERE cost > 0"
    )
    assert spent_today(own.store).cost == pytest.approx((sent + 2 * received) / 1e6)
    assert "Pole" not in str(own.rows("FROM question_usage"))
    assert own.store.collection("default").usage.read_bytes() == built


def test_cancelling_a_question_stops_its_calls_and_records_those_in_flight(own, server):
    index, hung_up = Index.open(own.store.root, concurrency=2), threading.Event()

    async def stall(call):
        while call.task == "global_map" and not hung_up.is_set():
            await asyncio.sleep(0.01)

    async def ask_and_cancel():
        asking = asyncio.ensure_future(index.aask(QUESTION, "global", exhaustive=True, context_tokens=600))
        await asyncio.to_thread(until, lambda: len(server.asked("global_map")) == 2)
        asking.cancel()

    server.intercept = stall
    asyncio.run(ask_and_cancel())
    until(lambda: spent_today(own.store).calls == len(server.calls))
    # Both places at the model are free again, though the server has answered neither call.
    assert not index.ask(QUESTION).extractive
    hung_up.set()
    assert len(server.asked("global_map")) == 2
    assert ("global", "stand-in", 1, 2) in own.rows(TOTALS)


def test_a_call_that_times_out_is_recorded(own, server):
    async def stall_the_first(call):
        if server.asked("answer") == [call]:
            await asyncio.Event().wait()

    server.intercept = stall_the_first
    Index.open(own.store.root, timeout=0.5).ask(QUESTION)
    assert spent_today(own.store).calls == len(server.calls) > 2


def test_ctrl_c_ends_a_question_that_waits_for_its_model_and_status_shows_what_it_spent(own, server):
    async def never(call):
        if call.task == "answer":
            await asyncio.Event().wait()

    server.intercept = never
    with subprocess.Popen([*COMMAND, *own.arguments(["query", QUESTION])]) as asking:
        try:
            until(lambda: server.asked("answer"))
            asking.send_signal(signal.SIGINT)
            assert asking.wait(30) == 130
        finally:
            asking.kill()
    [collection] = own.cli("status", "--json").json["collections"]
    today = {row["model"]: row["calls"] for row in collection["question_usage"] if row["period"] == "today"}
    assert today == {"stand-in": 1, "stand-in-embedder": 1}


def test_processes_that_record_at_once_lose_nothing_and_share_one_file(own):
    script = (
        "import sys\n"
        "from graphrag_assets.llm.budget import Usage\n"
        "from graphrag_assets.query.spending import Recorder, Store\n"
        "recorder = Recorder(Store(sys.argv[1]), 'default')\n"
        "for _ in range(10):\n"
        "    recorder.write()\n"
        "    recorder.add('local', 'm', Usage(1, 10, 1, 0.5), 1)\n"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, own.store.root]) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert own.rows(TOTALS) == [("local", "m", 30, 30)]
    assert [path.name for path in own.store.root.rglob("*question*") if path.stat().st_size] == [
        "question-usage.parquet"
    ]


def test_a_question_revives_neither_a_dropped_collection_nor_a_deleted_store(own):
    index = Index.open(own.store.root)
    spent = index.ask(QUESTION).usage
    drop(own.store, "default")
    assert own.column("SELECT DISTINCT collection FROM question_usage") == [None]
    spent += index.ask(QUESTION).usage
    assert (own.store.histories(), own.store.unpublished()) == ({}, [])
    assert spent_today(own.store).tokens == spent.tokens
    shutil.rmtree(own.store.root)
    assert index.ask(QUESTION).text
    assert not own.store.root.exists()


def test_a_store_that_cannot_be_written_still_answers_without_a_warning(own):
    # A folder in the lock's place stops root too, as permissions would not.
    lock = own.store.root / "locks" / ".question-usage.parquet.lock"
    lock.mkdir()
    assert Index.open(own.store.root).ask(QUESTION).warnings == []
    assert spent_today(own.store).calls == 0


def test_a_store_of_the_first_format_keeps_it(own):
    register = own.store.root / "graphrag-store.json"
    register.write_text(earlier := json.dumps(json.loads(register.read_text()) | {"format": 1}))
    Index.open(own.store.root).ask(QUESTION)
    assert spent_today(own.store).calls == 2
    assert register.read_text() == earlier


def test_a_damaged_record_is_kept_and_stops_no_question_or_query(own):
    (file := own.store.root / "question-usage.parquet").write_bytes(b"PAR1 cut short")
    assert Index.open(own.store.root).ask(QUESTION).text
    assert file.read_bytes() == b"PAR1 cut short"
    assert own.cli("sql", "SELECT count(*) FROM documents").returncode == 0
    assert "question-usage.parquet cannot be read" in own.cli("status").stderr.replace("\n", "")
