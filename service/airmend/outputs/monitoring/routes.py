"""The worker's read-only pages: metrics, the status page and its JSON API."""

import asyncio
import gzip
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
COMPRESSED_FROM_BYTES = 4096  # a list of stations shrinks to a tenth, even at gzip's quickest
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src {images}; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY.format(images="'self'"),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def routes(metrics: Metrics, maps: MapSettings = NO_MAPS) -> list[web.RouteDef]:
    # A thread each, so that other sites' maps never keep the status page waiting, and neither does a scrape.
    viewers, mappers, scrapers = (ThreadPoolExecutor(1, name) for name in ("viewers", "mappers", "scrapers"))

    async def answer(
        request: web.Request, look: Callable[..., Any], *arguments: Any, thread: ThreadPoolExecutor = viewers
    ) -> web.Response:
        def respond() -> web.Response:
            return _compressed(request, _json(look(metrics, *arguments, request.query.get("pollutant"))))

        try:
            return await asyncio.get_running_loop().run_in_executor(thread, respond)
        except api.NotFoundError as error:
            return _json({"error": str(error)}, 404)
        except api.UnavailableError as error:
            return _json({"error": str(error)}, 503)

    async def worker(_request: web.Request) -> web.Response:
        return _json(api.worker(metrics))

    async def tiles(_request: web.Request) -> web.Response:
        return _json({"url": maps.tiles, "attribution": maps.attribution})

    async def status(request: web.Request) -> web.Response:
        return await answer(request, api.status)

    async def stations(request: web.Request) -> web.Response:
        return await answer(request, api.stations)

    async def geojson(request: web.Request) -> web.Response:
        response = await answer(request, api.geojson, thread=mappers)
        if response.status == 200:
            response.content_type = "application/geo+json"
        response.headers.add("Vary", "Origin")
        if (origin := request.headers.get("Origin")) and maps.allows(origin):
            response.headers["Access-Control-Allow-Origin"] = origin
        return response

    async def station(request: web.Request) -> web.Response:
        if "id" not in request.query:
            return _json({"error": "name the station with ?id="}, 400)
        return await answer(request, api.station, request.query["id"])

    async def alerts(request: web.Request) -> web.Response:
        limit = request.query.get("limit", "100")
        if not (limit.isdecimal() and len(limit) < 9 and int(limit) <= MOST_ALERTS):
            return _json({"error": f"limit must be a whole number up to {MOST_ALERTS}"}, 400)
        return await answer(request, api.alerts, int(limit))

    async def scrape(_request: web.Request) -> web.Response:
        body = await asyncio.get_running_loop().run_in_executor(scrapers, metrics.text)
        return web.Response(body=body, headers=HEADERS | {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    images = " ".join(filter(None, ["'self'", maps.tiles_origin]))
    page_headers = HEADERS | {"Content-Security-Policy": POLICY.format(images=images)}
    return [
        web.get("/metrics", scrape),
        web.get("/api/stations.geojson", geojson),
        *(web.get(f"/api/{each.__name__}", each) for each in (worker, tiles, status, stations, station, alerts)),
        *(
            _file(file.name, file.read_bytes(), page_headers)
            for file in files("airmend.outputs.monitoring").joinpath("static").iterdir()
        ),
    ]


def _json(content: Any, status: int = 200) -> web.Response:
    body = content if isinstance(content, bytes) else msgspec.json.encode(content)  # NaN becomes null
    return web.Response(body=body, status=status, content_type="application/json", headers=HEADERS)


def _compressed(request: web.Request, response: web.Response) -> web.Response:
    """aiohttp's own compression takes three times as long, and by default runs on the event loop."""
    response.headers["Vary"] = "Accept-Encoding"
    body, is_welcome = response.body, "gzip" in request.headers.get("Accept-Encoding", "")
    if is_welcome and isinstance(body, bytes) and len(body) >= COMPRESSED_FROM_BYTES:
        response.body, response.headers["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
    return response


def _file(name: str, body: bytes, headers: dict[str, str]) -> web.RouteDef:
    async def serve(_request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=TYPES.get(name.rpartition(".")[2]), headers=headers)

    return web.get("/" if name == "index.html" else f"/static/{name}", serve)
