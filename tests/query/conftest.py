import json

import pytest

from graphrag_assets import Index
from tests.fake_openai import StandIn
from tests.project import KEY, MODEL, Project


@pytest.fixture(scope="session")
def written(tmp_path_factory, clean_environment):
    """The example corpus, indexed by the stand-in model with claims. Tests only read it."""
    built = Project(tmp_path_factory.mktemp("written"))
    with StandIn().running() as stand_in, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", stand_in.url)
        patch.setenv("OPENAI_API_KEY", KEY)
        built.index(source=Project.EXAMPLES, dagster=False, claims=True, **MODEL)
    return built


@pytest.fixture
def server(server, request, monkeypatch):
    """The shared store was built at another stand-in, so a test that uses it chooses this one."""
    if "written" in request.fixturenames:
        monkeypatch.setenv("GRAPHRAG_BASE_URL", server.url)
    return server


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
