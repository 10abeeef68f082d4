"""Small networks, and ways to feed them to an engine."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.signal import lfilter

from airmend.engine.batches import HOUR_S, Readings, Records, Station
from airmend.engine.engine import Engine, EngineSettings
from airmend.outputs.records import records_frame
from airmend_models.arrays import Estimates
from airmend_models.pollutants import NO2, PM10

START = 400_008  # midnight UTC on 20 August 2015, in hours since 1970
LATER = 1.8e9  # a wall time at which all of that is history


def readings(*rows):
    """From (station, hours after START, pm25) and optionally a dict of other fields."""
    extras = [row[3] if len(row) > 3 else {} for row in rows]
    return Readings(
        np.array([row[0] for row in rows], object),
        np.array([round((START + row[1]) * HOUR_S) for row in rows], np.int64),
        np.array([row[2] for row in rows], float),
        np.array([extra.get("valid", True) for extra in extras], bool),
        np.array([extra.get("latitude", np.nan) for extra in extras]),
        np.array([extra.get("longitude", np.nan) for extra in extras]),
    )


def town(*ids):
    return [Station(station, 51.5 + 0.02 * at, -0.1 + 0.01 * at**2 % 0.3) for at, station in enumerate(ids)]


def steady(ids, hours, level=20.0):
    return readings(*((station, hour, level + at + hour % 3) for hour in hours for at, station in enumerate(ids)))


def without(batch, station, hours):
    lost = readings(*((station, hour, 0) for hour in hours))
    return batch.select(~((batch.station == station) & np.isin(batch.time, lost.time)))


def story(replay, station, hour, *fields):
    return [tuple(record[field] for field in fields) for record in replay.history(station, hour)]


def event(station, since, until=None, **fields):
    """A description dated in hours after START."""
    since, until = (None if hour is None else round((START + hour) * HOUR_S) for hour in (since, until))
    return Station(station, since=since, until=until, **fields)


def patchy(seed, stations=6, hours=80, newcomer=True):
    """A town with lost hours, an outage, a blackout and a station that joins late, in time order."""
    rng = np.random.default_rng(seed)
    region = 3 + lfilter([1], [1, -0.97], rng.normal(0, 0.15, hours)) + 0.3 * np.sin(np.arange(hours) / 3.8)
    pm25 = np.exp(region + rng.normal(0, 0.2, (stations, 1)) + rng.normal(0, 0.08, (stations, hours))).round(1)
    present = rng.random(pm25.shape) > 0.12
    outage, blackout = rng.integers(8, hours - 8, 2)
    present[0, outage : outage + rng.integers(2, 40)] = False
    present[:, blackout : blackout + rng.integers(1, 7)] = False
    present[:, [0, -1]] = True
    present[-1, : hours // 3] &= not newcomer
    ids = [f"s{at}" for at in range(stations)]
    return town(*ids), readings(*((ids[at], hour, pm25[at, hour]) for hour, at in np.argwhere(present.T)))


def with_companions(batch, seed):
    """For a batch of `patchy`, the readings of two more instruments, which also report in most of its gaps."""
    rng = np.random.default_rng(seed)
    hours = range((batch.time.max() - batch.time.min()) // HOUR_S + 1)
    rows = [(station, hour) for hour in hours for station in sorted({*batch.station, "other"})]
    return {
        pollutant: readings(*((*row, round(rng.uniform(5, 90), 1)) for row in rows if rng.random() < 0.8))
        for pollutant in (PM10, NO2)
    }


class Attentive:
    """A profile whose fills change with every fit and companion reading that an estimator may use."""

    version, max_neighbours, remembers = "attentive", 32, True

    def live(self, network, gaps):
        value = 10 + self._remembered(network, gaps) + self._measured(network, gaps)
        return Estimates(value, value / 2, value * 2, np.ones(len(value), np.uint8))

    daily = live

    def _remembered(self, network, gaps):
        fits, identity = network.memory.fits[gaps.station], network.memory.identity
        usable = (fits["hours"] > 0) & (fits["made"] <= network.memory.origin + gaps.as_of[:, None])
        fit = fits[np.arange(len(fits)), np.where(usable, fits["made"], -1).argmax(axis=1)]
        nearest = network.neighbours[gaps.station, 0]
        knows_nearest = (fit["neighbours"] == identity[nearest, None]).any(axis=1) & (nearest >= 0)
        digest = (np.abs(fit["settled"]).sum(axis=1) + fit["hours"]).astype(float) * 1000 % 100
        return usable.any(axis=1) * (100 + digest + 50 * knows_nearest)

    def _measured(self, network, gaps):
        if network.companions is None:
            return 0
        rows = np.column_stack([gaps.station, network.neighbours[gaps.station, 0]])
        hours = np.column_stack([gaps.hour - 300, gaps.hour, gaps.as_of])
        values = network.companions.values[rows[:, :, None], :, hours[:, None, :]]
        return np.nansum(np.round(values) * (rows >= 0)[:, :, None, None], axis=(1, 2, 3), dtype=float)


class Replay:
    """An engine and all that it has published."""

    def __init__(self, profile, stations=(), **settings):
        self.engine = Engine(profile, EngineSettings(**settings))
        self.engine.describe(stations)
        self.published = []

    def send(self, batch, now=LATER, through=None):
        self.accepted = self.engine.accept(batch, now)
        self.published.append(self.accepted.records)
        return self.wait(now, through)

    def wait(self, now, through=None):
        while (records := self.engine.advance(now, through)) is not None:
            self.published.append(records)
        return self

    def hourly(self, batch):
        for time in np.unique(batch.time):
            self.send(batch.select(batch.time == time))
        return self

    def restarting(self, pieces, rng, chance):
        """Yields each piece to be sent, and then at random goes on with a new engine from the stored state."""
        stored = list(self.engine.state.snapshot())
        self.engine.state.track_changes()
        for piece in pieces:
            yield piece
            stored.append(self.engine.state.changes())
            if rng.random() < 0.15:
                stored = list(self.engine.state.snapshot())
            if rng.random() < chance:
                self.restart(stored)

    def restart(self, stored=None, **settings):
        stored = stored or list(self.engine.state.snapshot())
        self.engine = Engine(self.engine.profile, replace(self.engine.settings, **settings))
        for entry in stored:
            self.engine.state.apply(entry)
        self.engine.state.track_changes()
        self.engine.resume(LATER)
        return self

    def describe(self, *descriptions):
        self.refused = self.engine.describe(descriptions)
        return self.wait(LATER)

    def finish(self):
        self.published += self.engine.finish(LATER)
        return self

    @property
    def closed(self):
        return None if self.engine.closed is None else self.engine.closed - START

    def records(self):
        frame = records_frame(Records.join(self.published), "test", self.engine.state.pollutant)
        return frame.with_columns(hour=pl.col("time").dt.epoch("s") / HOUR_S - START)

    def revisions(self):
        """Every record, in an order and a form that do not depend on when it was published."""
        return self.records().sort("station", "time", "revision").drop("revision")

    def table(self):
        return self.revisions().unique(["station", "time"], keep="last", maintain_order=True)

    def history(self, station, hour):
        return self.records().filter(station=station, hour=hour).to_dicts()
