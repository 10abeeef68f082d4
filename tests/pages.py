"""A worker's pages, served on loopback for pipelines that a test feeds itself."""

import asyncio
import json
import threading
import urllib.request
from contextlib import contextmanager

from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families
from watches import Watch

from airmend.engine.batches import Station
from airmend.outputs.monitoring.metrics import Metrics
from airmend.outputs.monitoring.routes import NO_MAPS, routes

SCRIPT, MARKUP = "<script>", '"><img src=x onerror=alert(1)>/../?#&='
PRESENT = 9 * 24 + 12  # in hours after START. The real hour would decide when days close and intervals are scaled
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url):
    with OPENER.open(url) as answer:
        return json.load(answer)


def up_to_date(hours, *arguments, **details):
    """A `Watch` that reaches PRESENT once it has been given so many hours."""
    watch = Watch(*arguments, **details)
    watch.hour = PRESENT - hours - 1
    return watch


def smoke_at_a_dead_monitor():
    watch = up_to_date(34, [SCRIPT, MARKUP, "park", "school"])
    watch.engine.describe([nowhere := Station("nowhere"), Station("park", name=f"Parc Hélène {MARKUP}")])
    watch.stations.append(nowhere)
    watch.hours(30, 15)
    watch.hours(4, 80, nowhere=5, **{SCRIPT: None})
    return watch


def with_places(hours):
    """Four monitors, a virtual station, and two listed ones that have measured nothing."""
    watch = up_to_date(hours)
    school = Station("school", 51.53, -0.08, state="virtual", name="Mill Lane School")
    watch.engine.describe([school, Station("planned", 51.54, -0.09), Station("faulty", 51.55, -0.07)])
    watch.hours(hours, 80)
    watch.send(("faulty", watch.hour, None))
    return watch


def at_work(*watches, **details):
    """The metrics of an active worker that holds these pipelines."""
    metrics = Metrics(lambda: [watch.pipeline for watch in watches], **details)
    metrics.role.state("active")
    return metrics


def series(metrics, name, label):
    samples = (
        sample for family in text_string_to_metric_families(metrics.text().decode()) for sample in family.samples
    )
    return {sample.labels.get(label): sample.value for sample in samples if sample.name == f"airmend_{name}"}


def serving(metrics, maps=NO_MAPS):
    return hosting(routes(metrics, maps))


@contextmanager
def hosting(table):
    application, loop = web.Application(), asyncio.new_event_loop()
    application.add_routes(table)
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
