"""The state machine of one batch. The process may be killed at any point, and each step can be taken again.

| State       | What is certain                        | The next step                                  |
|-------------|----------------------------------------|------------------------------------------------|
| `sending`   | Nothing: the provider may have it      | Find it there, or else forget it               |
| `out`       | The provider has it                    | Once it has ended, cache its replies           |
| `billing`   | Its replies are cached                 | Write its cost to `usage`                      |
| `collected` | It is paid for, and its files are left | Delete them, and remove it from the journal    |
"""

import json
import re
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from typing import IO, Any

from graphrag_assets.embeddings.quantisation import pack, to_codes
from graphrag_assets.errors import GraphRAGError, StoreDamaged
from graphrag_assets.indexing.batches.journal import Allowance, Batch, Journal, Line, erase_journal
from graphrag_assets.llm.attempts import Attempt, Attempts
from graphrag_assets.llm.budget import Prices, Usage
from graphrag_assets.llm.embedder import pooled, unit_rows
from graphrag_assets.llm.errors import JobFailed, Rejected, TransientError, error_of, reports_cut_off
from graphrag_assets.llm.openai.batch_api import BatchAPI, ProviderError, RemoteBatch, RemoteFile, Unavailable
from graphrag_assets.llm.openai.capabilities import Capabilities, shown_by_refusal, shown_by_reply
from graphrag_assets.llm.openai.connection import Body, Response, describe_error, redacted, response_of
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.reply_cache import CacheEntry, ReplyCache

_OVER_QUOTA = re.compile(r"token_limit_exceeded|enqueued token", re.IGNORECASE)
# "Limit: 90,000 enqueued tokens" at OpenAI, and "the configured limit of 30K" on Azure.
_STATED = re.compile(r"limit\W+(?:is |of )?(\d[\d,]*(?:\.\d+)?) ?([KMB]?)\b", re.IGNORECASE)
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9}
# How long a request whose answer was lost is given to land.
_LONGEST_GRACE = 60
# After so many looks at a file that Azure is still checking, the batch is tried anyway.
_IMPORT_POLLS = 100
# A provider takes up to ten minutes to cancel, and only then has output files to delete.
_PATIENCE_SECONDS = 720
# A user is waiting for the cancellation, whatever `batch_poll_seconds` says.
_LONGEST_POLL = 30


@dataclass
class Results:
    """It puts a batch's responses in the reply cache. To keep one twice changes nothing."""

    batch: Batch
    cache: ReplyCache
    counter: TokenCounter
    learn: Callable[[Capabilities], Any] = lambda learnt: None
    fatal: GraphRAGError | None = None
    """An error that is no one job's, such as an account without credit."""

    def __post_init__(self) -> None:
        self.usage, self._prices = Usage(), Prices(self.batch.settings, self.batch.endpoint)

    def add(self, line: Line, response: Response, endpoint: Endpoint) -> None:
        response.cap = line.cap
        if reports_cut_off(response):
            response.error, response.finish_reason, response.completion_tokens = "", "length", line.cap
        usage = self._bill(line, response)
        if not (error := error_of(response, self.batch.model, endpoint)):
            if line.cap:
                self.learn(
                    Capabilities(
                        reasoning_headroom=shown_by_reply(response, "", self.counter).reasoning_headroom
                    )
                )
            self.keep(line, response, usage)
        elif not isinstance(error, JobFailed):
            self.fatal = error
        elif learnt := self._shown_by(line, response, error):
            # The job is not at fault, and the next wave asks as the server wants.
            self.learn(learnt)
        else:
            self.fail(line, error)

    def keep(self, line: Line, response: Response, usage: Usage) -> None:
        if self.batch.embeddings:
            self._keep_vectors(line, response, usage)
            return
        reply = Attempt.answered(response, usage)
        if line.members:
            shares = (Attempt(shared=True, pack=line.key, number=n + 1) for n in range(len(line.members)))
            self._append({line.key: reply} | dict(zip(line.members, shares, strict=True)), line.tries)
        else:
            self._append({line.key: reply}, line.tries)

    def fail(self, line: Line, error: JobFailed) -> None:
        attempt = Attempt.failed(error, shared=len(line.members) > 1)
        self._append(dict.fromkeys(line.members or [line.key], attempt), line.tries)

    def _keep_vectors(self, line: Line, response: Response, usage: Usage) -> None:
        vectors = response.vectors
        if vectors is None or not response.has_vectors(len(line.windows or line.members)):
            self.fail(line, TransientError("the server's answer lacks a usable vector for each input"))
        elif line.size not in (None, 4 * vectors.shape[1]):
            self.fatal = GraphRAGError(
                f"{self.batch.model} gave vectors of another width in a batch than in a live call, so the "
                "server means more than one model by that name. None of them was kept."
            )
        else:
            codes = to_codes(pooled(unit_rows(vectors), line.windows, len(line.members)))
            share = usage.prompt_tokens // len(line.members)
            entries = (CacheEntry("vector", pack(row), share, 0, self.batch.endpoint) for row in codes)
            self._put(dict(zip(line.members, entries, strict=True)))

    def _append(self, attempts: dict[str, Attempt], tries: int) -> None:
        build, known, entries = self.batch.build, self.cache.get_many(list(attempts) if tries else []), {}
        for key, attempt in attempts.items():
            earlier = Attempts.of(known.get(key)).within(build)[:tries]
            entries[key] = Attempts(build, [*earlier, attempt]).entry(self.batch.endpoint)
        self._put(entries)

    def _put(self, entries: dict[str, CacheEntry]) -> None:
        self.cache.recipe = self.batch.recipe
        self.cache.put(entries)

    def _shown_by(self, line: Line, response: Response, error: JobFailed) -> Capabilities | None:
        if not (isinstance(error, Rejected) or response.status >= 500):
            return None
        shape = self.batch.shapes[line.task]
        caps = {name: line.cap for name in ("max_tokens", "max_completion_tokens") if name in shape}
        return shown_by_refusal(shape | caps, response)

    def _bill(self, line: Line, response: Response) -> Usage:
        if not response.is_billed:
            return Usage()
        usage = self._prices.of_response(self.batch.model, response, line.prompt_tokens, self.counter)
        self.usage += usage.at_batch_price()
        return usage


