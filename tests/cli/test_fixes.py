"""Each surface spells a message's fixes in its own way, and leaves the users' text beside them alone."""

import ast
import pickle
from string import Formatter

import pytest
import typer

from graphrag_assets import BudgetReached, Index, UsageError, build
from graphrag_assets.assets.messages import in_run_config_terms
from graphrag_assets.cli import app
from graphrag_assets.errors import FLAGS, as_field_of, as_keyword, fix, worded
from graphrag_assets.llm.budget import Prices
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.query.request import AskOptions
from graphrag_assets.settings import Settings
from tests.assets.conftest import site  # noqa: F401 - a fixture
from tests.assets.location import metadata_of, rows_of
from tests.fake_openai import Reply
from tests.project import ROOT
from tests.stories import MILL

NAMES = ["notes on --model choice.md", "Pass {model}.md", "If that is wrong, pass --encoding.md"]
LEGACY = "Le café de Tessa Marlow était fermé. Hugo Prell a acheté la crêperie à Orla Mill.".encode("cp1252")
OPTIONS = {*Settings.model_fields, *AskOptions.__annotations__, "store", "collection", "method", "snapshot"}
OPTIONS |= {"rerank"}


def test_a_warning_of_build_names_a_keyword_and_leaves_the_files_names(project):
    for name in NAMES:
        (project.source / name).write_bytes(LEGACY)
    warnings = build(project.source, store=project.store.root)["warnings"]
    [warning] = [text for text in warnings if NAMES[0] in text]
    assert all(name in warning for name in NAMES) and warning.endswith("pass `encoding=...`.")


def test_dagster_names_run_config_even_for_files_that_an_earlier_run_read(site, server):  # noqa: F811
    for name in NAMES:
        (site.source / "mill" / name).write_bytes(LEGACY)
    site.fill("mill", {"rows.csv": "text,title,title\n1,Ann rowed.,Bo sailed.\n"})
    for _ in range(2):
        shown = metadata_of(site.materialize("documents"), "documents")
        assert all(name in shown["warnings"].value for name in NAMES)
        assert "pass `encoding`. In the run config, encoding goes under resources > build" in (
            shown["warnings"].value
        )
        [(reason,)] = rows_of(shown["failed_items"], "reason")
        assert "Pass `title_column`" in reason and "--" not in reason
    collection = site.store.collection("mill")
    assert "Pass --title-column" in collection.read(collection.staged("documents"), "failures")["reason"][0]


def test_a_questions_error_and_warning_name_keywords_in_python_and_flags_in_the_command(examples):
    index = Index.open(examples.store.root)
    with pytest.raises(UsageError, match="Pass `method='global'`"):
        index.ask("Who?", level=0)
    assert "Pass --method global" in examples.cli("query", "Who?", "--level", 0, "--json").json["error"]
    assert index.ask("Who is Tom Crean?", style="brief").warnings[0].endswith("Pass `model=...`.")
    done = examples.cli("query", "Who is Tom Crean?", "--style", "brief", "--json")
    assert done.json["warnings"][0].endswith("Pass --model.") and "Pass --model." in done.stderr


@pytest.mark.parametrize(
    ("option", "flag", "keyword", "config"),
    [
        ("{max_cost}", "--max-cost", "`max_cost=...`", "`max_cost`"),
        ("{recluster=True}", "--recluster", "`recluster=True`", "`recluster: true`"),
        ("{batch=False}", "--no-batch", "`batch=False`", "`batch: false`"),
        ("{model=}", "--no-model", "`model=''`", "`model: ''`"),
        ("{max_tokens=}", "--set max_tokens=", "`max_tokens=''`", "`max_tokens: ''`"),
        ("{follow_links=True}", "--set follow_links=true", "`follow_links=True`", "`follow_links: true`"),
        ("{base_url=URL}", "--set base_url=URL", "`base_url='URL'`", "`base_url: URL`"),
    ],
)
def test_an_option_is_a_flag_a_keyword_or_run_config(option, flag, keyword, config):
    message = "a {b} --c: " + fix(f"pass {option}.")
    assert message == f"a {{b}} --c: pass {flag}."
    assert worded(message, as_keyword) == f"a {{b}} --c: pass {keyword}."
    assert in_run_config_terms(message).startswith(f"a {{b}} --c: pass {config}. In the run config, ")


