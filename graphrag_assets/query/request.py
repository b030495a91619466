"""The search methods, and a question's options, which are checked before anything is read or paid for."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

from graphrag_assets.errors import UsageError, fix
from graphrag_assets.query.conversation import History
from graphrag_assets.query.methods.agent.rounds import Agent, agent_search
from graphrag_assets.query.methods.basic_search import basic_search
from graphrag_assets.query.methods.drift_search import drift_search
from graphrag_assets.query.methods.global_search import global_search
from graphrag_assets.query.methods.lazy_search import lazy_search
from graphrag_assets.query.methods.local_search import local_search
from graphrag_assets.query.search import Result, Search
from graphrag_assets.retrieval.filters import Where

AGENT_STEPS = 6
"""Enough to find a document, read it, and follow it to another twice."""
AGENT_TOKENS = 100_000
"""Enough for those steps at the default context."""
_LEAST_TOKENS = 500
"""A smaller context has no room for one passage."""
_DIRECT = "the direct answer first, then the detail that a careful reader needs, in Markdown"
_THOROUGH = "thorough, in Markdown, with a heading for each theme"


class Method(NamedTuple):
    search: Callable[[Search], Awaitable[Result | Agent]]
    title: str
    hint: str
    """When to choose it, in one line. The page shows it, and an agent reads it over MCP."""
    style: str = _DIRECT
    """Of its answers, unless the user asks for another."""
    reads_reports: bool = False
    """A report blends many documents, so with a filter lazy search takes this method's place."""


METHODS = {
    "agent": Method(agent_search, "Agent", "For any question; may search again, list, count and read"),
    "local": Method(local_search, "Local search", "For particular people, things and events"),
    "global": Method(
        global_search,
        "Global search",
        "For themes across all the documents; costs more",
        _THOROUGH,
        reads_reports=True,
    ),
    "drift": Method(
        drift_search,
        "DRIFT search",
        "Starts broad, then follows up in detail; costs more",
        _THOROUGH,
        reads_reports=True,
    ),
    "basic": Method(basic_search, "Basic search", "The best-matching passages alone"),
    "lazy": Method(lazy_search, "Lazy search", "For a broad question on one subject", _THOROUGH),
}


def default_method(model: str | None) -> str:
    return "agent" if model else "local"


class AskOptions(TypedDict, total=False):
    history: History | None
    style: str | None
    where: Where | None
    level: int | None
    exhaustive: bool
    context_tokens: int | None
    relevance_budget: int | None
    max_steps: int | None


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
    max_steps: int | None = None

    @property
    def is_lazy(self) -> bool:
        return self.method == "lazy" or (bool(self.where) and METHODS[self.method].reads_reports)

    def __post_init__(self) -> None:
        check_question(self.question)
        if self.method not in METHODS:
            raise UsageError(f"There is no search method {self.method!r}. Choose from: {', '.join(METHODS)}.")
        if self.method != "global" and (self.exhaustive or self.level is not None):
            raise UsageError(fix("{level} and {exhaustive} belong to global search. Pass {method=global}."))
        if self.relevance_budget is not None and not self.is_lazy:
            raise UsageError(fix("{relevance_budget} belongs to lazy search. Pass {method=lazy}."))
        if self.max_steps is not None and self.method != "agent":
            raise UsageError(fix("{max_steps} belongs to the agent. Pass {method=agent}."))
        check_count("max_steps", self.max_steps, 1)
        check_count("level", self.level, 0)
        check_count("context_tokens", self.context_tokens, _LEAST_TOKENS)
        check_count("relevance_budget", self.relevance_budget, 1)


def check_count(name: str, value: object, least: int) -> None:
    if value is not None and (not isinstance(value, int) or value < least):
        raise UsageError(fix(f"{{{name}}}") + f" must be a whole number, {least} or more, not {value!r}.")


def check_question(question: str) -> str:
    """The question as it can be sent: a shell may hand over bytes that are not text."""
    if not isinstance(question, str):
        raise UsageError(f"The question must be text, not {type(question).__name__}.")
    if not question.strip():
        raise UsageError("The question is empty. Ask something, such as: What are the main themes?")
    return question.encode(errors="replace").decode().strip()
