"""Turns errors into JSON answers: `{"detail"}`, or OpenAI's envelope under /v1."""

import json
from collections.abc import Mapping, Sequence

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import ErrorDetails
from starlette.exceptions import HTTPException

from memiml_app.errors import TooLargeError, status_of
from memiml_core.types.errors import InvalidInputError, MemimlError
from memiml_core.types.examples import describe_errors

INTERNAL_FAULT = "The service failed on this request. Its log has the place, under the X-Request-ID."
NOT_JSON = "The body must be a JSON object, in UTF-8, sent with `Content-Type: application/json`."
_HEADERS = {
    408: {"Connection": "close"},
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_OPENAI_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


class BodyRefusedError(HTTPException):
    """Carries an error out of FastAPI's reading of a body, which turns any other kind into a bare 400."""

    def __init__(self, error: MemimlError) -> None:
        super().__init__(status_of(error), str(error))


def error_body(path: str, status: int, detail: str) -> dict[str, object]:
    if not path.startswith("/v1/"):
        return {"detail": detail}
    kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    return {"error": {"message": detail, "type": kind, "param": None, "code": _OPENAI_CODES.get(status)}}


def refusal(path: str, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    if path.startswith("/v1/") and status in (409, 422):
        status = 400  # What OpenAI answers; its clients would retry a 409.
    # `json.dumps` escapes all that is not ASCII, so a lone surrogate in a field's name cannot break the answer.
    body = json.dumps(error_body(path, status, detail))
    return Response(body, status, headers or _HEADERS.get(status), "application/json")


def refusal_for(path: str, error: MemimlError) -> Response:
    return refusal(path, status_of(error), str(error))


def invalid_fields(errors: Sequence[ErrorDetails]) -> MemimlError:
    first = errors[0]
    if not first["loc"] and first["type"] in ("missing", "model_attributes_type", "model_type"):
        return InvalidInputError(NOT_JSON)
    too_large = first["type"].endswith("too_long") and not {"label", "labels", "aspect", "stop"} & set(first["loc"])
    return (TooLargeError if too_large else InvalidInputError)(describe_errors(errors))


def install(app: FastAPI) -> None:
    @app.exception_handler(MemimlError)
    async def known(request: Request, error: MemimlError) -> Response:
        return refusal_for(request.scope["path"], error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return refusal_for(request.scope["path"], invalid_fields([e | {"loc": e["loc"][1:]} for e in error.errors()]))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        detail = error.detail if isinstance(error, BodyRefusedError) else f"{error.detail}. /docs lists the routes."
        return refusal(request.scope["path"], error.status_code, detail, error.headers)
