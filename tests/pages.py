"""A worker's pages, served on loopback for pipelines that a test feeds itself."""

import asyncio
import threading
from contextlib import contextmanager

from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from airmend.outputs.monitoring.routes import routes


def series(metrics, name, label):
    samples = (
        sample for family in text_string_to_metric_families(metrics.text().decode()) for sample in family.samples
    )
    return {sample.labels.get(label): sample.value for sample in samples if sample.name == f"airmend_{name}"}


@contextmanager
def serving(metrics):
    application, loop = web.Application(), asyncio.new_event_loop()
    application.add_routes(routes(metrics))
    runner = web.AppRunner(application, shutdown_timeout=1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(runner.cleanup())
        loop.close()
