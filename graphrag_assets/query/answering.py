"""From a request to an answer, by the method that it names."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from graphrag_assets.errors import BudgetReached, GraphRAGError, UsageError
from graphrag_assets.evidence.sentences import defused
from graphrag_assets.llm.client import Client
from graphrag_assets.query import conversation
from graphrag_assets.query.citations.sources import Sources
from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.embedder import QuestionEmbedder
from graphrag_assets.query.loop import OnText
from graphrag_assets.query.methods.drift_search import drift_search
from graphrag_assets.query.methods.global_search import global_search
from graphrag_assets.query.methods.lazy.search import lazy_search
from graphrag_assets.query.methods.local_search import basic_search, local_search
from graphrag_assets.query.records import COUNTER
from graphrag_assets.query.request import Request, check_question
from graphrag_assets.query.results import Answer
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.retrieval.signals import Mask

_DIRECT = "the direct answer first, then the detail that a careful reader needs, in Markdown"
_THOROUGH = "thorough, in Markdown, with a heading for each theme"


async def answer(
    request: Request,
    reader: Reader,
    embedder: QuestionEmbedder,
    client: Client,
    allowed: Mask | None,
    speakers: list[str],
    on_text: OnText | None,
    warnings: Sequence[str],
) -> Answer:
    text, turns = check_question(request.question), conversation.checked(request.history)
    # A collection that was built for a small model is asked with a small context too.
    budget = request.context_tokens or client.settings.context_tokens * 3 // 2
    values = prompt_values(text, turns, budget, client, reader) | {
        "style": request.style or (_DIRECT if request.method in ("local", "basic") else _THOROUGH),
        "language": client.settings.language or "the language of the question",
    }
    if (asked := COUNTER.count(text + values["style"])) > budget // 2:
        raise UsageError(
            f"The question has about {asked:,} tokens, over half of the {budget:,} for its context. "
            "Shorten it, or raise --context-tokens."
        )
    if client.settings.max_cost is not None:
        client.prices.require_all()
    read = partial(embedder.read, client=client)
    budget -= asked + COUNTER.count(values["conversation"])
    try:
        question = await conversation.read_in_turn(text, turns, read)
        if speakers:
            question = replace(question, hints=question.hints.spoken_by(speakers, reader))
        context = QueryContext(
            reader, client, read, question, values, budget, allowed, on_text, Sources(reader)
        )
        await _search(request, context)
    except GraphRAGError as error:
        if isinstance(error, BudgetReached):
            error.args = (
                f"The next call could pass this question's budget, after {client.usage.tokens:,} tokens. "
                "Raise --max-tokens or --max-cost, or lower --context-tokens.",
            )
        error.details = {"usage": asdict(client.usage)}
        raise
    used = {(record.kind, record.id): record.text for record in context.context}
    return Answer(
        text=context.text,
        citations=context.sources.citations,
        method=request.method,
        extractive=context.extractive,
        usage=client.usage,
        warnings=[*dict.fromkeys(warnings), *context.warnings],
        coverage=context.coverage,
        context=[{"kind": kind, "id": key, "text": told} for (kind, key), told in used.items()],
        refused=context.refused,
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


async def _search(request: Request, context: QueryContext) -> None:
    if context.allowed is not None and not context.allowed.any():
        context.warn("No document matches the filter.")
    if request.style and not context.has_model:
        context.warn("A style needs a model to write in it. Pass --model.")
    if request.is_lazy:
        if request.method != "lazy":
            unused = ", and --level does not apply" if request.level is not None else ""
            context.warn(
                f"A report blends many documents, so with a filter {request.method} search runs as "
                f"lazy search over the allowed passages{unused}."
            )
        await lazy_search(context, request.relevance_budget, request.exhaustive)
    elif request.method == "global":
        await global_search(context, request.level, request.exhaustive)
    else:
        await {"local": local_search, "drift": drift_search, "basic": basic_search}[request.method](context)
