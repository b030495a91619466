"""Fields in a collection: what they cost, and where they show."""

import json
import re
import shlex
import shutil
from datetime import date

import dagster as dg
import polars as pl
import pytest

from graphrag_assets import BudgetReached, UsageError
from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.indexing.startup import open_build
from graphrag_assets.integrations.dagster import COLLECTIONS, build_definitions
from tests.fake_fields import asked_fields
from tests.fake_openai import Reply
from tests.indexing.batches.builds import BATCH
from tests.project import ROOT
from tests.store.erasure import files_with

LEASES = {
    "kiln.txt": "Ida Brandt takes the kiln. The rent is 2,000 crowns. The term ends in 1911.",
    "mill.txt": "Hugo Prell takes the mill. The rent is 350.50 crowns. The tenant is Zyxxaquil.",
}
FIELDS = {"rent": {"type": "number"}, "term": {"type": "date"}}
LOCAL = {"fields_model": "stand-in", "dagster": False}


def fill(project, **settings):
    """Only the documents and their fields, which is quick. Gives the rows."""
    given = {"source": project.source, "fields_model": "stand-in"} | settings
    with open_build(project.store, "default", given) as project.build:
        project.build.materialize_all([STAGES["documents"], STAGES["field_values"]])
    return project.build.collection.read(project.build.outputs["field_values"])


def asked(server):
    """The fields of each call since the last look."""
    names = sorted([field["field"] for field in asked_fields(call.prompt)] for call in server.calls)
    server.calls.clear()
    return names


