"""What a reading does to its station-hour."""

from collections.abc import Iterator

import numpy as np

from airmend.engine.absences import Absences
from airmend.engine.batches import (
    NO_RECORDS,
    Accepted,
    Flag,
    Readings,
    Records,
    Station,
    Status,
    as_bytes,
    blank_cells,
    differ,
    hour_of,
    is_heard,
    lead_min_of,
    pick,
)
from airmend.engine.clock import Clock
from airmend.engine.corrections import MOST_READINGS, RECENT_HOURS
from airmend.engine.days import Days
from airmend.engine.geography import Geography
from airmend.engine.quality import Doubts
from airmend.engine.state import State
from airmend.engine.window import OBSERVED, key_of
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant

# After this long a silence a station may come back with its hours starting at another minute.
REALIGN_HOURS = 2
TOO_MANY_OLD = f"over {MOST_READINGS:,} old readings are waiting to be restated: send it again once they are done"


def revise(before: Array, readings: Readings, muted: Array, lead_min: Array, pollutant: Pollutant) -> Array:
    """The cells after one reading each.

    | The reading      | On an observation         | On a muted reading          | On any other cell             |
    | a measurement    | replaces it, unless equal | replaces it                 | replaces it                   |
    | a muted one      | changes nothing           | replaces its `raw`          | is kept as `raw`, with a flag |
    | `valid` is false | leaves it unfilled        | has it flagged as retracted | is kept as `raw`, with a flag |
    | a sentinel       | changes nothing           | changes nothing             | is kept as `raw`, with a flag |
    | null             | changes nothing           | changes nothing             | changes nothing               |
    """
    value, observed = readings.value, before["status"] == OBSERVED
    sound = readings.valid & pollutant.plausible(value)
    measured = sound & ~muted
    after = blank_cells(len(value))
    after["value"], after["status"], after["lead_min"] = value, OBSERVED, lead_min
    kept = ~measured | (observed & (before["value"] == value))
    if not kept.any():
        return after
    as_bytes(after)[kept] = as_bytes(before)[kept]

    retracted = observed & ~readings.valid
    as_bytes(after)[retracted] = as_bytes(blank_cells(1))
    after["status"][retracted], after["raw"][retracted] = Status.UNFILLED, before["value"][retracted]
    after["flags"][retracted], after["lead_min"][retracted] = Flag.RETRACTED, lead_min[retracted]

    was_muted = before["flags"] & Flag.MUTED.value > 0
    after["flags"][was_muted & ~readings.valid] ^= np.uint8(Flag.MUTED | Flag.RETRACTED)

    set_aside = ~measured & ~observed & np.isfinite(value) & (sound | ~was_muted)
    reason = np.select([~readings.valid, ~pollutant.plausible(value)], [Flag.RETRACTED, Flag.IMPLAUSIBLE], Flag.MUTED)
    after["raw"][set_aside] = value[set_aside]
    after["flags"][set_aside] = after["flags"][set_aside] & (Flag.NO_DATA | Flag.VIRTUAL) | reason[set_aside]
    return after


def rounds(keys: Array, readings: Readings) -> Iterator[Array | slice]:
    """Splits a batch into rounds in which no station-hour comes twice, leaving out immediate repeats."""
    order = keys.argsort(kind="stable")
    again = np.diff(keys[order]) == 0
    if not again.any():
        yield slice(None)
        return
    value, valid = readings.value[order].view(np.int64), readings.valid[order]
    order = order[np.append(True, ~(again & (value[1:] == value[:-1]) & (valid[1:] == valid[:-1])))]
    turn = np.arange(len(order)) - keys[order].searchsorted(keys[order])
    for rows in np.split(order[turn.argsort(kind="stable")], np.bincount(turn).cumsum()[:-1]):
        yield np.sort(rows)


