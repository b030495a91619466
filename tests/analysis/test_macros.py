import re

import duckdb
import pytest

from graphrag_assets.store.catalog import literal, statements
from graphrag_assets.tables import USAGE
from tests.analysis.graphs import AWKWARD
from tests.project import ROOT

[COOKBOOK] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/fields.md").read_text("utf-8"), re.S)
RECIPES = dict(recipe.removeprefix("-- ").split("\n", 1) for recipe in COOKBOOK.split("\n\n"))


@pytest.mark.parametrize("title", RECIPES)
def test_each_query_of_the_cookbook_finds_something(title, examples, written):
    needs_model = re.search("claims|usage", RECIPES[title])
    assert (written if needs_model else examples).rows(RECIPES[title])


def test_neighbours_go_both_ways_and_stay_in_their_collection(known):
    assert known.rows("SELECT collection, neighbour, outgoing FROM neighbours('ANN')") == [
        ("default", "Bob", True),
        ("default", "Cyd", False),
        ("other", "Bob", True),
        ("other", "Hal", True),
    ]


@pytest.mark.parametrize(
    "call",
    [
        "neighbours('Ann')",
        "passages('Cyd')",
        "paths('Ann', 'Gus')",
        "entities_named('bob')",
        "communities_at(0)",
    ],
)
def test_macros_work_in_an_attached_catalog_beside_the_analysts_own_tables(known, call):
    with duckdb.connect() as db:
        db.execute(f"ATTACH {literal(known.store.catalog)} AS g (READ_ONLY)")
        db.execute("CREATE TABLE entities AS SELECT 'mine' AS id; CREATE TABLE communities AS FROM entities")
        attached = db.execute(f"FROM g.{call} ORDER BY ALL").fetchall()
    assert attached and attached == known.rows(f"FROM {call} ORDER BY ALL")


def test_passages_come_from_the_entitys_own_collection(known):
    assert known.rows("SELECT collection, document_id FROM passages('Cyd')") == [
        ("default", "east.txt"),
        ("default", "west.txt"),
    ]
    assert known.column("SELECT collection FROM passages('Ann')") == ["default", "other"]


def test_an_entity_is_found_by_its_id_or_an_alias(examples):
    [(key, alias)] = examples.rows("SELECT id, aliases[1] FROM entities WHERE title = 'Ernest Shackleton'")
    for name in (key, alias):
        assert examples.column("SELECT title FROM entities_named(?)", name) == ["Ernest Shackleton"]
    assert examples.rows("FROM entities_named('Ernest%')") == []


def test_a_name_is_only_text(known):
    for name in AWKWARD:
        assert set(known.column("SELECT neighbour FROM neighbours(?)", name)) == {*AWKWARD} - {name}


def test_paths_are_all_the_shortest_and_never_cross_collections(known):
    found = "SELECT collection, hops, titles FROM paths({})".format
    assert known.rows(found("'Ann', 'Fay'")) == [("default", 3, ["Ann", "Cyd", "Dee", "Fay"])]
    assert known.rows(found("'Ann', 'Gus'")) == [
        ("other", 2, ["Ann", "Bob", "Gus"]),
        ("other", 2, ["Ann", "Hal", "Gus"]),
    ]
    assert known.rows(found("'Ann', 'Fay', max_hops := 2")) == []


def test_paths_do_not_walk_every_way_through_a_dense_graph(known):
    # There are about 29 ** 20 walks of this length.
    assert known.column("SELECT titles FROM paths('Far', 'Kin7', max_hops := 20)") == [
        ["Far", "Kin0", "Kin7"]
    ]


def test_members_and_documents_list_their_entities(known):
    grouped = (
        "SELECT string_agg(title, ' ' ORDER BY title) FROM {} WHERE collection = 'default' GROUP BY {}".format
    )
    members, documents = (
        grouped("community_members", "community_id"),
        grouped("document_entities", "document_id"),
    )
    assert sorted(known.column(members)) == ["Ann Bob Cyd", "Dee Eve Fay", "Gus Hal"]
    assert sorted(known.column(documents)) == ["Ann Bob Cyd", "Cyd Dee Eve Fay", "Gus Hal Ivy"]


def test_every_level_is_a_partition_of_the_related_entities(examples):
    related = examples.column("SELECT id FROM entities WHERE degree > 0 ORDER BY id")
    for level in (0, 1, 2, 99):
        assert (
            examples.column("SELECT unnest(entity_ids) FROM communities_at(?) ORDER BY 1", level) == related
        )


def test_a_run_with_one_unknown_price_has_no_total(tmp_path):
    costs = [("priced", 0.25), ("priced", 0.5), ("partly", 0.25), ("partly", None)]
    USAGE.frame({"run_id": run, "calls": 2, "cost": cost} for run, cost in costs).write_parquet(
        tmp_path / "u"
    )
    with duckdb.connect() as db:
        db.execute(";".join(statements([], {"default": tmp_path / "u"})))
        totals = db.execute("SELECT run_id, calls, cost FROM run_costs ORDER BY 1").fetchall()
    assert totals == [("partly", 4, None), ("priced", 4, 0.75)]
