"""Small jobs that share requests. Each is cached under the key that it would have alone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from graphrag_assets.llm.attempts import Attempts, may_be_packed
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.cache import CachedClient, Unpaid, reply_entry, revived
from graphrag_assets.llm.client import read_reply
from graphrag_assets.llm.errors import JobFailed, Refused, Unreadable
from graphrag_assets.llm.task import Message, Tagged, Task, tagged

# A pack holds at most so many jobs, so that a bad reply takes few with it.
_PACK_JOBS = 12
# And so many of their tokens, so that it fits a small context.
_PACK_TOKENS = 4000


class Packs:
    """The task's reply type has `results`, each with its job's `id`."""

    def __init__(self, cache: CachedClient, task: Task[Any]) -> None:
        self._cache, self._task = cache, task
        self._alone: set[str] = set()
        self._keys: dict[str, str] = {}

    async def recall(self, jobs: Sequence[str]) -> dict[str, Any]:
        """What each known job got, or its refusal, whichever others it travelled with."""
        cache, keys = self._cache, {job: self.key(job) for job in jobs}
        entries, results = await cache.look_up(list(keys.values())), dict[str, Any]()
        entries = await cache.carried_over(
            self._task, {key: _values([job]) for job, key in keys.items()}, entries
        )
        for job, key in keys.items():
            try:
                if (entry := cache.use(key, entries.get(key))) and (kept := revived(self._task.reply, entry)):
                    results[job] = kept.results[0]
            except Refused as refusal:
                results[job] = refusal
        tried = {job: cache.attempts[key] for job, key in keys.items() if key in cache.attempts}
        for job, attempts in tried.items():
            has_own_reply = not (attempts.made[-1].shared or attempts.made[-1].failure)
            if has_own_reply or not may_be_packed(attempts.within(cache.build)):
                self._alone.add(job)
        return results | await self._unpack(tried)

    def divide(self, jobs: Sequence[str]) -> Iterator[list[str]]:
        pack: list[str] = []
        tokens = 0
        for job in jobs:
            if job in self._alone:
                yield [job]
                continue
            size = self._cache.client.counter.count(job)
            if pack and (len(pack) == _PACK_JOBS or tokens + size > _PACK_TOKENS):
                yield pack
                pack, tokens = [], 0
            pack.append(job)
            tokens += size
        if pack:
            yield pack

    async def ask(self, jobs: Sequence[str]) -> dict[str, Any]:
        """Each job's result, or its JobFailed. One bad job does not take the others with it."""
        cache, task = self._cache, self._task
        for_all = Task(task.name, task.reply, task.cap * len(jobs) + 50, task.role)
        alone = self.key(jobs[0]) if len(jobs) == 1 else None
        error: JobFailed = Unreadable("the reply left this job out")
        answered: dict[str, Any] = {}
        from_another_build = cache.attempts.get(alone or "", Attempts(cache.build)).build != cache.build
        members = list(map(self.key, jobs)) if cache.enqueues and not alone else []
        try:
            reply, usage = await cache.complete(for_all, self._render(jobs), alone, members)
            numbered = _numbered(reply)
            if alone and len(numbered) == 1:
                numbered = {1: reply.results[0]}
            answered = {job: numbered[number] for number, job in enumerate(jobs, 1) if number in numbered}
            if from_another_build and not answered:
                return await self.ask(jobs)
            self._keep(answered, usage, len(answered))
        except Unpaid as unpaid:
            return dict.fromkeys(jobs, unpaid)
        except JobFailed as failed:
            error = failed
        left = [job for job in jobs if job not in answered]
        if alone:
            return answered | dict.fromkeys(left, error)
        for half in filter(None, (left[: len(left) // 2], left[len(left) // 2 :])):
            answered |= await self.ask(half)
        return answered

    async def _unpack(self, tried: Mapping[str, Attempts]) -> dict[str, Any]:
        """The results that these jobs have in the replies that batches gave to their packs."""
        numbers: dict[str, dict[str, int]] = {}
        for job, attempts in tried.items():
            if (last := attempts.made[-1]).pack:
                numbers.setdefault(last.pack, {})[job] = last.number
        results: dict[str, Any] = {}
        for pack, entry in (await self._cache.look_up(list(numbers)) if numbers else {}).items():
            with suppress(JobFailed):
                attempt = Attempts.of(entry).made[-1]
                found = _numbered(read_reply(attempt.response, self._task, ""))
                answered = {job: found[number] for job, number in numbers[pack].items() if number in found}
                self._keep(answered, attempt.usage, len(found))
                results |= answered
        return results

    def _keep(self, answered: Mapping[str, Any], usage: Usage, shared_by: int) -> None:
        replies = {self.key(job): self._task.reply(results=[result]) for job, result in answered.items()}
        self._cache.keep({key: reply_entry(reply, usage, shared_by) for key, reply in replies.items()})

    def key(self, job: str) -> str:
        if job not in self._keys:
            self._keys[job] = self._cache.key(self._task, self._render([job]))
        return self._keys[job]

    def _render(self, jobs: Sequence[str]) -> list[Message]:
        return self._cache.render(self._task, _values(jobs))


def _values(jobs: Sequence[str]) -> dict[str, str]:
    sections = (tagged("job", f"\n{job}\n", f' id="{number}"') for number, job in enumerate(jobs, 1))
    return {"jobs": Tagged("".join(sections).removesuffix("\n"))}


def _numbered(reply: Any) -> dict[int, Any]:
    return {result.id: result for result in reversed(reply.results)}
