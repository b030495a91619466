"""Trying a call until it has a response: after an error, without a refused parameter, or with a new token.

A job's own error fails that job. An error of the server's stops the run.
"""

import asyncio
import time
from dataclasses import replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.errors import (
    BrokenOff,
    Forbidden,
    JobFailed,
    NoAnswer,
    Rejected,
    Throttled,
    TimedOut,
    TransientError,
    error_of,
)
from graphrag_assets.llm.openai.capabilities import Capabilities, refusing, shown_by_refusal
from graphrag_assets.llm.openai.connection import Body, Response
from graphrag_assets.llm.transport import MOST_TIME_OUTS, ModelRequest, Sender
from graphrag_assets.nlp.tokens import ESTIMATE

# After so many errors in a row, the server is more likely at fault than the jobs.
_SUSPICIOUS_STREAK = 6
# The calls that may be cut off, and so wasted, before it is known whether the model reasons.
_FIRST_CALLS = 4
# A token that is refused so often has not merely expired.
_MOST_RENEWALS = 3
# The least that is added to a prompt, to see whether the server's count of its tokens grows.
_PADDING_WORDS = 200


class Retrier:
    def __init__(self, sender: Sender) -> None:
        self.sender, self._account, self._model = sender, sender.account, sender.model
        wait = self._account.settings.retry_wait
        self._backoff = wait_random_exponential(wait, 32 * wait)
        self._calls = 0
        self._heard = asyncio.Event()
        self._probing, self._measuring = asyncio.Lock(), asyncio.Lock()
        self._has_worked = False
        self._streak = 0

    async def send(self, request: ModelRequest) -> tuple[Response, Usage]:
        """A response with content. Raises JobFailed for this job's own errors, else stops the run."""
        return await self._account.transport.run(self._with_retries, request)

    async def _with_retries(self, request: ModelRequest) -> tuple[Response, Usage]:
        await self._wait_for_first_calls(request)
        attempts = request.attempts or self._account.settings.max_attempts

        async def attempt() -> tuple[Response, Usage]:
            nonlocal request
            try:
                return await self._watched_attempt(request)
            except TimedOut:
                request = replace(request, time_outs=request.time_outs + 1)
                raise

        def exhausted(state: RetryCallState) -> bool:
            # Being told to wait is no sign of a bad job.
            throttled = state.outcome and isinstance(state.outcome.exception(), Throttled)
            most = 5 * self._account.settings.max_attempts if throttled else attempts
            return state.attempt_number >= most or request.time_outs >= MOST_TIME_OUTS

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(TransientError), wait=self._backoff, stop=exhausted, reraise=True
        )
        try:
            answer: tuple[Response, Usage] = await retrying(attempt)
            return answer
        except Throttled as error:
            raise self._account.halt(
                f"{self.sender.endpoint.shown} keeps refusing calls to {self._model}: {error}."
            ) from None
        except (TransientError, Rejected) as error:
            await self._probe_server(request, error)
            raise
        finally:
            # Its steps refer back to it, so the prompt would stay in memory until a full garbage collection.
            retrying.iter_state.reset()
            self.sender.head_start_over.set()
            self._heard.set()

    async def _wait_for_first_calls(self, request: ModelRequest) -> None:
        """The first call goes ahead, so that a bad key or parameter is met once and not by all.

        Without headroom, only a few follow until a reply has shown whether the model reasons.
        """
        self._calls += 1
        sender = self.sender
        may_be_cut_off = request.cap and not (sender.capabilities.answered or sender.presumes_reasoning)
        if self._calls > _FIRST_CALLS and may_be_cut_off:
            await self._heard.wait()
        elif self._calls > 1:
            await sender.head_start_over.wait()

    async def _watched_attempt(self, request: ModelRequest) -> tuple[Response, Usage]:
        if self._probing.locked():
            async with self._probing:
                pass
        try:
            return await self._attempt(request)
        except (TransientError, Rejected) as error:
            if not isinstance(error, Throttled):
                self._streak += 1
                never_answered = isinstance(error, NoAnswer) and not self._has_worked
                if self._streak >= _SUSPICIOUS_STREAK or never_answered:
                    await self._probe_server(request, error)
            raise

    async def _attempt(self, request: ModelRequest) -> tuple[Response, Usage]:
        response, usage, error = await self._negotiate(request)
        if not isinstance(error, TransientError | Rejected):
            self._has_worked, self._streak = True, 0
        if isinstance(error, JobFailed) and request.on_text and response.content:
            # Another try would repeat what has been shown.
            raise BrokenOff(str(error))
        if error:
            raise error if isinstance(error, JobFailed) else self._account.halt(str(error))
        await self._require_whole_prompt(request, response)
        return response, usage

    async def _negotiate(self, request: ModelRequest) -> tuple[Response, Usage, GraphRAGError | None]:
        """Call, and call again for as long as a refusal suggests a change."""
        sender, renew = self.sender, self._account.transport.renew
        renewals, doubted = 0, refusing()
        if sender.endpoint.token_command and not sender.endpoint.key:
            sender.endpoint = await renew(sender.endpoint)
        while True:
            endpoint, body, response, usage = await sender.send(request, doubted)
            error = error_of(response, self._model, endpoint)
            if not error:
                if doubted.refused:
                    sender.learn(doubted)
                return response, usage, None
            if response.status == 401 and endpoint.token_command and renewals < _MOST_RENEWALS:
                renewals += 1
                sender.endpoint = await renew(endpoint)
            elif response.content or not (isinstance(error, Rejected) or response.status >= 500):
                return response, usage, error
            elif shown := shown_by_refusal(body, response):
                sender.assume(shown)
            elif isinstance(error, Rejected) and (unnamed := self._doubtful(request, body)):
                doubted = doubted.merged(refusing(unnamed))
            else:
                return response, usage, error

    def _doubtful(self, request: ModelRequest, body: Body) -> str | None:
        """A parameter that a server may refuse without naming it. Only a success without it proves that."""
        is_first = not self._has_worked and not self.sender.capabilities.probed and request.text_tokens < 100
        names = ["prompt_cache_options", "stream", *(["encoding_format"] if is_first else [])]
        return next((name for name in names if name in body), None)

    async def _probe_server(self, request: ModelRequest, error: JobFailed) -> None:
        """Tell a bad job from a bad server: send the same request with next to no text."""
        async with self._probing:
            settings = self._account.settings
            deadline = time.monotonic() + settings.retry_wait * (240 if self._has_worked else 12)
            tries = rejections = 0
            time_outs = int(isinstance(error, TimedOut))
            while self._streak:
                try:
                    await self._attempt(replace(_emptied(request), time_outs=time_outs))
                except (TransientError, Rejected) as again:
                    time_outs = min(time_outs + isinstance(again, TimedOut), 2)
                    tries, rejections = tries + 1, rejections + isinstance(again, Rejected)
                    patience = 2 if isinstance(again, NoAnswer) and not self._has_worked else 8
                    if rejections > 1 or (tries >= patience and time.monotonic() > deadline):
                        raise self._give_up(again) from None
                    await asyncio.sleep(settings.retry_wait * min(tries, 8 if self._has_worked else 2))
                except JobFailed:
                    return

    def _give_up(self, error: JobFailed) -> GraphRAGError:
        if isinstance(error, Rejected):
            # The server may have changed since it was learnt, so the next run starts afresh.
            self.sender.forget()
        advice = ""
        if isinstance(error, Forbidden):
            advice = f" Check {self.sender.endpoint.key_source}, and that it may use this model."
        elif isinstance(error, TimedOut):
            advice = " If the server is only slow, raise the setting timeout."
        return self._account.halt(f"Every call to {self._model} fails: {error}.{advice}")

    async def _require_whole_prompt(self, request: ModelRequest, response: Response) -> None:
        """Some servers cut a prompt to the size of their context, and do not say so."""
        sent, read = request.text_tokens, response.prompt_tokens
        if not (request.cap and read):
            return
        sure, likely = (0.45, 0.6) if self._account.counter.name == ESTIMATE else (0.65, 0.8)
        # Tokenizers differ too, so a smaller shortfall proves nothing. A context's size is a round number.
        is_round = read > 900 and any((read + 8) % step <= 16 for step in (1000, 1024))
        suspect = read < (0.98 if is_round else likely) * sent - 50
        if read < sure * sent - 50 or (suspect and not await self._reads_more(request, read)):
            raise self._account.halt(
                f"{self._model} read only {read:,} of a prompt's {sent:,} tokens: the server's context is "
                "too small, and it drops text. Raise its length, or lower chunk_size and context_tokens."
            )

    async def _reads_more(self, request: ModelRequest, read: int) -> bool:
        """Whether the server's count grows with the prompt. If it refuses aloud, it drops nothing."""
        async with self._measuring:
            if read >= self.sender.capabilities.reads_whole:
                first, *rest = request.body["messages"]
                words = max(_PADDING_WORDS, read // 4)
                messages = [first | {"content": "and " * words + first["content"]}, *rest]
                body = request.body | {"messages": messages, "cap": 16}
                padded = ModelRequest(body, request.text_tokens + words, request.schema_tokens, headroom=None)
                more = (await self._negotiate(padded))[0].prompt_tokens
                if more and more < read + words // 2:
                    return False
                self.sender.learn(Capabilities(reads_whole=read + words // 2 if more else 0))
            return True


def _emptied(request: ModelRequest) -> ModelRequest:
    """The same request with next to no text."""
    if "input" in request.body:
        return ModelRequest(request.body | {"input": ["test"]}, 1)
    messages = [{"role": "user", "content": "There is no text. Reply with the shortest JSON that you can."}]
    return replace(request, body=request.body | {"messages": messages}, text_tokens=16, on_text=None)
