"""Sending a wave: as much of the queue as the budget and the provider's quota allow."""

import math
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from graphrag_assets.errors import BudgetReached, GraphRAGError, fix
from graphrag_assets.indexing.batches.journal import ACCESS, Allowance, Batch, Line
from graphrag_assets.indexing.batches.lifecycle import Lifecycle, Results
from graphrag_assets.indexing.coordinator import Tally
from graphrag_assets.indexing.scheduler import Scheduler
from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.llm.attempts import MOST_TRIES, QueuedRequest, QueuedText
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.embedder import Input, batches, embedding_request, windows_of
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.openai import batch_api
from graphrag_assets.llm.openai.batch_api import input_line
from graphrag_assets.llm.openai.endpoint import endpoint_for, environment_address
from graphrag_assets.llm.transport import ModelRequest, Sender
from graphrag_assets.nlp.plurals import counted

# So many jobs may be asked live to learn what the server takes, if the first ones fail.
_LIVE_PROBES = 3
# The queued texts that are in memory at a time.
_TEXTS_AT_ONCE = 4096
# Our count of tokens is not the provider's, so a wave stays this far within the quota that it states.
_OF_STATED_QUOTA = 0.9
# After a wave that was let through, the next may be so much larger.
_REGROWTH = 1.25
# After so many refusals in a row for the quota, a wave is halved. By default they take three hours.
_REFUSALS_TO_HALVE = 10
# After so many, the run stops. They take the day that a batch may.
_MOST_REFUSALS = 50
# The pause after a refusal doubles so many times.
_MOST_DOUBLINGS = 6
# A quota may be free again at any time, so no pause is longer than these seconds.
_LONGEST_PAUSE = 1800
_AZURE = fix(
    "On Azure, name a standard deployment as the model, and its batch deployment with "
    "{batch_deployments=MODEL=DEPLOYMENT}."
)


class _Request(NamedTuple):
    line: Line
    request: ModelRequest


