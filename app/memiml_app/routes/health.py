"""Probes for an orchestrator. They need no key."""

from fastapi import APIRouter
from fastapi.responses import RedirectResponse

from memiml_app.routes.context import REFUSALS, App
from memiml_app.schemas import Status

router = APIRouter(tags=["health"])


@router.get("/health")
async def health() -> Status:
    """The process is alive."""
    return Status(status="ok")


@router.get("/ready", responses={503: REFUSALS[503]})
async def ready(app: App) -> Status:
    """The store answers. The default models are loaded before the service starts to listen."""
    await app.store.ping()
    return Status(status="ready")


@router.get("/", include_in_schema=False)
async def home() -> RedirectResponse:
    return RedirectResponse("/docs")
