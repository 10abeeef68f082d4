"""The demo's view from outside: the records that came out, beside the truth that was held back."""

from typing import Any, NamedTuple

import numpy as np

from airmend.cli.demo.network import Period
from airmend.engine.batches import NEVER
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant
from airmend_models.scoring import coverage, covered, mae

Message = dict[str, Any]


class Result(NamedTuple):
    """Mean absolute errors, over the readings that never came."""

    lost: int
    live: float
    last_value: float
    settled: float
    interpolation: float
    coverage: float  # NaN for fills without intervals
    virtual: float  # live, at the stations that never reported, which the other figures leave out


class Change(NamedTuple):
    """A record that is a fill or replaces one."""

    record: Message
    value: float
    truth: float
    before: float  # NaN for an hour's first record


def hour_in(message: Message) -> int:
    return int(np.datetime64(message["time"].removesuffix("Z"), "h").astype(int))


class Tally:
    def __init__(self, ids: Array, first_hour: int, scored_hours: int, pollutant: Pollutant) -> None:
        self._pollutant = pollutant
        self._rows, self._first_hour = {station: row for row, station in enumerate(ids)}, first_hour
        self._scored_hours, self._kept_hours = scored_hours, scored_hours + WINDOW_HOURS
        self._tables = np.full((6, len(ids), self._kept_hours), np.nan)  # a ring, for a demo that keeps running
        self._truth, self._observed, self._live, self._lower, self._upper, self._settled = self._tables
        self.newest = np.full(len(ids), NEVER)  # each station's latest hour with a record
        self.last_filled = NEVER

    def hold_back(self, hour: Period) -> None:
        column = (hour.first_hour - self._first_hour) % self._kept_hours
        self._tables[:, :, column] = np.nan
        self._truth[:, column] = hour.truth[:, 0]

    def note(self, record: Message) -> Change | None:
        row, hour = self._rows[record["station"]], hour_in(record)
        cell = row, (hour - self._first_hour) % self._kept_hours
        self.newest[row] = max(self.newest[row], hour)
        value, truth, before = record[self._pollutant.name], self._truth[cell], self._settled[cell]
        if record["status"] == "observed":
            self._observed[cell], self._settled[cell] = value, np.nan
            return None if np.isnan(before) else Change(record, value, truth, before)
        if record["status"] != "filled":
            return None
        self._settled[cell], self.last_filled = value, max(self.last_filled, hour)
        if np.isnan(before):
            self._live[cell], self._lower[cell], self._upper[cell] = value, record["lower"], record["upper"]
        return Change(record, value, truth, before)

    def result(self) -> Result:
        monitored = ~np.isnan(self._observed).all(axis=1)
        at_virtual = mae((self._live - self._truth)[~monitored, : self._scored_hours].ravel())
        truth, observed, live, lower, upper, settled = self._tables[:, monitored]
        hours, present = np.arange(self._kept_hours), ~np.isnan(observed)
        lost = ~present & ~np.isnan(live) & (hours < self._scored_hours)
        last_value = np.take_along_axis(observed, np.maximum.accumulate(present * hours, axis=1), axis=1)
        straight = np.array(
            [np.interp(hours, hours[has], row[has]) for row, has in zip(observed, present, strict=True)]
        )
        errors = [mae((each - truth)[lost]) for each in (live, last_value, settled, straight)]
        return Result._make([int(lost.sum()), *errors, coverage(covered(lower, upper, truth)[lost]), at_virtual])
