"""Runs a new engine over the corrected readings of one pass."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from airmend.batch.restatement import sent
from airmend.batch.restatement.plan import HOURS_AFTER, HOURS_BEFORE, Pass
from airmend.batch.restatement.published import Published
from airmend.engine.batches import HOUR_S, NEVER, Flag, Records, Station, Status, as_bytes, blank_cells, hour_of
from airmend.engine.clock import NO_TIME
from airmend.engine.engine import Engine
from airmend.engine.stations import stable_key
from airmend.engine.view import EngineView, is_doubted, is_reading
from airmend.engine.window import key_of
from airmend_models.arrays import Array

STEP_CELLS = 20_000  # given to the engine at once


class Rerun:
    """Its tables have a row for each of `hours` and a column for each of the pass's stations."""

    def __init__(self, live: Engine, plan: Pass) -> None:
        self._live, self.plan = live, plan
        first, last = plan.hours[0] - HOURS_BEFORE, min(plan.hours[-1] + HOURS_AFTER, live.state.window.closed)
        self.hours = np.arange(first, last + 1)
        keys = key_of(np.arange(len(plan.ids)), self.hours[:, None])
        self.published = Published(plan.ids, keys.ravel(), live.state.pollutant, with_days=True)
        self.before = self.published.cells.reshape(keys.shape)  # as published
        self.after = blank_cells(keys.size).reshape(keys.shape)  # as the new engine has them
        self.corrected = np.zeros(keys.shape, bool)  # the reading itself has changed
        self.inherited = np.zeros(keys.shape, bool)
        self.utc_offset = np.zeros(len(plan.ids), np.int64)
        self.expired_until = NEVER

    def run(self) -> Iterator[None]:
        """Call once `published` is complete. It yields often, so that live readings never wait long."""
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
        engine = self._new_engine()
        yield
        step = min(24, STEP_CELLS // len(published.ids) + 1)
        for row in range(0, len(self.hours), step):
            part = slice(row * len(published.ids), (row + step) * len(published.ids))
            self._keep(engine.accept(sent.readings_of(readings, published, part), NO_TIME).records)
            while (records := engine.advance(NO_TIME, int(self.hours[row]) + step - 1)) is not None:
                self._keep(records)
                yield
            self._note_zones(engine)
        for records in engine.finish():
            self._keep(records)
            yield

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

    def _new_engine(self) -> Engine:
        live, plan, ids = self._live, self.plan, self.published.ids
        engine = Engine(live.profile, replace(live.settings, shard=0, shards=1))
        engine.state.only = np.array([stable_key(station) for station in ids[plan.first <= plan.last]])
        engine.describe([*self._mutes(), *(one for station in ids for one in live.state.stations.life(station))])
        # Stations that had a record for the first hour were active, though their last reading may be older.
        has_record = np.isin(self.before["status"], (Status.OBSERVED.value, Status.FILLED.value))
        active_hours = np.logical_and.accumulate(has_record).sum(axis=0)
        active = np.flatnonzero(active_hours)
        heard = self.hours[active_hours[active] - 1] - engine.state.stations.retire_hours
        engine.adoption.revive(ids[active], np.minimum(heard, self.hours[0]), self.before["lead_min"][0, active])
        return engine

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
