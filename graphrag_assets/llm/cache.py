"""Paying for each reply once. What the cache lacks is called, counted (a dry run) or enqueued (a batch)."""

import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from graphrag_assets.errors import BudgetReached, fix
from graphrag_assets.llm.attempts import Attempt, Attempts, QueuedRequest, QueuedText, Replay
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.client import Client, read_reply
from graphrag_assets.llm.errors import JobFailed, Refused, TooLarge
from graphrag_assets.llm.openai.connection import Response
from graphrag_assets.llm.task import Message, ReplyT, Task
from graphrag_assets.llm.transport import ModelRequest
from graphrag_assets.store.proposals import without_names
from graphrag_assets.store.reply_cache import CacheEntry
from graphrag_assets.tables import content_id

Values = Mapping[str, object]
ASK_AGAIN = fix("{retry_failed=True} asks again")


class Unpaid(JobFailed):
    """In a dry run: the reply cache lacks this reply."""


class Enqueued(Unpaid):
    """The reply will come with a batch, and the stage will run again."""


class CachePort(Protocol):
    """The reply cache and the queue for batches, which the driver keeps."""

    async def look_up(self, keys: Sequence[str], /) -> dict[str, CacheEntry]: ...

    async def claim(self, key: str, /) -> CacheEntry | None:
        """Look a key up, once no other job holds it, and hold it until `unclaim`."""

    def unclaim(self, key: str, /) -> None: ...

    def save(self, entries: Mapping[str, CacheEntry], /) -> None: ...

    def enqueue(self, items: Sequence[QueuedRequest | QueuedText], /) -> None: ...


