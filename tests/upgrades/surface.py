"""The names that the product offers to programs, found by using it on the second release's store.

Run in a release's checkout, `python -m tests.upgrades.surface` prints the list that later ones must keep.
"""

import asyncio
import inspect
import json
import os
import re
import tempfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import typer

import graphrag_assets
from graphrag_assets import Index
from graphrag_assets.cli import app
from graphrag_assets.server.access import Access, Policy
from graphrag_assets.settings import Settings
from tests.server.running import bearer, events, serving
from tests.server.test_mcp import connected

QUESTION = "Who built Orla Mill?"
MACROS = (
    "communities_at(0)",
    "entities_named('orla mill')",
    "neighbours('Tessa Marlow')",
    "passages('Orla Mill')",
    "paths('Tessa Marlow', 'Hugo Prell', max_hops := 4)",
)


def keys(label, value, depth=3):
    """The paths in a JSON value. The items of a list share one path."""
    if isinstance(value, list):
        return {label}.union(*(keys(label, item, depth) for item in value))
    # The keys of metadata are the user's own.
    if not (isinstance(value, dict) and depth) or label.endswith(".metadata"):
        return {label}
    return {label}.union(*(keys(f"{label}.{key}", inner, depth - 1) for key, inner in value.items()))


def parameters(label, function):
    """With the position of each that may be given by position."""
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return {
        f"{label}({at}: {p.name})" if p.kind == p.POSITIONAL_OR_KEYWORD else f"{label}({p.name})"
        for at, p in enumerate(listed)
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }


def attributes(label, value):
    assert is_dataclass(value), label
    return {f"{label}.{field.name}" for field in fields(value)}


def flags(project):
    found = set()
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        found |= {f"{name} argument {at}" for at in range(1, len(arguments) + 1)}
        for option in (p for p in command.params if p not in arguments):
            takes = "" if option.is_flag else " VALUE..." if option.multiple else " VALUE"
            found |= {f"{name} {flag}{takes}" for flag in (*option.opts, *option.secondary_opts)}
            found |= {f"{name} ${option.envvar}"} if option.envvar else set()
    return found


def settings(project):
    return set(Settings.model_fields)


def commands(project):
    """Each command's exit code and `--json` keys."""
    folder = project.folder
    (folder / "q.jsonl").write_text(
        json.dumps(
            {"question": QUESTION, "gold_ids": ["mill.txt"], "evidence": "built by", "answer": "Tessa"}
        )
    )
    index = f"index {project.source}"
    evaluate = f"evaluate {folder}/q.jsonl --no-model"
    lines = {
        "status": "status",
        "diff": "diff",
        "query": "query Mill --context",
        "query global": "query Mill --method global --level 0",
        "sql": "sql DESCRIBE(SELECT(1))",
        "evaluate": evaluate,
        "evaluate below a threshold": f"{evaluate} --threshold words=1",
        "explore": f"explore --out {folder}/page.html",
        "export graphml": f"export graphml --out {folder}/graph.graphml",
        "export graphrag": f"export graphrag --out {folder}/tables",
        "index --dry-run": f"{index} --dry-run",
        "index with gaps": index,
        "index at its budget": f"{index} --set claim_subject=tolls --max-tokens 1",
        "index --no-wait": f"{index} --set claim_subject=tolls --max-tokens 900000 --batch --no-wait",
        "status of batches": "status",
        "a wrong setting": "query Mill --set no_such_setting=1",
        "a failure": "trigger --url http://127.0.0.1:1",
        "rollback": "rollback",
        "prune": "prune --keep 9",
        "drop": "drop --yes",
    }
    found = set()
    for label, line in lines.items():
        done = project.cli(*line.split(), "--json")
        found |= {f"{label} exits with {done.returncode}", *keys(line.split()[0], done.json)}
    return found


def sql(project):
    """With each column's position, since a program may read `SELECT *` by position."""
    project.cli("status")
    views = project.column("SELECT view_name FROM duckdb_views() WHERE NOT internal")
    return {
        f"{source} {at}: {name} {earlier}"
        for source in (*views, *MACROS)
        for at, (name, kind, *_) in enumerate(project.rows(f"DESCRIBE FROM {source}"))
        for earlier in earlier_types(kind)
    }


