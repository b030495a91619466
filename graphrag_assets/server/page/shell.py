"""The page itself, which holds nothing of any index."""

from functools import cache

from fastapi.responses import HTMLResponse

from graphrag_assets.analysis.explorer.page import Page, served_page
from graphrag_assets.query.request import METHODS
from graphrag_assets.server import limits


def shell() -> HTMLResponse:
    """A page for people. It needs no token, and asks for one if the other routes do."""
    html, policy = _page()
    return HTMLResponse(html, headers={"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"})


@cache
def _page() -> Page:
    return served_page({"methods": list(METHODS), "longest_question": limits.MAX_QUESTION_CHARACTERS})
