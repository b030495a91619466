"""From a request to an answer, by the method that it names."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

from graphrag_assets.errors import BudgetReached, GraphRAGError, UsageError, as_keyword, fix, worded
from graphrag_assets.evidence.quotes import Quoter
from graphrag_assets.evidence.records import COUNTER
from graphrag_assets.evidence.scorer import Scorer
from graphrag_assets.evidence.sentences import defused
from graphrag_assets.llm.client import Client
from graphrag_assets.query import conversation
from graphrag_assets.query.embedder import QuestionEmbedder
from graphrag_assets.query.loop import OnText
from graphrag_assets.query.methods.agent.rounds import Agent
from graphrag_assets.query.request import METHODS, Request, check_question
from graphrag_assets.query.results import Answer, Step
from graphrag_assets.query.search import AgentLimits, Result, Search
from graphrag_assets.query.tools import Tools
from graphrag_assets.query.writing import Writer, check_prompts
from graphrag_assets.retrieval.reader import Reader


async def answer(
    request: Request,
    tools: Tools,
    embedder: QuestionEmbedder,
    client: Client,
    limits: AgentLimits,
    on_text: OnText | None,
    on_step: Callable[[Step], object] | None,
    warnings: Sequence[str],
) -> Answer:
    reader, filters = tools.reader, tools.filters
    allowed, speakers = filters.units(request.where), filters.speakers(request.where)
    text, turns = check_question(request.question), conversation.checked(request.history)
    # A collection that was built for a small model is asked with a small context too.
    budget = request.context_tokens or client.settings.context_tokens * 3 // 2
    values = prompt_values(text, turns, budget, client, reader) | {
        "style": request.style or METHODS[request.method].style,
        "language": client.settings.language or "the language of the question",
    }
    if (asked := COUNTER.count(text + values["style"])) > budget // 2:
        raise UsageError(
            f"The question has about {asked:,} tokens, over half of the {budget:,} for its context. "
            "Shorten it" + fix(", or raise {context_tokens}") + "."
        )
    if client.settings.max_cost is not None:
        client.prices.require_all()
    if client.settings.model:
        check_prompts(client.prompts)
    read = partial(embedder.read, client=client)
    budget -= asked + COUNTER.count(values["conversation"])
    try:
        search = Search(
            reader=reader,
            tools=tools,
            scorer=Scorer(Quoter(reader, allowed), client.settings, speakers),
            client=client,
            read=read,
            question=await conversation.read_in_turn(text, turns, read),
            allowed=allowed,
            values=values,
            context_tokens=budget,
            limits=limits,
            on_step=on_step,
            level=request.level,
            exhaustive=request.exhaustive,
            relevance_budget=request.relevance_budget,
        )
        writer = Writer(search, on_text)
        await writer.write(await _search(request, search))
    except GraphRAGError as error:
        if isinstance(error, BudgetReached):
            error.args = (
                f"The next call could pass this question's budget, after {client.usage.tokens:,} tokens. "
                + fix("Raise {max_tokens} or {max_cost}, or lower {context_tokens}."),
            )
        error.details = {"usage": asdict(client.usage)}
        raise
    used = {(record.kind, record.id): record.text for record in search.context}
    return Answer(
        text=writer.text,
        citations=writer.sources.citations,
        method=request.method,
        extractive=writer.extractive,
        usage=client.usage,
        warnings=[worded(text, as_keyword) for text in [*dict.fromkeys(warnings), *search.warnings]],
        coverage=search.coverage,
        context=[{"kind": kind, "id": key, "text": told} for (kind, key), told in used.items()],
        refused=writer.refused,
        steps=search.steps,
    )


def prompt_values(
    question: str, turns: Sequence[tuple[str, str]], budget: int, client: Client, reader: Reader
) -> dict[str, str]:
    """What every prompt on a question is told."""
    return {
        "question": defused(question),
        "conversation": conversation.transcript(turns, budget // 8),
        "domain": _domain(client, reader),
    }


def _domain(client: Client, reader: Reader) -> str:
    """The question's own setting, or else the description that the build settled on."""
    if (domain := client.settings.domain) and domain != "auto":
        return domain
    return str(reader.snapshot.manifest.outputs["mentions"].notes.get("domain") or "")


async def _search(request: Request, search: Search) -> Result | Agent:
    if search.allowed is not None and not search.allowed.any():
        search.warn("No document matches the filter.")
    for gap in search.tools.lister.gaps(map(search.tools.filters.name_of, request.where or ())):
        search.warn(gap)
    if request.style and not search.has_model:
        search.warn("A style needs a model to write in it. " + fix("Pass {model}."))
    if request.is_lazy and request.method != "lazy":
        unused = fix(", and {level} does not apply") if request.level is not None else ""
        search.warn(
            f"A report blends many documents, so with a filter {request.method} search runs as "
            f"lazy search over the allowed passages" + unused + "."
        )
    return await METHODS["lazy" if request.is_lazy else request.method].search(search)
