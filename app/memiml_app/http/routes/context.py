"""What a route is given about its request."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any, Literal, TypeVar
from weakref import WeakValueDictionary

from fastapi import Depends, Header, Path, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from memiml_app import limits
from memiml_app.errors import TooLargeError
from memiml_app.http.errors import NOT_JSON, BodyRefusedError, invalid_fields
from memiml_app.http.schemas import Problem
from memiml_app.service.assembly import Service
from memiml_app.service.changes.conditions import Expected
from memiml_app.store.base import TaskRef
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import ID_PATTERN

T = TypeVar("T")

_PARSING: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
_MANY_OBJECTS = 20_000
_ID = re.compile(ID_PATTERN)
_REVISION = r'^(\*|"?[0-9a-f-]{1,64}"?)$'
_MEANINGS = {
    401: "A missing or unknown key.",
    403: "More than a predict-only key may do; or without keys, a Host or Origin that is not this machine.",
    404: "No such task, example or label.",
    408: "The body stopped arriving.",
    409: "The wrong kind of task, nothing to predict from yet, or a task that went during a write.",
    412: "The write's condition does not hold.",
    413: "Past a size limit.",
    422: "An invalid or unknown field.",
    429: "Busy. See Retry-After.",
    503: "The store is down, or a model could not be loaded.",
}
REFUSALS: dict[int | str, dict[str, Any]] = {s: {"model": Problem, "description": d} for s, d in _MEANINGS.items()}
# `AuthMiddleware` checks keys. This only puts the scheme in the OpenAPI schema.
BEARER = Depends(HTTPBearer(auto_error=False))


def check_marks(body: bytes) -> bytes:
    if len(body) > limits.JSON_MARKS and sum(map(body.count, (b",", b"[", b"{"))) > limits.JSON_MARKS:
        problem = f"The body has over {limits.JSON_MARKS:,} commas and brackets. Send it in several requests."
        raise BodyRefusedError(TooLargeError(problem))
    return body


def parse_json(body: bytes) -> Any:
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        if len(body) > _MANY_OBJECTS and body.count(b"{") > _MANY_OBJECTS:
            # A parser holds the GIL until it ends, except while it calls back into Python.
            return json.loads(body.decode(), object_hook=lambda fields: fields)
        # This parser stops at 200 levels of nesting. Its cache of strings would keep users' text.
        return from_json(body, cache_strings="keys")
    except (ValueError, RecursionError) as error:
        raise BodyRefusedError(InvalidInputError(f"{NOT_JSON} This one has a fault: {error}.")) from None


class _BoundedRequest(Request):
    model: Any = None
    """What the route takes as its body."""

    async def body(self) -> bytes:
        body = await super().body()
        return body if len(body) <= limits.JSON_MARKS else await self._in_a_thread(check_marks, body)

    async def json(self) -> Any:
        """A large body is validated here, off the event loop. FastAPI then takes the finished model as it is."""
        body = await self.body()
        is_large = self.model and len(body) > limits.SMALL_BODY_BYTES
        return await self._in_a_thread(self._validated, body) if is_large else parse_json(body)

    def _validated(self, body: bytes) -> Any:
        try:
            return self.model.model_validate(parse_json(body))
        except ValidationError as error:
            raise BodyRefusedError(invalid_fields(error.errors(include_input=False))) from None

    async def _in_a_thread(self, work: Callable[[bytes], T], body: bytes) -> T:
        async with _PARSING.setdefault(self.state.tenant, asyncio.Lock()):  # Or one tenant could take every thread.
            return await asyncio.to_thread(work, body)


class Route(APIRoute):
    """Reads a body within the limits."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            bounded = _BoundedRequest(request.scope, request.receive)
            bounded.model = self.body_field and self.body_field.field_info.annotation
            try:
                return await handle(bounded)
            except ClientDisconnect:
                return Response(status_code=499)

        return handler


class DirectRoute(Route):
    """For an endpoint that takes `request`, `app`, `ref` and `body`, and returns a model or a response.

    Working those out takes FastAPI about as long as labelling a text does. A small, valid request skips that.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        model: Any = self.body_field and self.body_field.field_info.annotation

        async def handler(request: Request) -> Response:
            headers, id = request.headers, request.path_params["id"]
            is_small = 0 < int(headers.get("content-length", 0)) <= limits.SMALL_BODY_BYTES
            if not (is_small and headers.get("content-type") == "application/json" and _ID.fullmatch(id)):
                return await handle(request)
            try:
                try:
                    body = model.model_validate(parse_json(await request.body()))
                except ValidationError as error:
                    raise invalid_fields(error.errors(include_input=False)) from None
                answer = await self.endpoint(
                    request, request.app.state.service, TaskRef(request.state.tenant, id), body
                )
            except ClientDisconnect:
                return Response(status_code=499)
            if isinstance(answer, Response):
                return answer
            return Response(answer.model_dump_json(), media_type="application/json")

        return handler


async def unless_abandoned(request: Request, job: Awaitable[T]) -> T:
    """The job's result. It is cancelled if the client leaves first."""

    async def leaving() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    work, left = asyncio.ensure_future(job), asyncio.create_task(leaving())
    try:
        await asyncio.wait([work, left], return_when=asyncio.FIRST_COMPLETED)
    finally:
        left.cancel()
        abandoned = work.cancel()
    if abandoned:
        await left  # Raises if it ended by a refused body.
        raise ClientDisconnect
    return work.result()


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _tenant(request: Request) -> str:
    tenant: str = request.state.tenant
    return tenant


async def _ref(request: Request, id: Annotated[str, Path(pattern=ID_PATTERN, examples=["reviews"])]) -> TaskRef:
    return TaskRef(request.state.tenant, id)


async def _expected(
    if_match: Annotated[
        str | None, Header(pattern=_REVISION, description="Write only at this revision. `*`: only if the task exists.")
    ] = None,
    if_none_match: Annotated[Literal["*"] | None, Header(description="Write only if there is no such task.")] = None,
) -> Expected:
    exists = False if if_none_match else True if if_match else None
    return Expected(exists, if_match.strip('"') if if_match and if_match != "*" else None)


Condition = Annotated[Expected, Depends(_expected)]
App = Annotated[Service, Depends(_service)]
Tenant = Annotated[str, Depends(_tenant)]
Task = Annotated[TaskRef, Depends(_ref)]
