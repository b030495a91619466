"""A question and its options, checked before anything is read or paid for."""

from dataclasses import dataclass
from typing import TypedDict

from graphrag_assets.errors import UsageError
from graphrag_assets.query.conversation import History
from graphrag_assets.retrieval.filters import Where

METHODS = ("local", "global", "drift", "basic", "lazy")
_LEAST_TOKENS = 500


class AskOptions(TypedDict, total=False):
    history: History | None
    style: str | None
    where: Where | None
    level: int | None
    exhaustive: bool
    context_tokens: int | None
    relevance_budget: int | None


@dataclass(frozen=True)
class Request:
    question: str
    method: str
    history: History | None = None
    style: str | None = None
    where: Where | None = None
    level: int | None = None
    exhaustive: bool = False
    context_tokens: int | None = None
    relevance_budget: int | None = None

    @property
    def is_lazy(self) -> bool:
        """A report blends many documents, so the methods that read reports cannot be filtered."""
        return self.method == "lazy" or (bool(self.where) and self.method in ("global", "drift"))

    def __post_init__(self) -> None:
        check_question(self.question)
        if self.method not in METHODS:
            raise UsageError(f"There is no search method {self.method!r}. Choose from: {', '.join(METHODS)}.")
        if self.method != "global" and (self.exhaustive or self.level is not None):
            raise UsageError("--level and --exhaustive belong to global search. Pass --method global.")
        if self.relevance_budget is not None and not self.is_lazy:
            raise UsageError("--relevance-budget belongs to lazy search. Pass --method lazy.")
        check_count("--level", self.level, 0)
        check_count("--context-tokens", self.context_tokens, _LEAST_TOKENS)
        check_count("--relevance-budget", self.relevance_budget, 1)


def check_count(name: str, value: object, least: int) -> None:
    if value is not None and (not isinstance(value, int) or value < least):
        raise UsageError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_question(question: str) -> str:
    """The question as it can be sent: a shell may hand over bytes that are not text."""
    if not isinstance(question, str):
        raise UsageError(f"The question must be text, not {type(question).__name__}.")
    if not question.strip():
        raise UsageError("The question is empty. Ask something, such as: What are the main themes?")
    return question.encode(errors="replace").decode().strip()
