"""Calls every kernel as the engine does, which leaves its machine code in numba's cache.

The demo runs this, and so does hatch_build.py, so it may import only what pyproject.toml lists for that hook.
"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from airmend.engine.batches import HOUR_S, Readings, Samples, Station
from airmend.engine.clock import NO_TIME
from airmend.engine.engine import Engine, EngineSettings
from airmend.engine.quality import lone_leaps
from airmend_models.profiles import load_profile

STATIONS = [Station(name, 51 + number / 50, 0.1) for number, name in enumerate("ABC")]
FIRST_HOUR = 482_136
HOURS = 20 * 24  # long enough for the long memory to be fitted


def run_engine(profile: str, checks: bool) -> None:
    """On made-up readings with gaps."""
    engine, rng = Engine(load_profile(profile), EngineSettings(checks=checks)), np.random.default_rng(0)
    engine.describe(STATIONS)
    hour, row = np.nonzero(rng.random((HOURS, len(STATIONS))) < 0.9)
    ids, nowhere = np.array([station.id for station in STATIONS], object), np.full(len(row), np.nan)
    values, valid = rng.uniform(10, 20, len(row)), np.ones(len(row), bool)
    readings = Readings(ids[row], (FIRST_HOUR + hour) * HOUR_S, values, valid, nowhere, nowhere)
    period_s = np.full(len(row), HOUR_S // 2)
    engine.accept_samples(Samples(*readings, period_s, ~valid, 0 * period_s).select(slice(1)), NO_TIME)
    engine.accept(readings, NO_TIME)
    list(engine.finish())
    if checks:  # alerts ask this
        lone_leaps(engine.state.window, engine.network(), row[-1:], FIRST_HOUR + hour[-1:])


if __name__ == "__main__":
    # The learned model's features take as long to compile as the checks and all else together.
    with ProcessPoolExecutor(2, get_context("spawn")) as processes:
        list(processes.map(run_engine, ("learned", "paper"), (False, True)))
