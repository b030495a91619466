"""A folder of documents and its store, as the tests use them."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import duckdb

from graphrag_assets.assets.job import run_job
from graphrag_assets.cli import main
from graphrag_assets.indexing.publication import publish
from graphrag_assets.indexing.startup import open_build
from graphrag_assets.store.store import Store
from graphrag_assets.tables import TABLES
from tests.fake_openai import StandIn

ROOT = Path(__file__).parent.parent
KEY = "sk-not-a-real-key-0123456789"
MODEL = {"model": "stand-in", "embedding_model": "stand-in-embedder"}
MODEL_FLAGS = ["--model", "stand-in", "--embedding-model", "stand-in-embedder"]
WHOLE_INDEX = (
    "text_units",
    "entities",
    "relationships",
    "claims",
    "communities",
    "community_reports",
    "embeddings",
)
COMMAND = [sys.executable, "-m", "graphrag_assets"]


def run_without_dagster(build):
    """The job's steps, for tests that are not about Dagster, which adds about two seconds to a run."""
    build.materialize_all()
    publish(build)
    return build.store.snapshot(build.collection.name)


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
        """The Dagster job, in this process. So little work goes to Ray only on request."""
        given = {"source": self.source} | ({"workers": 2} if ray else {}) | settings
        with open_build(self.store, collection, given) as self.build:
            return (run_job if dagster else run_without_dagster)(self.build)

    def connect(self):
        """As an analyst's DuckDB client sees the store."""
        return duckdb.connect(self.store.catalog, read_only=True)

    def rows(self, query, *parameters):
        with self.connect() as db:
            return db.execute(query, parameters).fetchall()

    def column(self, query, *parameters):
        return [value for (value,) in self.rows(query, *parameters)]

    def ask_model(self, **settings):
        """A quick build with the stand-in as both models."""
        return self.index(**{"dagster": False} | MODEL | settings)

    def by_own_stand_in(self, **settings):
        """Build with a stand-in that lasts only for this build, for a fixture that outlives `server`."""
        with (
            StandIn().running() as stand_in,
            patch.dict(os.environ, OPENAI_BASE_URL=stand_in.url, OPENAI_API_KEY=KEY),
        ):
            self.ask_model(**settings)
        return self

    def graph(self, tables=("text_units", "entities", "relationships", "claims")):
        # Without the columns that an upgrade fills in.
        columns = {
            "text_units": "id, document_id, text, start_char, end_char, n_tokens",
            "relationships": "COLUMNS(lambda name: name NOT IN ('forward_types', 'reverse_types'))",
            "claims": "COLUMNS(lambda name: name != 'date')",
        }
        with self.connect() as db:
            return {
                t: db.execute(f"SELECT {columns.get(t, '*')} FROM {t} ORDER BY ALL").fetchall()
                for t in tables
            }

    def tables_with(self, words):
        query = "FROM {} r WHERE contains(r::VARCHAR, ?) LIMIT 1"
        with self.connect() as db:
            return [table for table in TABLES if db.execute(query.format(table), [words]).fetchall()]

    def arguments(self, arguments):
        return [*map(str, arguments), "--store", str(self.store.root)]

    def cli(self, *arguments, dagster=True):
        """A command, in this process."""
        out, err, code = io.StringIO(), io.StringIO(), 0
        argv = ["graphrag-assets", *self.arguments(arguments)]
        job = patch("graphrag_assets.assets.job.run_job", run_job if dagster else run_without_dagster)
        with redirect_stdout(out), redirect_stderr(err), patch.object(sys, "argv", argv), job:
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
