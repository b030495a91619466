"""The stand-in's Files and Batch routes, as OpenAI documents them.

A batch runs when it is first looked at after its time, and its output is shuffled. `--batch-outcomes` says
how the next batches end: `completed`, `expired` or `cancelled` (half of it runs), `partial` (every third
request gets a 500), `failed`, or `idle` (it expires with nothing run).
"""

import asyncio
import inspect
import itertools
import json
import math
import random
import time
from dataclasses import dataclass, field

from aiohttp import web

OUTCOMES = ("completed", "expired", "cancelled", "partial", "failed", "idle")
ENDPOINTS = ("/v1/chat/completions", "/v1/embeddings")
RUNNING = ("validating", "in_progress", "cancelling")
NAME = "{prefix:.*}/"


def refuse(status, message, code=None):
    return web.json_response({"error": {"message": message, "code": code}}, status=status)


@dataclass
class Batch:
    shown: dict
    lines: list
    outcome: str
    since: float = field(default_factory=time.monotonic)
    running: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def tokens(self):
        return sum(len(json.dumps(line["body"])) // 4 for line in self.lines)

    @property
    def tasks(self):
        formats = (line["body"].get("response_format", {}) for line in self.lines)
        return {kind.get("json_schema", {}).get("name", "embed") for kind in formats}


class BatchRoutes:
    PATH = "batch"
    """What a call has for its path, if it came in a batch."""

    def __init__(self, respond):
        self._respond, self._numbers = respond, itertools.count(1)
        self.served = True
        self.seconds = 0.0
        self.outcomes = []
        """Of the next batches, in order. Later ones are completed."""
        self.token_limit = math.inf
        """Of one model's enqueued tokens."""
        self.crowded = 0
        """So many of the next batches find the quota used up by other people's."""
        self.quota_message = "Enqueued token limit reached. Limit: {:,.0f} enqueued tokens."
        self.most_requests, self.most_bytes, self.page = 50_000, 200_000_000, 100
        self.before = self.after = lambda route: None
        """Told a route's name, before and after it takes effect. May be async, and give another response."""
        self.files, self.made = {}, {}

    @staticmethod
    def add_switches(parser):
        parser.add_argument("--batch-seconds", type=float, default=0, help="how long a batch takes")
        parser.add_argument("--batch-outcomes", nargs="+", choices=OUTCOMES, default=[], help="of the first")
        parser.add_argument("--batch-token-limit", type=float, default=math.inf, help="of enqueued tokens")
        parser.add_argument("--no-batches", action="store_true", help="serve neither files nor batches")

    def set_switches(self, options):
        self.seconds, self.outcomes = options.batch_seconds, options.batch_outcomes
        self.token_limit, self.served = options.batch_token_limit, not options.no_batches

    def add_to(self, app):
        for method, path, handler in (
            ("POST", "files", self.upload),
            ("GET", "files", self.list_files),
            ("GET", "files/{id}", self.file),
            ("GET", "files/{id}/content", self.content),
            ("DELETE", "files/{id}", self.delete),
            ("POST", "batches", self.create),
            ("GET", "batches", self.list_batches),
            ("GET", "batches/{id}", self.retrieve),
            ("POST", "batches/{id}/cancel", self.cancel),
        ):
            app.router.add_route(method, f"/{NAME}{path}", self._watched(handler))

    def _watched(self, handler):
        async def told(hook):
            reply = hook(handler.__name__)
            return await reply if inspect.isawaitable(reply) else reply

        async def serve(request):
            name = request.match_info.get("id")
            if not self.served or (name and name not in self.files | self.made):
                return refuse(404, "Not found")
            given = await request.post() if handler == self.upload else await request.read()
            if (other := await told(self.before)) is not None:
                return other
            reply = await handler(name or given, request.query)
            if (other := await told(self.after)) is not None:
                return other
            return web.json_response(reply) if isinstance(reply, dict) else reply

        return serve

    async def upload(self, form, query):
        if "file" not in form:
            return refuse(400, "'file' is a required property")
        content = form["file"].file.read()
        if form["purpose"] != "batch" or not form["file"].filename.endswith(".jsonl"):
            return refuse(400, "Invalid file format for Batch API. Must be .jsonl")
        if len(content) > self.most_bytes:
            return refuse(413, "The file is too large.")
        shown = self._store(form["file"].filename, "batch", content)
        if seconds := form.get("expires_after[seconds]"):
            shown["expires_at"] = shown["created_at"] + int(seconds)
        return shown

    async def list_files(self, _, query):
        shown = [
            shown for shown, _ in self.files.values() if query.get("purpose") in (None, shown["purpose"])
        ]
        return self._page(shown, query)

    async def file(self, name, query):
        return self.files[name][0]

    async def content(self, name, query):
        return web.Response(body=self.files[name][1], content_type="application/octet-stream")

    async def delete(self, name, query):
        self.files.pop(name, None)
        return {"id": name, "object": "file", "deleted": True}

    async def create(self, body, query):
        asked = json.loads(body)
        if asked["input_file_id"] not in self.files:
            return refuse(400, f"No such File object: {asked['input_file_id']}")
        if asked["completion_window"] != "24h" or asked["endpoint"] not in ENDPOINTS:
            return refuse(400, "Invalid completion_window or endpoint.")
        shown = dict.fromkeys(("output_file_id", "error_file_id", "errors", "metadata")) | asked
        shown |= {"id": f"batch_{next(self._numbers)}", "object": "batch", "status": "validating"}
        shown |= {"created_at": int(time.time()), "request_counts": {"total": 0, "completed": 0, "failed": 0}}
        lines = list(map(json.loads, self.files[asked["input_file_id"]][1].splitlines()))
        batch = Batch(shown, lines, self.outcomes.pop(0) if self.outcomes else "completed")
        if problem := self._problem(batch):
            batch.outcome, shown["errors"] = "failed", {"object": "list", "data": [problem]}
        self.made[shown["id"]] = batch
        return shown

    async def list_batches(self, _, query):
        return self._page([batch.shown for batch in self.made.values()], query)

    async def retrieve(self, name, query):
        batch = self.made[name]
        async with batch.running:
            is_due = time.monotonic() - batch.since >= self.seconds
            if batch.shown["status"] in RUNNING and batch.outcome == "failed":
                batch.shown["status"] = "failed"
            elif batch.shown["status"] == "cancelling" or (batch.shown["status"] in RUNNING and is_due):
                await self._run(batch)
            elif batch.shown["status"] in RUNNING:
                batch.shown["status"] = "in_progress"
        return batch.shown

    async def cancel(self, name, query):
        batch = self.made[name]
        if batch.shown["status"] not in RUNNING:
            return refuse(409, f"Cannot cancel a batch with status '{batch.shown['status']}'.")
        batch.shown["status"], batch.outcome = "cancelling", "cancelled"
        return batch.shown

    def _problem(self, batch):
        def problem(code, message):
            return {"code": code, "message": message, "line": None, "param": None}

        lines, models = batch.lines, {line["body"]["model"] for line in batch.lines}
        if len({line["custom_id"] for line in lines}) < len(lines):
            return problem("duplicate_custom_id", "The custom_id must be unique in a batch.")
        if len(models) != 1 or {(n["method"], n["url"]) for n in lines} != {
            ("POST", batch.shown["endpoint"])
        }:
            return problem("mismatched_model", "A file must have one model and one endpoint.")
        if any(line["body"].get("stream") for line in lines):
            return problem("invalid_request", "Streaming is not supported in a batch.")
        if sum(len(line["body"].get("input", [0])) for line in lines) > self.most_requests:
            return problem("too_many_tasks", f"A batch may hold {self.most_requests} requests.")
        out = [b for b in self.made.values() if b.shown["status"] in RUNNING and b.outcome != "failed"]
        enqueued = sum(b.tokens for b in [*out, batch] if b.lines[0]["body"]["model"] in models)
        if self.crowded or enqueued > self.token_limit:
            self.crowded = max(0, self.crowded - 1)
            return problem("token_limit_exceeded", self.quota_message.format(self.token_limit))
        return (
            problem("server_error", "The batch could not be processed.")
            if batch.outcome == "failed"
            else None
        )

    async def _run(self, batch):
        lines, shown = batch.lines[:], batch.shown
        random.Random(len(lines)).shuffle(lines)
        status = {"partial": "completed", "idle": "expired"}.get(batch.outcome, batch.outcome)
        finished = 0 if batch.outcome == "idle" else len(lines) if status == "completed" else len(lines) // 2
        rows = {"output_file_id": [], "error_file_id": []}
        for number, line in enumerate(lines):
            row = {
                "id": f"batch_req_{number}",
                "custom_id": line["custom_id"],
                "response": None,
                "error": None,
            }
            if number >= finished:
                row["error"] = {"code": f"batch_{status}", "message": "This request was not executed."}
            else:
                fails = batch.outcome == "partial" and number % 3 == 0
                reply = (
                    refuse(500, "The server had an error.") if fails else await self._respond(line["body"])
                )
                row["response"] = {
                    "status_code": reply.status,
                    "request_id": "",
                    "body": json.loads(reply.body),
                }
            is_good = row["response"] and row["response"]["status_code"] == 200
            rows["output_file_id" if is_good else "error_file_id"].append(json.dumps(row) + "\n")
        for name, texts in rows.items():
            if texts:
                shown[name] = self._store(f"{name}.jsonl", "batch_output", "".join(texts).encode())["id"]
        counts = dict(zip(("completed", "failed"), map(len, rows.values()), strict=True))
        shown |= {"status": status, "request_counts": {"total": len(lines), **counts}}

    def _store(self, filename, purpose, content):
        shown = {
            "id": f"file-{next(self._numbers)}",
            "object": "file",
            "filename": filename,
            "purpose": purpose,
        }
        shown |= {"bytes": len(content), "created_at": int(time.time()), "status": "processed"}
        self.files[shown["id"]] = shown, content
        return shown

    def _page(self, oldest_first, query):
        listed = oldest_first[::-1]
        ids = [shown["id"] for shown in listed]
        start = ids.index(query["after"]) + 1 if query.get("after") in ids else 0
        end = start + min(int(query.get("limit", 20)), self.page)
        return {"object": "list", "data": listed[start:end], "has_more": end < len(listed)}