@dataclass
class Lifecycle:
    journal: Journal
    cache: ReplyCache
    counter: TokenCounter
    run_id: str
    started_at: datetime
    warn: Callable[[str], None]
    tell: Callable[[str], None] = lambda message: None
    learn: Callable[[Batch, Capabilities], None] = lambda batch, learnt: None
    on_billed: Callable[[Batch, Usage], None] = lambda batch, usage: None
    on_lost: Callable[[Usage], None] = lambda most: None

    def send(self, batch: Batch, lines: list[Line], file: IO[bytes], advice: str) -> bool:
        """False if it may not have arrived. It then stays `sending`, and `advance` finds out."""
        batch.requests = len(lines)
        self.journal.add(batch, lines)
        with batch.api() as api:
            try:
                uploaded = api.upload(batch.token, file)
                _wait_for_import(batch, uploaded, api)
                batch.file_id, batch.sent_at = uploaded.id, datetime.now(UTC)
                self.journal.save()
                remote = api.create(batch.token, uploaded.id, batch.embeddings)
            except ProviderError as error:
                over_quota = _note_trouble(self.journal.allowance(batch.model), str(error).rstrip("."))
                batch.sent_at = datetime.now(UTC)
                self.journal.save()
                if over_quota or isinstance(error, Unavailable):
                    self.tell(f"{batch.stage}: {error}")
                    return False
                if batch.file_id:
                    api.delete(batch.file_id)
                self.journal.remove(batch)
                raise GraphRAGError(f"{error} " + advice) from None
        batch.id, batch.status = remote.id, remote.status
        self.journal.move(batch, "out")
        self.tell(f"{batch.stage}: submitted {counted(len(lines), 'request')} as {remote.id}.")
        return True

    def advance(self, batch: Batch, cancel: bool = False) -> None:
        """Take a batch through its states, until it has to wait for the provider or is gone."""
        fatal = None
        if batch.state in ("sending", "out"):
            with batch.api() as api:
                remote = _look_up(self.journal, batch, api)
                if remote and remote.has_ended:
                    fatal = self._collect(batch, remote, api)
                elif remote and cancel and remote.status != "cancelling":
                    api.cancel(remote.id)
        if batch.state == "billing":
            self._bill(batch)
        if batch.state == "collected":
            self._delete_files(batch)
        if fatal:
            raise fatal

    def resume(self) -> None:
        """Finish the batches that an earlier run had collected. No usage may be recorded before this."""
        for batch in self.journal.batches[:]:
            if batch.state in ("billing", "collected"):
                self.advance(batch)

    def _collect(self, batch: Batch, remote: RemoteBatch, api: BatchAPI) -> GraphRAGError | None:
        """Cache its replies. Gives an error that is to stop the run once the batch is done with."""
        lines = self.journal.lines(batch)
        results = Results(batch, self.cache, self.counter, lambda learnt: self.learn(batch, learnt))
        left = {line.key: line for line in lines}
        for row in self._rows(remote, api, results):
            if remote.status != "completed" and (row.get("error") or not row.get("response")):
                # The batch ended before this request's turn.
                continue
            if line := left.pop(str(row.get("custom_id")), None):
                results.add(line, response_of(row, api.endpoint), api.endpoint)
        allowance = self.journal.allowance(batch.model)
        if len(left) < len(lines):
            allowance.stalled = 0
        if remote.status == "failed":
            self._note_failure(remote, lines, results, api)
        elif remote.status == "completed" or (remote.status == "expired" and len(left) == len(lines)):
            # An expiry is held against no request while others get through.
            allowance.stalled = 0
            for line in left.values():
                results.fail(line, TransientError(f"its batch ended as {remote.status} with no reply to it"))
        else:
            _note_trouble(allowance, f"the batch was {remote.status}")
        self.cache.flush()
        spent = results.usage
        if spent.calls:
            run = self.run_id, self.started_at
            batch.bill = self.cache.usage_with(*run, batch.stage, batch.model, astuple(spent))
        batch.files = _files_of(batch, remote)
        self.journal.move(batch, "billing")
        self.on_billed(batch, spent)
        why = f": {allowance.trouble}" if remote.status == "failed" else ""
        self.tell(
            f"{batch.stage}: batch {remote.id} {remote.status}, with {spent.calls:,} of {len(lines):,} "
            f"requests answered{why}."
        )
        return results.fatal

    def _note_failure(self, remote: RemoteBatch, lines: list[Line], results: Results, api: BatchAPI) -> None:
        told = [redacted(describe_error(problem), api.endpoint) for problem in remote.problems]
        trouble = next(iter(told), "it gave no reason").rstrip(".")
        allowance = self.journal.allowance(results.batch.model)
        # A failed batch costs nothing, so no request is blamed until a second has failed.
        if _note_trouble(allowance, trouble) or allowance.stalled < 2:
            return
        for problem, said in zip(remote.problems, told, strict=True):
            if isinstance(number := problem.get("line"), int) and 0 < number <= len(lines):
                results.fail(lines[number - 1], Rejected(f"the server rejected the request ({said})"))

    def _note_loss(self, remote: RemoteBatch, results: Results) -> None:
        """What it cost is unknown, so it counts against the budget in full."""
        loss = f"The provider no longer has {remote.output_file_id}, the results of batch {remote.id}."
        self.warn(f"{loss} Its requests are paid for again, and `usage` lacks their first cost.")
        self.on_lost(most := results.batch.most)
        if build := self.journal.build:
            build.lost[build.waves] = build.lost.get(build.waves, Usage()) + most
            if len(build.lost) > 1:
                results.fatal = GraphRAGError(
                    f"{loss} An earlier wave's were lost too, so this build pays for no more. Check that "
                    "the server gives files' content, and that nothing else deletes them."
                )

    def _rows(self, remote: RemoteBatch, api: BatchAPI, results: Results) -> Iterator[Body]:
        for file_id in filter(None, (remote.output_file_id, remote.error_file_id)):
            with tempfile.TemporaryFile() as file:
                if not api.download(file_id, file) and file_id == remote.output_file_id:
                    self._note_loss(remote, results)
                for text in file:
                    try:
                        row = json.loads(text)
                    except ValueError:
                        continue
                    if isinstance(row, dict):
                        yield row

    def _bill(self, batch: Batch) -> None:
        if batch.bill:
            self.cache.set_usage(batch.bill)
            self.cache.flush()
        batch.bill = None
        self.journal.move(batch, "collected")

    def _delete_files(self, batch: Batch) -> None:
        try:
            batch.delete_files()
        except GraphRAGError as error:
            self.warn(
                f"{', '.join(batch.files)} may be left at the provider. The next run tries again. {error}"
            )
        else:
            self.journal.remove(batch)


