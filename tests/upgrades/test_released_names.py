"""A program written against a release keeps working.

first_release.json lists what commit bedd488 offered, and second_release.json what commit 4253ba3 did.
"""

import asyncio
import json
from dataclasses import asdict
from pathlib import Path

import pytest

from graphrag_assets import Answer, BudgetReached, Citation, GraphRAGError, Index, Passage, UsageError
from tests.project import MODEL_FLAGS
from tests.upgrades.surface import SECTIONS, earlier_types

RELEASED = json.loads(Path(__file__).with_name("first_release.json").read_bytes())
QUESTION = "Who built Orla Mill?"
SECOND = json.loads(Path(__file__).with_name("second_release.json").read_bytes())


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.__name__)
def test_every_name_of_the_second_release_is_still_offered(second_release, section):
    assert sorted(set(SECOND[section.__name__]) - section(second_release)) == []


def test_every_flag_and_json_key(released, server, monkeypatch):
    monkeypatch.chdir(released.folder)
    Path("history.json").write_text('[{"role": "user", "content": "What is Orla Mill?"}]')
    Path("rows.csv").write_text(
        "kind,key,name,body\nnote,1,Mill,A wheel was built by Tessa Marlow in Vexford.\n"
    )
    budget = "--max-tokens 9000000 --max-cost 900"
    Path("graphrag.toml").write_text("prices.stand-in.input = 1\nprices.stand-in-embedder.input = 1")
    monkeypatch.setenv("GRAPHRAG_CONFIG", "graphrag.toml")
    models = " ".join(MODEL_FLAGS)
    commands = [
        f"index documents --dry-run {models} --claims --entity-types person,place --ray-address 127.0.0.1:1",
        f"index documents --requests-per-minute 9000 --tokens-per-minute 9000000 --concurrency 4 {budget}"
        " --allow-gaps --allow-removals --retry-failed --recluster --set seed=0",
        "index rows.csv --collection rows --no-model --no-claims --include *.csv --exclude *.md"
        " --encoding utf-8 --text-column body --title-column name --id-column key",
        f"query Mill --method local {models} --style brief --history history.json --context-tokens 900"
        f" {budget} --context --set seed=0",
        "query Mill --method global --level 0 --exhaustive --no-model",
        "query Mill --collection rows --where kind=note",
        "sql DESCRIBE(SELECT(1)) --csv",
        "sql DESCRIBE(SELECT(1))",
        "status",
        "diff",
        "diff --markdown",
        "explore --out page.html --max-entities 5",
        "export graphml --out graph.graphml",
        "export neo4j --out neo4j",
        "export graphrag --out tables",
        "rollback",
        "prune --keep 2 --unfinished",
        "drop --collection rows --yes",
    ]
    used = {name: {"--store"} for name in RELEASED["flags"]}
    for command in commands:
        name, *arguments = command.split()
        arguments += [] if {"--csv", "--markdown"} & set(arguments) else ["--json"]
        arguments += [] if "--collection" in arguments else ["--collection", "default"]
        done = released.cli(name, *arguments)
        assert done.returncode == 0, (command, done.stderr)
        used[name].update(arguments)
        if "--json" in arguments and (
            keys := RELEASED["json"].get("dry_run" if "--dry-run" in arguments else name)
        ):
            assert set(keys) <= set(done.json), command
    trigger = (
        f"--url http://127.0.0.1:1 --collection default --json --timeout 1 --model stand-in {budget}"
        " --recluster --allow-gaps --allow-removals --retry-failed --set seed=0"
    ).split()
    unanswered = released.cli("trigger", *trigger)
    assert unanswered.returncode == 1 and "127.0.0.1:1" in unanswered.json["error"]
    used["trigger"].update(trigger)
    assert {name: set(flags) - used[name] for name, flags in RELEASED["flags"].items()} == {
        n: set() for n in used
    }


