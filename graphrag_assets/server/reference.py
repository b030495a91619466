"""The OpenAPI page. FastAPI's own loads Swagger UI from a CDN, so this one serves a packaged copy."""

from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_OURS = Path(__file__).parent / "static"


def add_to(app: FastAPI) -> None:
    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(_OURS / "docs.html")

    app.mount("/static/docs", StaticFiles(directory=_OURS))
    app.mount("/static/swagger", StaticFiles(directory=str(files("fastapi_offline") / "static")))
