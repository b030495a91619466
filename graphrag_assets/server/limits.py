"""What one request may hold, and what the operator lets all of them use."""

from dataclasses import dataclass

MAX_BODY_BYTES = 2**20
MAX_CHAT_BYTES = 8 * 2**20
"""Front ends send the whole chat with each turn. This does not count its attachments."""
MAX_ATTACHED_BYTES = 256 * 2**20
MAX_QUESTION_CHARACTERS = 20_000
MAX_K = 100
MAX_DOCUMENTS = 1000
"""In one reply. The same goes for their groups."""
MAX_HISTORY_TURNS = 100
MAX_CHAT_MESSAGES = 2000
MAX_CONTEXT_TOKENS = 200_000
MAX_RELEVANCE_BUDGET = 2000
MAX_STEPS = 50


@dataclass(frozen=True)
class Limits:
    questions: int = 32
    """At once. Retrievals are counted apart, so that they never wait for a slow model."""
    retrievals: int = 256
    question_tokens: int = 500_000
    """The budget of a question, unless `--max-tokens` gives one."""
    daily_tokens: int = 20_000_000
    daily_cost: float | None = None
