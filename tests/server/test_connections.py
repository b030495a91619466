"""Connections that never finish a request, and too many connections."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from graphrag_assets.server import listener
from tests.server.running import serving, stall_answers, until

QUESTION = "Who built Orla Mill?"
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
UNFINISHED = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nX-Note: "


def connect(running, sent=b""):
    client = socket.create_connection(("127.0.0.1", running.http.base_url.port), timeout=30)
    client.sendall(sent)
    return client


def is_closed(client, sending=b""):
    client.setblocking(False)
    try:
        client.send(sending)
        return not client.recv(4096)
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


@pytest.mark.parametrize(
    ("first", "then"), [(b"", b""), (UNFINISHED, b""), (UNFINISHED, b"a"), (HEALTH, b"\r\n")]
)
def test_a_connection_that_never_finishes_its_headers_is_closed(served, monkeypatch, first, then):
    monkeypatch.setattr(listener, "_HEADER_SECONDS", 0.1)
    with connect(served, first) as client:
        until(lambda: is_closed(client, then))


def test_endless_headers_are_cut_off(served, monkeypatch):
    monkeypatch.setattr(listener, "_HEADER_SECONDS", 600)
    with connect(served, UNFINISHED + b"a" * 70_000) as client:
        until(lambda: is_closed(client))


def test_a_slow_answer_outlasts_the_timeout_for_headers(asking, server, monkeypatch):
    monkeypatch.setattr(listener, "_HEADER_SECONDS", 0.5)
    release = stall_answers(server)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(asking.query, QUESTION)
        until(lambda: server.asked("answer"))
        with connect(asking) as later:
            until(lambda: is_closed(later))
        release.set()
        assert slow.result().json()["citations"]


def test_at_the_cap_unfinished_requests_make_way_for_callers(written, server, monkeypatch):
    monkeypatch.setattr(listener, "_HEADER_SECONDS", 600)
    monkeypatch.setattr(listener, "_MOST_CONNECTIONS", 5)
    release = stall_answers(server)
    with serving(written.store) as running, ThreadPoolExecutor() as pool, ExitStack() as stack:
        slow = pool.submit(running.query, QUESTION)
        until(lambda: server.asked("answer"))
        no_body = UNFINISHED + b"a\r\nContent-Length: 9\r\n\r\n"
        stuck = [stack.enter_context(connect(running, sent)) for sent in [UNFINISHED, no_body] * 10]
        assert running.retrieve(QUESTION).json()["passages"]
        until(lambda: all(map(is_closed, stuck[:16])))
        release.set()
        assert slow.result().json()["citations"]


def test_when_every_connection_is_being_answered_one_more_is_closed(written, server, monkeypatch):
    monkeypatch.setattr(listener, "_MOST_CONNECTIONS", 1)
    release = stall_answers(server)
    with serving(written.store) as running, ThreadPoolExecutor() as pool:
        slow = pool.submit(running.query, QUESTION)
        until(lambda: server.asked("answer"))
        with pytest.raises(httpx.TransportError):
            running.http.get("/healthz")
        release.set()
        assert slow.result().json()["citations"]
