"""The web console. Its files need no key: the page asks for one, and sends it with its requests."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import get_args

from fastapi import APIRouter, HTTPException, Request, Response

from memiml_app.http.console import downloads, edits, labelling, previews
from memiml_app.http.routes.context import App, Route
from memiml_core.types.examples import Kind

router = APIRouter(include_in_schema=False, route_class=Route)
for _routes in (edits, previews, labelling, downloads):
    router.include_router(_routes.router, prefix="/tasks/{id}/console")

_FOLDER = Path(__file__).parents[1] / "console" / "page"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".mjs": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self' 'sha256-{}'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@router.get("/")
async def page() -> Response:
    text = (_FOLDER / "index.html").read_text("utf-8")
    # An import map can only be inline, so the policy names it by its hash.
    (import_map,) = re.findall(r'<script type="importmap">(.*?)</script>', text, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode()
    headers = {"Content-Security-Policy": _POLICY.format(digest), "Cache-Control": "no-store"}
    return Response(text, media_type="text/html", headers=headers | {"X-Content-Type-Options": "nosniff"})


@router.get("/console/{name:path}")
async def asset(request: Request, name: str) -> Response:
    if (path := _assets().get(name)) is None:
        raise HTTPException(404)
    tag = f'"{hashlib.sha256(content := path.read_bytes()).hexdigest()}"'
    headers = {"ETag": tag, "Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=_TYPES[path.suffix], headers=headers)


@router.get("/models")
async def models(app: App) -> dict[Kind, list[str]]:
    return {kind: app.catalogue.serving(kind) for kind in get_args(Kind)}


@cache
def _assets() -> dict[str, Path]:
    return {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.suffix in _TYPES}
