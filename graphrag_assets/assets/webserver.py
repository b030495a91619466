"""A running Dagster, and a run on it, through GraphQL. Dagster's own client cannot read a run's events."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import httpx2
import tenacity

from graphrag_assets.assets.run_config import TRIGGER_TAG
from graphrag_assets.errors import BatchesWaiting, BudgetReached, GraphRAGError, UsageError

_JOB, _LAST_ASSET = "reindex", "published_index"

_LOCATE = """
query($asset: String!) {
  assetNodes(assetKeys: [{path: [$asset]}]) {
    jobNames
    repository { name location { name } }
    partitionKeysByDimension { partitionKeys }
  }
  workspaceOrError { ... on Workspace { locationEntries {
    name
    locationOrLoadError { ... on PythonError { message errorChain { error { message } } } }
  } } }
}"""
_LAUNCH = """
mutation($parameters: ExecutionParams!) {
  launchRun(executionParams: $parameters) {
    __typename
    ... on LaunchRunSuccess { run { id } }
    ... on RunConfigValidationInvalid { errors { message } }
    ... on Error { message }
  }
}"""
_POLL = """
query($run: ID!, $cursor: String) {
  runOrError(runId: $run) { ... on Run { status } }
  logsForRun(runId: $run, afterCursor: $cursor) { ... on EventConnection {
    cursor
    hasMore
    events {
      __typename
      ... on MessageEvent { message level stepKey }
      ... on MaterializationEvent { metadataEntries { ...entry } }
      ... on ObservationEvent { metadataEntries { ...entry } }
      ... on ExecutionStepFailureEvent { failureMetadata { description metadataEntries { ...entry } } }
      ... on ErrorEvent { error { className message errorChain { error { message } } } }
      ... on AssetCheckEvaluationEvent { evaluation { checkName success severity description } }
    }
  } }
}
fragment entry on MetadataEntry {
  label
  ... on TextMetadataEntry { text }
  ... on PathMetadataEntry { path }
  ... on IntMetadataEntry { intRepr }
  ... on FloatMetadataEntry { floatValue }
  ... on BoolMetadataEntry { boolValue }
  ... on JsonMetadataEntry { jsonString }
}"""
_DAEMONS = "{ instance { daemonHealth { allDaemonStatuses { daemonType healthy } } } }"
_CANCEL = "mutation($run: String!) { terminateRun(runId: $run) { __typename } }"
_ENDED = ("SUCCESS", "FAILURE", "CANCELED")
_ERRORS = {kind.exit_code: kind for kind in (GraphRAGError, UsageError, BudgetReached)}
_POLL_SECONDS = 1
PATIENCE_SECONDS = 120
"""For a server that has stopped answering, a daemon that is not there, and a run that is told to stop."""


class Unreachable(GraphRAGError):
    """Dagster did not answer. It may be restarting."""


class Webserver:
    def __init__(self, url: str) -> None:
        wrong = UsageError("--url must be the address of Dagster's UI, such as http://localhost:3000.")
        try:
            parsed = httpx2.URL(url)
        except httpx2.InvalidURL:
            raise wrong from None
        if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
            raise wrong
        self.url = str(parsed.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")
        """Without the password that a proxy may want."""
        login = (parsed.username, parsed.password) if parsed.userinfo else None
        self._client = httpx2.Client(auth=login, timeout=httpx2.Timeout(120, connect=10))

    def launch(self, collection: str, run_config: Mapping[str, Any]) -> str:
        """Start the reindex job. Gives the run's id."""
        node = self._locate()
        known = [key for dimension in node["partitionKeysByDimension"] for key in dimension["partitionKeys"]]
        if collection not in known:
            listed = ", ".join(known) or "none"
            raise UsageError(
                f"Dagster at {self.url} has no collection {collection!r} (it has: {listed}). "
                "Pass --collection, or declare it in that server's graphrag.toml."
            )
        parameters = {
            "selector": {
                "repositoryLocationName": node["repository"]["location"]["name"],
                "repositoryName": node["repository"]["name"],
                "jobName": _JOB,
            },
            "runConfigData": run_config,
            # A retry would spend a second budget, in a run that nobody follows.
            "executionMetadata": {
                "tags": [
                    {"key": "dagster/partition", "value": collection},
                    {"key": "dagster/max_retries", "value": "0"},
                    {"key": TRIGGER_TAG, "value": "true"},
                ]
            },
        }
        result = self.ask(_LAUNCH, parameters=parameters)["launchRun"]
        if "run" in result:
            return str(result["run"]["id"])
        if "errors" in result:
            raise UsageError(f"Dagster refused the settings: {result['errors'][0]['message']}")
        raise GraphRAGError(f"Dagster did not start the run: {result.get('message', result['__typename'])}")

    def poll(self, run_id: str, cursor: str | None) -> tuple[str, list[dict[str, Any]], str]:
        """The run's status, its events after the cursor, and the next cursor."""
        events, status = [], None
        while True:
            answer = self.ask(_POLL, run=run_id, cursor=cursor)
            page = answer["logsForRun"]
            if not page or not answer["runOrError"]:
                raise GraphRAGError(f"Dagster at {self.url} no longer has run {run_id}.")
            events += page["events"]
            # The last page is read after the status was seen, so an ended run has no event left unread.
            if status == answer["runOrError"]["status"] and not page["hasMore"]:
                return str(status), events, page["cursor"]
            status, cursor = answer["runOrError"]["status"], page["cursor"]

    def has_daemon(self) -> bool:
        daemons = self.ask(_DAEMONS)["instance"]["daemonHealth"]["allDaemonStatuses"]
        return any(
            daemon["healthy"] for daemon in daemons if daemon["daemonType"] == "QUEUED_RUN_COORDINATOR"
        )

    def cancel(self, run_id: str) -> None:
        self.ask(_CANCEL, run=run_id)

    def ask(self, query: str, **variables: object) -> dict[str, Any]:
        try:
            response = self._client.post(f"{self.url}/graphql", json={"query": query, "variables": variables})
        except httpx2.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise Unreachable(
                f"No Dagster answers at {self.url} ({cause}). Start it, or check --url."
            ) from None
        try:
            answer = response.json()
            data, errors = answer["data"], answer.get("errors")
        except (ValueError, LookupError, TypeError):
            mend = "Put user:password@ in" if response.status_code in (401, 403) else "Check"
            raise Unreachable(
                f"{self.url} answers with HTTP {response.status_code}, and not as Dagster does. {mend} --url."
            ) from None
        if errors:
            raise GraphRAGError(f"Dagster at {self.url} refused the request: {errors[0]['message']}")
        return dict(data)

    def _locate(self) -> dict[str, Any]:
        answer = self.ask(_LOCATE, asset=_LAST_ASSET)
        for node in answer["assetNodes"]:
            if _JOB in node["jobNames"]:
                return dict(node)
        for entry in answer["workspaceOrError"].get("locationEntries", []):
            if error := entry["locationOrLoadError"]:
                raise GraphRAGError(
                    f"Dagster cannot load its code location {entry['name']}: {cause_of(error)}"
                )
        raise UsageError(f"Dagster at {self.url} has no {_JOB} job. Start it with our workspace.yaml.")


def cause_of(error: Mapping[str, Any]) -> str:
    """The innermost of Dagster's wrapped errors, on one line."""
    innermost = error["errorChain"][-1]["error"] if error["errorChain"] else error
    return " ".join(innermost["message"].split())[:500]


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
