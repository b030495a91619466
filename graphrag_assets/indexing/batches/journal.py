"""The record of a collection's batches, where each step is written before it is taken, and their queue."""

import pickle
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from graphrag_assets.errors import StoreDamaged, UsageError
from graphrag_assets.llm.attempts import QueuedRequest, QueuedText
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.openai.batch_api import BatchAPI
from graphrag_assets.llm.openai.connection import Body
from graphrag_assets.llm.openai.endpoint import Endpoint, endpoint_for, environment_address
from graphrag_assets.settings import Settings
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.reply_cache import UsageRow

State = Literal["sending", "out", "billing", "collected"]
"""A batch goes through these in order: see `lifecycle.py`."""
_FILE = "batches.json"
# What it takes to reach a batch and price it, whatever the collection's settings have become.
ACCESS = {"azure_api_version", "base_url", "embedding_base_url", "prices", "retry_wait", "batch_poll_seconds"}


def _token() -> str:
    return uuid.uuid4().hex


class Line(BaseModel):
    """One request of a batch, without its text."""

    key: str
    task: str
    prompt_tokens: int
    cap: int = 0
    tries: int = 0
    members: list[str] = []
    """The keys of its packed jobs, or of its texts."""
    windows: list[tuple[int, int]] = []
    """If a text was cut up: for each input, the position of its text and its tokens."""
    size: int | None = None
    """The bytes that each vector must have."""


_LINES = TypeAdapter(list[Line])


class Batch(BaseModel):
    token: str = Field(default_factory=_token)
    build: str
    stage: str
    recipe: str
    model: str
    embeddings: bool
    endpoint: str
    access: dict[str, Any]
    key_endpoint: str = ""
    """What the environment named when the batch was sent, and so whose key it had."""
    is_keyless: bool = False
    """The run that sent it had no key for this endpoint."""
    shapes: dict[str, Body] = {}
    """By task: a request's parameters, without its text."""
    requests: int = 0
    most: Usage = Usage()
    """What it could use, at batch prices."""
    state: State = "sending"
    sent_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    file_id: str | None = None
    id: str | None = None
    status: str = "being submitted"
    done: int = 0
    """This and the status are the provider's, when it was last asked."""
    files: list[str] = []
    """Those still to be deleted."""
    bill: UsageRow | None = None
    """The row of `usage` as it must be with this batch in it. Writing that twice does no harm."""

    @property
    def settings(self) -> Settings:
        return Settings(**self.access)

    def delete_files(self) -> None:
        with self.api() as api:
            for file_id in self.files:
                api.delete(file_id)

    def api(self) -> BatchAPI:
        return BatchAPI(self.require_endpoint(), self.settings.retry_wait)

    def require_endpoint(self) -> Endpoint:
        """Its ids mean nothing to another server, and that one's key must not go to this one."""
        settings = self.settings
        endpoint = endpoint_for(settings, self.embeddings)
        is_named = settings.base_url or (self.embeddings and settings.embedding_base_url)
        now = (is_named and self.key_endpoint and environment_address(settings)) or endpoint.address
        if self.is_keyless:
            endpoint = Endpoint(endpoint.url, "", endpoint.azure_version)
        if now != self.endpoint and not (is_named and (self.is_keyless or now == self.key_endpoint)):
            raise UsageError(
                f"This collection has a batch at {self.endpoint}, but the endpoint is now {now}. "
                "Set it back until the batch is collected, or give the batch up with `prune --unfinished`."
            )
        return endpoint

    def described(self) -> dict[str, Any]:
        facts = self.model_dump(include={"id", "stage", "model", "status", "requests", "done"})
        most = {"most_tokens": self.most.tokens, "most_cost": self.most.cost}
        return facts | most | {"submitted_at": self.sent_at.isoformat(timespec="seconds")}


class Allowance(BaseModel):
    """How many prompt tokens the provider lets one model have waiting, as far as it has shown."""

    tokens: int | None = None
    stated: int | None = None
    sent: Usage = Usage()
    """The last wave."""
    refused: bool = False
    stalled: int = 0
    """The waves in a row of which the provider ran nothing."""
    trouble: str = ""
    is_over_quota: bool = False
    """Whether that trouble was the quota of enqueued tokens."""


