"""The worker's read-only pages: metrics, the status page and its JSON API."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import Any

import msgspec
from aiohttp import web

from airmend.outputs.monitoring import api
from airmend.outputs.monitoring.maps import MapSettings
from airmend.outputs.monitoring.metrics import Metrics

NO_MAPS = MapSettings()
MOST_ALERTS = 10_000
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def routes(metrics: Metrics, maps: MapSettings = NO_MAPS) -> list[web.RouteDef]:
    # A thread each, so that viewers of the page take turns and never keep a scrape waiting.
    viewers, scrapers = ThreadPoolExecutor(1, "viewers"), ThreadPoolExecutor(1, "scrapers")

    async def answer(look: Callable[..., Any], *arguments: Any) -> web.Response:
        try:
            found = await asyncio.get_running_loop().run_in_executor(viewers, look, metrics, *arguments)
        except TimeoutError:
            return _json({"error": "the worker is busy"}, 503)
        return _json({"error": "this worker has no such station"}, 404) if found is None else _json(found)

    async def status(_request: web.Request) -> web.Response:
        return await answer(api.status)

    async def stations(_request: web.Request) -> web.Response:
        return await answer(api.stations)

    async def station(request: web.Request) -> web.Response:
        if "id" not in request.query:
            return _json({"error": "name the station with ?id="}, 400)
        return await answer(api.station, request.query["id"])

    async def alerts(request: web.Request) -> web.Response:
        limit = request.query.get("limit", "100")
        if not (limit.isdecimal() and len(limit) < 9 and int(limit) <= MOST_ALERTS):
            return _json({"error": f"limit must be a whole number up to {MOST_ALERTS}"}, 400)
        return await answer(api.alerts, int(limit))

    async def scrape(_request: web.Request) -> web.Response:
        body = await asyncio.get_running_loop().run_in_executor(scrapers, metrics.text)
        return web.Response(body=body, headers=HEADERS | {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    return [
        web.get("/metrics", scrape),
        *(web.get(f"/api/{handler.__name__}", handler) for handler in (status, stations, station, alerts)),
        *(
            _file(file.name, file.read_bytes())
            for file in files("airmend.outputs.monitoring").joinpath("static").iterdir()
        ),
    ]


def _json(content: Any, status: int = 200) -> web.Response:
    body = content if isinstance(content, bytes) else msgspec.json.encode(content)  # NaN becomes null
    return web.Response(body=body, status=status, content_type="application/json", headers=HEADERS)


def _file(name: str, body: bytes) -> web.RouteDef:
    async def serve(_request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=TYPES.get(name.rpartition(".")[2]), headers=HEADERS)

    return web.get("/" if name == "index.html" else f"/static/{name}", serve)
