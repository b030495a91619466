"""What a server does: refusing parameters, jobs or everything, and failing now and then."""

import asyncio
import gc
import random
import socket
from itertools import pairwise

import pytest
from aiohttp import web

from graphrag_assets import Index
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.transport import ModelRequest
from tests.fake_openai import Reply, error
from tests.indexing.batches.builds import extract
from tests.project import KEY, MODEL_FLAGS, Project
from tests.stories import MILL, villages


@pytest.mark.parametrize("refused", ["json_schema", "temperature", "max_tokens", "response_format"])
def test_a_refused_parameter_is_dropped_once_and_for_all(project, server, refused):
    def has_it(call):
        return refused in call.body or call.body.get("response_format", {}).get("type") == refused

    server.intercept = lambda call: error(400, f"Unsupported: '{refused}'.") if has_it(call) else None
    project.write(villages(6)).ask_model()
    assert sum(map(has_it, server.calls)) == (2 if refused == "response_format" else 1)
    chat = [call.body for call in server.calls if call.task != "embed"]
    assert all("max_tokens" in body or "max_completion_tokens" in body for body in chat)
    assert project.rows("FROM failures") == []


def test_a_prompt_is_freed_with_its_call_and_waits_for_no_garbage_collection(project, server):
    def held():
        return sum(type(found) is ModelRequest for found in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = held()
        project.write(villages(4)).ask_model()
        assert server.asked("extract") and held() == before
    finally:
        gc.enable()


def test_a_server_that_drops_part_of_the_prompt_stops_the_run(project, server):
    server.intercept = lambda call: Reply({"entities": []}, prompt_tokens=60)
    with pytest.raises(GraphRAGError, match="context is too small"):
        project.write(MILL).ask_model()


@pytest.mark.parametrize(
    "refuse",
    [
        lambda: error(400, "The prompt was filtered.", code="content_filter"),
        lambda: Reply(None, "content_filter"),
        lambda: Reply(None, refusal="I cannot help with that."),
    ],
)
def test_a_refused_chunk_is_a_gap_that_is_remembered_until_retry_failed(project, server, refuse):
    server.intercept = lambda call: refuse() if call.task == "extract" and "toll" in call.prompt else None
    project.write(MILL).ask_model()
    assert project.rows("SELECT stage, document_id FROM failures") == [("mentions", "bridge.txt")]
    assert "Hugo Prell" in project.column("SELECT title FROM entities")

    server.intercept, server.calls = lambda call: None, []
    project.ask_model()
    assert server.calls == [] and len(project.rows("FROM failures")) == 1
    project.ask_model(retry_failed=True)
    assert len(server.asked("extract")) == 1 and project.rows("FROM failures") == []


def test_gaps_give_exit_code_3_unless_they_are_allowed(project, server):
    server.intercept = lambda call: Reply(None, refusal="No.") if "<title>bridge" in call.prompt else None
    done = project.write(MILL).cli("index", project.source, *MODEL_FLAGS, "--json")
    assert (done.returncode, done.json["failures"]) == (3, 1)
    assert "bridge.txt" in done.stderr
    assert project.cli("index", "--allow-gaps", dagster=False).returncode == 0


def test_one_bad_input_of_an_embedding_batch_fails_alone(project, server):
    def poisoned(call):
        return call.task == "embed" and any(text.startswith("bridge\n") for text in call.body["input"])

    server.intercept = lambda call: error(500, "Internal error.") if poisoned(call) else None
    project.write(MILL | villages(3)).ask_model()
    assert project.rows("SELECT stage, document_id FROM failures") == [("embeddings", "bridge.txt")]
    assert project.column("SELECT count(*) FROM embeddings WHERE kind = 'text_unit'") == [5]


def test_a_wait_hint_holds_back_every_caller(project, server):
    limited = []

    def limit_once(call):
        if len(server.calls) >= 8 and not limited:
            limited.append(call.arrived + server.latency)
            return error(429, "Slow down.", {"retry-after-ms": "1500"}, code="rate_limit_exceeded")
        return None

    server.intercept, server.latency = limit_once, 0.05
    mentions = extract(project.write(villages(20)), batch=False, concurrency=4)
    arrivals = [call.arrived for call in server.calls]
    before, after = max(pairwise(arrivals[:16]), key=lambda pair: pair[1] - pair[0])
    assert after >= limited[0] + 1.4
    assert sum(limited[0] < arrived <= before for arrived in arrivals) <= 4
    assert not mentions.failures


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: error(401, f"Incorrect API key provided: {KEY}"), "refused the API key"),
        (lambda: error(404, "No such model.", code="model_not_found"), "does not serve the model 'stand-in"),
        (lambda: error(429, "Top up.", type="insufficient_quota"), "no credit"),
        (lambda: error(400, "Something is amiss."), "Something is amiss"),
        (lambda: error(503, "Down for repairs."), "Down for repairs"),
        (lambda: web.Response(text="<html>Sign in</html>"), "not an OpenAI response"),
    ],
)
def test_a_fault_of_the_whole_run_stops_it_early_with_the_cause(project, server, answer, cause):
    server.intercept = lambda call: answer()
    with pytest.raises(GraphRAGError, match=cause) as raised:
        project.write(villages(100, sentences=1)).ask_model()
    assert raised.value.exit_code == 1 and KEY not in str(raised.value)
    assert len(server.calls) < 50
    assert project.store.published("default") is None


