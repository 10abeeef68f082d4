"""Publishes what a rerun has changed: records, the daily means that they make, and the live engine's history."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from airmend.batch.restatement import sent
from airmend.batch.restatement.past_readings import last_hour_of
from airmend.batch.restatement.rerun import Rerun
from airmend.engine.batches import NEVER, NO_RECORDS, Records, Status, as_bytes, is_away, is_heard, pick
from airmend.engine.corrections import Span
from airmend.engine.engine import Engine
from airmend.engine.view import is_reading
from airmend.outputs.daily_means import days_frame, days_schema
from airmend_models.arrays import Array

PIECE_CELLS = 20_000  # that are compared, and at most published, in one transaction
# A fill that is the same in these keeps its record, though its interval might now be scaled otherwise.
COMPARED = ("value", "raw", "status", "stage", "flags", "method", "gap_hours", "neighbours")


class Piece(NamedTuple):
    """A station's records go out together with its daily means, so a pass can be cut short anywhere."""

    records: Records = NO_RECORDS
    days: pl.DataFrame | None = None
    not_done: int = 0  # gaps that are left as they were, because what they rest on has not been kept


class Differences:
    def __init__(self, live: Engine, rerun: Rerun) -> None:
        self._live, self._state, self._rerun = live, live.state, rerun
        self._schema = days_schema(live.state.pollutant)
        messages = b"\n".join(rerun.published.days)
        days = pl.read_ndjson(messages, schema=self._schema) if messages else pl.DataFrame(schema=self._schema)
        days = days.with_columns(pl.col("virtual").fill_null(False))  # messages leave it out
        self._days = days.sort("revision").unique(["station", "date"], keep="last").drop("revision")

    def pieces(self) -> Iterator[Array]:
        plan = self._rerun.plan
        columns, size = np.flatnonzero(plan.first <= plan.last), PIECE_CELLS // len(self._rerun.hours) + 1
        return (columns[first : first + size] for first in range(0, len(columns), size))

    def publish(self, columns: Array, now: float) -> Piece:
        """For some of the rerun's stations. Tables here have a row for each of those."""
        rerun, adoption = self._rerun, self._live.adoption
        ids, hours = rerun.published.ids[columns], rerun.hours
        before, after = (
            as_bytes(cells)[:, columns].T.copy().view(cells.dtype) for cells in (rerun.before, rerun.after)
        )
        wanted = (hours >= rerun.plan.first[columns, None]) & (hours <= rerun.plan.last[columns, None])
        owned = self._state.owns_ids(ids)

        # 1. What has changed, and can be trusted to be better.
        changed = sent.differs(before, after, COMPARED) | self._reason_changed(columns, wanted & owned[:, None])
        changed &= wanted & (after["status"] != Status.EMPTY.value) & ~rerun.inherited[:, columns].T
        blind = rerun.lacks_inputs(columns)
        corrected = rerun.corrected[:, columns].T | (is_reading(before) != is_reading(after))
        changed &= ~blind | (corrected & (is_reading(before) | is_reading(after)))
        not_done = wanted & owned[:, None] & blind & ~is_reading(before) & ~changed
        merged = np.where(changed, as_bytes(after), as_bytes(before)).view(before.dtype)

        # 2. The live engine learns of it, whichever shard publishes the station.
        had_no_slot = self._state.stations.find(ids) < 0
        slots = self._revive(ids, merged)
        self._give_past(columns[had_no_slot], slots[had_no_slot])
        row, column = np.nonzero(taken := (wanted | had_no_slot[:, None]) & (slots >= 0)[:, None])
        adoption.amend_history(slots[row], hours[column], pick(merged, taken))
        row, column = np.nonzero(taken := changed & (owned[:, None] | is_reading(before) | is_reading(after)))
        records = adoption.publish(ids[row], hours[column], pick(after, taken), pick(before, taken), now)
        if hours[-1] >= self._state.window.oldest - 1:
            heard = last_hour_of(is_heard(merged) & (hours < self._state.window.oldest), hours)
            heard = np.maximum(heard, rerun.past.last_heard(hours[0])[columns])
            adoption.fill_owed(slots[slots >= 0], heard[slots >= 0])
        if rerun.reaches_present and rerun.expired_reach < hours[-1]:
            self._give_fits(columns[slots >= 0], slots[slots >= 0])

        # 3. Daily means follow.
        days = self._changed_days(columns[owned], merged[owned], slots[owned], now)
        return Piece(records, days, int(not_done.sum()))

    def _reason_changed(self, columns: Array, wanted: Array) -> Array:
        rerun, changed = self._rerun, np.zeros(wanted.shape, bool)
        row, column = np.nonzero(wanted)
        at = columns[row]
        reasons = self._state.stations.reasons(
            rerun.published.ids[at], rerun.hours[column], rerun.after["lead_min"][column, at]
        )
        changed[row, column] = reasons != rerun.published.reason.reshape(rerun.before.shape)[column, at]
        return changed

    def _revive(self, ids: Array, cells: Array) -> Array:
        """A station whose history has only now come may be owed records up to the present."""
        heard = is_heard(cells)
        last = heard.shape[1] - 1 - heard[:, ::-1].argmax(axis=1)
        hour = np.where(heard.any(axis=1), self._rerun.hours[last], NEVER)
        return self._live.adoption.revive(ids, hour, cells["lead_min"][np.arange(len(ids)), last])

    def _give_past(self, columns: Array, slots: Array) -> None:
        """Earlier passes had nowhere to put the readings of a station that has only now got its slot."""
        past = self._rerun.past
        row, column = np.nonzero(~np.isnan(past.values[columns]) & (slots >= 0)[:, None])
        self._live.memory.amend(slots[row], past.first + column, past.values[columns[row], column])

    def _give_fits(self, columns: Array, slots: Array) -> None:
        rerun, window = self._rerun, self._state.window
        refitted = self._live.adoption.take_fits(slots, rerun.fits[columns], int(rerun.hours[-1]))
        # A fit that the live engine has made during this pass lacks what this pass has changed.
        if rerun.plan.changes_memory:
            stations = rerun.published.ids[columns[refitted]]
            self._state.corrections.add_spans(Span(one, window.oldest, window.closed, False) for one in stations)

    def _changed_days(self, columns: Array, cells: Array, slots: Array, now: float) -> pl.DataFrame:
        rerun, offset = self._rerun, self._rerun.utc_offset[columns, None]
        first, last = rerun.plan.first[columns, None], rerun.plan.last[columns, None]
        # The live engine looks after the days that are whole in its window, unless it has yet to close them.
        closes_its_days = np.append(self._live.days.end, NEVER)[slots, None] > NEVER
        in_time = (rerun.hours < self._state.window.oldest + 24 * ~closes_its_days) & (
            rerun.hours > rerun.expired_until
        )
        whole = rerun.hours + 23 <= rerun.hours[-1]
        starts = ((rerun.hours + offset) % 24 == 0) & (rerun.hours + 23 >= first) & (rerun.hours <= last)
        row, start = np.nonzero(starts & in_time & whole)
        days = pick(cells.ravel(), (row * len(rerun.hours) + start)[:, None] + np.arange(24))
        some = days["status"].any(axis=1)
        row, start = row[some], start[some]
        ids, unnumbered = rerun.published.ids[columns[row]], np.zeros(len(row), np.int64)
        means = days_frame(ids, rerun.hours[start], offset[row, 0], days[some], unnumbered, self._state.pollutant)
        figures = [name for name in self._days.columns if name not in ("station", "date")]
        both = means.join(self._days, ["station", "date"], "left", suffix="_was", maintain_order="left")
        # An earlier version published no reported mean, and that alone is no news.
        lacking = pl.col("reported_hours_was").is_null() & pl.col("hours_was").is_not_null()
        news = pl.any_horizontal(
            pl.col(name).ne_missing(pl.col(f"{name}_was")) & ~(lacking & name.startswith("reported"))
            for name in figures
        )
        # A station that was away all day has no mean, unless there is one to take back.
        was_there = pl.lit(pl.Series(~is_away(days[some]).all(axis=1))) | pl.col("hours_was").is_not_null()
        means = both.filter(news & was_there).select(means.columns)
        return means.with_columns(revision=self._state.next_revisions(means.height, now))