def _note_trouble(allowance: Allowance, said: str) -> bool:
    """Of a batch that the provider would not run. True if that was for the quota of enqueued tokens."""
    if over := bool(_OVER_QUOTA.search(said)):
        allowance.refused = True
        if stated := _STATED.search(said):
            allowance.stated = round(float(stated[1].replace(",", "")) * _UNITS[stated[2].upper()])
    elif allowance.is_over_quota:
        # The waves that waited for the quota do not count as failures.
        allowance.stalled = min(allowance.stalled, 1)
    allowance.trouble, allowance.is_over_quota = said, over
    return over


def _wait_for_import(batch: Batch, file: RemoteFile, api: BatchAPI) -> None:
    """Azure checks a file before it can be used."""
    with suppress(ProviderError):
        for _ in range(_IMPORT_POLLS):
            if file.status not in ("pending", "running"):
                break
            time.sleep(min(batch.settings.batch_poll_seconds, 3))
            file = api.file(file.id)


def _files_of(batch: Batch, remote: RemoteBatch) -> list[str]:
    return list(filter(None, (batch.file_id, remote.output_file_id, remote.error_file_id)))


def _look_up(journal: Journal, batch: Batch, api: BatchAPI) -> RemoteBatch | None:
    """The batch as the provider has it. One that never came to exist is forgotten, and gives None."""
    if not (remote := retrieve(batch, api) if batch.id else _find(batch, api)):
        journal.remove(batch)
    elif (batch.id, batch.status, batch.done) != (remote.id, remote.status, remote.done):
        batch.id, batch.status, batch.done = remote.id, remote.status, remote.done
        journal.move(batch, "out")
    return remote


