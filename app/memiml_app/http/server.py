"""The FastAPI application, and the uvicorn server around it."""

import gc
import sys
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from memiml_app.http import errors
from memiml_app.http.auth import AuthMiddleware
from memiml_app.http.routes import console, health, openai, predict, reports, tasks, transfer
from memiml_app.http.telemetry import TelemetryMiddleware
from memiml_app.service.assembly import Service, open_service
from memiml_app.settings import Settings

SHUTDOWN_SECONDS = 25
"""For the requests in flight to finish. Kubernetes kills a process after 30."""


def create_app(settings: Settings, service: Service) -> FastAPI:
    app = FastAPIOffline(
        title="MemIML",
        version=version("memiml"),
        summary="Post a few examples, then get labels, or replies in a user's voice.",
        static_url="/docs/assets",
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.service = service
    app.add_middleware(AuthMiddleware, settings=settings)
    app.add_middleware(TelemetryMiddleware, metrics=service.metrics, log_requests=settings.log_requests)
    errors.install(app)
    for routes in (predict, tasks, reports, transfer, openai, health, console):
        app.include_router(routes.router)
    return app


def configure(settings: Settings, service: Service) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(settings, service),
        settings.host,
        settings.port,
        access_log=False,  # Its lines would hold task ids.
        log_config=None,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_keep_alive=75,  # Longer than a proxy keeps idle connections, so it never reuses one that is closing.
    )


async def serve(settings: Settings) -> None:
    """Loads the models, then answers until SIGINT or SIGTERM, finishing the requests in flight."""
    async with open_service(settings) as service:
        gc.freeze()  # Or every full collection would walk the models' objects, which stalls all requests.
        gc.enable()
        sys.setswitchinterval(0.0005)  # Beside a thread that reads a file, each tensor operation waits this long.
        await uvicorn.Server(configure(settings, service)).serve()
