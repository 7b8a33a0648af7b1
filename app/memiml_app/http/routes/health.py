"""Probes for an orchestrator. They need no key."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from memiml_app.http.routes.context import REFUSALS, App
from memiml_app.http.schemas import Status
from memiml_app.store import base

router = APIRouter(tags=["health"])


@router.get("/health")
async def health() -> Status:
    """The process is alive."""
    return Status(status="ok")


@router.get("/ready", responses={503: REFUSALS[503]})
async def ready(app: App) -> Status:
    """The store answers, and has room. The default models are loaded before the service starts to listen."""
    await app.store.ping()
    is_overdue = app.store.erasure_delay > base.OVERDUE_SECONDS
    return Status(status="ready", warning=base.ERASURE_HELD_UP if is_overdue else None)


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(app: App) -> PlainTextResponse:
    """For Prometheus: this replica's latencies, batch sizes, queue, cache and adaptation times."""
    return PlainTextResponse(generate_latest(app.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
