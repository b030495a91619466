"""What can go wrong with a call, and whose fault it is: the moment's, one job's or the whole run's."""

import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.endpoint import Response

_BILLING = ("insufficient_quota", "credit_balance", "billing_", "spend_limit")
_FILTERED = ("content_filter", "content_policy", "content management policy", "invalid_prompt")
# Some servers say these with a 429 or a 500, where the vaguer words mean a rate limit or a time-out.
_OVERFLOWED = (
    "context_length",
    "context_size",
    "context length",
    "context size",
    "context window",
    "request too large",
    "too large to process",
)
_TOO_LONG = ("too long", "too many tokens")
_LONGEST_WAIT = 900


class JobFailed(GraphRAGError):
    """One job has no usable reply. The others go on."""


class Refused(JobFailed):
    """The model or its filter declined. Asking again would give the same."""


class TooLarge(JobFailed):
    """The prompt or the reply did not fit. Less text may do."""


class Unreadable(JobFailed):
    """The reply was whole, but not what was asked for."""


class Rejected(JobFailed):
    """The server would not take the request."""


class Passing(JobFailed):
    """Worth another try."""


class Throttled(Passing):
    """Over the rate limit."""


class NoAnswer(Passing):
    """The connection failed or timed out."""


def fault_of(response: Response, model: str, url: str) -> GraphRAGError | None:
    if not response.error:
        return None
    status, error = response.status, response.error.lower()
    if status == 0:
        return NoAnswer(f"no answer from {url} ({response.error})")
    said = f"{status}: {response.error}"
    if status == 402 or (status < 500 and any(code in error for code in _BILLING)):
        return GraphRAGError(f"The account at {url} has no credit left ({said}).")
    if status in (400, 403, 422) and any(code in error for code in _FILTERED):
        return Refused(f"the content filter blocked the prompt ({said})")
    if status in (401, 403):
        return GraphRAGError(f"{url} refused the API key ({said}). Check OPENAI_API_KEY.")
    if status in (404, 405) or "model_not_found" in error:
        return GraphRAGError(
            f"{url} does not serve the model {model!r} ({said}). Check its name and the URL."
        )
    signs = _OVERFLOWED + _TOO_LONG if status in (400, 422) else _OVERFLOWED
    if status == 413 or any(words in error for words in signs):
        return TooLarge(f"the prompt is too long for {model} ({said})")
    if status == 429:
        if (wait := wait_hint(response.headers) or 0) > _LONGEST_WAIT:
            return GraphRAGError(f"{url} asks to wait {wait / 60:.0f} minutes ({said}). Run again then.")
        return Throttled(f"rate limited ({said})")
    if status in (200, 408, 409, 425) or status >= 500:
        return Passing(f"the server failed ({said})")
    return Rejected(f"the server rejected the request ({said})")


def wait_hint(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait."""
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers[name]) * scale)
        except (KeyError, ValueError):
            continue
    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError):
        return None
