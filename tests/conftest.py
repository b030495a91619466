import gc
import json
import os
import shutil
from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, settings

from tests import savings

# isort: split
from graphrag_assets import Index
from graphrag_assets.indexing import stage
from graphrag_assets.llm import task
from tests.fake_openai import StandIn
from tests.project import KEY, ROOT, Project
from tests.stories import MILL

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A worker takes whole files, so one of these that began last would leave the other workers idle.
LONGEST_FIRST = [
    "test_cluster.py",
    "test_browsing.py",
    "test_asking.py",
    "test_live_dagster.py",
    "test_crashes.py",
    "test_upgrades.py",
    "test_shards.py",
    "test_changes.py",
    "test_remembered_settings.py",
    "test_commands.py",
    "test_bucket_store.py",
    "test_server_faults.py",
]


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))
    # The modules and the tests last until the end, so no collection needs to search them.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def saving_time(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        savings.start_processes_quickly(patch)
        savings.write_the_empty_catalog_once(patch, tmp_path_factory.mktemp("catalog"))
        savings.embed_each_text_once(patch)
        yield


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    """No test sees the developer's key, settings or Dagster instance, or downloads a vocabulary."""
    empty = tmp_path_factory.mktemp("config") / "graphrag.toml"
    empty.touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GRAPHRAG_", "OPENAI_", "AZURE_", "DAGSTER_", "TIKTOKEN_", "RAY_")):
                patch.delenv(name)
        patch.setenv("GRAPHRAG_CONFIG", str(empty))
        patch.setenv("GRAPHRAG_TOKEN_COUNTER", "estimate")
        patch.setenv("GRAPHRAG_RETRY_WAIT", "0.01")
        yield


@pytest.fixture
def server(request, monkeypatch):
    """The stand-in model, over HTTP, as the endpoint."""
    with StandIn().running() as stand_in:
        monkeypatch.setenv("OPENAI_BASE_URL", stand_in.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        if "written" in request.fixturenames:
            # That store was built at another stand-in, so a test that uses it chooses this one.
            monkeypatch.setenv("GRAPHRAG_BASE_URL", stand_in.url)
        yield stand_in


@pytest.fixture
def reword(monkeypatch, tmp_path):
    """Stands for a later release, whose prompts and chunker all differ."""

    def release():
        folder = shutil.copytree(task.PROMPTS, tmp_path / "later")
        for prompt in folder.glob("*.md"):
            prompt.write_text(prompt.read_text("utf-8").replace("\n", "\nBe exact.\n", 1), "utf-8")
        monkeypatch.setattr(task, "PROMPTS", folder)

    return release


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def examples(tmp_path_factory, clean_environment):
    """The example corpus, indexed by the local method. Tests only read it."""
    built = Project(tmp_path_factory.mktemp("examples"))
    built.index(source=Project.EXAMPLES, dagster=False)
    return built


@pytest.fixture(scope="session")
def written(tmp_path_factory, clean_environment):
    """The example corpus, indexed by the stand-in model with claims. Tests only read it."""
    built = Project(tmp_path_factory.mktemp("written"))
    return built.by_own_stand_in(source=Project.EXAMPLES, claims=True)


@pytest.fixture(scope="session")
def built_mill(tmp_path_factory, clean_environment):
    return Project(tmp_path_factory.mktemp("mill")).write(MILL).by_own_stand_in()


@pytest.fixture
def mill(built_mill, project, server, monkeypatch):
    """The snapshot that `project.write(MILL).ask_model()` would publish, copied in a tenth of the time."""
    shutil.copytree(built_mill.folder, project.folder, symlinks=True, dirs_exist_ok=True)
    project.store.refresh_catalog()
    monkeypatch.setenv("GRAPHRAG_BASE_URL", server.url)
    return project.store.snapshot("default")


@pytest.fixture
def index(written, server):
    return Index.open(written.store.root)


@pytest.fixture
def local_index(examples):
    return Index.open(examples.store.root)


@pytest.fixture
def build(project):
    """Index rows of id, text and any other fields, and open the result."""

    def built(rows, **settings):
        project.write({"rows.jsonl": "\n".join(json.dumps(row) for row in rows)})
        project.index(dagster=False, **settings)
        return Index.open(project.store.root)

    return built


@pytest.fixture
def earlier_release(tmp_path, monkeypatch):
    """Stands for a release that differs only in one module, which the test then patches."""

    def forget():
        stage.fingerprint.cache_clear()
        stage._module.cache_clear()

    @contextmanager
    def release(name):
        unused = shutil.ignore_patterns("__pycache__")
        package = shutil.copytree(ROOT / "graphrag_assets", tmp_path / "earlier", ignore=unused)
        with (package / name).open("a") as file:
            file.write("# As it was.\n")
        try:
            with monkeypatch.context() as patch:
                patch.setattr(stage, "_ROOT", package)
                forget()
                yield patch
        finally:
            forget()

    return release
