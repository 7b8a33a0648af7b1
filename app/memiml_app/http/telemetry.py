"""Gives each request an id, and records how it ended."""

import logging
import re
import secrets
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memiml_app.http.errors import INTERNAL_FAULT, refusal
from memiml_app.telemetry.logs import REQUEST_ID
from memiml_app.telemetry.metrics import Metrics

_GIVEN_ID = re.compile(r"[0-9a-fA-F-]{16,64}")
"""A proxy's id or a UUID. Anything freer could carry text into the log."""
_log = logging.getLogger("memiml")


class TelemetryMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics, log_requests: bool) -> None:
        self._app, self._metrics, self._log_requests = app, metrics, log_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _GIVEN_ID.fullmatch(given) else secrets.token_hex(16)
        REQUEST_ID.set(request_id)
        started, status = time.perf_counter(), 0

        async def tagged(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, tagged)
        except Exception:
            _log.exception("A request failed.")
            if not status:
                await refusal(scope["path"], 500, INTERNAL_FAULT)(scope, receive, tagged)
        seconds = time.perf_counter() - started
        # The route's pattern, since its path holds a task id, which is often a person's name.
        found = scope.get("route")
        route = (
            f"{scope['method']} {found.path}" if scope["method"] in getattr(found, "methods", ()) and found else "other"
        )
        self._metrics.requests.labels(route, status).observe(seconds)
        if self._log_requests or status >= 500:
            fields = {"route": route, "status": status, "ms": round(1000 * seconds, 1)}
            _log.info("request", extra={"fields": fields | {"tenant": scope.get("state", {}).get("tenant")}})