class BatchBuild(BaseModel):
    """One build, over as many runs as it takes. It ends by publishing or by failing."""

    id: str = Field(default_factory=_token)
    documents: tuple[str, str] | None = None
    """A hash of how the source was read, and the digest of the documents that this gave."""
    assets: list[str] | None = None
    """Those that it is to materialize. None: all."""
    runs: list[str] = []
    """They share one budget."""
    waves: int = 0
    has_all_tables: bool = False
    allowances: dict[str, Allowance] = {}
    lost: dict[int, Usage] = {}
    """By wave: the most that was paid for results which the provider did not deliver."""
    foreseen: list[str] = []
    """The stages, with their inputs, that were run ahead of their turn and had nothing to ask."""


class _Contents(BaseModel):
    build: BatchBuild | None = None
    batches: list[Batch] = []


class Journal:
    """Anyone may read it. Only the collection's writer saves it."""

    def __init__(self, collection: Collection, in_memory: bool = False) -> None:
        """One that is `in_memory` is read and never saved."""
        self.collection, self._in_memory, contents = collection, in_memory, _Contents()
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                contents = _Contents.model_validate_json(collection.read_file(_FILE))
        except ValueError:
            raise self._damage(_FILE) from None
        self.build, self.batches = contents.build, contents.batches

    @property
    def out(self) -> list[Batch]:
        return [batch for batch in self.batches if batch.state in ("sending", "out")]

    def save(self) -> None:
        if self._in_memory:
            return
        if self.build or self.batches:
            contents = _Contents(build=self.build, batches=self.batches)
            self.collection.write_file(_FILE, contents.model_dump_json(indent=1).encode())
        else:
            self.collection.erase_file(_FILE)

    def add(self, batch: Batch, lines: list[Line]) -> None:
        self.batches.append(batch)
        self.save()
        self.collection.write_file(_lines_file(batch), _LINES.dump_json(lines, exclude_defaults=True))

    def move(self, batch: Batch, state: State) -> None:
        batch.state = state
        self.save()

    def lines(self, batch: Batch) -> list[Line]:
        try:
            return _LINES.validate_json(self.collection.read_file(_lines_file(batch)))
        except (FileNotFoundError, ValueError):
            raise self._damage(_lines_file(batch)) from None

    def remove(self, batch: Batch) -> None:
        if not self._in_memory:
            self.collection.erase_file(_lines_file(batch))
        self.batches.remove(batch)
        self.save()

    def allowance(self, model: str) -> Allowance:
        return self.build.allowances.setdefault(model, Allowance()) if self.build else Allowance()

    def _damage(self, file: str) -> StoreDamaged:
        return StoreDamaged(
            f"{self.collection.location}/{file}, the record of batches, is lost or damaged. Restore it, or "
            "give the batches up with `prune --unfinished` and pay for their requests again."
        )


def has_journal(collection: Collection) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError):
        collection.read_file(_FILE)
        return True
    return False


def erase_journal(collection: Collection) -> None:
    collection.erase_file(_FILE)


def _lines_file(batch: Batch) -> str:
    return f"batch-{batch.token}.json"


class Queue:
    """The requests of the next wave wait on the disk, since they may hold the whole corpus."""

    def __init__(self) -> None:
        self.recipes: dict[str, str] = {}
        """By each stage that has enqueued something, in the order in which they did."""

    @cached_property
    def _db(self) -> sqlite3.Connection:
        # With no name, the file has none either, so not even a kill leaves it behind.
        db = sqlite3.connect("", check_same_thread=False)
        db.execute("CREATE TABLE queue (key TEXT UNIQUE, stage TEXT, item BLOB)")
        return db

    def add(self, stage: str, recipe: str, items: Iterable[QueuedRequest | QueuedText]) -> None:
        """Equal jobs are one request, from whichever shards they come."""
        self.recipes[stage] = recipe
        rows = ((item.key, stage, pickle.dumps(item)) for item in items)
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO queue VALUES (?, ?, ?)", rows)

    def items(self, stage: str) -> Iterator[Any]:
        rows = self._db.execute("SELECT item FROM queue WHERE stage = ? ORDER BY rowid", (stage,))
        return (pickle.loads(item) for (item,) in rows)

    def clear(self) -> None:
        self.recipes = {}
        if db := vars(self).pop("_db", None):
            db.close()