def earlier_types(kind):
    """The SQL types that this one still serves as. A struct may gain fields at its end, as a view may."""
    return {kind, *(f"{kind[: comma.start()]})[]" for comma in re.finditer(", ", kind))}


def python(project):
    found = {name for name in graphrag_assets.__all__ if getattr(graphrag_assets, name)}
    for name in ("BatchesWaiting", "BudgetReached", "UsageError"):
        assert issubclass(getattr(graphrag_assets, name), graphrag_assets.GraphRAGError)
    found |= parameters("build", graphrag_assets.build)
    for name in ("open", "retrieve", "aretrieve", "ask", "aask", "entity", "neighbours", "paths", "report"):
        found |= parameters(f"Index.{name}", getattr(Index, name))
    index = Index.open(project.store.root, snapshot=Index.open(project.store.root).snapshot[:6])
    answer = index.ask(QUESTION, max_tokens=90_000, model="stand-in")
    assert index.ask(QUESTION, "lazy", relevance_budget=2).method == "lazy"
    entity = index.entity("Orla Mill")
    results = {
        "Passage": index.retrieve(QUESTION, where={"date": {"$gte": "1921-01-01"}})[0],
        "Answer": answer,
        "Answer.usage": answer.usage,
        "Citation": answer.citations[0],
        "entity": entity,
        "neighbour": index.neighbours("Orla Mill", limit=1)[0],
        "path": index.paths("Orla Mill", "Hugo Prell")[0],
        "report": index.report(entity.community_ids[0]),
    }
    methods = ("local", "basic", "global", "drift", "lazy")
    found |= {f"method {index.ask(QUESTION, method, model='').method}" for method in methods}
    return found.union(*(attributes(*item) for item in results.items()))


def integrations(project):
    from graphrag_assets.integrations import dagster, langchain, llamaindex

    index, where = Index.open(project.store.root), {"status": "final"}
    [document] = langchain.GraphRAGRetriever(index=index, search_kwargs={"k": 1}).invoke("toll", filter=where)
    [node] = llamaindex.GraphRAGRetriever(index, similarity_top_k=1, where=where).retrieve("toll")
    assert dagster.IndexResource(store=str(project.store.root)).open("default").snapshot == index.snapshot
    options = langchain.GraphRAGRetriever.model_fields.keys() - langchain.BaseRetriever.model_fields.keys()
    return {
        *(f"dagster.{name}" for name in dagster.__all__ if getattr(dagster, name)),
        *parameters("dagster.build_definitions", dagster.build_definitions),
        *(f"langchain({name})" for name in options),
        *keys("langchain metadata", document.metadata),
        *parameters("llamaindex", llamaindex.GraphRAGRetriever.__init__),
        *keys("llamaindex metadata", node.metadata),
    }


def http(project):
    chat = {"model": "default:basic", "messages": [{"role": "user", "content": QUESTION}]}
    asked = {"question": QUESTION}
    query = "/v1/collections/default/query"
    requests = {
        "collections": ("/v1/collections", None),
        "models": ("/v1/models", None),
        "retrieve": ("/v1/collections/default/retrieve", asked),
        "query": (query, asked | {"context": True}),
        "chat": ("/v1/chat/completions", chat),
        "an unknown field": (query, asked | {"no_such_field": 1}),
        "an unknown collection": ("/v1/collections/other/query", asked),
        "an unknown model": ("/v1/chat/completions", chat | {"model": "other"}),
        "an unknown route": ("/v1/other", None),
        "a wrong verb": (query, None),
        "another model": (query, asked | {"model": "other"}),
        "a higher budget": (query, asked | {"max_tokens": 10**9}),
        "a spent budget": (query, asked | {"max_tokens": 1}),
    }
    token, found = "0123456789abcdef" * 2, set()
    with serving(project.store, Policy({token: Access()})) as running:
        found |= {
            f"GET {path} gives {running.http.get(path).status_code}" for path in ("/", "/docs", "/healthz")
        }
        replies = {"no token": running.retrieve(QUESTION)} | {
            label: running.http.request("POST" if body else "GET", path, json=body, headers=bearer(token))
            for label, (path, body) in requests.items()
        }
        for name, data in events(running.query(QUESTION, headers=bearer(token), stream=True)):
            found |= keys(f"event {name}", data, depth=1)
        described = running.http.get("/openapi.json").json()
    for label, reply in replies.items():
        code = reply.json()["error"]["code"] if reply.is_error else "ok"
        found |= {
            f"{label} gives {reply.status_code} {code}",
            *keys("failure" if reply.is_error else label, reply.json()),
        }
    for path in ("/v1/collections/{name}/retrieve", "/v1/collections/{name}/query"):
        [route] = [known for known in described["paths"] if re.sub(r"\{\w+\}", "{name}", known) == path]
        body = described["paths"][route]["post"]["requestBody"]["content"]["application/json"]["schema"]
        body = described["components"]["schemas"][body["$ref"].rpartition("/")[2]] if "$ref" in body else body
        found |= {f"POST {path} takes {field}" for field in body["properties"]}
    return found


