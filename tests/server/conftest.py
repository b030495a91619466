import pytest

from graphrag_assets.store.store import Store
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
    return Project(tmp_path_factory.mktemp("written")).write(MILL).by_own_stand_in()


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
