"""Decides who is calling, and refuses strangers before any of their body is read."""

import hashlib
from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from memiml_app import limits
from memiml_app.errors import ForbiddenError, TooLargeError, UnauthorisedError
from memiml_app.refusals import BODY_TOO_LARGE, refusal_for
from memiml_app.settings import KEYLESS_TENANT, is_loopback
from memiml_core.errors import MemimlError

_PUBLIC = {"/", "/health", "/ready", "/docs", "/openapi.json"}


class Gate:
    """Sets `request.state.tenant`."""

    def __init__(self, app: ASGIApp, api_keys: Mapping[str, str]) -> None:
        self._app = app
        # Looking up a hash takes no longer for a nearly right secret than for any other.
        self._tenants = {_hash(secret): tenant for secret, tenant in api_keys.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            try:
                if scope["path"] not in _PUBLIC:
                    tenant = self._key_holder(headers) if self._tenants else _local_caller(headers)
                    scope.setdefault("state", {})["tenant"] = tenant
                if int(headers.get("content-length", 0)) > limits.BODY_BYTES:
                    raise TooLargeError(BODY_TOO_LARGE)
            except MemimlError as error:
                app = refusal_for(scope["path"], error)
        await app(scope, receive, send)

    def _key_holder(self, headers: Headers) -> str:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or (tenant := self._tenants.get(_hash(secret.strip()))) is None:
            raise UnauthorisedError("Send `Authorization: Bearer SECRET`, with a secret from MEMIML_API_KEYS.")
        return tenant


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
