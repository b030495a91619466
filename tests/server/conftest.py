import pytest

from tests.server.running import serving


@pytest.fixture(scope="session")
def served(examples):
    """The example corpus, served with no token and no model."""
    with serving(examples.store) as running:
        yield running
