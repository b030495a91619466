"""A store of format 1 becomes one of format 2, with all that it held, wherever that is cut short."""

import json
import os

from graphrag_assets import Index
from graphrag_assets.indexing.migration import migrate
from graphrag_assets.store.history import snapshots_of
from graphrag_assets.store.migrations.format1 import is_format_1
from graphrag_assets.tables import TABLES
from tests.indexing.small_shards import small_shards
from tests.upgrades.test_released_names import RELEASED
from tests.upgrades.test_upgrades import NEW, chat, is_about_the_dam


class Killed(BaseException):
    pass


def contents(store):
    """Every released column of every table of every snapshot."""
    return {
        (snapshot.id, table): sorted(
            map(str, snapshot.read(table, list(RELEASED["views"][table])[1:]).rows())
        )
        for snapshot in snapshots_of(store, "default")
        for table in RELEASED["views"]
        if table in TABLES and table != "usage"
    }


def test_a_migration_that_is_cut_short_anywhere_loses_nothing_and_calls_no_model(
    released, server, monkeypatch
):
    store, before, replace, left = released.store, contents(released.store), os.replace, [0]

    def dying(*arguments):
        # Every write ends in a rename.
        left[0] -= 1
        if left[0] < 0:
            raise Killed
        replace(*arguments)

    store.create()
    with small_shards(), monkeypatch.context() as patch:
        patch.setattr(os, "replace", dying)
        for writes in (0, 1, 2, *range(10, 1000, 25)):
            left[0], collection = writes, store.collection("default")
            try:
                with collection.writing():
                    migrate(store, collection)
                break
            except Killed:
                assert contents(store) == before
    assert writes > 10 and contents(store) == before
    assert not any(map(is_format_1, snapshots_of(store, "default")))
    assert json.loads((store.root / "graphrag-store.json").read_bytes())["format"] == 3
    with small_shards():
        assert len(released.index(dagster=False).manifest.outputs["mentions"].shards) > 2
        assert server.calls == []
        released.write(NEW).index(dagster=False)
    assert chat(server) and all(map(is_about_the_dam, chat(server)))
    assert released.cli("prune").returncode == 0 and not list(store.root.glob("collections/*/outputs/*"))
    assert Index.open(store.root).retrieve("Who raised the dam?")[0].document_id == "dam.txt"


def test_reading_leaves_the_store_to_the_first_release(released):
    register = released.store.root / "graphrag-store.json"
    before = register.read_bytes()
    assert released.cli("status").returncode == released.cli("sql", "FROM entities").returncode == 0
    assert register.read_bytes() == before
