"""An OpenAI-compatible stand-in on loopback: `python -m tests.fake_openai --port N`.

Its replies follow fixed rules, so its figures show cost and speed and never quality. GET /stats gives the
calls and tokens of each task. It counts with o200k_base where TIKTOKEN_CACHE_DIR is set, else by estimate.
"""

import argparse
import asyncio
import base64
import inspect
import json
import os
import re
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from aiohttp import web

from graphrag_assets.llm.embedder import KNOWN_TEXT
from graphrag_assets.llm.task import Prompts
from graphrag_assets.nlp.tokens import TokenCounter, counter_for
from tests import fake_answers, fake_evaluation, fake_fields, fake_replies
from tests.fake_batches import BatchRoutes

RULES = fake_replies.RULES | fake_answers.RULES | fake_evaluation.RULES | fake_fields.RULES
OPENINGS = {re.split(r"\{\{|\n", text)[0]: name for name, text in Prompts().texts.items()}
DIMENSIONS = 1536
NOISE = np.random.default_rng(0).normal(0, 1e-3, DIMENSIONS)


@dataclass
class Call:
    task: str
    """The prompt's name, or `embed`."""
    prompt: str
    """The last message, or the inputs, a line each."""
    body: dict
    path: str
    headers: dict
    arrived: float

    @property
    def batched(self):
        return self.path == BatchRoutes.PATH


@dataclass
class Reply:
    """A chat reply that a test puts in place of the rules' own."""

    content: object
    finish_reason: str = "stop"
    refusal: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    usage: dict | None = None
    """Sent as it is."""
    pause: float = 0
    """Seconds between the pieces of a stream."""


