"""What a route is given about its request."""

from typing import Annotated, Any

from fastapi import Depends, Path, Request
from fastapi.security import HTTPBearer

from memiml_app.schemas import Problem
from memiml_app.service import Service
from memiml_app.store.base import TaskRef
from memiml_core.examples import ID_PATTERN

_MEANINGS = {
    401: "A missing or unknown key.",
    403: "Without keys, a Host or Origin that is not this machine.",
    404: "No such task, example or label.",
    409: "The wrong kind of task, or nothing to predict from yet.",
    413: "Past a size limit.",
    422: "An invalid or unknown field.",
    429: "Busy. See Retry-After.",
    503: "The store is down, or a model could not be loaded.",
}
REFUSALS: dict[int | str, dict[str, Any]] = {s: {"model": Problem, "description": d} for s, d in _MEANINGS.items()}
# The gate checks keys. This only puts the scheme in the OpenAPI schema.
BEARER = Depends(HTTPBearer(auto_error=False))


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _tenant(request: Request) -> str:
    tenant: str = request.state.tenant
    return tenant


async def _ref(request: Request, id: Annotated[str, Path(pattern=ID_PATTERN, examples=["reviews"])]) -> TaskRef:
    return TaskRef(request.state.tenant, id)


App = Annotated[Service, Depends(_service)]
Tenant = Annotated[str, Depends(_tenant)]
Task = Annotated[TaskRef, Depends(_ref)]