@dataclass
class Wave:
    lifecycle: Lifecycle
    scheduler: Scheduler
    client: Client
    """The driver's own, which shares the run's budget and capabilities."""
    waits: bool = True
    """False in Dagster, where a run does not wait even though the setting `wait` is true by default."""

    def __post_init__(self) -> None:
        self._settings, self._run = self.scheduler.settings, self.scheduler.coordinator
        self.journal, self.tell = self.lifecycle.journal, self.lifecycle.tell
        self._held = Usage()
        self._sent: dict[str, Usage] = {}
        self._answered_live = False

    def submit(self) -> None:
        """No batch is out, so the budget has to hold only this wave."""
        assert self.journal.build and not self.journal.out
        self.journal.build.waves += 1
        for stage in self._run.queue.recipes:
            self._submit_stage(stage)

    def _submit_stage(self, stage: str) -> None:
        model = str(STAGES[stage].model(self._settings))
        sender = self.client.retrier(model, STAGES[stage].embeds).sender
        if model not in self._sent:
            self._sent[model] = Usage()
            self._begin(model)
        items = self._run.queue.items(stage)
        requests = self._texts(items, sender) if STAGES[stage].embeds else self._chats(stage, items, sender)
        allowed = self._allowed(requests, model, sender)
        following = next(allowed, None)
        while following:
            batch, lines, inputs = self._new_batch(stage), list[Line](), 0
            with tempfile.TemporaryFile() as file:
                while following:
                    line, request, most = following
                    body = sender.batch_body(request) | {"model": self._settings.batch_name_of(model)}
                    text, count = input_line(line.key, body), len(body.get("input", [None]))
                    is_full = inputs + count > batch_api.MOST_REQUESTS
                    if lines and (is_full or file.tell() + len(text) > batch_api.MOST_BYTES):
                        break
                    file.write(text)
                    lines.append(line.model_copy(update={"cap": sender.cap(request)}))
                    shape = {name: value for name, value in body.items() if name not in ("messages", "input")}
                    batch.shapes.setdefault(line.task, shape)
                    batch.most, inputs, following = batch.most + most, inputs + count, next(allowed, None)
                if not self.lifecycle.send(batch, lines, file, self._advice(model)):
                    return

    def _begin(self, model: str) -> None:
        """Set this wave's size by what became of the last, and stop if the provider runs none of them."""
        allowance = self.journal.allowance(model)
        ceiling = allowance.stated * _OF_STATED_QUOTA if allowance.stated else math.inf
        if allowance.refused:
            self._meet_quota(model, allowance, ceiling)
        elif allowance.stalled >= MOST_TRIES:
            raise self._give_up(model, allowance, self._advice(model))
        elif allowance.tokens is not None:
            allowance.tokens = int(
                min(max(allowance.tokens, allowance.sent.prompt_tokens) * _REGROWTH, ceiling)
            )
        allowance.refused = False

    def _meet_quota(self, model: str, allowance: Allowance, ceiling: float) -> None:
        """The whole organisation shares the quota, so a wave that fits it keeps its size and waits."""
        sent, stated = allowance.sent, allowance.stated
        if stated:
            allowance.tokens = int(min(ceiling, allowance.tokens or ceiling))
        # A provider may count the output caps too, or not say what its limit is.
        may_be_too_large = sent.calls > 1 and sent.tokens > (ceiling if stated else 0)
        if sent.calls > 1 and sent.prompt_tokens > ceiling:
            allowance.stalled = 0
        elif stated and sent.calls == 1 and sent.prompt_tokens > stated:
            advice = fix("One request is over the whole quota. Have it raised, or pass {batch=False}.")
            raise self._give_up(model, allowance, advice)
        elif may_be_too_large and allowance.stalled >= _REFUSALS_TO_HALVE:
            allowance.tokens, allowance.stalled = sent.prompt_tokens // 2, 0
        elif not (self.waits and self._settings.wait):
            self.tell(f"Other batches are using the quota for {model}. Trying again.")
        elif allowance.stalled >= _MOST_REFUSALS:
            advice = (
                "Other batches of your account may be using up its quota. Run again when they have ended."
            )
            raise self._give_up(model, allowance, advice)
        else:
            doubled = self._settings.batch_poll_seconds * 2 ** min(allowance.stalled, _MOST_DOUBLINGS)
            pause = min(doubled, _LONGEST_PAUSE)
            self.tell(f"Other batches are using the quota for {model}. Trying again in {pause:g} s.")
            time.sleep(pause)

    def _give_up(self, model: str, allowance: Allowance, advice: str) -> GraphRAGError:
        last = counted(allowance.stalled, "batch")
        return GraphRAGError(
            f"The provider ran none of the last {last} for {model}: {allowance.trouble}. " + advice
        )

    def _allowed(
        self, requests: Iterator[_Request], model: str, sender: Sender
    ) -> Iterator[tuple[Line, ModelRequest, Usage]]:
        """Those that fit, each with the most that it could use. The rest are enqueued again later."""
        allowance, budget = self.journal.allowance(model), self._run.budget
        for line, request in requests:
            most, sent = (
                sender.most(request).at_batch_price(),
                self._sent[model] + Usage(1, line.prompt_tokens, sender.cap(request)),
            )
            if sent.calls > 1 and allowance.tokens is not None and sent.prompt_tokens > allowance.tokens:
                return
            if not budget.allows(self._held + most):
                if self._held.calls or self._answered_live:
                    return
                raise budget.reached(most)
            self._held += most
            allowance.stalled += sent.calls == 1
            self._sent[model] = allowance.sent = sent
            yield line, request, most

    def _chats(self, stage: str, items: Iterator[QueuedRequest], sender: Sender) -> Iterator[_Request]:
        def listed(item: QueuedRequest) -> _Request:
            facts = {"key": item.key, "task": item.task, "tries": item.tries, "members": item.members}
            return _Request(Line(**facts, prompt_tokens=item.request.prompt_tokens), item.request)

        requests, unanswered = map(listed, items), list[_Request]()
        while (
            not sender.capabilities.answered
            and len(unanswered) < _LIVE_PROBES
            and (first := next(requests, None))
        ):
            if self._held.calls and not self._run.budget.allows(self._held + sender.most(first.request)):
                return iter(())
            unanswered += [] if self._ask_live(stage, first, sender) else [first]
        return chain(unanswered, requests)

    def _ask_live(self, stage: str, first: _Request, sender: Sender) -> bool:
        """One real job shows which parameters the server takes, and whether the model reasons."""
        self._run.tally = Tally(stage)
        try:
            response, usage = self.scheduler.run(self.client.send(first.request))
        except JobFailed:
            return False
        except GraphRAGError as error:
            if endpoint_for(self._settings).is_azure and not isinstance(error, BudgetReached):
                error.args = (f"{error} " + _AZURE,)
            raise
        Results(self._new_batch(stage), self._run.cache, self.client.counter).keep(
            first.line, response, usage
        )
        self._run.cache.flush()
        self._answered_live = True
        return True

    def _texts(self, items: Iterator[QueuedText], sender: Sender) -> Iterator[_Request]:
        def request(texts: list[QueuedText]) -> _Request:
            limit = texts[0].window or sender.capabilities.input_tokens
            windows = windows_of([text.input for text in texts], limit, self.client.counter)
            made = embedding_request(self._settings, windows)
            line = Line(
                key=texts[0].key,
                task="embed",
                prompt_tokens=made.prompt_tokens,
                tries=texts[0].tries,
                members=[text.key for text in texts],
                windows=[(w.position, w.tokens) for w in windows] if len(windows) > len(texts) else [],
                size=texts[0].size,
            )
            return _Request(line, made)

        while some := list(islice(items, _TEXTS_AT_ONCE)):
            # A text that has failed goes alone, which costs no more.
            yield from (request([text]) for text in some if text.tries)
            fresh = [Input(n, t.input.text, t.input.tokens) for n, t in enumerate(some) if not t.tries]
            for together in batches(fresh, self._settings, sender.capabilities):
                yield request([some[item.position] for item in together])

    def _new_batch(self, stage: str) -> Batch:
        assert self.journal.build
        endpoint = endpoint_for(self._settings, STAGES[stage].embeds)
        return Batch(
            build=self.journal.build.id,
            stage=stage,
            recipe=self._run.queue.recipes[stage],
            model=str(STAGES[stage].model(self._settings)),
            embeddings=STAGES[stage].embeds,
            endpoint=endpoint.address,
            key_endpoint=environment_address(self._settings),
            is_keyless=not (endpoint.key or endpoint.token_command),
            access=self._settings.model_dump(mode="json", include=ACCESS),
        )

    def _advice(self, model: str) -> str:
        if model == self._settings.embedding_model:
            return fix("To make embedding calls live, pass {batch_embeddings=False}.")
        if endpoint_for(self._settings).is_azure and self._settings.batch_name_of(model) == model:
            return _AZURE
        return fix("To make live calls instead, pass {batch=False}.")
