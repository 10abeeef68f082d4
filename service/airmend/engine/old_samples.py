"""Averages samples that are older than the window, such as history that is sent after going live."""

import numpy as np

from airmend.engine.averaging import CONTEXT, HOURLY_RUN, WHOLE, judge, means
from airmend.engine.batches import FOREVER, HOUR_S, NEVER, Readings, Samples, hour_of, source_hour
from airmend.engine.intake import Intake
from airmend.engine.sample_window import as_rows
from airmend.engine.state import State
from airmend.engine.store import Column, Stored
from airmend.engine.window import key_of, split_key
from airmend_models.arrays import Array

TOO_OLD = "a sample over 9 days behind the clock counts only with the rest of its hour: send them all, or their mean"
# So many samples on either side of a station's last one wait for the next batch, and the rest of their hours.
KEPT_SAMPLES = 2 * CONTEXT
NEAR_S = 24 * HOUR_S


class OldSampler(Stored):
    """The hour's other samples are gone, so a mean is made of those that come together, and none is ever withdrawn."""

    _kept_span = Column("old_samples/span", np.array([FOREVER, NEVER]))  # the first and last time that is kept

    def __init__(self, state: State, intake: Intake) -> None:
        super().__init__(state.store)
        self._state, self._kept, self._intake = state, state.old_samples, intake

    def continues(self, slot: Array, time: Array) -> Array:
        """Which of these stamps are so near the station's last old samples that they may be more of them."""
        continues = self._kept.holds(slot)
        first, last = self._kept_span[slot[continues]].T
        continues[continues] = (first - NEAR_S < time[continues]) & (time[continues] < last + NEAR_S)
        return continues

    def accept(self, slot: Array, samples: Samples, now: float) -> dict[int, str]:
        """Leaves the hours that these samples complete or change to a restatement. Returns the refusals."""
        slots, latest = np.unique(slot[::-1], return_index=True)
        keys_before, values_before, _ = self._hours(*self._kept.all_of(slots))
        self._kept.add(slot, as_rows(samples))
        owner, held = self._kept.all_of(slots)
        keys, values, valid = self._hours(owner, held)
        self._keep_around(owner, held, samples.time[::-1][latest][slots.searchsorted(owner)])

        before = dict(zip(keys_before.tolist(), values_before.tolist(), strict=True))
        changed = np.array([before.get(key) for key in keys.tolist()], float) != values
        hourly_slot, start = split_key(keys)
        hours, sent = key_of(hourly_slot, hour_of(start)), key_of(slot, samples.hours())
        news = changed | np.isin(hours, sent)
        position = np.full((len(slots), 2), np.nan)
        placed = np.isfinite(samples.latitude)
        position[slots.searchsorted(slot[placed])] = np.column_stack([samples.latitude, samples.longitude])[placed]
        ids, position = self._state.stations.ids[hourly_slot[news]], position[slots.searchsorted(hourly_slot[news])]
        accepted = self._intake.accept(Readings(ids, start[news], values[news], valid[news], *position.T), now)

        # An hour with too few samples among full ones is a gap, as it is in a file.
        among_hours = np.isin(sent, [key_of(hourly_slot, hour_of(start) + step) for step in (-1, 0, 1)])
        refused = dict.fromkeys(np.flatnonzero(~among_hours).tolist(), TOO_OLD)
        why = {hours[news][row]: reason for row, reason in accepted.refused.items()}
        refused |= {row: why[sent[row]] for row in np.flatnonzero(np.isin(sent, list(why))).tolist()}
        return refused

    def _hours(self, slot: Array, samples: Array) -> tuple[Array, Array, Array]:
        """The readings that these samples make: the `key_of` each one's slot and start, its value and its validity."""
        pollutant = self._state.pollutant
        verdicts = judge(slot, samples, pollutant)
        mean, whole = means(slot, samples, verdicts, pollutant), verdicts.share == WHOLE
        # A few stamps on the hour may be single samples, if their station sends samples.
        many = np.bincount(slot[whole], minlength=slot.max(initial=0) + 1)[slot] > HOURLY_RUN
        value, counts = samples["value"].copy(), whole & (many | ~self._state.samples.holds(slot))
        value[mean.last], counts[mean.last] = mean.value, ~np.isnan(mean.value)
        counts &= hour_of(verdicts.start) < self._state.window.oldest
        return key_of(slot, verdicts.start)[counts], value[counts], (samples["valid"] | ~whole)[counts]

    def _keep_around(self, slot: Array, samples: Array, time: Array) -> None:
        """Keeps each station's samples around a time."""
        order = (slot << 40) + samples["time"]
        middle = order.searchsorted((slot << 40) + time)
        ends = slot.searchsorted(slot), slot.searchsorted(slot, "right") - 1
        first, last = (samples["time"][np.clip(middle + step, *ends)] for step in (-KEPT_SAMPLES, KEPT_SAMPLES))
        hour = source_hour(samples["time"], samples["ends"], samples["offset_s"])
        kept = (first - HOUR_S <= hour) & (hour <= last)
        self._kept.drop(np.unique(slot))
        self._kept.add(slot[kept], samples[kept])
        self._kept_span[slot] = np.column_stack([first, last])
