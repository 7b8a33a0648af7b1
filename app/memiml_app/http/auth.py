"""Decides who is calling, and refuses what they may not ask before reading its body."""

import hashlib
import re
from contextlib import closing

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from memiml_app import limits
from memiml_app.errors import ForbiddenError, UnauthorisedError
from memiml_app.http.errors import refusal_for
from memiml_app.http.quotas import Exchange, Quotas
from memiml_app.settings import KEYLESS_TENANT, Settings, is_loopback
from memiml_core.types.errors import MemimlError

PREDICT_ONLY = "This key can only predict, and without `evidence`. Use a key from MEMIML_API_KEYS."
_PUBLIC = re.compile(r"/(|health|ready|metrics|docs|openapi\.json|console/[\w./-]+|docs/assets/[\w.-]+)")
_IMPORT = re.compile(r"/tasks/[^/]+/import")
_PREDICTION = re.compile(r"POST (/tasks/[^/]+/predict|/v1/chat/completions)")


class AuthMiddleware:
    """Sets `request.state.tenant`, and `request.state.predict_only`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._quotas = app, Quotas(settings.rate_limit)
        # Looking up a hash takes no longer for a nearly right secret than for any other.
        self._holders = {
            _hash(secret): (tenant, keys is settings.predict_keys)
            for keys in (settings.api_keys, settings.predict_keys)
            for secret, tenant in keys.items()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A final slash is dropped. A redirect would name http:// behind a proxy that ends TLS.
        scope["path"] = scope["path"].rstrip("/") or "/"
        if _PUBLIC.fullmatch(scope["path"]):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            tenant, predict_only = self._key_holder(headers) if self._holders else (_local_caller(headers), False)
            scope.setdefault("state", {}).update(tenant=tenant, predict_only=predict_only)
            if predict_only and not _PREDICTION.fullmatch(f"{scope['method']} {scope['path']}"):
                raise ForbiddenError(PREDICT_ONLY)
            limit = limits.IMPORT_BYTES if _IMPORT.fullmatch(scope["path"]) else limits.BODY_BYTES
            exchange = Exchange(self._quotas, tenant, limit, receive, send)
            exchange.check_size(int(headers.get("content-length", 0)))
            self._quotas.admit(tenant)
        except MemimlError as error:
            return await refusal_for(scope["path"], error)(scope, receive, send)
        with closing(exchange):
            return await self._app(scope, exchange.receive, exchange.send)

    def _key_holder(self, headers: Headers) -> tuple[str, bool]:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or (holder := self._holders.get(_hash(secret.strip()))) is None:
            raise UnauthorisedError("Send `Authorization: Bearer SECRET`, with a secret from MEMIML_API_KEYS.")
        return holder


def _local_caller(headers: Headers) -> str:
    """Without keys, only the Host and Origin tell a local program from a web page in the user's browser."""
    host = headers.get("host", "localhost")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name) or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise ForbiddenError(
            "Without API keys the service answers only to localhost, and not to other sites' pages. "
            "Set MEMIML_API_KEYS to serve those."
        )
    return KEYLESS_TENANT


def _hash(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
