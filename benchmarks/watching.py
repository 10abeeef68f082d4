"""What alerts, daily means, a scrape, the API and the status page cost, in CPU time, on the simulated network.

python benchmarks/watching.py [STATIONS...]
"""

import argparse
import sys
import time
import urllib.request
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pandas as pd

from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine.batches import HOUR_S, Records
from airmend.engine.engine import Engine
from airmend.outputs.alerts.notices import Watch
from airmend.outputs.alerts.settings import AlertSettings
from airmend.outputs.pipeline import Pipeline
from airmend_models.profiles import load_profile

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser import chromium
from pages import OPENER, at_work, serving

# The median frame, rasterised, while the whole network is dragged across the map.
DRAG = """
const done = arguments[0];
import('./static/main.js').then(({ map }) => {
  const frames = Array.from({ length: 21 }, () => {
    const began = performance.now();
    map.view.pan(1, 0), map.draw();
    map.canvas.getContext('2d').getImageData(0, 0, 1, 1);
    return performance.now() - began;
  });
  done(frames.sort((a, b) => a - b)[10]);
});"""


def timed(spent, name, work, *arguments):
    began = time.process_time()
    result = work(*arguments)
    spent[name] += time.process_time() - began
    return result


def close_hours(engine, now):
    return Records.join(list(iter(lambda: engine.advance(now + 0.6 * HOUR_S), None)))


def feed(stations, age_h):
    """A pipeline that has taken two steps an hour, `age_h` after each, and what they cost for each reading."""
    network, spent, readings = SimulatedNetwork(stations), Counter(), 0
    pipeline = Pipeline(engine := Engine(load_profile()), AlertSettings())
    engine.describe(network.stations())
    for hour in network.periods(max(30, min(720, 600_000 // stations)), at_a_time=1):
        batch, now = hour.readings(), (hour.first_hour + age_h) * HOUR_S
        readings += len(batch.time)
        timed(spent, "follow", pipeline.follow, timed(spent, "engine", engine.accept, batch, now).records, now)
        timed(spent, "follow", pipeline.follow, timed(spent, "engine", close_hours, engine, now), now)
    return pipeline, {name: 1e6 * seconds / readings for name, seconds in spent.items()}


def fetch(url):
    """As a browser asks. The body is left compressed."""
    with OPENER.open(urllib.request.Request(url, headers={"Accept-Encoding": "gzip"})) as answer:
        return answer.read()


def measure(stations, browser):
    backlog = feed(stations, age_h=1000)[1]
    pipeline, live = feed(stations, age_h=1.1)
    figures = {
        "engine, µs a reading": live["engine"],
        "alerts and daily means, live, µs a reading": live["follow"],
        "the same in a backlog": backlog["follow"],
    }
    station, spent = pipeline.view.ids[0], Counter()
    pages = {
        "scrape after a step": "metrics",
        "scrape otherwise": "metrics",
        "/api/status": "api/status",
        "/api/station": f"api/station?id={station}",
        "/api/stations": "api/stations",
        "/api/stations.geojson": "api/stations.geojson",
        "/api/alerts": "api/alerts",
    }
    figures["open alerts"] = sum(pipeline.count_open_alerts().values())
    timed(spent, "their refresh for Alertmanager, ms", Watch([pipeline], "timed").refresh)
    with serving(at_work(SimpleNamespace(pipeline=pipeline))) as url:
        bodies = {name: timed(spent, f"{name}, ms", fetch, f"{url}/{path}") for name, path in pages.items()}
        figures |= {name: 1e3 * seconds for name, seconds in spent.items()}
        figures["GeoJSON as sent, kB"] = len(bodies["/api/stations.geojson"]) / 1e3
        browser.get(url)
        shown = "document.querySelector('#chart path') && performance.now()"
        figures["page shown, wall ms"] = browser.until(shown, 120)
        figures["map frame, wall ms"] = browser.execute_async_script(DRAG)
        browser.get("about:blank")
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stations", nargs="*", type=int, default=[36, 5000, 100_000])
    sizes = parser.parse_args().stations
    with chromium() as browser:
        measure(36, browser)  # compiles the estimators and warms the browser
        print(pd.DataFrame({size: measure(size, browser) for size in sizes}).round(2).to_string())


if __name__ == "__main__":
    main()
