"""The `documents` stage from run to run: what it parses and reads again, and what it remembers."""

import json
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.indexing.startup import open_build
from graphrag_assets.ingest import documents, parsing
from graphrag_assets.ingest import source as source_module
from graphrag_assets.store.snapshot import Manifest, Snapshot, Stored
from tests.ingest.reading import read, write
from tests.project import Project


class Runs:
    """Runs of this stage alone. Each takes the last one's output as published."""

    def __init__(self, folder):
        self.project, self.last = Project(folder), None

    def run(self, files=None, **chosen):
        write(self.project.source, files or {})
        given = {"source": self.project.source, "allow_removals": True} | chosen
        with open_build(self.project.store, "default", given) as build:
            build.previous = self.last
            output = build.materialize(STAGES["documents"])
            manifest = Manifest.model_construct(outputs={"documents": output}, settings={})
            self.last = Snapshot("default", manifest, build.collection.parts)
        return output


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(documents, "MOST_BYTES", 60)


@pytest.fixture
def parsed(monkeypatch):
    paths, parse = [], parsing._parse
    monkeypatch.setattr(parsing, "_parse", lambda file, rows: paths.append(file.path) or parse(file, rows))
    return paths


def table(texts):
    return "".join(json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts))


def test_an_edit_parses_one_file_and_makes_one_shard(tmp_path, parsed, monkeypatch):
    runs, texts = Runs(tmp_path), [f"Row {number} is here." for number in range(40)]
    before = runs.run({"a.jsonl": table(texts)} | {f"{n}.txt": f"Note {n} is here." for n in range(40)})
    parsed.clear()
    opened, read_table = [], Stored.read
    monkeypatch.setattr(
        Stored, "read", lambda stored, *rest: opened.extend(stored.names) or read_table(stored, *rest)
    )
    after = runs.run({"a.jsonl": table(["Row 0 is gone.", *texts[1:]])})
    [made] = [
        shard.name for shard in after.shards if shard.parts.get("documents") not in [None, *before.parts()]
    ]
    assert parsed == ["a.jsonl"] and set(opened) <= {made} and len(after.shards) > 10
    assert after.notes["documents"] == {"added": 0, "changed": 1, "removed": 0, "unchanged": 79}


def test_failures_and_warnings_outlast_the_parsing_that_found_them(tmp_path, parsed):
    runs = Runs(tmp_path)
    runs.run({"a.csv": "id,text\n1,Calm\n2,Gale"})
    files = {"a.csv": 'id,text\n1,Calm\n1,Again\n2,"Gale', "b.txt": "Le café".encode("cp1252"), "c.txt": ""}
    first = runs.run(files)
    parsed.clear()
    again = runs.run()
    assert parsed == [] and again.parts() == first.parts() and again.warnings == first.warnings
    assert (again.rows, again.failures, len(again.warnings)) == (3, 3, 1)


@pytest.mark.parametrize("chosen", [{"refresh": True}, {"title_column": "ship"}])
def test_a_refresh_or_another_setting_parses_again(tmp_path, parsed, chosen):
    runs = Runs(tmp_path)
    runs.run({"a.csv": "ship,text\nFram,Calm"})
    runs.run(**chosen)
    assert parsed == ["a.csv"] * 2


def test_a_file_that_is_written_while_it_is_read_is_parsed_again(tmp_path, monkeypatch):
    runs, parse_all = Runs(tmp_path), source_module.parse_all
    with monkeypatch.context() as patch:
        patch.setattr(
            "graphrag_assets.ingest.source.parse_all",
            lambda *given: write(runs.project.source, {"a.txt": "A draft."}) or parse_all(*given),
        )
        runs.run({"a.txt": "Calm."})
    runs.run({"a.txt": "Calm."})
    assert runs.last.read("documents")["text"].to_list() == ["Calm."]


def test_workers_parse_what_the_driver_would(tmp_path, parsed, monkeypatch):
    files = {f"{n}.html": f"<h1>Log {n}</h1><p>Calm.</p>" for n in range(6)} | {"a.csv": 'text\nIce\n"Open'}
    here = Runs(tmp_path / "here").run(files)
    parsed.clear()
    monkeypatch.setattr(source_module, "_FILE_SECONDS", 0.3)
    assert Runs(tmp_path / "there").run(files, workers=2).parts() == here.parts() and parsed == []


def some_file(name, seed):
    """Tables share ids, and have twins and repeats."""
    chance = random.Random(seed)
    rows = [
        (chance.choice(["", "", *"1234"]), "ice " * chance.randint(1, 6), chance.choice("xy"))
        for _ in range(chance.randint(1, 9))
    ]
    if name.endswith(".csv"):
        return "\n".join(map(",".join, [("id", "text", "tag"), *rows]))
    return "\n".join(json.dumps(dict(zip(("id", "text", "tag"), row, strict=True))) for row in rows)


NAMES = st.sampled_from(["a.csv", "b.csv", "c.jsonl", "d.txt", "e.txt"])


@settings(max_examples=12)
@given(st.lists(st.dictionaries(NAMES, st.none() | st.integers(0, 9), min_size=1), min_size=2, max_size=4))
def test_any_sequence_of_changes_gives_the_parts_of_a_fresh_build(rounds):
    with tempfile.TemporaryDirectory() as folder:
        runs = Runs(Path(folder, "updated"))
        source = runs.project.source
        for changes in rounds:
            for name in changes:
                (source / name).unlink(missing_ok=True)
            files = {name: some_file(name, seed) for name, seed in changes.items() if seed is not None}
            updated = runs.run(files | {"log.txt": "Calm."})
        fresh = Runs(Path(folder, "fresh")).run(source=source)
        assert (updated.parts(), updated.warnings) == (fresh.parts(), fresh.warnings)
        for shard, (name, rows) in zip(
            updated.shards, documents.in_shards(read(source).documents), strict=True
        ):
            assert shard.name == name and runs.last.stored("documents").only([name]).read().equals(rows)
