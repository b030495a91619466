import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from graphrag_assets.cli import serve
from tests.project import COMMAND
from tests.server.running import bearer, stall_answers, until

TOKEN = "a-token-for-this-test"


@pytest.fixture(autouse=True)
def switch_interval():
    before = sys.getswitchinterval()
    yield
    sys.setswitchinterval(before)


def test_sigterm_lets_a_question_finish_and_the_log_holds_no_token(written, server, tmp_path):
    release, log = stall_answers(server), tmp_path / "log"
    command = [*COMMAND, *written.arguments(["serve", "--port", "0"])]
    variables = os.environ | {"GRAPHRAG_SERVE_TOKEN": TOKEN}
    with log.open("w") as out, subprocess.Popen(command, env=variables, stdout=out, stderr=out) as process:
        try:
            url = until(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()))[0]
            with (
                httpx.Client(base_url=url, timeout=60, trust_env=False) as http,
                ThreadPoolExecutor() as pool,
            ):
                assert http.get("/v1/models", params={"token": TOKEN}).status_code == 401
                asked = {"json": {"question": "Who built Orla Mill?"}, "headers": bearer(TOKEN)}
                slow = pool.submit(http.post, "/v1/collections/default/query", **asked)
                until(lambda: server.asked("answer"))
                process.terminate()
                until(lambda: is_closed(http))
                release.set()
                assert slow.result().json()["citations"]
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert "POST /v1/collections/default/query 200" in log.read_text()
    assert TOKEN not in log.read_text() and "Traceback" not in log.read_text()


def is_closed(http):
    try:
        http.get("/healthz")
    except httpx.TransportError:
        return True
    return False


def test_a_taken_port_is_a_clear_error(written):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = written.cli("serve", "--port", taken.getsockname()[1])
    assert result.returncode == 1 and "is taken on 127.0.0.1. Pass another --port" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--host", "0.0.0.0"], "Set GRAPHRAG_SERVE_TOKEN"),
        (["--collection", "other"], "'other' has no published index"),
        (["--set", "modle=x"], "Did you mean model?"),
        (["--daily-cost", "nan"], "--daily-cost"),
    ],
)
def test_wrong_arguments_stop_the_command_before_it_listens(written, arguments, told):
    result = written.cli("serve", *arguments)
    assert result.returncode == 2 and told in result.stderr


def test_a_missing_store_or_extra_is_a_clear_error(project, monkeypatch):
    assert "There is no index at" in project.cli("serve").stderr
    monkeypatch.setattr(serve, "find_spec", lambda name: None)
    assert "Install graphrag-assets[serve]" in project.cli("serve").stderr
