"""The application: its routes behind the guard, and errors in one shape."""

from collections.abc import Mapping
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from graphrag_assets.server import chat, routes
from graphrag_assets.server.access import Policy
from graphrag_assets.server.errors import ApiError
from graphrag_assets.server.guard import Guard, Reporter
from graphrag_assets.server.mcp.transports import HttpEndpoint
from graphrag_assets.server.page import routes as page_routes
from graphrag_assets.server.page.routes import shell
from graphrag_assets.server.responses import error_response
from graphrag_assets.server.schemas import Error
from graphrag_assets.server.service import Service

_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request is wrong, not allowed, or past a limit."},
    "5XX": {"model": Error, "description": "The collection or the model is not available."},
}
_PROBLEMS_TOLD = 3
_OURS = Path(__file__).parent / "static"


def create_app(service: Service, policy: Policy) -> FastAPI:
    """The caller starts and stops the service."""
    mcp = HttpEndpoint(service)
    app = FastAPI(
        title="graphrag-assets",
        summary="Retrieve passages from an index, and ask it questions.",
        version=version("graphrag-assets"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=mcp.lifespan,
        exception_handlers={RequestValidationError: _invalid, HTTPException: _not_served},
    )
    app.state.service = service
    # This only describes the token. The guard checks it, for every route that is not listed as public.
    api = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))], responses=_ERRORS)
    api.include_router(routes.router)
    api.include_router(chat.router)
    api.include_router(page_routes.router)
    app.include_router(api)
    app.get("/", include_in_schema=False)(shell)
    app.router.routes.extend(mcp.routes)
    app.get("/healthz", tags=["Health"])(health)
    app.head("/healthz", include_in_schema=False)(health)
    _add_reference(app)

    app.add_middleware(Guard, policy=policy)
    if policy.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=policy.origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Should-Retry", "Mcp-Session-Id"],
        )
    app.add_middleware(Reporter)
    return app


async def health() -> dict[str, str]:
    """The process answers. It needs no token, and says nothing of the collections."""
    return {"status": "ok"}


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    if isinstance(error.body, bytes):
        message = "Send the body as JSON, with the header `Content-Type: application/json`."
        return error_response(ApiError(415, "unsupported_media_type", message))
    message = " ".join(map(_told, error.errors()[:_PROBLEMS_TOLD]))
    return error_response(ApiError(400, "invalid_request", message))


def _told(problem: Mapping[str, Any]) -> str:
    """Without the value, which may be large, or a key."""
    # The place also names the member of a union that was tried, such as `list[Part]`.
    place = (str(step) for step in problem["loc"][1:] if not str(step).endswith("]"))
    field = ".".join(place)[:100].encode(errors="replace").decode()
    if problem["type"] == "json_invalid":
        return f"The body is not JSON, from character {field} on."
    if problem["type"] == "extra_forbidden":
        return f"There is no field `{field}`. /docs lists the fields."
    return f"`{field}`: {problem['msg']}." if field else "The body must be a JSON object."


async def _not_served(request: Request, error: HTTPException) -> Response:
    code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "invalid_request")
    return error_response(ApiError(error.status_code, code, f"{error.detail}. See /docs.", error.headers))


def _add_reference(app: FastAPI) -> None:
    """FastAPI's own OpenAPI page loads Swagger UI from a CDN, so this one serves a packaged copy."""

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(_OURS / "docs.html")

    app.mount("/static/docs", StaticFiles(directory=_OURS))
    app.mount("/static/swagger", StaticFiles(directory=str(files("fastapi_offline") / "static")))
