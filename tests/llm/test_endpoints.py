"""Where calls go, and with which credentials."""

import pytest

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.llm.openai.endpoint import endpoint_for
from graphrag_assets.settings import Settings
from tests.fake_openai import error
from tests.llm.test_capabilities import talk


@pytest.fixture
def azure(server, monkeypatch):
    """OPENAI_API_KEY stays set, as on a machine that uses both."""
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("v1"))
    return server


def test_azure_without_a_version_is_called_by_its_v1_api(azure, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    assert endpoint_for(Settings()).url.startswith("http://127.0.0.1:")
    talk("a")
    [call] = azure.calls
    assert (call.path, call.headers["Authorization"]) == ("/openai/v1/chat/completions", "Bearer azure-key")


@pytest.mark.parametrize("name", ["AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "OPENAI_API_BASE"])
def test_half_of_another_hosts_set_up_never_falls_back_to_openai(monkeypatch, name):
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
    monkeypatch.setenv(name, "http://127.0.0.1:1")
    with pytest.raises(UsageError, match=name):
        endpoint_for(Settings())


@pytest.mark.parametrize("version", [None, "2026-06-01"])
def test_an_entra_token_is_renewed_when_it_expires(azure, monkeypatch, tmp_path, version):
    (token := tmp_path / "token").write_text("first-token\n")
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN_COMMAND", f"echo >> {tmp_path}/runs; cat {token}")

    def expire(call):
        if len(azure.calls) >= 3 and "first" in token.read_text():
            token.write_text("second-token\n")
        valid = call.headers["Authorization"] == f"Bearer {token.read_text().strip()}"
        return None if valid and "api-key" not in call.headers else error(401, "The token has expired.")

    azure.intercept = expire
    assert endpoint_for(Settings()).url.startswith("http://127.0.0.1:")
    assert len(talk(*"abcdefgh", azure_api_version=version)[0]) == 8
    assert (tmp_path / "runs").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo Please log in. >&2; exit 1", "exit code 1. Please log in"),
        ("echo stale", "refused the API key"),
    ],
)
def test_a_token_command_that_does_not_work_is_named(azure, monkeypatch, command, cause):
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN_COMMAND", command)
    azure.intercept = lambda call: error(401, "No.")
    assert endpoint_for(Settings()).url.startswith("http://127.0.0.1:")
    with pytest.raises(GraphRAGError, match=cause) as raised:
        talk("a")
    assert "AZURE_OPENAI_AD_TOKEN_COMMAND" in str(raised.value)


def test_a_base_urls_query_goes_with_each_call_and_into_no_message(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}?api-version=preview&code=secret-in-query")
    server.intercept = lambda call: error(401, f"Not allowed: {call.path}")
    with pytest.raises(GraphRAGError) as raised:
        talk("a")
    assert server.calls[0].path == "/v1/chat/completions?api-version=preview&code=secret-in-query"
    assert "secret-in-query" not in str(raised.value)
