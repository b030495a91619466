"""A table regrouped by an update is the table regrouped afresh, and the update reads only what changed."""

import random
from unittest.mock import patch

import polars as pl
import pytest

from graphrag_assets.context.memos import Memos
from graphrag_assets.indexing.regrouping import Regrouping
from graphrag_assets.store.parts import Parts, decode, encode
from graphrag_assets.store.shards import positions, shard_names, shard_of
from graphrag_assets.store.snapshot import Shard, Stored
from graphrag_assets.tables import ENTITY_MENTIONS, content_id

IDS = [content_id(number) for number in range(30)]
MOST = 8


class Table:
    """Mentions in six parts. Many rows are equal, and the first entity outweighs a shard."""

    def __init__(self, folder, seed):
        self.files, self.chance, self.known = Parts(folder), random.Random(seed), {}
        self.parts = {str(number): [] for number in range(6)}

    def change(self):
        chance = self.chance
        for name in chance.sample(sorted(self.parts), chance.choice([1, 1, 4])):
            kept = [row for row in self.parts[name] if chance.random() < 0.8] * (chance.random() < 0.7)
            ids = chance.choices(IDS, [15] + [1] * 29, k=chance.choice([0, 1, 12]))
            self.parts[name] = kept + [{"entity_id": key, "name": chance.choice("ab")} for key in ids]

    def rows(self):
        return ENTITY_MENTIONS.frame(row for rows in self.parts.values() for row in rows)

    def regrouping(self):
        shards = [
            Shard(
                name=name, parts={"entity_mentions": self.files.put("source", encode(frame))} if rows else {}
            )
            for name, rows in self.parts.items()
            for frame in [ENTITY_MENTIONS.frame(rows)]
        ]
        memos = Memos(self.files, known=self.known)
        self.known = memos.used
        return Regrouping(memos, Stored("entity_mentions", shards, self.files))

    def check(self, groups, route):
        rows = self.rows()
        for name, group in groups.items():
            found = decode(map(self.files.get, group.parts), ENTITY_MENTIONS.schema)
            assert found.equals(rows.filter(route(rows) == name).sort(pl.all()))


def by_hash(shards):
    return lambda rows: shard_of(positions(rows["entity_id"]), shards)


@pytest.mark.parametrize("seed", range(3))
def test_shards_split_and_merge_as_in_a_first_build(tmp_path, seed):
    table, sizes = Table(tmp_path, seed), []
    for _ in range(15):
        table.change()
        regrouping = table.regrouping()
        shards = regrouping.shards_by("entity_id", MOST)
        assert shards == shard_names(positions(table.rows()["entity_id"]), None, MOST)
        table.check(regrouping.groups(by_hash(shards), dict.fromkeys(shards, "")), by_hash(shards))
        sizes.append(len(shards))
    assert sizes != sorted(sizes) and max(sizes) > 3


@pytest.mark.parametrize("seed", range(3))
@patch("graphrag_assets.indexing.regrouping._IN_MEMORY", 300)
def test_rows_follow_their_key_to_another_shard_to_none_and_back(tmp_path, seed):
    table, homes = Table(tmp_path, seed), {}

    def route(rows):
        return rows["entity_id"].replace_strict(homes, default=None, return_dtype=pl.String)

    for _ in range(15):
        table.change()
        homes |= {key: table.chance.choice(["0", "10", "11", None]) for key in table.chance.sample(IDS, 4)}
        members = {name: str([key for key in IDS if homes.get(key) == name]) for name in ("0", "10", "11")}
        table.check(table.regrouping().groups(route, members), route)


def test_an_update_reads_no_unchanged_part_and_no_untouched_shard(tmp_path):
    table, shards = Table(tmp_path, 0), ["00", "01", "10", "11"]
    table.parts = {name: [{"entity_id": key, "name": name} for key in IDS] for name in table.parts}
    first = table.regrouping()
    before = first.groups(by_hash(shards), dict.fromkeys(shards, ""))
    table.parts["0"][0]["name"] = "edited"
    [touched] = shard_of(positions(pl.Series(IDS[:1])), shards)
    second = table.regrouping()
    # They still seem whole, since they were just written.
    for part in (*first.table.parts[1:], *(before[name].part for name in shards if name != touched)):
        (tmp_path / part.file).write_bytes(b"unreadable")
    after = second.groups(by_hash(shards), dict.fromkeys(shards, ""))
    assert [name for name in shards if after[name] != before[name]] == [touched]
    table.check({touched: after[touched]}, by_hash(shards))
