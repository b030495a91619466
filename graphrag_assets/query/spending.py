"""Counting what each question spends, and recording it in the store."""

import asyncio
import atexit
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, date, datetime
from typing import Self
from weakref import WeakSet

import polars as pl

from graphrag_assets.cluster.threads import DaemonThreads
from graphrag_assets.llm.budget import Budget, Usage
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.openai.capabilities import ServerCapabilities
from graphrag_assets.llm.task import Prompts
from graphrag_assets.llm.transport import Callbacks
from graphrag_assets.query.loop import shared_transport, stop_questions
from graphrag_assets.settings import Settings
from graphrag_assets.store.question_usage import SCHEMA
from graphrag_assets.store.store import Store

# Calls within this time share one write.
_GATHER_SECONDS = 1
# A slow store holds an answer back for no longer than this.
_WAIT_SECONDS = 2
# A store that could not be written is left alone for this time.
_RETRY_SECONDS = 10
_recorders: WeakSet["Recorder"] = WeakSet()
_writers: defaultdict[int, DaemonThreads] = defaultdict(DaemonThreads)
"""By process, since a fork keeps no thread."""


def spent_today(store: Store) -> Usage:
    """By the questions of all processes, this UTC day. The cost is that of the models with a known price."""
    rows = store.question_usage.read().filter(day=_today())
    return Usage(*rows.select("calls", "prompt_tokens", "completion_tokens", "cost").sum().row(0))


class Recorder:
    """One index's calls, gathered for a second and then added to the store, if it can be written."""

    def __init__(self, store: Store | None, collection: str) -> None:
        self._store, self._collection = store, collection
        self.reset()
        _recorders.add(self)

    def reset(self) -> None:
        self._adding, self._writing = threading.Lock(), threading.Lock()
        self._unwritten: dict[tuple[date, str, str, bool], tuple[int, Usage]] = {}
        self._timer: threading.Timer | None = None
        self._failed_at = -math.inf
        self.failure: str | None = None
        """Why the last write failed, if it did."""

    @property
    def unwritten_today(self) -> Usage:
        with self._adding:
            usages = [usage for (day, *_), (_, usage) in self._unwritten.items() if day == _today()]
        return sum((usage.priced() for usage in usages), Usage())

    def add(self, method: str, model: str, usage: Usage, questions: int) -> None:
        with self._adding:
            self._keep((_today(), method, model, usage.cost is None), questions, usage)
            if not self._timer:
                self._timer = threading.Timer(_GATHER_SECONDS, self.write)
                self._timer.daemon = True
                # No thread starts once Python is exiting, and then `_at_exit` writes.
                with suppress(RuntimeError):
                    self._timer.start()

    def write_soon(self) -> Future[None]:
        """In a thread that a question's event loop does not wait for as it closes."""
        return _writers[os.getpid()].submit(self.write)

    def write(self) -> None:
        """What cannot be written is kept, and goes with a later question's."""
        with self._writing:
            with self._adding:
                if self._timer:
                    self._timer.cancel()
                self._timer = None
                if not self._store or time.monotonic() < self._failed_at + _RETRY_SECONDS:
                    return
                taken, self._unwritten = self._unwritten, {}
            rows = [
                (self._collection, *key[:3], questions, *asdict(usage).values())
                for key, (questions, usage) in taken.items()
            ]
            try:
                if rows:
                    self._store.record_questions(pl.DataFrame(rows, SCHEMA, orient="row"))
                    self.failure = None
            except Exception as error:  # No trouble with the record may cost an answer that is paid for.
                with self._adding:
                    self._failed_at, self.failure = time.monotonic(), str(error)
                    for key, counts in taken.items():
                        self._keep(key, *counts)

    def _keep(self, key: tuple[date, str, str, bool], questions: int, usage: Usage) -> None:
        asked, spent = self._unwritten.get(key, (0, Usage()))
        self._unwritten[key] = asked + questions, spent + usage


class QuestionMeter:
    """It records one question's calls. A provider may bill a call that we give up on, so that counts too.

    Leaving it as a context waits briefly for the record, so that `status` shows a question that has ended.
    """

    def __init__(self, recorder: Recorder, method: str) -> None:
        self._recorder, self._method = recorder, method
        self._models: set[str] = set()

    def client(
        self,
        settings: Settings,
        budget: Budget,
        capabilities: ServerCapabilities,
        prompts: Prompts | None = None,
        on_warning: Callable[[str], None] = lambda message: None,
    ) -> Client:
        return Client(
            settings,
            transport=shared_transport(),
            budget=budget,
            capabilities=capabilities,
            callbacks=Callbacks(on_usage=self._spend, on_abandoned=self._spend, on_warning=on_warning),
            prompts=prompts,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._models:
            await asyncio.wait([asyncio.wrap_future(self._recorder.write_soon())], timeout=_WAIT_SECONDS)

    def _spend(self, model: str, usage: Usage) -> None:
        is_new = model not in self._models
        self._models.add(model)
        self._recorder.add(self._method, model, usage, int(is_new))


def _today() -> date:
    return datetime.now(UTC).date()


@atexit.register
def _at_exit() -> None:
    stop_questions()
    for recorder in list(_recorders):
        recorder.write()


def _after_fork() -> None:
    """What the parent has yet to write is the parent's."""
    for recorder in _recorders:
        recorder.reset()


os.register_at_fork(after_in_child=_after_fork)
