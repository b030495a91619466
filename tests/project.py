"""A folder of documents and its store, as the tests use them."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import duckdb

from graphrag_assets.assets.running import run_job
from graphrag_assets.cli import main
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.build import open_build
from graphrag_assets.indexing.publishing import publish
from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.llm.transport import Direct
from graphrag_assets.store.store import Store
from graphrag_assets.tables import TABLES

ROOT = Path(__file__).parent.parent
KEY = "sk-not-a-real-key-0123456789"
MODEL = {"model": "stand-in", "embedding_model": "stand-in-embedder"}
MODEL_FLAGS = ["--model", "stand-in", "--embedding-model", "stand-in-embedder"]
COMMAND = [sys.executable, "-m", "graphrag_assets"]


class Result(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)


class Project:
    EXAMPLES = ROOT / "examples" / "antarctica"

    def __init__(self, folder):
        self.folder = folder
        self.source = folder / "documents"
        self.source.mkdir(parents=True, exist_ok=True)
        self.store = Store(folder / "store")

    def write(self, files):
        """Each name's text; None removes the file."""
        for name, text in files.items():
            path = self.source / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text, "utf-8")
        return self

    def index(self, collection="default", ray=False, dagster=True, **settings):
        """The Dagster job, in this process. Calls go over HTTP, and through Ray only on request."""
        given = {"source": self.source} | settings
        with open_build(self.store, collection, given, transport=None if ray else Direct()) as self.build:
            return run_job(self.build) if dagster else self._walk(self.build)

    def _walk(self, build):
        """The same stages without Dagster's two seconds, for tests that need only the store."""
        for stage in STAGES.values():
            inputs = {name: build.staged(name) for name in stage.inputs}
            output = build.reusable(stage, inputs) or build.write(build.draft(stage, inputs))
            build.collection.stage(output)
            build.outputs[stage.name] = output
            if output.problems:
                raise GraphRAGError(output.problems[0])
        publish(build)
        return self.store.snapshot(build.collection.name)

    def rows(self, query, *parameters):
        """As an analyst's DuckDB client sees the store."""
        with duckdb.connect(self.store.catalog, read_only=True) as db:
            return db.execute(query, parameters).fetchall()

    def column(self, query, *parameters):
        return [value for (value,) in self.rows(query, *parameters)]

    def ask_model(self, **settings):
        """A quick build with the stand-in as both models."""
        return self.index(**{"dagster": False} | MODEL | settings)

    def graph(self, tables=("text_units", "entities", "relationships", "claims")):
        return {table: self.rows(f"FROM {table} ORDER BY ALL") for table in tables}

    def tables_with(self, words):
        return [t for t in TABLES if self.rows(f"FROM {t} r WHERE contains(r::VARCHAR, ?) LIMIT 1", words)]

    def arguments(self, arguments):
        return [*map(str, arguments), "--store", str(self.store.root)]

    def cli(self, *arguments):
        """A command, in this process and without Ray."""
        out, err, code = io.StringIO(), io.StringIO(), 0
        argv = ["graphrag-assets", *self.arguments(arguments)]
        direct = patch("graphrag_assets.llm.engine.Fanout", lambda *_: Direct())
        with redirect_stdout(out), redirect_stderr(err), patch.object(sys, "argv", argv), direct:
            try:
                main()
            except SystemExit as ended:
                code = ended.code or 0
        return Result(argv, code, out.getvalue(), err.getvalue())

    def run(self, *arguments):
        """A command, in a process of its own."""
        done = subprocess.run(
            [*COMMAND, *self.arguments(arguments)], capture_output=True, text=True, timeout=300
        )
        return Result(done.args, done.returncode, done.stdout, done.stderr)
