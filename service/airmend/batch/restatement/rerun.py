"""Runs a new engine over the corrected readings of one pass."""

from collections.abc import Iterator

import numpy as np

from airmend.batch.restatement import sent
from airmend.batch.restatement.companion_log import LoggedCompanions
from airmend.batch.restatement.frugal import FrugalEngine
from airmend.batch.restatement.past_readings import PastReadings
from airmend.batch.restatement.plan import HOURS_AFTER, HOURS_BEFORE, Pass
from airmend.batch.restatement.published import Published
from airmend.batch.restatement.wanted import Wanted, keys_of_table
from airmend.engine.absences import LONGEST_AWAY_HOURS
from airmend.engine.batches import (
    HOUR_S,
    NEVER,
    Flag,
    Readings,
    Records,
    Station,
    Status,
    as_bytes,
    away_cells,
    blank_cells,
    hour_of,
    is_away,
    is_heard,
    is_virtual,
)
from airmend.engine.clock import NO_TIME
from airmend.engine.corrections import REACH_ON_HOURS, REMEMBERED_HOURS, Span
from airmend.engine.engine import Engine
from airmend.engine.past import KEPT_FITS, REFIT_HOURS
from airmend.engine.view import EngineView, is_doubted, is_reading
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import Array, Method
from airmend_models.memory import FIT

STEP_CELLS = 20_000  # given to the engine at once
FURTHER_HOURS = 120 * 24  # of a silence whose end is not yet in sight, that the next pass takes on