def test_an_unreachable_endpoint_leaves_the_published_index_alone(project, server):
    first = project.write(MILL).ask_model()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        done = project.write(villages(3)).cli("index", "--set", f"base_url={url}", dagster=False)
    assert done.returncode == 1 and f"no answer from {url}" in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr
    assert project.store.snapshot("default").id == first.id


def test_too_many_failed_jobs_publish_nothing_and_keep_the_good_replies(project, server):
    server.intercept = lambda call: Reply("No JSON.") if "<title>village-1" in call.prompt else None
    with pytest.raises(GraphRAGError, match="Over 5% of the 40 jobs"):
        project.write(villages(40)).ask_model()
    assert project.store.published("default") is None
    good = {call.prompt for call in server.asked("extract") if "<title>village-1" not in call.prompt}
    server.intercept, server.calls = lambda call: None, []
    assert not extract(project, batch=False).failures
    assert good and not good & {call.prompt for call in server.asked("extract")}


def test_a_server_that_fails_a_third_of_its_calls_gives_the_same_graph(project, server, tmp_path):
    files, chance = villages(14, sentences=24), random.Random(1)
    settings = {"claims": True, "timeout": 1.5, "chunk_size": 250}
    project.write(files).ask_model(**settings)
    sound = len(server.calls)

    async def stall():
        await asyncio.sleep(3)

    faults = [
        lambda: error(500, "Oops."),
        lambda: error(503, "Busy."),
        lambda: web.Response(status=502, text="<html>Bad gateway</html>"),
        lambda: error(429, "Slow down.", {"retry-after-ms": "10"}),
        lambda: "hang up",
        lambda: web.Response(text='{"choices": ['),
        lambda: Reply('{"entities":[{"name":"Or', "length"),
        lambda: Reply("Let me think about that."),
    ]
    server.intercept = lambda call: (
        stall()
        if len(server.calls) == sound + 20
        else chance.choice(faults)()
        if chance.random() < 1 / 3
        else None
    )
    shaken = Project(tmp_path / "shaken").write(files)
    shaken.ask_model(**settings)
    assert len(server.calls) - sound > 1.25 * sound
    tables = (
        "entities",
        "relationships",
        "claims",
        "communities",
        "community_reports",
        "embeddings",
        "failures",
    )
    assert shaken.graph(tables) == project.graph(tables)


def test_the_key_is_in_no_file_event_or_message(project, server, monkeypatch):
    (home := project.folder / "dagster").mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    server.intercept = lambda call: error(400, f"Bad text for {KEY}") if "toll" in call.prompt else None
    gaps = project.write(MILL).cli("index", project.source, *MODEL_FLAGS)
    server.intercept = lambda call: error(401, f"Bad key {KEY}")
    failed = project.cli("index")
    assert (gaps.returncode, failed.returncode) == (3, 1)
    assert server.calls[0].headers["Authorization"] == f"Bearer {KEY}"
    assert KEY not in gaps.stdout + gaps.stderr + failed.stdout + failed.stderr
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert any(home in path.parents and b"refused the API key" in path.read_bytes() for path in files)
    assert not [path for path in files if KEY.encode() in path.read_bytes()]
    assert project.tables_with(KEY) == []


@pytest.mark.parametrize(
    ("status", "message"), [(429, "Too many tokens, please wait."), (504, "It took too long to respond.")]
)
def test_a_passing_fault_is_not_taken_for_too_long_a_prompt(project, server, status, message):
    server.intercept = lambda call: error(status, message) if len(server.calls) < 3 else None
    extract(project.write({"mill.txt": MILL["mill.txt"]}), batch=False)
    assert len({call.prompt for call in server.asked("extract")}) == 1


def test_a_streamed_answer_that_times_out_is_not_taken_for_a_dead_server(project, server, mill):
    async def slow_when_streamed(call):
        await asyncio.sleep(2 if call.body.get("stream") and len(server.asked("answer")) == 1 else 0)

    server.intercept = slow_when_streamed
    answer = Index.open(project.store.root, timeout=1).ask("Who built Orla Mill?", on_text=lambda piece: None)
    assert answer.citations and not answer.extractive