def test_every_setting(released, server):
    folder, unset = released.folder, {name for name, value in RELEASED["settings"].items() if value is None}
    (folder / "prompts").mkdir()
    (folder / "overrides.toml").write_text('merge = [["Orla Mill", "Tarn Bridge"]]')
    models = dict.fromkeys((name for name in unset if name.endswith("model")), "stand-in")
    values = RELEASED["settings"] | models
    values |= {
        "source": released.source,
        "encoding": "utf-8",
        "chunk_size": 600,
        "chunk_overlap": 20,
        "token_counter": "estimate",
        "reasoning_effort": "low",
        "max_output_tokens": 3000,
        "embedding_base_url": server.url,
        "prompts": folder / "prompts",
        "overrides": folder / "overrides.toml",
        "language": "English",
        "requests_per_minute": 1e5,
        "tokens_per_minute": 1e9,
        "concurrency": 8,
        "max_tokens": 10**7,
        "max_cost": 100,
        "prices": {"stand-in": {"input": 1, "output": 2}},
    }
    settings = released.index(dagster=False, **values).settings.model_dump(mode="json")
    assert set(settings) >= set(values) and settings["chunk_size"] == 600
    assert released.column("SELECT count(*) FROM entities WHERE title IN ('Orla Mill', 'Tarn Bridge')") == [1]


@pytest.mark.parametrize("written", [False, True], ids=["as released", "after an update"])
def test_every_view_column_and_macro(released, written):
    released.cli("status")
    if written:
        released.write({"toll.txt": "The toll was raised by Hugo Prell in 1920."}).index(dagster=False)
    for view, columns in RELEASED["views"].items():
        now = {row[0]: row[1] for row in released.rows(f"DESCRIBE {view}")}
        # In their order, since a program may read `SELECT *` by position.
        assert list(now)[: len(columns)] == list(columns), view
        assert all(kind in earlier_types(now[name]) for name, kind in columns.items()), view
        assert view == "discards" or released.rows(f"FROM {view} LIMIT 1"), view
    for query in (
        "SELECT id, level, entity_ids FROM communities_at(0)",
        "SELECT id, title FROM entities_named('orla mill')",
        "SELECT collection, entity, neighbour, type, outgoing, weight, description, entity_id, neighbour_id,"
        " relationship_id FROM neighbours('Tessa Marlow')",
        "SELECT collection, entity, document_id, start_char, end_char, text, entity_id, text_unit_id"
        " FROM passages('Orla Mill')",
        "SELECT collection, hops, titles, entity_ids, relationship_ids"
        " FROM paths('Tessa Marlow', 'Hugo Prell', max_hops := 4)",
    ):
        assert released.rows(query), query


def test_every_python_name(released):
    from graphrag_assets.integrations import langchain, llamaindex

    index = Index.open(store=released.store.root, collection="default", model="stand-in")
    assert index.snapshot == released.cli("status", "--json").json["collections"][0]["snapshot"]
    passages = index.retrieve(question=QUESTION, k=2, where=None)
    assert passages == asyncio.run(index.aretrieve(QUESTION, 2))
    fields = (
        "document_id",
        "text",
        "score",
        "title",
        "start_char",
        "end_char",
        "text_unit_id",
        "metadata",
        "via",
    )
    assert Passage(*(getattr(passages[0], name) for name in fields)).text == passages[0].text
    pieces = []
    options = {"history": None, "style": "brief", "where": None, "context_tokens": 2000}
    answer = index.ask(question=QUESTION, method="local", on_text=pieces.append, **options)
    assert str(answer) == answer.text == "".join(pieces)
    fields = ("text", "citations", "method", "extractive", "usage", "warnings", "coverage", "context")
    assert Answer(*(getattr(answer, name) for name in fields)).text == answer.text
    assert set(asdict(answer.usage)) >= {"calls", "prompt_tokens", "completion_tokens", "cost"}
    assert answer.usage.tokens > 0
    fields = ("number", "document_id", "title", "start_char", "end_char", "quote", "text_unit_id")
    assert Citation(*(getattr(answer.citations[0], name) for name in fields)).quote
    for method in ("basic", "drift"):
        assert index.ask(QUESTION, method).method == method
    broad = asyncio.run(index.aask(QUESTION, "global", level=0, exhaustive=True))
    assert set(broad.coverage) >= {"reports_read", "reports", "text_share"}
    assert len(langchain.GraphRAGRetriever(index=index, k=2, where=None).invoke(QUESTION)) == 2
    assert len(llamaindex.GraphRAGRetriever(index, k=2, where=None).retrieve(QUESTION)) == 2
    with pytest.raises(UsageError):
        index.ask("")
    with pytest.raises(BudgetReached):
        Index.open(released.store.root, max_tokens=1).ask(QUESTION)
    assert [kind.exit_code for kind in (GraphRAGError, UsageError, BudgetReached)] == [1, 2, 4]