def error(status, message, headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


def embed(text):
    """A hashed bag of words."""
    slots = [fake_replies.checksum(word) % DIMENSIONS for word in set(re.findall(r"\w+", text.lower()))]
    vector = NOISE + np.bincount(slots or [0], minlength=DIMENSIONS)
    return (vector / np.linalg.norm(vector)).astype("<f4")


class StandIn:
    def __init__(self, latency=0.0, keep_calls=True):
        self.latency = latency
        self.intercept = lambda call: None
        """May be async. Gives None for the rules' reply, a Reply, an HTTP response, or "hang up"."""
        self.headers = {}
        self.calls = []
        self.arrivals = []
        self.stats = defaultdict(Counter)
        self.in_flight = self.most_in_flight = 0
        self.url = ""
        self.batches = BatchRoutes(self._respond)
        self._keep_calls = keep_calls
        self._counter = counter_for("stand-in") if os.environ.get("TIKTOKEN_CACHE_DIR") else TokenCounter()

    def asked(self, task):
        return [call for call in self.calls if call.task == task]

    @property
    def jobs(self):
        """The calls, without the check of the embedder that each run repeats."""
        return [call for call in self.calls if call.prompt != KNOWN_TEXT]

    def read(self, body):
        """A request's task and prompt."""
        if "input" in body:
            return "embed", body["input"] if isinstance(body["input"], str) else "\n".join(body["input"])
        named = body.get("response_format", {}).get("json_schema", {}).get("name")
        first, last = (body["messages"][at]["content"] or "" for at in (0, -1))
        opened = (OPENINGS[key] for key in sorted(OPENINGS, reverse=True) if first.startswith(key))
        return named or next(opened, "other"), last

    def answer(self, task, prompt):
        return RULES[task](prompt) if task in RULES else fake_replies.first_words(prompt, 20)

    def app(self):
        async def stats(request):
            return web.json_response(self.stats)

        async def arrivals(request):
            return web.json_response(self.arrivals)

        app = web.Application(client_max_size=2**28)
        self.batches.add_to(app)
        app.router.add_post("/{prefix:.*}/{kind:chat/completions|embeddings}", self._serve)
        app.router.add_get("/stats", stats)
        app.router.add_get("/arrivals", arrivals)
        return app

    @contextmanager
    def running(self):
        """Serve from a thread, on a free port."""
        loop = asyncio.new_event_loop()
        runner = web.AppRunner(self.app(), shutdown_timeout=0.1)
        loop.run_until_complete(runner.setup())
        loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start())
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"

        async def shut():
            await runner.cleanup()
            # Replies whose callers have gone.
            for task in (left := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*left, return_exceptions=True)

        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            asyncio.run_coroutine_threadsafe(shut(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    async def _serve(self, request):
        return await self._respond(await request.json(), request)

    async def _respond(self, body, request=None):
        """Without a request, the body is a line of a batch."""
        texts = body.get("input") or [message["content"] or "" for message in body["messages"]]
        texts = [texts] if isinstance(texts, str) else texts
        path, headers = (
            (BatchRoutes.PATH, {}) if request is None else (request.path_qs, dict(request.headers))
        )
        call = Call(*self.read(body), body, path, headers, time.monotonic())
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        sent = sum(map(self._counter.count, [*texts, json.dumps(schema) if schema else ""]))
        if self._keep_calls:
            self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(0 if request is None else self.latency)
            reply = self.intercept(call)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        if reply == "hang up":
            request.transport.abort()
            return web.Response()
        if isinstance(reply, web.StreamResponse):
            return reply
        if call.task == "embed":
            return self._embeddings(call, texts, sent)
        return await self._chat(request, call, reply or Reply(self.answer(call.task, call.prompt)), sent)

    def _usage(self, call, sent, received):
        self.stats[call.task].update(calls=1, prompt_tokens=sent, completion_tokens=received)
        cap = call.body.get("max_tokens") or call.body.get("max_completion_tokens") or 0
        self.arrivals.append((call.task, call.arrived, sent, received, cap))
        return {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}

    def _embeddings(self, call, texts, sent):
        packed = call.body.get("encoding_format") == "base64"
        vectors = [
            base64.b64encode(v.tobytes()).decode() if packed else v.tolist() for v in map(embed, texts)
        ]
        data = [{"object": "embedding", "index": i, "embedding": vector} for i, vector in enumerate(vectors)]
        payload = {"object": "list", "model": call.body["model"], "data": data}
        return web.json_response(payload | {"usage": self._usage(call, sent, 0)}, headers=self.headers)

    async def _chat(self, request, call, reply, sent):
        content = reply.content
        if not isinstance(content, str | None):
            content = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
        received = reply.completion_tokens or self._counter.count(content or "")
        usage = self._usage(call, reply.prompt_tokens or sent, received)
        usage = reply.usage or usage
        head = {"id": "stand-in", "created": 0, "model": call.body["model"]}
        if not call.body.get("stream"):
            message = {"role": "assistant", "content": content, "refusal": reply.refusal}
            choices = [{"index": 0, "message": message, "finish_reason": reply.finish_reason}]
            payload = head | {"object": "chat.completion", "choices": choices, "usage": usage}
            return web.json_response(payload, headers=self.headers)
        # Pieces of a fixed length, which cut through words and citations as real ones do.
        deltas = [{"content": content[at : at + 7]} for at in range(0, len(content or ""), 7)]
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        last = {"index": 0, "delta": {"refusal": reply.refusal}, "finish_reason": reply.finish_reason}
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **self.headers})
        with suppress(ConnectionError):
            await response.prepare(request)
            for event in (*events, {"choices": [last]}, {"choices": [], "usage": usage}):
                await response.write(f"data: {json.dumps(head | event)}\n\n".encode())
                if reply.pause:
                    await asyncio.sleep(reply.pause)
            await response.write(b"data: [DONE]\n\n")
        return response


def serve(kind):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--latency", type=float, default=0, help="seconds per call")
    BatchRoutes.add_switches(parser)
    options = parser.parse_args()
    server = kind(options.latency, keep_calls=False)
    server.batches.set_switches(options)
    web.run_app(server.app(), host="127.0.0.1", port=options.port, print=None, backlog=4096, access_log=None)


if __name__ == "__main__":
    serve(StandIn)
