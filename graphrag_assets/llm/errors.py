"""What can go wrong with a call, as errors that are transient, fail one job or stop the run."""

import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.openai.connection import Response
from graphrag_assets.llm.openai.endpoint import Endpoint

_BILLING = ("insufficient_quota", "credit_balance", "billing_", "spend_limit")
_FILTERED = ("content_filter", "content_policy", "content management policy", "invalid_prompt")
_FLAGGED = ("flagged", "moderation")
_CUT_OFF = ("model output limit was reached", "json_validate_failed")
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
# Finish reasons. Any other means that the reply broke off.
_COMPLETE = ("", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed")
_AT_THE_CAP = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")
_BLOCKED = (
    "content_filter",
    "safety",
    "recitation",
    "prohibited",
    "blocklist",
    "spii",
    "refusal",
    "guardrail",
)


class JobFailed(GraphRAGError):
    """One job has no usable reply. The others go on."""


class Refused(JobFailed):
    """The model or its filter declined. Asking again would give the same."""


class TooLarge(JobFailed):
    """The prompt or the reply did not fit. Less text may do."""


class PromptTooLong(TooLarge):
    """The server said so, and wrote nothing."""


class BrokenOff(JobFailed):
    """The reply ended early, and not at its cap."""


class Unreadable(JobFailed):
    """The reply was whole, but not what was asked for."""


class Rejected(JobFailed):
    """The server would not take the request."""


class Forbidden(Rejected):
    """A 403, which may be about the key, or only about this text or about streaming."""


class TransientError(JobFailed):
    """Worth another try."""


class Throttled(TransientError):
    """Over the rate limit."""


class NoAnswer(TransientError):
    """The connection failed or timed out."""


class TimedOut(NoAnswer):
    """The server took the call, and may have been writing."""


def reports_cut_off(response: Response) -> bool:
    """Some servers answer with a 400 where others send the part that fitted the cap."""
    return response.status == 400 and any(words in response.error.lower() for words in _CUT_OFF)


def is_cut_off(response: Response) -> bool:
    return _finish_reason(response) in _AT_THE_CAP


def check_finish_reason(response: Response) -> None:
    """Raise unless the reply is complete, or ran into its cap."""
    reason = _finish_reason(response)
    if reason.startswith(_BLOCKED):
        raise Refused(f"the content filter blocked the reply (finish reason {response.finish_reason})")
    if reason not in _COMPLETE + _AT_THE_CAP:
        raise BrokenOff(f"the reply broke off (finish reason {response.finish_reason})")


def _finish_reason(response: Response) -> str:
    return str(response.finish_reason or "").lower()


def error_of(response: Response, model: str, endpoint: Endpoint) -> GraphRAGError | None:
    if not response.error:
        return None
    status, error, url = response.status, response.error.lower(), endpoint.shown
    if status == 0:
        return (TimedOut if response.timed_out else NoAnswer)(f"no answer from {url} ({response.error})")
    said = f"{status}: {response.error}"
    if status == 402 or (status < 500 and any(code in error for code in _BILLING)):
        return GraphRAGError(f"The account at {url} has no credit left ({said}).")
    if status in (400, 403, 422) and any(code in error for code in _FILTERED + _FLAGGED):
        return Refused(f"the content filter blocked the prompt ({said})")
    if status == 401:
        return GraphRAGError(f"{url} refused the API key ({said}). Check {endpoint.key_source}.")
    if status in (404, 405) or "model_not_found" in error:
        return GraphRAGError(
            f"{url} does not serve the model {model!r} ({said}). Check its name and the URL."
        )
    if status == 403:
        return Forbidden(f"the server forbade the request ({said})")
    signs = _OVERFLOWED + _TOO_LONG if status in (400, 422) else _OVERFLOWED
    if status == 413 or any(words in error for words in signs):
        return PromptTooLong(f"the prompt is too long for {model} ({said})")
    if status == 429:
        if (wait := wait_hint(response.headers) or 0) > _LONGEST_WAIT:
            return GraphRAGError(f"{url} asks to wait {wait / 60:.0f} minutes ({said}). Run again then.")
        return Throttled(f"rate limited ({said})")
    if status in (200, 408, 409, 425) or status >= 500:
        return TransientError(f"the server failed ({said})")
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