def test_run_config_is_placed_under_its_resource():
    said = in_run_config_terms(fix("Check {ray_address} and {max_cost}."), lambda name: f"kg_{name}")
    assert "ray_address goes under resources > kg_cluster" in said
    assert "max_cost goes under resources > kg_model" in said


def test_a_fix_that_a_request_cannot_make_is_left_out():
    message = "It is too long. " + fix("Pass {model}.") + " " + fix("Or lower {context_tokens}.")
    assert worded(message, as_field_of({"context_tokens"})) == "It is too long. Or lower `context_tokens`."
    assert worded(message, as_field_of(())) == "It is too long."


def test_an_unknown_price_reads_whole_where_the_reader_has_no_budget_to_set():
    with pytest.raises(UsageError) as raised:
        Prices(Settings(model="unlisted")).require_all()
    said = worded(str(raised.value), as_field_of(()))
    assert said.startswith("A cost limit needs the price of 'unlisted'") and said.endswith("graphrag.toml.")
    assert 'unknown. Add prices."unlisted"' in said


@pytest.mark.parametrize("kind", [UsageError, JobFailed])
def test_an_error_of_the_questions_embedder_keeps_its_fix(index, monkeypatch, kind):
    async def fail(*_):
        raise kind("It has moved. " + fix("Pass {base_url=URL}."))

    monkeypatch.setattr("graphrag_assets.llm.embedder.Embedder.embed", fail)
    with pytest.raises(Exception, match="Pass `base_url='URL'`"):
        index.retrieve("Who is Tom Crean?")


def test_a_failed_gleaning_keeps_its_fix(project, server):
    server.intercept = lambda call: Reply(None, refusal="No.") if call.task == "glean" else None
    project.write(MILL).ask_model(gleaning="whole", max_failure_share=1)
    shards = project.build.outputs["mentions"].shards
    said = [worded(text, as_keyword) for shard in shards for text in shard.advice]
    assert any("gleaning failed" in text and "`retry_failed=True`" in text for text in said)


def test_a_warning_about_a_graph_keeps_its_fix_when_the_graph_is_not_read_again(project):
    graph = project.folder / "graph.csv"
    graph.write_bytes("source,relation,target\nTessa Marlow,a fermé,crêperie à Orla\n".encode("cp1252"))
    for _ in range(2):
        warnings = build(graph=graph, store=project.store.root)["warnings"]
        assert any("`encoding=...`" in text for text in warnings)


def test_the_errors_of_reranking_name_their_options_as_fixes(written, server):
    root = written.store.root
    for settings, options, keyword in [
        ({}, {"relevance_budget": 5}, "`rerank=True`"),
        ({"model": ""}, {"rerank": True}, "`model=...`"),
        ({"max_tokens": 200}, {"rerank": True}, "`max_tokens=...`"),
    ]:
        with pytest.raises((UsageError, BudgetReached), match=keyword):
            Index.open(root, **settings).retrieve("Who is Tom Crean?", **options)


def test_an_error_from_a_worker_keeps_its_fix():
    error = pickle.loads(pickle.dumps(UsageError("No model. " + fix("Pass {model}."))))
    assert worded(str(error), as_keyword) == "No model. Pass `model=...`."


def test_the_options_that_are_spelt_as_flags_are_those_that_have_one():
    commands = typer.main.get_command(app).commands
    flags = {flag for name in ("index", "query") for option in commands[name].params for flag in option.opts}
    assert {name for name in OPTIONS - {"history"} if f"--{name.replace('_', '-')}" in flags} == FLAGS


def test_every_fix_in_the_package_names_options_that_exist_and_no_flag():
    templates = [
        node.args[0].value
        for file in (ROOT / "graphrag_assets").rglob("*.py")
        if "fix(" in (source := file.read_text("utf-8"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "fix"
        if isinstance(node.args[0], ast.Constant)
    ]
    named = {
        field.partition("=")[0] for text in templates for _, field, *_ in Formatter().parse(text) if field
    }
    assert len(templates) > 20 and named <= OPTIONS and not [text for text in templates if "--" in text]