class Intake:
    def __init__(self, state: State, geography: Geography, clock: Clock, days: Days, absences: Absences) -> None:
        self._state, self._geography, self._clock, self._days = state, geography, clock, days
        self._absences = absences

    def accept(self, readings: Readings, now: float) -> Accepted:
        hour = hour_of(readings.time)
        lead_min = lead_min_of(readings.time)
        recent = hour >= self._state.window.oldest
        slot = self.enrol(readings.station, readings.time, recent)
        refused = self._refusals(slot, hour, lead_min, recent)
        records, taken, changed = [], recent.copy(), 0
        taken[list(refused)] = False
        if not recent.all():
            old = np.flatnonzero(~recent)
            refused |= (turned_away := self._queue(readings, old))
            changed = len(old) - len(turned_away)
        total = len(hour)
        self._state.first_hour[0] = hour.min(initial=self._state.first_hour[0])
        if not taken.all():
            readings, slot, hour, lead_min = readings.select(taken), slot[taken], hour[taken], lead_min[taken]
        self._geography.note_positions(slot, hour, readings)
        np.maximum.at(self._state.stations.latest, slot, hour)
        self._clock.hear(slot, hour, now)
        for rows in rounds(key_of(slot, hour), readings):
            record, count = self._store(readings.select(rows), slot[rows], hour[rows], lead_min[rows], now)
            records.append(record)
            changed += count
        return Accepted(Records.join(records), refused, total - changed - len(refused))

    def enrol(self, ids: Array, time: Array, wanted: Array) -> Array:
        """Each row's slot, or -1. New stations in the `wanted` rows get one, if there is room."""
        stations = self._state.stations
        slot = stations.find(ids)
        if len(new := np.flatnonzero((slot < 0) & wanted)):
            first_rows = dict(zip(ids[new[::-1]], new[::-1].tolist(), strict=True))
            first = np.sort(list(first_rows.values()))
            enrolled = stations.enrol(ids[first], hour_of(time[first]), lead_min_of(time[first]))
            self._state.window.grow(len(stations))
            for each in enrolled[stations.has_events[enrolled]].tolist():
                self._geography.follow(each)
            slot = stations.find(ids)
        return slot

    def _refusals(self, slot: Array, hour: Array, lead_min: Array, recent: Array) -> dict[int, str]:
        stations = self._state.stations
        refused = dict.fromkeys(np.flatnonzero(recent & (slot < 0)).tolist(), stations.no_room)
        rows = np.flatnonzero(recent & (slot >= 0))
        if not len(shifted := rows[lead_min[rows] != stations.lead_min[slot[rows]]]):
            return refused
        latest: dict[int, int] = {}
        for row in rows[np.isin(slot[rows], slot[shifted])].tolist():
            station = slot[row]
            before = latest.get(station, stations.latest[station])
            if lead_min[row] != stations.lead_min[station] and hour[row] <= before + REALIGN_HOURS:
                usual = -int(stations.lead_min[station]) % 60
                refused[row] = f"this station's hours start at :{usual:02}"
            else:
                stations.lead_min[station], latest[station] = lead_min[row], max(before, hour[row])
        return refused

    def flag(self, doubts: Doubts, now: float) -> Records:
        slot, hour, flags = doubts
        if not len(slot):
            return NO_RECORDS
        cells = self._state.window.read(slot, hour)
        cells["flags"] = flags
        self._state.stations.note_changes(slot, hour)
        return self._state.publish(slot, hour, cells, now)

    def withdraw(self, slot: Array, hour: Array, now: float) -> Records:
        """Turns observations into plain gaps, as if they had never been."""
        before, after = self._state.window.read(slot, hour), blank_cells(len(slot))
        after["status"], after["lead_min"] = Status.UNFILLED, before["lead_min"]
        return self._replace(slot, hour, before, after, now)[0]

    def apply_events(self, slot: Array, hour: Array, now: float) -> Records:
        """Mutes or unmutes the readings of these hours, and publishes them all, as their reasons may have changed."""
        stations = self._state.stations
        before, muted = self._state.window.read(slot, hour), stations.muted_in(slot, hour)
        observed = before["status"] == OBSERVED
        value = np.where(observed, before["value"], before["raw"])
        after = blank_cells(len(slot))
        after["lead_min"] = np.where(before["status"], before["lead_min"], stations.lead_min[slot])
        after["status"], after["flags"] = np.where(muted, Status.UNFILLED, OBSERVED), muted * Flag.MUTED.value
        after["raw"][muted], after["value"][~muted] = value[muted], value[~muted]
        turns = is_heard(before) & (muted == observed)
        turned, _ = self._replace(slot[turns], hour[turns], pick(before, turns), pick(after, turns), now)
        same = ~turns & (before["status"] != Status.EMPTY.value)
        return Records.join([turned, self._state.publish(slot[same], hour[same], pick(before, same), now)])

    def _store(self, readings: Readings, slot: Array, hour: Array, lead_min: Array, now: float) -> tuple[Records, int]:
        before = self._state.window.read(slot, hour)
        after = revise(before, readings, self._state.stations.muted_in(slot, hour), lead_min, self._state.pollutant)
        if (overdue := hour <= self._state.window.closed - RECENT_HOURS).any():
            self._state.corrections.add_readings(readings.select(overdue & differ(after, before)), applied=True)
        return self._replace(slot, hour, before, after, now)

    def _replace(self, slot: Array, hour: Array, before: Array, after: Array, now: float) -> tuple[Records, int]:
        stations, window = self._state.stations, self._state.window
        if not (changed := differ(after, before)).all():
            slot, hour, before, after = slot[changed], hour[changed], pick(before, changed), pick(after, changed)
        if (late := hour <= window.closed).any():
            heard = late & is_heard(after)
            self._absences.note_heard(slot[heard], hour[heard])
            retracted = late & (before["status"] == OBSERVED) & (after["status"] != OBSERVED)
            stations.note_changes(slot[heard | retracted], hour[heard | retracted])
            self._days.redo_week(slot[retracted])  # it may have been the end of an outage
        return self._state.publish(slot, hour, after, now), len(slot)

    def _queue(self, readings: Readings, rows: Array) -> dict[int, str]:
        """Leaves readings that are older than the window to a restatement. Returns the refusals."""
        stations, corrections = self._state.stations, self._state.corrections
        if not corrections.has_room():
            return dict.fromkeys(rows.tolist(), TOO_MANY_OLD)
        unknown = (
            id for id in set(readings.station[rows]) if id not in stations.slots and id not in stations.described
        )
        turned_away = {station for station in sorted(unknown) if not stations.remember(Station(station))}
        fits = np.array([station not in turned_away for station in readings.station[rows]])
        corrections.add_readings(queued := readings.select(rows[fits]), applied=False)
        self._geography.note_first_positions(queued)
        measured = queued.valid & self._state.pollutant.plausible(queued.value)
        self._absences.note_queued(queued.station[measured], hour_of(queued.time[measured]))
        return dict.fromkeys(rows[~fits].tolist(), stations.no_room)
