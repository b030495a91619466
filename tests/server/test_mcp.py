"""The MCP tools, through the real client."""

import asyncio
import json
import os
import signal
import subprocess
import threading
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from graphrag_assets.cli import serve
from graphrag_assets.query.request import METHODS
from graphrag_assets.server.access import Access, Policy
from graphrag_assets.server.limits import Limits
from graphrag_assets.server.mcp import transports
from tests.project import COMMAND, Project
from tests.server.running import bearer, serving, stall_answers, until

TOOLS = {"search", "ask", "entity", "neighbours", "paths", "community_report", "read_document", "collections"}
TOOLS |= {"documents", "compare"}
QUESTION = "Who reached the South Pole first?"
FILLER = " ".join(f"Crate {number} held salted herring." for number in range(130))
LEDGER = f"🐟 {FILLER} Orla Finch hid the lantern under the stairs. {FILLER}"


@asynccontextmanager
async def connected(running, token=None, **options):
    async with (
        httpx2.AsyncClient(
            headers=token and bearer(token), trust_env=False, verify=False, timeout=60
        ) as http,
        Client(streamable_http_client(f"{running.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def call(running, tool, token=None, **arguments):
    """The structured result, or the text of the error."""

    async def called():
        async with connected(running, token) as client:
            return await client.call_tool(tool, arguments)

    result = asyncio.run(called())
    return result.content[0].text if result.is_error else result.structured_content


def text_at(running, source):
    start, end = source["start_char"], source["end_char"]
    range_ = {"document_id": source["document_id"], "start_char": start, "characters": end - start}
    return call(running, "read_document", **range_)["text"]


@pytest.fixture(scope="module")
def two(tmp_path_factory, clean_environment):
    """Two small collections. The first has passages as long as a model's."""
    project = Project(tmp_path_factory.mktemp("two"))
    project.write({"rows.jsonl": json.dumps({"id": 17, "text": LEDGER, "owner": "Finch"})})
    project.index("harbour", dagster=False, chunk_size=1200)
    project.write({"rows.jsonl": json.dumps({"id": "pay", "text": "Hugo Prell earns ninety crowns."})})
    project.index("private", dagster=False)
    return project


@pytest.fixture(scope="module")
def scoped(two):
    tokens = {"all": Access(), "narrow": Access(frozenset({"harbour"}))}
    with serving(two.store, Policy(tokens)) as running:
        yield running


def test_documents_are_counted_and_compared_only_within_a_tokens_collections(scoped):
    found = call(scoped, "documents", "narrow", contains="THE LANTERN")
    [row] = found["rows"]
    [match] = row["matches"]
    assert (found["total"], row["id"]) == (1, "17")
    assert LEDGER[match["start_char"] : match["end_char"]] == match["quote"] == "the lantern"
    assert call(scoped, "documents", "narrow", group_by="owner")["groups"] == [
        {"value": "Finch", "documents": 1}
    ]
    assert call(scoped, "compare", "narrow", first_id=17, second_id=17)["total"] == 0
    assert "`collections` lists the fields" in call(scoped, "documents", "narrow", order_by="colour")
    assert "no collection" in call(scoped, "documents", "narrow", collection="private")
    assert "no collection" in call(
        scoped, "compare", "narrow", collection="private", first_id="pay", second_id="pay"
    )

    def post(collection, **body):
        return scoped.http.post(
            f"/v1/collections/{collection}/documents", json=body, headers=bearer("narrow")
        )

    listed = post("harbour", contains="salted herring", group_by="owner").json()
    assert (listed["total"], listed["groups"], listed["rows"][0]["match_count"]) == (1, [["Finch", 1]], 260)
    refused = [
        post("private"),
        post("harbour", limit=1001),
        post("harbour", contains=" "),
        post("harbour", sql=""),
    ]
    assert [reply.status_code for reply in refused] == [404, 400, 400, 400]


def test_over_stdio_every_tool_is_read_only_and_structured(examples):
    command, *arguments = [*COMMAND, *examples.arguments(["mcp"])]

    async def use():
        started = StdioServerParameters(command=command, args=arguments, env=dict(os.environ))
        async with Client(started) as client:
            return (await client.list_tools()).tools, await client.call_tool("search", {"question": QUESTION})

    tools, found = asyncio.run(use())
    assert {tool.name for tool in tools} == TOOLS
    assert all(t.annotations.read_only_hint and not t.annotations.open_world_hint for t in tools)
    assert all(tool.output_schema and tool.description for tool in tools)
    assert "Amundsen" in str(found.structured_content["passages"])


def test_stdout_holds_only_the_protocol_and_sigterm_ends_the_command(examples):
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "ask", "arguments": {"question": QUESTION}}},
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, *examples.arguments(["mcp"])], text=True, **pipes) as process:
        process.stdin.writelines(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
        process.stdin.flush()
        replies = [json.loads(process.stdout.readline()) for _ in range(2)]
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60), process.stdout.read()) == (0, "")
        assert "Traceback" not in process.stderr.read()
    assert replies[1]["result"]["structuredContent"]["citations"]


