"""The `mcp` command."""

from contextlib import suppress

from graphrag_assets.cli import serve
from graphrag_assets.cli.options import STORE, SetOption, StoreOption
from graphrag_assets.server.limits import Limits


def mcp(
    store: StoreOption = STORE,
    collections: serve.CollectionsOption = None,
    model: serve.ModelOption = None,
    no_model: serve.NoModelOption = False,
    max_tokens: serve.QuestionTokensOption = None,
    max_cost: serve.QuestionCostOption = None,
    daily_tokens: serve.DailyTokensOption = Limits.daily_tokens,
    daily_cost: serve.DailyCostOption = None,
    assignments: SetOption = None,
) -> None:
    """Give an agent read-only tools on a store, by MCP over stdin and stdout.

    An MCP client starts this command. `serve` has the same tools over HTTP, at /mcp.
    """
    serve.require_extra("mcp")
    from graphrag_assets.server.mcp.transports import serve_stdio

    limits = Limits(daily_tokens=daily_tokens, daily_cost=daily_cost)
    settings = serve.question_settings(model, no_model, max_tokens, max_cost, assignments)
    service = serve.open_service(store, collections or [], limits, settings)
    serve.log_to_stderr()
    with suppress(KeyboardInterrupt):
        serve_stdio(service)
