import pytest

from graphrag_assets.store.store import Store
from tests.fake_openai import StandIn
from tests.project import Project
from tests.server.running import publish_copy, serving
from tests.stories import MILL


@pytest.fixture(scope="session")
def served(examples):
    """The example corpus, served with no token and no model."""
    with serving(examples.store) as running:
        yield running


@pytest.fixture(scope="session")
def written(tmp_path_factory, clean_environment):
    """A small store that the stand-in built, with both of its models. Tests only read it."""
    project = Project(tmp_path_factory.mktemp("written")).write(MILL)
    with StandIn().running() as stand_in, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", stand_in.url)
        project.ask_model()
    return project


@pytest.fixture
def asking(written, server):
    """That store served, with the stand-in as the endpoint."""
    with serving(written.store) as running:
        yield running


@pytest.fixture
def copied(written, tmp_path):
    """A store with that collection, which a test may change."""
    store = Store(tmp_path / "copied")
    store.create()
    publish_copy(written.store, store, "default")
    return store