def test_without_the_extra_the_command_says_what_to_install(examples, monkeypatch):
    monkeypatch.setattr(serve, "find_spec", lambda name: None)
    result = examples.cli("mcp")
    assert (result.returncode, result.stdout) == (2, "")
    assert "graphrag-assets[serve]" in result.stderr


def test_each_result_leads_to_the_next_call_and_in_the_end_to_the_text(served):
    passage = call(served, "search", question=QUESTION, k=1)["passages"][0]
    assert text_at(served, passage) == passage["text"]
    assert call(served, "entity", name=passage["entities"][0])["mention_count"]
    entity = call(served, "entity", name="roald amundsen")
    assert text_at(served, entity["mentions"][0]) == entity["mentions"][0]["text"]
    [neighbour] = call(served, "neighbours", name=entity["id"], limit=1)["neighbours"]
    assert "Amundsen" in text_at(served, neighbour["relationship"]["evidence"])
    [path] = call(served, "paths", source=entity["id"], target=neighbour["id"])["paths"]
    assert path["relationships"] == [neighbour["relationship"]]
    broadest = entity["communities"][0]
    assert broadest in call(served, "community_report")["communities"]
    report = call(served, "community_report", community_id=broadest["community_id"])["report"]
    assert text_at(served, report["findings"][0]["evidence"][0])
    answer = call(served, "ask", question=QUESTION)
    assert text_at(served, answer["citations"][0])[:30] in answer["answer"]


@pytest.mark.parametrize(
    ("tool", "size", "listed", "arguments"),
    [
        ("search", "k", "passages", {"question": QUESTION}),
        ("neighbours", "limit", "neighbours", {"name": "Fram"}),
    ],
)
def test_two_pages_equal_one_of_twice_the_size(served, tool, size, listed, arguments):
    first = call(served, tool, **arguments, **{size: 2})
    second = call(served, tool, **arguments, **{size: 2}, offset=first["next_offset"])
    assert first[listed] + second[listed] == call(served, tool, **arguments, **{size: 4})[listed]


def test_a_long_passage_is_cut_to_the_part_that_matches(scoped):
    [passage] = call(scoped, "search", "narrow", question="Who hid the lantern?", k=1)["passages"]
    assert "hid the lantern" in passage["text"] == LEDGER[passage["start_char"] : passage["end_char"]]
    assert (
        len(passage["text"]) <= 1600 < passage["excerpt_of"]["end_char"] - passage["excerpt_of"]["start_char"]
    )


def test_a_document_is_read_to_its_end_a_page_at_a_time(scoped):
    pages = [call(scoped, "read_document", "narrow", document_id=17)]
    while start := pages[-1].get("next_start_char"):
        pages.append(call(scoped, "read_document", "narrow", document_id="17", start_char=start))
    assert len(pages) > 1 and "".join(page["text"] for page in pages) == LEDGER
    assert pages[0]["metadata"] == {"owner": "Finch"}


