"""Errors as a caller is told them: with a status, in the request's terms, with nothing of this machine."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from graphrag_assets.errors import (
    BudgetReached,
    GraphRAGError,
    NotFound,
    StoreDamaged,
    UsageError,
    as_flag,
    worded,
)

log = logging.getLogger("graphrag_assets.server")
SEE_LOG = "The server's log has the cause."
NO_RETRY = {"X-Should-Retry": "false"}
"""OpenAI's clients would send the request twice more, and its model calls would be paid for each time."""
_LONGEST = 1000
"""An error may repeat a value of the request, however large."""
# A URL, an absolute path, or a host with its port.
_PLACE = re.compile(
    r"(?:\b[a-z][a-z0-9]{1,9}://|(?<![^\s(`'\"])/[^\s/]+/)\S*(?<![.,:;)`'\"])"
    r"|(?<!\S)(?:\d+\.\d|[a-z])[\w.-]*:\d{2,5}\b"
)
# What a provider said with its status, which may name the account.
_SAID = re.compile(r"\((\d{3}): .*\)", re.DOTALL)


class ApiError(GraphRAGError):
    """Its message is safe to send."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, dict(headers or {})

    @property
    def body(self) -> dict[str, Any]:
        """OpenAI's shape, on every route."""
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        return {"error": {"message": str(self), "type": kind, "code": self.code}}


def api_error(error: Exception) -> ApiError:
    """What is not the caller's fault goes to the log, since it may name files, endpoints and accounts."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, NotFound):
        return ApiError(404, f"{error.noun}_not_found", f"The index has no such {error.noun}.")
    if isinstance(error, UsageError):
        return ApiError(400, "invalid_request", without_secrets(str(error)[:_LONGEST]))
    if isinstance(error, BudgetReached):
        return ApiError(400, "question_budget_reached", str(error))
    if not isinstance(error, GraphRAGError):
        log.error("A request failed.", exc_info=error)
        return ApiError(500, "internal_error", f"The server failed. {SEE_LOG}", NO_RETRY)
    log.error("%s", worded(str(error), as_flag))
    if isinstance(error, StoreDamaged):
        return ApiError(503, "collection_unavailable", f"The collection cannot be read. {SEE_LOG}")
    return ApiError(502, "model_failed", f"A call to the model failed. {SEE_LOG}", NO_RETRY)


def without_secrets(message: str) -> str:
    """Paths, addresses and a provider's own words go only to the log. Libraries put them in any error."""
    if _SAID.search(message):
        log.warning("%s", message)
    return _PLACE.sub("[hidden]", _SAID.sub(r"(\1)", message))
