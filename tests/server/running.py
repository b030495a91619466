"""A real server on a free loopback port, in a thread of the test's process."""

import asyncio
import json
import shutil
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from graphrag_assets.server.access import Policy
from graphrag_assets.server.app import create_app
from graphrag_assets.server.listener import http_server, listen, url_of
from graphrag_assets.server.service import Service


@dataclass
class Running:
    url: str
    http: httpx.Client
    """It sends no token."""
    service: Service

    def retrieve(self, question, collection="default", headers=None, **fields):
        body = {"question": question, **fields}
        return self.http.post(f"/v1/collections/{collection}/retrieve", json=body, headers=headers)

    def query(self, question, collection="default", headers=None, **fields):
        body = {"question": question, **fields}
        return self.http.post(f"/v1/collections/{collection}/query", json=body, headers=headers)


@contextmanager
def serving(store, policy=None, limits=None, **settings):
    service = Service(store, limits, settings)
    service.start()
    with listen("127.0.0.1", 0) as listener:
        server = http_server(create_app(service, policy or Policy()), listener)
        server.config.timeout_graceful_shutdown = 1
        url = url_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            until(lambda: server.started)
            with httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False) as http:
                yield Running(url, http, service)
        finally:
            server.should_exit = True
            thread.join()
            service.stop()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.02)
    return found


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def events(response):
    """The name and data of each server-sent event."""
    blocks = [block.splitlines() for block in response.text.split("\n\n") if block.startswith("event: ")]
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in blocks]


def publish_copy(source, store, name):
    """One local store's default collection, published in another without a build."""
    shutil.copytree(source.collection("default").folder, store.collection(name).folder, dirs_exist_ok=True)
    store.publish(name, source.snapshot("default").manifest)


def stall_answers(stand_in):
    """The chat model's replies wait until the event is set."""
    release = threading.Event()

    async def wait(call):
        while call.task != "embed" and not release.is_set():
            await asyncio.sleep(0.01)

    stand_in.intercept = wait
    return release


def billed(stand_in):
    return sum(task["prompt_tokens"] + task["completion_tokens"] for task in stand_in.stats.values())


def ask_until_refused(servers, question):
    """Ask each in turn, until all have reached the daily budget. Gives the number of answers."""
    statuses = []
    while statuses[-len(servers) :] != [429] * len(servers):
        statuses += [running.query(question).status_code for running in servers]
        assert set(statuses) <= {200, 429} and len(statuses) < 50
    return statuses.count(200)


def states(running):
    listed = running.http.get("/v1/collections").json()["collections"]
    return {row["name"]: (row["status"], row["snapshot"]) for row in listed}
