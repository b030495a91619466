"""The `index` command as people meet it: its summary, and what it says to bad input."""

import json
import os
import subprocess
import sys

import pytest

from tests.cluster.nodes import free_port
from tests.project import COMMAND
from tests.stories import MILL


def test_the_local_method_says_what_it_built_and_that_no_model_wrote_it(project):
    project.write(MILL | {"film.mp4": "", "empty.txt": ""})
    done = project.run("index", project.source, "--json")
    assert done.returncode == 3 and done.json["failures"] == 1
    assert done.json["documents"] == {"added": 3, "changed": 0, "removed": 0, "unchanged": 0}
    assert done.json["usage"] == {"calls": 0, "prompt_tokens": 0, "completion_tokens": 0, "cost": 0}
    for words in ("no model wrote", "1 .mp4", "empty.txt: The file is empty", "with no relationship"):
        assert words in done.stderr
    assert "Tessa Marlow" in project.column("SELECT title FROM entities")


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["{folder}/nowhere"], 2, "does not exist"),
        ([""], 2, "empty string"),
        (["{folder}/films"], 1, "No documents"),
        (["--collection", "../x"], 2, "cannot name a collection"),
        (["--collection", "new"], 2, "has no source"),
        (["--set", "chunk_sise=5"], 2, "Did you mean chunk_size"),
        (["--set", "chunk_size"], 2, "NAME=VALUE"),
        (["--concurrency", "0"], 2, "concurrency"),
        (["--max-cost", "nan"], 2, "max_cost"),
        (["--set", "chunk_size=100", "--set", "chunk_overlap=90"], 2, "over half"),
        (["--encoding", "klingon"], 2, "klingon"),
        (["~nobody-here/x"], 2, "does not exist"),
        (["--embedding-model", "e", "--set", "embedding_base_url=http://a:b@127.0.0.1/v1"], 2, "password"),
        (["--claims"], 2, "claims need a model"),
        (["--model", "m"], 2, "OPENAI_API_KEY"),
        (["--model", "m", "--no-model"], 2, "either"),
    ],
)
def test_bad_input_is_named_and_leaves_the_published_index_alone(examples, tmp_path, arguments, code, words):
    before = examples.store.histories()
    (tmp_path / "films").mkdir()
    (tmp_path / "films" / "cat.mp4").write_bytes(b"film")
    done = examples.cli("index", *(argument.format(folder=tmp_path) for argument in arguments), "--json")
    assert (done.returncode, done.json["exit_code"]) == (code, code) and words in done.stderr
    assert examples.store.histories() == before and examples.store.unpublished() == []


def test_an_unreachable_model_hub_is_named(project, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty cache"))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    done = project.write(MILL).run("index", project.source)
    assert done.returncode == 1 and "model hub" in done.stderr and "Traceback" not in done.stderr
    assert len(done.stderr.splitlines()) < 4


def test_a_store_that_is_a_file_is_refused(project):
    project.store.root.write_text("mine")
    done = project.write(MILL).cli("index", project.source)
    assert done.returncode == 2 and project.store.root.read_text() == "mine"


def test_help_imports_nothing_heavy():
    script = "import sys, graphrag_assets.cli; print(__import__('json').dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True).stdout)
    assert not {"polars", "dagster", "ray", "duckdb", "numpy", "pydantic"} & set(loaded)
    listed = subprocess.run([*COMMAND, "--help"], capture_output=True, text=True, check=True).stdout
    assert all(command in listed for command in ("index", "query", "sql", "rollback", "export", "trigger"))


def test_json_gives_a_document_for_arguments_that_do_not_parse(project):
    assert project.cli("index", "--max-tokens", "many", "--json").json["exit_code"] == 2


def test_no_model_sends_nothing_to_a_remembered_embedder_either(project, server, mill):
    assert project.cli("index", "--no-model", dagster=False).returncode == 0 and server.calls == []