def test_the_manuals_example_gives_what_it_shows(project, server, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/fields.md").read_text("utf-8"), re.S))
    shutil.copytree(ROOT / "examples/contracts", project.folder / "examples/contracts")
    (config := project.folder / "graphrag.toml").write_text(blocks["toml"])
    monkeypatch.setenv("GRAPHRAG_CONFIG", str(config))
    index, sql = map(shlex.split, blocks["sh"].split("graphrag-assets ")[1:])
    estimate = project.cli(*index, "--dry-run", "--json").json["estimate"]
    assert server.calls == []
    built = project.cli(*index, dagster=False)
    assert "10 found, 2 not found; MODEL: 4 calls" in built.stdout
    assert [call.task for call in server.calls] == ["fields"] * estimate["calls"]
    assert estimate["prompt_tokens"] == server.stats["fields"]["prompt_tokens"]
    assert project.cli(*sql).json == json.loads(blocks["json"])


def test_each_field_of_each_text_is_paid_for_once(project, server, reword):
    first = fill(project.write(LEASES | {"copy.txt": LEASES["kiln.txt"]}), fields=FIELDS)
    assert asked(server) == [["rent", "term"]] * 2
    assert fill(project, fields=dict(reversed(FIELDS.items()))).equals(first) and asked(server) == []
    fill(project, fields={"rent": FIELDS["rent"], "tenant": "Who rents it"})
    assert asked(server) == [["tenant"]] * 2
    reword()
    project.write({"kiln.txt": None, "old/oven.txt": LEASES["kiln.txt"], "mill.txt": "The rent is 9 crowns."})
    rents = fill(project).filter(field="rent").select("document_id", "value").rows()
    assert sorted(rents) == [("copy.txt", "2000"), ("mill.txt", "9"), ("old/oven.txt", "2000")]
    assert asked(server) == [["rent", "tenant"]]
    fill(project, refresh=True)
    assert asked(server) == [["rent", "tenant"]]


def test_a_larger_context_reads_again_only_what_was_read_in_part(project, server):
    project.write({"kiln.txt": LEASES["kiln.txt"], "long.txt": "A barge left at dawn. " * 200})
    assert fill(project, fields=FIELDS, context_tokens=500)["share_read"].min() < 0.5
    server.calls.clear()
    assert fill(project, context_tokens=8000)["share_read"].min() == 1 and len(server.calls) == 1


@pytest.mark.parametrize("mode", [{}, BATCH], ids=["live", "in batches"])
def test_a_bad_value_is_a_failure_that_is_asked_for_again_only_on_request(project, server, mode):
    bad = {"field": "rent", "sentences": [9], "value": "1"}
    results = [bad, {"field": "term", "sentences": [3], "value": "1911"}]
    server.intercept = lambda call: Reply({"results": results})
    rows = fill(project.write({"kiln.txt": LEASES["kiln.txt"]}), fields=FIELDS, **mode)
    assert rows.select("status", "value").rows() == [("failed", None), ("found", "1911")]
    assert len(server.calls) == 2 and server.calls[-1].batched == bool(mode)
    [failure] = project.build.collection.read(project.build.outputs["field_values"], "failures").to_dicts()
    assert (
        failure["document_id"] == "kiln.txt" and "rent: the model pointed at sentence 9" in failure["reason"]
    )
    project.build.batches.end()
    server.calls.clear()
    server.intercept = lambda call: None
    assert fill(project).equals(rows) and server.calls == []
    assert fill(project, retry_failed=True)["value"].to_list() == ["2000", "1911"]
    assert asked(server) == [["rent"]]


def test_a_model_for_fields_alone_is_guarded_as_any_other(project, server, monkeypatch):
    with pytest.raises(UsageError, match="Fields need a model"):
        project.write(LEASES).index(fields=FIELDS)
    with pytest.raises(UsageError, match="price of 'stand-in'"):
        fill(project, fields=FIELDS, max_cost=1)
    with pytest.raises(BudgetReached):
        fill(project, fields=FIELDS, max_tokens=100)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/elsewhere")
    with pytest.raises(UsageError, match="This collection calls stand-in at"):
        fill(project, max_tokens="")
    switched_off = project.cli("index", "--no-model", dagster=False)
    assert switched_off.returncode == 0 and "fields are left out" in switched_off.stderr
    assert server.calls == [] and project.store.snapshot("default").settings.fields == {}


def test_the_view_has_typed_columns_for_all_collections_and_erasure_holds(project, server):
    own = {"tenant": {"many": True}, "takes the": {"type": "boolean", "description": 'It\'s "let"; --'}}
    project.write(LEASES).index(fields=FIELDS | own, **LOCAL)
    assert project.rows("SELECT * EXCLUDE (collection) FROM document_fields ORDER BY 1") == [
        ("kiln.txt", 2000.0, date(1911, 1, 1), None, True),
        ("mill.txt", 350.5, None, ["The tenant is Zyxxaquil."], True),
    ]
    slices = "substr(text, start_char + 1, end_char - start_char) = quote"
    assert project.column(
        f"SELECT bool_and({slices}) FROM field_values JOIN documents ON id = document_id"
    ) == [True]
    project.write({"mill.txt": None}).index(allow_removals=True, **LOCAL)
    assert project.cli("prune", "--keep", "1").returncode == 0
    assert files_with(project, "Zyxxaquil") == []
    server.calls.clear()
    project.index("other", fields={"Rent": {"many": True}, "term": FIELDS["term"]}, **LOCAL)
    assert asked(server) == [["Rent"]]
    assert project.rows("SELECT rent, term FROM document_fields ORDER BY collection") == [
        (["2000"], date(1911, 1, 1)),
        (["The rent is 2,000 crowns."], date(1911, 1, 1)),
    ]


def test_dagster_takes_fields_as_run_config_counts_them_and_hands_them_on(project, server, tmp_path):
    @dg.asset(partitions_def=COLLECTIONS)
    def tenants(field_values: pl.DataFrame):
        return field_values.filter(field="tenant", status="found")["value"].to_list()

    ours = build_definitions(store=project.write(LEASES).store.root)
    theirs = dg.Definitions([tenants], resources={"io_manager": dg.InMemoryIOManager()})
    config = {
        "graphrag_build": {"config": {"source": str(project.source), "fields": FIELDS | {"tenant": "Who"}}},
        "graphrag_model": {"config": {"fields_model": "stand-in"}},
    }
    with dg.DagsterInstance.ephemeral(str(tmp_path), settings={"telemetry": {"enabled": False}}) as instance:
        instance.add_dynamic_partitions("collection", ["leases"])
        job = dg.Definitions.merge(ours, theirs).resolve_implicit_global_asset_job_def()
        keys = [dg.AssetKey(name) for name in ("documents", "field_values", "tenants")]
        result = job.execute_in_process(
            {"resources": config}, instance=instance, partition_key="leases", asset_selection=keys
        )
    assert result.output_for_node("tenants") == ["The tenant is Zyxxaquil."]
    [made] = result.asset_materializations_for_node("field_values")
    assert made.metadata["fields"].records[1].data == {"field": "tenant", "found": 1, "not found": 1}
    assert "Zyxxaquil" not in str(made.metadata)
