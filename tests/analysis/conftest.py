from contextlib import contextmanager

import pytest

from tests.analysis.graphs import COLLECTIONS, extract_lines
from tests.fake_openai import StandIn
from tests.project import KEY, MODEL, Project


@contextmanager
def serving(stand_in):
    with stand_in.running(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", stand_in.url)
        patch.setenv("OPENAI_API_KEY", KEY)
        yield


@pytest.fixture(scope="session")
def known(tmp_path_factory, clean_environment):
    """One store with every collection of `graphs.py`. Tests only read it."""
    built, stand_in = Project(tmp_path_factory.mktemp("it's [known]")), StandIn()
    stand_in.intercept = extract_lines
    with serving(stand_in):
        for name, files in COLLECTIONS.items():
            built.write({f"{name}/{file}": text for file, text in files.items()})
            settings = {"source": built.source / name, "gleanings": 0, "chunk_size": 4000}
            # Only the local method publishes an index without entities.
            method = MODEL | {"model": ""} if name == "empty" else MODEL
            built.index(name, dagster=False, max_relationships=500, **settings, **method)
    return built