def mcp(project):
    calls = {
        "search": {"question": QUESTION, "k": 1},
        "ask": {"question": QUESTION},
        "read_document": {"document_id": "minutes.md", "characters": 100},
        "entity": {"name": "Orla Mill"},
        "neighbours": {"name": "Orla Mill", "limit": 1},
        "paths": {"source": "Orla Mill", "target": "Hugo Prell"},
        "community_report": {},
        "collections": {},
    }

    async def used(running):
        async with connected(running) as client:
            tools = (await client.list_tools()).tools
            found = {f"{tool.name}({name})" for tool in tools for name in tool.input_schema["properties"]}
            for name, arguments in calls.items():
                found |= keys(name, (await client.call_tool(name, arguments)).structured_content, depth=4)
        return found

    with serving(project.store) as running:
        return asyncio.run(used(running))


def dagster(project):
    from dagster import DagsterInstance

    from graphrag_assets.integrations.dagster import COLLECTIONS, build_definitions
    from jobs.definitions import defs

    found = {f"partitions {COLLECTIONS.name}"}
    for label, definitions in (("jobs", defs), ("library", build_definitions(key_prefix="kg"))):
        graph = definitions.resolve_asset_graph()
        names = [
            *(f"asset {key.to_user_string()}" for key in graph.get_all_asset_keys()),
            *(f"check {key.to_user_string()}" for key in graph.asset_check_keys),
            *(f"job {job.name}" for job in definitions.jobs),
            *(f"sensor {sensor.name}" for sensor in definitions.sensors),
            *(f"schedule {schedule.name}" for schedule in definitions.schedules),
            *(f"resource {name}" for name in definitions.resources),
        ]
        found |= {f"{label}: {name}" for name in names}
    for name in ("model", "cluster", "build", "store"):
        offered = defs.resources[name].get_resource_definition().config_schema.as_field().config_type.fields
        found |= {f"run config {name}.{field}" for field in offered}
    config = {
        "store": {"path": str(project.store.root)},
        "build": {"source": str(project.source), "previews": True},
    }
    with DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        instance.add_dynamic_partitions(COLLECTIONS.name, ["default"])
        run = defs.resolve_job_def("reindex").execute_in_process(
            {"resources": {name: {"config": values} for name, values in config.items()}},
            instance,
            partition_key="default",
        )
    [published] = run.asset_materializations_for_node("published_index")
    return found | {f"published_index shows {name}" for name in published.metadata}


SECTIONS = (flags, settings, commands, sql, python, integrations, http, mcp, dagster)


def main():
    from tests.fake_openai import StandIn
    from tests.project import KEY, Project
    from tests.upgrades.conftest import moved_here, unpacked

    found = {}
    for section in SECTIONS:
        with tempfile.TemporaryDirectory() as folder, StandIn().running() as server:
            os.chdir(folder)
            project = unpacked("second-release.zip", Project(Path(folder)), server)
            os.environ.update(moved_here(project, server), OPENAI_BASE_URL=server.url, OPENAI_API_KEY=KEY)
            found[section.__name__] = sorted(section(project))
    print(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
