"""The FastAPI application, and the uvicorn server around it."""

from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from memiml_app import limits, refusals
from memiml_app.gate import Gate
from memiml_app.routes import health, openai, predict, tasks
from memiml_app.service import Service, open_service
from memiml_app.settings import Settings


def create_app(settings: Settings, service: Service) -> FastAPI:
    app = FastAPI(
        title="MemIML",
        version=version("memiml"),
        summary="Post a few examples, then get labels, or replies in a user's voice.",
        redoc_url=None,
    )
    app.state.service = service
    # This stops a chunked body. The gate, outside it, refuses a declared length with a JSON answer.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=limits.BODY_BYTES)
    app.add_middleware(Gate, api_keys=settings.api_keys)
    refusals.install(app)
    for routes in (tasks, predict, openai, health):
        app.include_router(routes.router)
    return app


def configure(settings: Settings, service: Service) -> uvicorn.Config:
    # Paths hold task ids, which are often people's names, so requests are not logged.
    return uvicorn.Config(create_app(settings, service), settings.host, settings.port, access_log=False, lifespan="off")


async def serve(settings: Settings) -> None:
    """Loads the models, then answers until SIGINT or SIGTERM, finishing the requests in flight."""
    async with open_service(settings) as service:
        await uvicorn.Server(configure(settings, service)).serve()