class Rerun:
    """Its tables have a row for each of `hours` and a column for each of the pass's stations."""

    def __init__(self, live: Engine, plan: Pass) -> None:
        self._live, self.plan = live, plan
        first, last = plan.hours[0] - HOURS_BEFORE, min(plan.hours[-1] + HOURS_AFTER, live.state.window.closed)
        self.hours, self.reaches_present = np.arange(first, last + 1), last == live.state.window.closed
        keys = keys_of_table(len(plan.ids), self.hours).reshape(len(self.hours), -1)
        self.past = PastReadings(live, plan, first + WINDOW_HOURS)
        self.published = Published(plan.ids, keys.ravel(), live.state.pollutant, with_days=True)
        self.companions = LoggedCompanions(self.published.ids, keys.ravel()) if live.state.companions.by_name else None
        self.before = self.published.cells.reshape(keys.shape)  # as published
        self.after = blank_cells(keys.size).reshape(keys.shape)  # as the new engine has them
        self.corrected = np.zeros(keys.shape, bool)  # the reading itself has changed
        self.inherited = np.zeros(keys.shape, bool)
        self.utc_offset = np.zeros(len(plan.ids), np.int64)
        self.fits = np.zeros((len(plan.ids), KEPT_FITS), FIT)  # of long memory, as the new engine ends with them
        self.expired_until = NEVER

    def read(self) -> Iterator[Wanted | None]:
        """Asks for all that it needs beside `past`."""
        if self.companions:
            yield from self.companions.read(self._live.state)
        yield self.published

    def run(self) -> Iterator[None]:
        """Call once all is read. It yields often, so that live readings never wait long."""
        state, published = self._live.state, self.published
        self._note_expiry()
        in_window = self._take_window()
        recorded = sent.as_sent(published.cells)
        yield
        readings = recorded.copy()
        yield from sent.correct(readings, published, state.corrections.compared(), state.pollutant)
        as_bytes(readings)[in_window.ravel()] = as_bytes(recorded)[in_window.ravel()]
        self.corrected = sent.differs(recorded, readings).reshape(self.before.shape)
        yield
        self._inherit_flags()
        as_bytes(readings)[self.inherited.ravel()] = as_bytes(blank_cells(1))
        yield from self._replay(readings)
        self._withdraw_first_readings(readings.reshape(self.before.shape))
        self._mark_absences()
        # The minute is part of a record's key, and the station's hours may have started at another one since.
        np.copyto(self.after["lead_min"], self.before["lead_min"], where=self.before["status"] != Status.EMPTY.value)

    def spans_left(self) -> list[Span]:
        """For the stations whose later hours turn out to need another pass."""
        columns = np.flatnonzero(self.plan.first <= self.plan.last)
        last = self.plan.last[columns]
        at = last + 1 - self.hours[0], columns
        # It is still away, and has no record.
        away = is_away(self.after[at]) & (self.before["status"][at] == Status.EMPTY.value)
        # It has been silent, and so has kept a fit that holds the change.
        made = np.where(self.fits["hours"][columns] > 0, self.fits["made"][columns], NEVER)
        in_use = np.where(made[:, -1] <= last, made[:, -1], made[:, 0])
        remembers = (in_use > NEVER) & (in_use <= last - REFIT_HOURS) & self.plan.changes_memory
        return [
            Span(self.plan.ids[columns[one]], end + 1, end + FURTHER_HOURS, False, remembered=bool(remembers[one]))
            for one, end in enumerate(last.tolist())
            if away[one] or remembers[one]
        ]

    def lacks_inputs(self, columns: Array) -> Array:
        """As (columns, hours): where it knows less than the engine that made the records, so its fills are worse."""
        helped = self.before["method"][:, columns] & Method.COMPANIONS.value > 0
        if self.companions:
            helped &= ~self.companions.known.reshape(self.before.shape)[:, columns]
        lacking: Array = helped.T | (self.hours <= self.expired_reach)
        return lacking

    @property
    def expired_reach(self) -> int:
        """The last hour whose fill may rest on a record that has expired."""
        return self.expired_until + (REMEMBERED_HOURS if self._live.memory.is_used else REACH_ON_HOURS)

    def _replay(self, readings: Array) -> Iterator[None]:
        published, engine = self.published, FrugalEngine(self._live, self.plan)
        engine.describe([*self._mutes(), *(one for id in published.ids for one in self._live.state.stations.life(id))])
        to_close = self._hours_to_close(readings.reshape(self.before.shape))
        yield
        step = min(24, STEP_CELLS // len(published.ids) + 1)
        for row in range(0, len(self.hours), step):
            hours = self.hours[row : row + step]
            self._keep(engine.accept(_heartbeat(hours[to_close[row : row + step]]), NO_TIME).records)
            part = slice(row * len(published.ids), (row + step) * len(published.ids))
            self._keep(engine.accept(sent.readings_of(readings, published, part), NO_TIME).records)
            for pollutant, some in self.companions.readings(part) if self.companions else ():
                engine.accept_companions(pollutant, some, NO_TIME)
            if not row and to_close[0]:
                yield from self._advance(engine, int(hours[0]))
                yield from self._recall_past(engine)
            self._restore_first_days(engine, hours - WINDOW_HOURS)
            yield from self._advance(engine, int(hours[-1]))
            self._note_zones(engine)
        for records in engine.finish():
            self._keep(records)
            yield
        slots = engine.state.stations.find(published.ids)
        self.fits[slots >= 0] = engine.memory.fits(slots[slots >= 0])

    def _advance(self, engine: Engine, through: int) -> Iterator[None]:
        while (records := engine.advance(NO_TIME, through)) is not None:
            self._keep(records)
            yield

    def _recall_past(self, engine: Engine) -> Iterator[None]:
        """Once its first hour has closed, tells the new engine who was active, and what it would remember."""
        ids, past, first_hour = self.published.ids, self.past, int(self.hours[0])
        # A station that was filled from the first hour on was active, even if its last reading has expired.
        active_hours = np.logical_and.accumulate(
            (self.before["status"] == Status.FILLED.value) & ~is_virtual(self.before)
        )
        guess = np.minimum(first_hour + active_hours.sum(axis=0) - 1 - engine.state.stations.retire_hours, first_hour)
        heard = past.last_heard(first_hour)
        heard = np.where((heard == NEVER) & active_hours[0], guess, heard)
        lead_min = np.where(self.before["status"][0], self.before["lead_min"][0], past.lead_min)
        slots = engine.adoption.revive(ids, heard, lead_min)
        earlier = past.values[slots >= 0, : max(first_hour - past.first, 0)]
        if earlier.size:
            yield from engine.memory.warm_up(slots[slots >= 0], past.first, earlier)

    def _restore_first_days(self, engine: Engine, leaving: Array) -> None:
        """The new engine's checks had little to go by at first, so its memory takes those hours from the records."""
        past = self.past
        if len(hours := leaving[(leaving >= max(past.first, self.hours[0])) & (leaving < past.end)]):
            slots = engine.state.stations.find(self.published.ids)
            values, slots = past.values[slots >= 0][:, hours - past.first], slots[slots >= 0]
            engine.memory.amend(slots.repeat(len(hours)), np.tile(hours, len(slots)), values.ravel())

    def _hours_to_close(self, readings: Array) -> Array:
        """Whether each hour has a record, or may be owed one. A lone stamp from years ago, such as 1970, owes none."""
        state = self._live.state
        heard = np.where(is_heard(readings).any(axis=1), self.hours, self.past.last_heard(self.hours[0]).max())
        heard[heard <= state.window.closed - LONGEST_AWAY_HOURS] = NEVER
        silent_for = self.hours - np.maximum.accumulate(heard)
        recorded = (self.before["status"] != Status.EMPTY.value) & ~is_away(self.before)
        wanted: Array = recorded.any(axis=1) | (silent_for <= state.stations.retire_hours + HOURS_AFTER)
        return wanted

    def _withdraw_first_readings(self, readings: Array) -> None:
        """A station begins later if its first readings are retracted. The records before that must say so."""
        dropped = (self.before["status"] != Status.EMPTY.value) & (self.after["status"] == Status.EMPTY.value)
        dropped &= np.logical_or.accumulate(dropped & (readings["flags"] & Flag.RETRACTED.value > 0))
        cells = away_cells(self.before["lead_min"][dropped])
        cells["raw"], cells["flags"] = readings["raw"][dropped], readings["flags"][dropped]
        as_bytes(self.after)[dropped] = as_bytes(cells)

    def _mark_absences(self) -> None:
        """The new engine cannot see a station return after the pass, as when its history ends long before its feed."""
        stations, ids = self._live.state.stations, self.published.ids
        last_heard = np.append(stations.until, NEVER)[stations.find(ids)] - stations.retire_hours
        last_heard[[any(one.state == "retired" for one in stations.events(station)) for station in ids]] = NEVER
        hours = self.hours[:, None]
        recorded = (self.before["status"] | self.after["status"]) != Status.EMPTY.value
        monitored = recorded & ~is_virtual(self.before) & ~is_virtual(self.after)
        away = np.logical_or.accumulate(monitored) & ~recorded & (hours < last_heard)
        away &= (hours > self.expired_until) & (last_heard - self.hours[0] <= LONGEST_AWAY_HOURS)
        last_record = len(hours) - 1 - recorded[::-1].argmax(axis=0)
        lead_min = np.where(self.after["status"], self.after["lead_min"], self.before["lead_min"])
        lead_min = lead_min[last_record, np.arange(len(ids))]
        as_bytes(self.after)[away] = as_bytes(away_cells(lead_min[np.nonzero(away)[1]]))

    def _note_expiry(self) -> None:
        """Once a topic has lost records, an hour that has none may be among them."""
        if (until := self.published.expired_until) > NEVER:
            bare = self.hours[~self.before["status"].any(axis=1)]
            self.expired_until = min(max(until, int(bare.max(initial=NEVER))), self._live.state.window.oldest - 1)

    def _take_window(self) -> Array:
        """The live engine knows its window better than the topic does, where other shards may be behind."""
        window, slots = self._live.state.window, self._live.state.stations.find(self.published.ids)
        in_window = (self.hours >= window.oldest)[:, None] & (slots >= 0)
        row, column = np.nonzero(in_window)
        as_bytes(self.before)[row, column] = as_bytes(window.read(slots[column], self.hours[row]))
        return in_window

    def _inherit_flags(self) -> None:
        """A sensor that was already faulty at the first hour stays so, as the new engine cannot see how that began."""
        sound = (is_reading(self.before) & ~is_doubted(self.before)) | self.corrected
        leading = ~np.logical_or.accumulate(sound)
        self.inherited = leading & np.logical_or.accumulate((leading & is_doubted(self.before))[::-1])[::-1]

    def _mutes(self) -> Iterator[Station]:
        """Those that the records show, which the state of an earlier version has no event for."""
        muted = (self.before["flags"] & Flag.MUTED.value > 0).T.astype(np.int8)
        column, edge = np.nonzero(np.diff(muted, prepend=0, append=0))
        lead_s = 60 * self.before["lead_min"][edge[::2], column[::2]].astype(np.int64)
        times = (self.hours[0] + edge.reshape(-1, 2)) * HOUR_S - lead_s[:, None]
        for station, (since, until) in zip(self.published.ids[column[::2]], times.tolist(), strict=True):
            yield Station(station, state="muted", since=since, until=until)

    def _keep(self, records: Records) -> None:
        at, found = self.published.find(self.published.rows_of(records.station.tolist()), hour_of(records.time))
        as_bytes(self.after.ravel())[at[found]] = as_bytes(records.cell)[found]

    def _note_zones(self, engine: Engine) -> None:
        slots = engine.state.stations.find(self.published.ids)
        self.utc_offset[slots >= 0] = EngineView(engine).utc_offset_hours(slots[slots >= 0])


def _heartbeat(hours: Array) -> Readings:
    """Invalid readings of no station, which have these hours close even while all of a pass's stations are silent."""
    nobody, nowhere = np.full(len(hours), "", object), np.full(len(hours), np.nan)
    return Readings(nobody, hours * HOUR_S, np.zeros(len(hours)), np.zeros(len(hours), bool), nowhere, nowhere)
