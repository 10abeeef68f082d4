"""Long memory: when each station's relation to its neighbours is fitted again, and to which hours."""

from collections.abc import Iterator

import numpy as np

from airmend.engine.geography import Geography
from airmend.engine.past import KEPT_FITS, REFIT_HOURS
from airmend.engine.state import State
from airmend.engine.store import Column, Stored, Value
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import Array, Memory, Network
from airmend_models.memory import FIT, MEMORY_HOURS, NO_READING, pack, remember

# The most stations that catch up in one hour, and that are fitted at once, so that readings never wait long.
CATCH_UP_SLOTS, FIT_SLOTS = 1024, 48
WARM_UP_SLOTS = 64


class LongMemory(Stored):
    """Fits read only hours that have left the window, which no late reading changes. Every shard makes them all."""

    # State that was kept without fits, by an earlier version or for a profile that reads none, has to catch up.
    _up_to_date = Value("memory/up_to_date", np.zeros(1, bool))
    _overdue = Column("memory/overdue", False)
    _due = Value("memory/due", np.empty(0, np.int64))  # slots that must be fitted before the last closed hour is filled

    def __init__(self, state: State, geography: Geography, is_used: bool) -> None:
        super().__init__(state.store)
        self._state, self._geography, self.is_used = state, geography, is_used
        self._stations, self._window, self._past = state.stations, state.window, state.window.past

    def shown(self) -> Memory | None:
        if not self.is_used:
            return None
        identity = self._stations.key ^ self._stations.moved_at
        return Memory(self._past.fits, identity, self._window.origin)

    def note_close(self, network: Network) -> None:
        """Begins to refit the stations whose hour it is. One that has been silent since its last fit keeps that."""
        was_up_to_date, self._up_to_date[0] = self._up_to_date[0], self.is_used
        if not self.is_used:
            return
        stations, ring, closed = self._stations, self._past.ring, self._window.closed
        if not was_up_to_date:
            self._overdue[:] = ring.any(axis=1)
        slots = np.flatnonzero(stations.key % REFIT_HOURS == -closed % REFIT_HOURS)
        if len(slots):
            newest = np.arange(self._window.oldest - REFIT_HOURS, self._window.oldest) % MEMORY_HOURS
            slots = slots[ring[slots[:, None], newest].any(axis=1)]
        if self._overdue.any():
            overdue = np.flatnonzero(self._overdue)
            silent_first = np.lexsort([stations.key[overdue], stations.until[overdue]])
            slots = np.union1d(slots, overdue[silent_first[:CATCH_UP_SLOTS]])
            self._overdue[slots] = False
        self._due = self._wanted(slots)
        self.fit_some(network)

    def any_due(self) -> bool:
        return bool(len(self._due))

    def fit_some(self, network: Network) -> None:
        slots, self._due = self._due[:FIT_SLOTS], self._due[FIT_SLOTS:]
        if len(slots) and self.is_used:
            fits = self._fit(self._past.ring, self._window.closed, network, slots)
            slots, fits = slots[made := fits["hours"] > 0], fits[made]
            self.set_fits(slots, np.column_stack([self._past.fits[slots, 1:], fits]))

    def fits(self, slots: Array) -> Array:
        """A copy, as (slots, KEPT_FITS), the newest last."""
        fits: Array = self._past.fits[slots]
        return fits

    def set_fits(self, slots: Array, fits: Array) -> None:
        self._past.set_fits(slots, fits)

    def amend(self, slot: Array, hour: Array, values: Array) -> None:
        """Has later fills and fits read these usable values, or NaN, for closed hours."""
        here = hour >= self._stations.moved_at[slot]
        self._window.amend_values(slot[here], hour[here], values[here])

    def warm_up(self, slots: Array, first_hour: int, values: Array) -> Iterator[None]:
        """Gives a new engine the history and the fits of one that has seen these usable values, as (slots, hours).

        Call it once an hour has closed. It yields often, so that another engine's readings never wait long.
        """
        hours = first_hour + np.arange(values.shape[1])
        packed = np.full((len(self._stations), len(hours)), NO_READING, np.uint16)
        for first in range(0, len(slots), WARM_UP_SLOTS):
            block, rows = slots[first : first + WARM_UP_SLOTS], values[first : first + WARM_UP_SLOTS]
            rows = np.where(hours >= self._stations.moved_at[block, None], rows, np.nan)
            row, column = np.nonzero(~np.isnan(rows))
            self._window.amend_values(block[row], hours[column], rows[row, column])
            packed[block] = pack(rows, self._state.pollutant)
            yield
        if self.is_used and len(hours):
            network, ring = self._geography.network()._replace(memory=self.shown()), np.zeros_like(self._past.ring)
            for slot in self._wanted(slots).tolist():
                self.set_fits(np.array([slot]), self._past_fits(slot, hours, packed, network, ring))
                yield

    def _wanted(self, slots: Array) -> Array:
        """Self-scoring fills any shard's stations, but a restatement only its own."""
        return slots if self._state.only is None else slots[self._state.owns(slots)]

    def _past_fits(self, slot: int, hours: Array, packed: Array, network: Network, ring: Array) -> Array:
        """The last fits that `note_close` would have made. `ring` is room to work in."""
        fits, kept = np.zeros(KEPT_FITS, FIT), 0
        rows, closed = np.append(slot, network.neighbours[slot]), self._window.closed
        last_refit = closed - (closed + int(self._stations.key[slot])) % REFIT_HOURS
        for made in range(last_refit, int(hours[0]) + WINDOW_HOURS - 1, -REFIT_HOURS):
            age = made - WINDOW_HOURS - hours
            if kept < KEPT_FITS and packed[slot, (age >= 0) & (age < REFIT_HOURS)].any():
                held = np.flatnonzero((age >= 0) & (age < MEMORY_HOURS))
                ring[rows] = NO_READING
                ring[rows[:, None], hours[held] % MEMORY_HOURS] = packed[rows[:, None], held]
                if (fit := self._fit(ring, made, network, np.array([slot]))[0])["hours"] > 0:
                    kept += 1
                    fits[-kept] = fit
        return fits

    def _fit(self, ring: Array, made: int, network: Network, slots: Array) -> Array:
        fits = remember(ring, made - WINDOW_HOURS, network, slots)
        fits["made"] = made
        return fits
