"""A pipeline fed hour by hour as if live, with every message checked against its published schema."""

import json
from pathlib import Path

import numpy as np
from jsonschema import Draft202012Validator
from replays import START, readings, town

from airmend.engine.batches import HOUR_S, Records
from airmend.engine.engine import Engine, EngineSettings
from airmend.outputs.alerts.messages import KINDS, alerts_frame
from airmend.outputs.alerts.settings import AlertSettings
from airmend.outputs.pipeline import Pipeline
from airmend.outputs.records import json_lines
from airmend_models.arrays import Estimates, Method
from airmend_models.pollutants import Pollutant

SCHEMAS = Path(__file__).parents[1] / "docs" / "schemas"
ALERT, DAILY_MEAN = (
    Draft202012Validator(json.loads((SCHEMAS / name).read_text("utf-8"))) for name in ("alert.json", "daily-mean.json")
)
# No real pollutant: its values are a hundredth of PM2.5's, in another unit, and it has no index.
DUST = Pollutant(
    name="dust",
    label="Dust",
    unit="mg/m³",
    decimals=3,
    lowest=-0.5,
    highest=90.0,
    model_factor=100.0,
    ratio_offset=0.15,
    saturated=5.0,
    exceedance=0.4,
    ranges=(("low", 0.4), ("high", np.inf)),
    scales=(),
)


class NeighbourMean:
    """Fills that a test can work out by hand: the neighbours' mean, give or take 20%, or else 10."""

    version, max_neighbours, remembers = "neighbour-mean", 16, True

    def live(self, network, gaps):
        assert all(column.flags.c_contiguous for column in gaps), "a real profile would compile its kernels again"
        nearby = network.neighbours[gaps.station]
        values = np.ma.masked_invalid(np.where(nearby >= 0, network.values[nearby, gaps.hour[:, None]], np.nan))
        value = values.mean(axis=1).filled(10).astype(float)
        return Estimates(value, 0.8 * value, 1.2 * value, np.full(len(value), Method.SES_IDW, np.uint8))

    daily = live


class Watch:
    def __init__(self, stations="abcd", profile=None, engine=None, late_h=0, thresholds=(), **settings):
        self.stations = town(*stations) if isinstance(stations[0], str) else stations
        self.profile, self.engine_settings = profile or NeighbourMean(), EngineSettings(**(engine or {}))
        self.settings = AlertSettings(thresholds={self.engine_settings.pollutant.name: thresholds}, **settings)
        self.changelog, self.alerts, self.days = [], [], []
        self.hour = -1  # the last one sent, counted from START
        self.late_h = late_h  # how much later than a punctual feed's each hour comes
        self.restart()
        self.engine.describe(self.stations)

    def restart(self):
        """Starts again from the changelog alone."""
        self.engine = Engine(self.profile, self.engine_settings)
        self.pipeline = Pipeline(self.engine, self.settings)
        for entry in self.changelog:
            self.engine.state.apply(entry)
        self.engine.state.track_changes()

    @property
    def now(self):
        return (START + self.hour + self.late_h + 1.1) * HOUR_S

    def send(self, *rows, close=True):
        """The alerts that follow from some readings. Time stands just after the last hour sent."""
        return self.take(readings(*rows), close)

    def take(self, batch, close=True):
        before = len(self.alerts)
        self.follow(self.engine.accept(batch, self.now).records)
        while (records := self.engine.advance(self.now + close * 0.6 * HOUR_S)) is not None:
            self.follow(records)
        return self.alerts[before:]

    def follow(self, records: Records):
        derived = self.pipeline.follow(records, self.now)
        self.changelog.append(self.engine.state.changes())
        self.alerts += self._messages(derived.alerts, ALERT)
        self.days += self._messages(derived.days, DAILY_MEAN)

    def _messages(self, frame, schema):
        """The schemas do not know DUST, so PM2.5's name stands in for it."""
        lines = json_lines(frame.drop("key")).decode().splitlines()
        for line in lines:
            schema.validate(json.loads(line.replace(f'{DUST.name}":', 'pm25":')))
        return list(map(json.loads, lines))

    def open_alerts(self):
        alerts = [each for kind in KINDS for each in self.pipeline.open_alerts(kind, 99)]
        return self._messages(alerts_frame(alerts, self.engine.state.pollutant), ALERT)

    def hours(self, count, level=None, *, close=True, wobble=0.2, **own):
        """The alerts of the next hours. Stations read `level` unless given their own; None is no reading.
        Every other hour is a little higher, or the stations would be stuck."""
        alerts = []
        for _ in range(count):
            self.hour += 1
            values = {station.id: own.get(station.id, level) for station in self.stations}
            rows = [
                (id, self.hour, value + wobble * (self.hour % 2)) for id, value in values.items() if value is not None
            ]
            alerts += self.send(*rows, close=close)
        return alerts


def told(alerts, *fields, **wanted):
    """Some fields of the alerts that match."""
    chosen = [alert for alert in alerts if wanted.items() <= alert.items()]
    return [tuple(alert[field] for field in fields) if len(fields) > 1 else alert[fields[0]] for alert in chosen]
