"""Following a run on a Dagster server to its end, and reading its result from its events."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tenacity

from graphrag_assets.assets.webserver import Unreachable, Webserver, cause_of
from graphrag_assets.errors import BatchesWaiting, BudgetReached, GraphRAGError, UsageError

_ENDED = ("SUCCESS", "FAILURE", "CANCELED")
_ERRORS = {kind.exit_code: kind for kind in (GraphRAGError, UsageError, BudgetReached)}
_POLL_SECONDS = 1
PATIENCE_SECONDS = 120
"""For a server that has stopped answering, a daemon that is not there, and a run that is told to stop."""


class RemoteRun:
    def __init__(self, server: Webserver, run_id: str, tell: Callable[[str], None]) -> None:
        self.id, self.url = run_id, f"{server.url}/runs/{run_id}"
        self.status = ""
        self.assets: dict[str, dict[str, Any]] = {}
        """The metadata of each materialization so far."""
        self.warnings: list[str] = []
        self._server, self._tell = server, tell
        self._cursor: str | None = None
        self._error: GraphRAGError | None = None

    def follow(self, timeout: float | None = None) -> None:
        """Returns once the run has published. Any other end is raised, as `index` would raise it."""
        try:
            reason = self._wait(timeout)
        except KeyboardInterrupt:
            reason = "Interrupted"
        if reason:
            self._cancel(reason)
        if "published_index" not in self.assets:
            ending = "was cancelled" if self.status == "CANCELED" else "ended without publishing"
            error = self._error or GraphRAGError(f"The run {ending}.")
            error.details = {**error.details, "run_id": self.id, "url": self.url}
            raise error

    def _wait(self, timeout: float | None) -> str | None:
        """Gives the reason, if there is one, to stop waiting before the run has ended."""
        started = time.monotonic()
        while self._read() not in _ENDED:
            waited = time.monotonic() - started
            if timeout is not None and waited > timeout:
                return f"Not done after {timeout:g} s (--timeout)"
            if self.status == "QUEUED" and waited > PATIENCE_SECONDS and not self._server.has_daemon():
                return "No dagster-daemon is running to take it from the queue"
            time.sleep(_POLL_SECONDS)
        return None

    def _cancel(self, reason: str) -> None:
        """A run that nobody follows would go on spending."""
        self._tell(f"{reason}. Cancelling the run.")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._read() not in _ENDED and time.monotonic() < deadline:
            # A run that is just starting cannot be cancelled yet.
            if self.status in ("QUEUED", "STARTED"):
                self._server.cancel(self.id)
            time.sleep(_POLL_SECONDS)
        state = "was cancelled" if self.status in _ENDED else "was told to stop, but has not"
        self._error = GraphRAGError(f"{reason}: the run {state}. Its replies are kept for the next.")

    def _read(self) -> str:
        patiently = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unreachable),
            stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
            wait=tenacity.wait_fixed(_POLL_SECONDS),
        )
        try:
            self.status, events, self._cursor = patiently(self._server.poll, self.id, self._cursor)
        except tenacity.RetryError:
            raise GraphRAGError(
                f"Dagster has stopped answering. The run may still publish: {self.url}"
            ) from None
        for event in events:
            self._note(event)
        return self.status

    def _note(self, event: Mapping[str, Any]) -> None:
        if event["__typename"] == "MaterializationEvent":
            facts = self.assets[event["stepKey"]] = _metadata(event["metadataEntries"])
            if "dagster/row_count" in facts:
                reused = ", unchanged" if facts["reused"] else ""
                self._tell(f"{event['stepKey']}: {facts['dagster/row_count']:,} rows{reused}")
        elif event["__typename"] == "LogMessageEvent":
            if event["level"] == "WARNING":
                self.warnings.append(event["message"])
            elif event["level"] == "INFO" and not isinstance(self._error, BatchesWaiting):
                # After that, Dagster only lists the steps that it skips.
                self._tell(event["message"])
        else:
            self._error = self._error or _error_of(event)


def usage_of(facts: Mapping[str, Any]) -> dict[str, Any]:
    counts = {name: facts[name] for name in ("calls", "prompt_tokens", "completion_tokens")}
    return counts | {"cost": None if facts["cost"] == "unknown" else facts["cost"]}


def _error_of(event: Mapping[str, Any]) -> GraphRAGError | None:
    if "waiting" in (seen := _metadata(event.get("metadataEntries", []))):
        waiting = BatchesWaiting(seen["waiting"])
        waiting.details = {"batches": seen["batches"], "usage": usage_of(seen)}
        return waiting
    # A step that the other checks stop fails with an error of ours, which has the exit code.
    check = event.get("evaluation")
    if check and check["checkName"] == "is_sound" and not check["success"] and check["severity"] == "ERROR":
        return GraphRAGError(f"Nothing is published. {check['description']}")
    failure = event.get("failureMetadata")
    if failure and "exit_code" in (facts := _metadata(failure["metadataEntries"])):
        ours = _ERRORS.get(facts["exit_code"], GraphRAGError)(failure["description"])
        ours.exit_code, ours.details = facts["exit_code"], {"usage": usage_of(facts)}
        return ours
    if error := event.get("error"):
        # Of a store that did not open, Dagster keeps only the exception.
        for kind in _ERRORS.values():
            if error["className"] == kind.__name__:
                return kind(error["message"].partition(": ")[2].strip())
        return None if "Interrupted" in str(error["className"]) else GraphRAGError(cause_of(error))
    return GraphRAGError(event["message"]) if event["__typename"] == "RunFailureEvent" else None


def _metadata(entries: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {
        entry["label"]: json.loads(value) if field in ("intRepr", "jsonString") else value
        for entry in entries
        for field, value in entry.items()
        if field != "label"
    }