def retrieve(batch: Batch, api: BatchAPI) -> RemoteBatch:
    try:
        return api.retrieve(str(batch.id))
    except ProviderError as error:
        if error.status != 404:
            raise
        # It may be running under another key, so to submit it again could be to pay twice.
        raise GraphRAGError(
            f"{batch.endpoint} does not know the batch {batch.id}. Check that {api.endpoint.key_source} is "
            "of the project that submitted it, or give the batch up with `prune --unfinished`."
        ) from None


def _find(batch: Batch, api: BatchAPI) -> RemoteBatch | None:
    """After a kill or a lost answer. The request may still be on its way, so it is given time to land."""
    if batch.file_id and (found := api.find(batch.token, batch.file_id)):
        return found
    grace = min(batch.settings.batch_poll_seconds, _LONGEST_GRACE)
    time.sleep(min(grace, max(0, grace - (datetime.now(UTC) - batch.sent_at).total_seconds())))
    if not batch.file_id:
        for file_id in api.files_of(batch.token):
            api.delete(file_id)
        return None
    if found := api.find(batch.token, batch.file_id):
        return found
    # Without its file, a `create` that lands later still can run nothing.
    api.delete(batch.file_id)
    return api.find(batch.token, batch.file_id)


def abandon(collection: Collection, tell: Callable[[str], None], bill: bool) -> list[str]:
    """Cancel the batches and delete their files, for `drop` and `prune --unfinished`. Gives warnings.

    The caller holds the lock. With `bill`, what they had finished is recorded in `usage`. Without, nothing is
    written, so that a collection can be dropped from a full disk.
    """
    try:
        journal, warnings = Journal(collection, in_memory=not bill), list[str]()
    except StoreDamaged:
        erase_journal(collection)
        return [
            "The record of batches was damaged. Cancel them and delete their files at the provider yourself."
        ]
    if journal.out:
        tell("Cancelling the batches that are out, which may take the provider ten minutes.")
    ended = _cancel_all(journal, warnings)
    if bill and journal.batches:
        with suppress(GraphRAGError, sqlite3.Error), closing(collection.open_cache()) as cache:
            run = str(uuid.uuid4()), datetime.now(UTC)
            lifecycle = Lifecycle(journal, cache, TokenCounter(), *run, warn=lambda message: None)
            lifecycle.resume()
            for batch in ended:
                with suppress(GraphRAGError):
                    lifecycle.advance(batch)
            collection.save_usage(cache.usage())
    journal.build = None
    for batch in journal.batches[:]:
        try:
            batch.delete_files()
        except GraphRAGError as error:
            warnings.append(
                f"Delete {', '.join(batch.files) or 'its files'} at the provider yourself. {error}"
            )
        journal.remove(batch)
    journal.save()
    return warnings


def _cancel_all(journal: Journal, warnings: list[str]) -> list[Batch]:
    """Gives those that have ended. Each batch's `files` are then all that it is known to have."""
    running, ended, deadline = journal.out, [], time.monotonic() + _PATIENCE_SECONDS
    while running:
        for batch in running[:]:
            batch.files = [batch.file_id] if batch.file_id else []
            try:
                with batch.api() as api:
                    if (remote := _look_up(journal, batch, api)) and not remote.has_ended:
                        if time.monotonic() > deadline:
                            raise GraphRAGError("It has not stopped in time.")
                        if remote.status != "cancelling":
                            api.cancel(remote.id)
                        continue
                if remote:
                    batch.files = _files_of(batch, remote)
                    ended.append(batch)
            except GraphRAGError as error:
                warnings.append(
                    f"Batch {batch.id or batch.token} may still be running at {batch.endpoint}. Cancel it "
                    f"there, and delete its output files. {error}"
                )
            running.remove(batch)
        if running:
            time.sleep(min(running[0].settings.batch_poll_seconds, _LONGEST_POLL))
    return ended
