"""Paying for each reply once. What the cache lacks is called, counted (a dry run) or enqueued (a batch)."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from graphrag_assets.cluster.link import Link
from graphrag_assets.errors import BudgetReached
from graphrag_assets.llm.attempts import Attempt, Attempts, QueuedRequest, QueuedText, Replay, may_be_packed
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.client import Client, read_reply
from graphrag_assets.llm.errors import JobFailed, Refused, TooLarge, Unreadable
from graphrag_assets.llm.openai.connection import Response
from graphrag_assets.llm.request import ModelRequest
from graphrag_assets.llm.task import Message, ReplyT, Task
from graphrag_assets.store.reply_cache import CacheEntry
from graphrag_assets.tables import content_id

Values = Mapping[str, object]
_PACK_JOBS, _PACK_TOKENS = 12, 4000


class Unpaid(JobFailed):
    """In a dry run: the reply cache lacks this reply."""


class Enqueued(Unpaid):
    """The reply will come with a batch, and the stage will run again."""


class CachedClient:
    """One shard's view of the reply cache. It notes the keys used, their cost, and what a dry run lacks."""

    def __init__(
        self, client: Client, driver: Link, dry: bool = False, endpoint: str = "", build: str = ""
    ) -> None:
        """`build` is the id of the batch build that the run is part of."""
        self.client, self.driver, self.dry, self.endpoint = client, driver, dry, endpoint
        self.build = "" if dry else build
        self.enqueues = bool(self.build and client.settings.batch)
        self.enqueued = 0
        self._is_guessing = False
        self._attempts: dict[str, Attempts] = {}
        self._alone: set[str] = set()
        self.domain: str | None = None
        """What every prompt is told about the documents."""
        self.keys: set[str] = set()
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
        messages = self._render(task, values)
        key = self._key(task, messages)
        async with self._claimed(key) as found:
            entry = self.use(key, found)
            if entry and entry.kind == "reply" and (kept := _revived(task.reply, entry)):
                return [kept]
            too_large = TooLarge("the job is too large")
            if not entry or entry.kind != "split":
                try:
                    reply, usage = await self._complete(task, messages, key)
                    self.keep({key: CacheEntry("reply", reply.model_dump_json().encode(), *_tokens(usage))})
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

    async def recall_packed(self, task: Task[Any], jobs: Sequence[str]) -> dict[str, Any]:
        """What each known job got, or its refusal, whichever others it travelled with."""
        keys = {job: self._packed_key(task, job) for job in jobs}
        entries, results = await self.look_up(list(keys.values())), dict[str, Any]()
        for job, key in keys.items():
            try:
                if (entry := self.use(key, entries.get(key))) and (kept := _revived(task.reply, entry)):
                    results[job] = kept.results[0]
            except Refused as refusal:
                results[job] = refusal
        tried = {job: self._attempts[key] for job, key in keys.items() if key in self._attempts}
        return results | await self._unpack(task, tried)

    def packs(self, jobs: Sequence[str]) -> Iterator[list[str]]:
        pack: list[str] = []
        tokens = 0
        for job in jobs:
            if job in self._alone:
                yield [job]
                continue
            size = self.client.counter.count(job)
            if pack and (len(pack) == _PACK_JOBS or tokens + size > _PACK_TOKENS):
                yield pack
                pack, tokens = [], 0
            pack.append(job)
            tokens += size
        if pack:
            yield pack

    async def ask_packed(self, task: Task[Any], jobs: Sequence[str]) -> dict[str, Any]:
        """Each job's result, or its JobFailed. One bad job does not take the others with it."""
        roomy = Task(task.name, task.reply, task.cap * len(jobs) + 50, task.role)
        alone = self._packed_key(task, jobs[0]) if len(jobs) == 1 else None
        error: JobFailed = Unreadable("the reply left this job out")
        answered: dict[str, Any] = {}
        is_old = alone in self._attempts and self._attempts[str(alone)].build != self.build
        members = [self._packed_key(task, job) for job in jobs] if self.enqueues and not alone else []
        try:
            reply, usage = await self._complete(roomy, self._render(task, _packed(jobs)), alone, members)
            numbered = _numbered(reply)
            if alone and len(numbered) == 1:
                numbered = {1: reply.results[0]}
            answered = {job: numbered[number] for number, job in enumerate(jobs, 1) if number in numbered}
            if is_old and not answered:
                return await self.ask_packed(task, jobs)
            self._keep_packed(task, answered, _tokens(usage, len(answered)))
        except Unpaid as unpaid:
            return dict.fromkeys(jobs, unpaid)
        except JobFailed as failed:
            error = failed
        left = [job for job in jobs if job not in answered]
        if alone:
            return answered | dict.fromkeys(left, error)
        for half in filter(None, (left[: len(left) // 2], left[len(left) // 2 :])):
            answered |= await self.ask_packed(task, half)
        return answered

    async def look_up(self, keys: Sequence[str]) -> dict[str, CacheEntry]:
        return dict(await self.driver.call("look_up", keys))

    def use(self, key: str, entry: CacheEntry | None) -> CacheEntry | None:
        """The entry that was looked up, unless this run is to ask again."""
        if entry and entry.kind == "refusal" and self.client.settings.retry_failed:
            # A batch build runs each stage several times, and asks again only once.
            entry = entry if self.build and entry.value.endswith(self._signature.encode()) else None
        if entry and self.client.settings.refresh and entry.endpoint != self.endpoint:
            return None
        if entry and entry.kind == "attempts":
            self._attempts[key] = Attempts.of(entry)
            return None
        if entry:
            self._note(key, entry)
            if entry.kind == "refusal":
                raise Refused(entry.value.decode().partition("\0")[0])
        return entry

    def keep(self, entries: Mapping[str, CacheEntry]) -> None:
        if not self.dry:
            stamped = {key: entry._replace(endpoint=self.endpoint) for key, entry in entries.items()}
            self.driver.notify("save", stamped)
        for key, entry in entries.items():
            self._note(key, entry)

    def owe(self, name: str, usage: Usage) -> Unpaid:
        self.unpaid[name] = self.unpaid.get(name, Usage()) + usage
        return Unpaid(name)

    def enqueue(self, items: Sequence[QueuedRequest | QueuedText]) -> None:
        if items and not self._is_guessing:
            self.driver.notify("enqueue", items)
            self.enqueued += len(items)

    def end_round(self) -> None:
        """A later round's prompts may rest on replies that this one lacks, so they are not enqueued."""
        self._is_guessing = bool(self.enqueued)

    @property
    def _signature(self) -> str:
        return self.build and f"\0{self.build}"

    async def _unpack(self, task: Task[Any], tried: Mapping[str, Attempts]) -> dict[str, Any]:
        """The results that these jobs have in the replies that batches gave to their packs."""
        numbers: dict[str, dict[str, int]] = {}
        for job, attempts in tried.items():
            if (last := attempts.made[-1]).pack:
                numbers.setdefault(last.pack, {})[job] = last.number
        results: dict[str, Any] = {}
        for pack, entry in (await self.look_up(list(numbers)) if numbers else {}).items():
            with suppress(JobFailed):
                attempt = Attempts.of(entry).made[-1]
                found = _numbered(read_reply(attempt.response, task, ""))
                answered = {job: found[number] for job, number in numbers[pack].items() if number in found}
                self._keep_packed(task, answered, _tokens(attempt.usage, len(found)))
                results |= answered
        for job, attempts in tried.items():
            has_own_reply = not (attempts.made[-1].shared or attempts.made[-1].failure)
            if job not in results and (has_own_reply or not may_be_packed(attempts.within(self.build))):
                self._alone.add(job)
        return results

    def _keep_packed(self, task: Task[Any], answered: Mapping[str, Any], share: tuple[int, int]) -> None:
        replies = {job: task.reply(results=[result]).model_dump_json() for job, result in answered.items()}
        self.keep(
            {
                self._packed_key(task, job): CacheEntry("reply", r.encode(), *share)
                for job, r in replies.items()
            }
        )

    @asynccontextmanager
    async def _claimed(self, key: str) -> AsyncIterator[CacheEntry | None]:
        """Two equal jobs wait for one call, on whichever workers they are."""
        entry = await self.driver.call("claim", key)
        try:
            yield entry
        finally:
            self.driver.notify("unclaim", key)

    def _note(self, key: str, entry: CacheEntry) -> None:
        if key not in self.keys:
            self.keys.add(key)
            self.worth += Usage(1, entry.prompt_tokens, entry.completion_tokens)

    async def _complete(
        self, task: Task[ReplyT], messages: list[Message], key: str | None, members: Sequence[str] = ()
    ) -> tuple[ReplyT, Usage]:
        tried = self._attempts.pop(key or "", Attempts())
        made = tried.within(self.build)

        async def enqueue(request: ModelRequest) -> tuple[Response, Usage]:
            # A packed job has at most one attempt behind it.
            tries = len(made) if key else 1
            self.enqueue(
                [QueuedRequest(key or self._key(task, messages), task.name, request, tries, members)]
            )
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
            reason = f"{refusal}. --retry-failed asks again"
            if key:
                self.keep({key: CacheEntry("refusal", (reason + self._signature).encode(errors="replace"))})
            raise Refused(reason) from None

    def _render(self, task: Task[Any], values: Values) -> list[Message]:
        language = self.client.settings.language or "the language of the input"
        return self.client.prompts.render(task.name, {"language": language, "domain": self.domain, **values})

    def _key(self, task: Task[Any], messages: list[Message]) -> str:
        effort = self.client.settings.reasoning_effort
        return content_id(self.client.model(task), effort, task.schema_text, json.dumps(messages))

    def _packed_key(self, task: Task[Any], job: str) -> str:
        return self._key(task, self._render(task, _packed([job])))


def _packed(jobs: Sequence[str]) -> Values:
    return {"jobs": "\n".join(f'<job id="{number}">\n{job}\n</job>' for number, job in enumerate(jobs, 1))}


def _numbered(reply: Any) -> dict[int, Any]:
    return {result.id: result for result in reversed(reply.results)}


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


def _tokens(usage: Usage, shared_by: int = 1) -> tuple[int, int]:
    return usage.prompt_tokens // max(shared_by, 1), usage.completion_tokens // max(shared_by, 1)


def _revived(reply: type[BaseModel], entry: CacheEntry) -> Any | None:
    try:
        return reply.model_validate_json(entry.value)
    except ValidationError:
        return None
