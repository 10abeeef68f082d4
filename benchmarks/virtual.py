"""What virtual stations cost, in CPU time, on the simulated network: the engine, with its alerts and daily means.

python benchmarks/virtual.py [VIRTUAL_STATIONS] [--monitors N]
"""

import argparse
import time

import numpy as np

from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine.batches import HOUR_S, Station
from airmend.engine.engine import Engine
from airmend.outputs.alerts.settings import AlertSettings
from airmend.outputs.pipeline import Pipeline
from airmend_models.profiles import load_profile

WARM_UP_HOURS, TIMED_HOURS = 10 * 24, 24
SPREAD_DEGREES = 0.05  # of the virtual stations around the monitors


def places_near(network, count):
    rng = np.random.default_rng(0)
    near = rng.integers(len(network.ids), size=count)
    places = np.array([network.latitude[near], network.longitude[near]]) + rng.normal(0, SPREAD_DEGREES, (2, count))
    return [Station(f"place-{number}", *place, state="virtual") for number, place in enumerate(places.T.tolist())]


def close(pipeline, hour):
    """Sends an hour. Returns the CPU seconds of the hour close that follows, and of the day closes."""
    engine, now, spent = pipeline.engine, (hour.first_hour + 1.1) * HOUR_S, [0.0, 0.0]
    pipeline.follow(engine.accept(hour.readings(), now).records, now)
    while True:
        is_day_close, began = engine.days.any_due() and not engine.is_closing_hour, time.process_time()
        if (records := engine.advance(now + 0.6 * HOUR_S)) is None:
            return spent
        pipeline.follow(records, now)
        spent[is_day_close] += time.process_time() - began


def measure(virtual, monitors):
    network, pipeline = SimulatedNetwork(monitors), Pipeline(Engine(load_profile()), AlertSettings())
    pipeline.engine.describe(network.stations())
    for hour in network.periods(WARM_UP_HOURS, at_a_time=1):
        close(pipeline, hour)
    places, began = places_near(network, virtual), time.process_time()
    pipeline.engine.describe(places)
    described = time.process_time() - began
    hours, days = np.array([close(pipeline, hour) for hour in network.periods(2 * TIMED_HOURS, at_a_time=1)]).T
    print(
        f"{monitors:,} monitors and {virtual:,} virtual stations: described in {described:.2f} s; an hour closes in "
        f"{np.median(hours):.2f} s (the slowest in {hours.max():.2f} s); a day in {days[TIMED_HOURS:].sum():.1f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("virtual", type=int, nargs="?", default=10_000)
    parser.add_argument("--monitors", type=int, default=360)
    arguments = parser.parse_args()
    for count in (0, arguments.virtual):
        measure(count, arguments.monitors)
