"""A running Dagster, through its GraphQL endpoint. Dagster's own client cannot read a run's events."""

from collections.abc import Mapping
from typing import Any

import httpx2

from graphrag_assets.assets.wording import TRIGGER_TAG
from graphrag_assets.errors import GraphRAGError, UsageError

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
