"""The worker's read-only pages: metrics, the status page and its JSON API."""

import asyncio

from aiohttp import web

from airmend.metrics import Metrics


def routes(metrics: Metrics) -> list[web.RouteDef]:
    async def scrape(_request: web.Request) -> web.Response:
        body = await asyncio.to_thread(metrics.text)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    return [web.get("/metrics", scrape)]