@pytest.mark.parametrize(
    ("tool", "arguments", "told"),
    [
        ("entity", {"name": "Roald Amunsden"}, "nearest names are 'Roald Amundsen'"),
        ("read_document", {"document_id": "../graphrag-store.json"}, "Call `search`"),
        ("community_report", {"community_id": "none"}, "with no `community_id`"),
        ("search", {"question": "x", "filter": {"id": "a"}}, "takes: question, collection, k, where"),
        ("search", {"question": "x", "k": 500}, "`k`: Input should be less than or equal to 20"),
        ("search", {"question": "x", "collection": "other"}, "The collections are: default"),
        ("ask", {"question": "x", "model": "dearer"}, "no argument 'model'"),
        ("sql", {"query": "FROM documents"}, "The tools are: search"),
    ],
)
def test_an_error_says_what_to_call_next_and_names_no_file(served, examples, tool, arguments, told):
    error = call(served, tool, **arguments)
    assert told in error
    assert str(examples.folder) not in error


def test_a_token_reaches_only_its_own_collections(scoped):
    [listed] = call(scoped, "collections", "narrow")["collections"]
    assert (listed["name"], listed["filter_fields"]["owner"]) == ("harbour", ["Finch"])
    secret = {"document_id": "pay", "collection": "private"}
    assert "ninety" in call(scoped, "read_document", "all", **secret)["text"]
    assert call(scoped, "read_document", "narrow", **secret).startswith("There is no collection")
    assert "Name a collection" in call(scoped, "search", "all", question="Who?")
    assert scoped.http.post("/mcp", json={}).status_code == 401
    foreign = bearer("all") | {"Origin": "https://elsewhere.example"}
    assert scoped.http.post("/mcp", json={}, headers=foreign).status_code == 403


def test_past_the_daily_budget_ask_points_to_search(two, server):
    with serving(two.store, limits=Limits(daily_tokens=10), model="stand-in") as running:
        error = call(running, "ask", question="Who hid the lantern?", collection="harbour")
    assert "daily budget" in error and "`search`" in error
    assert not server.calls


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_that_leaves_stops_its_question(two, server, mode):
    left = threading.Event()

    async def stall(_):
        while not left.is_set():
            await asyncio.sleep(0.01)

    async def ask_and_leave(running):
        async with connected(running, mode=mode) as client:
            arguments = {"question": "Who hid the lantern?", "collection": "harbour"}
            asking = asyncio.ensure_future(client.call_tool("ask", arguments))
            await asyncio.to_thread(until, lambda: server.calls)
            asking.cancel()

    server.intercept = stall
    with serving(two.store, model="stand-in") as running:
        asyncio.run(ask_and_leave(running))
        until(lambda: not running.service.questions.taken, 20)
    left.set()
    assert len(server.calls) == 1


def test_an_argument_that_is_null_or_empty_counts_as_left_out(served):
    found = call(served, "search", question=QUESTION, collection="", k=None, where=None, offset=None)
    assert len(found["passages"]) == 5


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_slow_answer_reports_progress_until_it_comes(asking, server, monkeypatch, mode):
    monkeypatch.setattr(transports, "_PROGRESS_SECONDS", 0.02)
    release, steps = stall_answers(server), []

    async def note(progress, total, message):
        steps.append(progress)
        if len(steps) == 3:
            release.set()

    async def ask():
        async with asyncio.timeout(30), connected(asking, mode=mode) as client:
            return await client.call_tool("ask", {"question": "Who built Orla Mill?"}, progress_callback=note)

    assert asyncio.run(ask()).structured_content["citations"]
    assert steps[:3] == [1, 2, 3]


def test_a_findings_evidence_is_its_stored_sentences(asking, written):
    [(community, findings)] = written.rows("SELECT community_id, findings FROM community_reports LIMIT 1")
    stored = [[(run["start_char"], run["end_char"]) for run in one["evidence"][:2]] for one in findings]
    shown = call(asking, "community_report", community_id=community)["report"]["findings"]
    assert stored[0] and stored == [
        [(s["start_char"], s["end_char"]) for s in one["evidence"]] for one in shown
    ]


def test_the_page_and_the_ask_tool_describe_each_method_as_it_is_declared(served):
    async def listed():
        async with connected(served) as client:
            return (await client.list_tools()).tools

    [ask] = [tool for tool in asyncio.run(listed()) if tool.name == "ask"]
    page = served.http.get("/").text
    for name, method in METHODS.items():
        assert f"{name}: {method.hint}" in ask.input_schema["properties"]["method"]["description"]
        assert page.count(method.hint) == 1 and method.title in page
