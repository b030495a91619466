"""What a route can ask for among its arguments. Each is async, which spares FastAPI a thread."""

from typing import Annotated

from fastapi import Depends, Path, Request

from graphrag_assets.server.access import Access
from graphrag_assets.server.served import ServedIndex
from graphrag_assets.server.service import Service


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _access(request: Request) -> Access:
    access: Access = request.state.access
    return access


async def _index(request: Request, collection: Annotated[str, Path(examples=["default"])]) -> ServedIndex:
    return await (await _service(request)).index(await _access(request), collection)


TheService = Annotated[Service, Depends(_service)]
CallerAccess = Annotated[Access, Depends(_access)]
NamedIndex = Annotated[ServedIndex, Depends(_index)]
"""The index of the path's `{collection}`, if the caller may read it."""