class CachedClient:
    """One shard's view of the reply cache. It notes the keys used, their cost, and what a dry run lacks."""

    def __init__(
        self, client: Client, driver: CachePort, dry: bool = False, endpoint: str = "", build: str = ""
    ) -> None:
        """`build` is the id of the batch build that the run is part of."""
        self.client, self._driver, self.dry, self.endpoint = client, driver, dry, endpoint
        self.build = "" if dry else build
        self.enqueues = bool(self.build and client.settings.batch)
        self.enqueued = 0
        self._is_guessing = False
        self.attempts: dict[str, Attempts] = {}
        """By key: what batches have returned for the jobs that were looked up and have no reply yet."""
        self.domain: str | None = None
        """What every prompt is told about the documents."""
        self.former: Sequence[Values] = ()
        """What the settings that are `auto` stood for earlier, the latest first."""
        self.erased: Sequence[str] = ()
        """The names that a reply may have taken from those, and that no document holds any more."""
        self.keys: set[str] = set()
        self.on_use: Callable[[str, CacheEntry], None] = lambda key, entry: None
        self.worth = Usage()
        self.unpaid: dict[str, Usage] = {}
        """By task. Its completion tokens are the caps."""

    async def ask(
        self,
        task: Task[ReplyT],
        values: Values,
        shrink: Callable[[Values], Sequence[Values]] | None = None,
        depth: int = 2,
    ) -> list[ReplyT]:
        """The reply, or if the job is too large, the replies to the smaller jobs that `shrink` makes."""
        messages = self.render(task, values)
        key = self.key(task, messages)
        async with self.claimed(key) as found:
            if self.former or self.erased:
                found = (await self.carried_over(task, {key: values}, {key: found} if found else {})).get(key)
            entry = self.use(key, found)
            if entry and entry.kind == "reply" and (kept := revived(task.reply, entry)):
                return [kept]
            too_large = TooLarge("the job is too large")
            if not entry or entry.kind != "split":
                try:
                    reply, usage = await self.complete(task, messages, key)
                    self.keep({key: reply_entry(reply, usage)})
                    return [reply]
                except TooLarge as error:
                    too_large = error
        if not (shrink and depth and (parts := shrink(values))):
            raise too_large
        replies, waiting = list[ReplyT](), None
        try:
            for part in parts:
                try:
                    replies += await self.ask(task, part, shrink, depth - 1)
                except Enqueued as enqueued:
                    # The other parts go in the same wave.
                    waiting = enqueued
        except BudgetReached:
            # Or every run under this budget would pay for the cut-off replies again.
            self.keep({key: CacheEntry("split", b"")})
            raise
        self.keep({key: CacheEntry("split", b"")})
        if waiting:
            raise waiting
        return replies

    async def complete(
        self, task: Task[ReplyT], messages: list[Message], key: str | None, members: Sequence[str] = ()
    ) -> tuple[ReplyT, Usage]:
        """A reply that the cache lacks. A pack has no `key`, and its `members` are those of its jobs."""
        tried = self.attempts.pop(key or "", Attempts())
        made = tried.within(self.build)

        async def enqueue(request: ModelRequest) -> tuple[Response, Usage]:
            # A packed job has at most one attempt behind it.
            tries = len(made) if key else 1
            self.enqueue([QueuedRequest(key or self.key(task, messages), task.name, request, tries, members)])
            raise Enqueued(task.name)

        try:
            if tried.made and not made and (left := _left_over(tried.made[-1], task, messages)):
                return left
            if self.dry:
                request = self.client.request(task, messages)
                raise self.owe(task.name, Usage(1, request.text_tokens + request.schema_tokens, request.cap))
            if not (made or self.enqueues):
                return await self.client.complete(task, messages)
            replay = Replay(
                made, self.client.settings.max_attempts, enqueue if self.enqueues else self.client.send
            )
            return await self.client.complete(task, messages, replay.send)
        except Refused as refusal:
            reason = f"{refusal}. " + ASK_AGAIN
            if key:
                self.keep({key: CacheEntry("refusal", (reason + self._signature).encode(errors="replace"))})
            raise Refused(reason) from None

    def render(self, task: Task[Any], values: Values) -> list[Message]:
        language = self.client.settings.language or "the language of the input"
        return self.client.prompts.render(task.name, {"language": language, "domain": self.domain, **values})

    def key(self, task: Task[Any], messages: list[Message]) -> str:
        effort = self.client.settings.reasoning_effort
        return content_id(self.client.model(task), effort, task.schema_text, json.dumps(messages))

    async def look_up(self, keys: Sequence[str]) -> dict[str, CacheEntry]:
        return await self._driver.look_up(keys)

    async def carried_over(
        self, task: Task[Any], jobs: Mapping[str, Values], found: Mapping[str, CacheEntry]
    ) -> dict[str, CacheEntry]:
        """What was found for the jobs, and what they were given under a former proposal. All is by key."""
        entries = dict(found)
        for former in self.former:
            missing = (key for key in jobs if key not in entries)
            keys = {self.key(task, self.render(task, {**jobs[key], **former})): key for key in missing}
            if keys:
                entries |= {keys[old]: entry for old, entry in (await self.look_up(list(keys))).items()}
        for key, entry in entries.items():
            if self.erased and entry.kind in ("reply", "attempts"):
                reply = json.loads(entry.value)
                if (cleaned := without_names(reply, self.erased)) != reply:
                    entries[key] = entry._replace(value=json.dumps(cleaned).encode())
        if not self.dry and (changed := {k: entry for k, entry in entries.items() if entry != found.get(k)}):
            self._driver.save(changed)
        return entries

    def use(self, key: str, entry: CacheEntry | None) -> CacheEntry | None:
        """The entry that was looked up, unless this run is to ask again."""
        if entry and entry.kind == "refusal" and self.client.settings.retry_failed:
            # A batch build runs each stage several times, and asks again only once.
            entry = entry if self.build and entry.value.endswith(self._signature.encode()) else None
        if entry and self.client.settings.refresh and entry.endpoint != self.endpoint:
            return None
        if entry and entry.kind == "attempts":
            self.attempts[key] = Attempts.of(entry)
            return None
        if entry:
            self._note(key, entry)
            if entry.kind == "refusal":
                reason = entry.value.decode().partition("\0")[0]
                raise Refused(reason.removesuffix(ASK_AGAIN) + ASK_AGAIN)
        return entry

    def keep(self, entries: Mapping[str, CacheEntry]) -> None:
        if not self.dry:
            stamped = {key: entry._replace(endpoint=self.endpoint) for key, entry in entries.items()}
            self._driver.save(stamped)
        for key, entry in entries.items():
            self._note(key, entry)

    def owe(self, name: str, usage: Usage) -> Unpaid:
        self.unpaid[name] = self.unpaid.get(name, Usage()) + usage
        return Unpaid(name)

    def enqueue(self, items: Sequence[QueuedRequest | QueuedText]) -> None:
        if items and not self._is_guessing:
            self._driver.enqueue(items)
            self.enqueued += len(items)

    def end_round(self) -> None:
        """A later round's prompts may rest on replies that this one lacks, so they are not enqueued."""
        self._is_guessing = bool(self.enqueued)

    @property
    def _signature(self) -> str:
        return self.build and f"\0{self.build}"

    @asynccontextmanager
    async def claimed(self, key: str) -> AsyncIterator[CacheEntry | None]:
        """Two equal jobs wait for one call, on whichever workers they are."""
        entry = await self._driver.claim(key)
        try:
            yield entry
        finally:
            self._driver.unclaim(key)

    def _note(self, key: str, entry: CacheEntry) -> None:
        self.on_use(key, entry)
        if key not in self.keys:
            self.keys.add(key)
            self.worth += Usage(1, entry.prompt_tokens, entry.completion_tokens)


def _left_over(attempt: Attempt, task: Task[ReplyT], messages: list[Message]) -> tuple[ReplyT, Usage] | None:
    """The reply in a response that another build paid for and did not read. Its failures are asked again."""
    if attempt.shared or attempt.failure:
        return None
    try:
        return read_reply(attempt.response, task, messages[-1]["content"]), attempt.usage
    except Refused:
        raise
    except JobFailed:
        return None


def reply_entry(reply: BaseModel, usage: Usage, shared_by: int = 1) -> CacheEntry:
    tokens = usage.prompt_tokens // shared_by, usage.completion_tokens // shared_by
    return CacheEntry("reply", reply.model_dump_json().encode(), *tokens)


def revived(reply: type[BaseModel], entry: CacheEntry) -> Any | None:
    try:
        return reply.model_validate_json(entry.value)
    except ValidationError:
        return None
