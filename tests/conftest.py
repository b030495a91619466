import os

import pytest
from hypothesis import HealthCheck, settings

from tests.fake_openai import StandIn
from tests.project import KEY, Project

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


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
def server(monkeypatch):
    """The stand-in model, over HTTP, as the endpoint."""
    with StandIn().running() as stand_in:
        monkeypatch.setenv("OPENAI_BASE_URL", stand_in.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield stand_in


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def examples(tmp_path_factory, clean_environment):
    """The example corpus, indexed by the local method. Tests only read it."""
    built = Project(tmp_path_factory.mktemp("examples"))
    built.index(source=Project.EXAMPLES)
    return built
