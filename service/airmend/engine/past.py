"""What is kept of the months before the window: their usable readings, and the fits that were made to them."""

import numpy as np

from airmend.engine.batches import Entry
from airmend.engine.store import Rows
from airmend_models.arrays import Array
from airmend_models.memory import FIT, MEMORY_HOURS, NO_READING, pack
from airmend_models.pollutants import Pollutant

# Fits are further apart than the window is long, so one of the last two is the one that held at any hour in it.
REFIT_HOURS, KEPT_FITS = 12 * 24, 2
NO_FITS = np.zeros(KEPT_FITS, FIT)


class Past:
    """`ring[slot, hour % MEMORY_HOURS]` has the packed readings of the hours that have last left the window.

    The window's own edits keep the ring in step, so the changelog needs nothing for it.
    """

    def __init__(self, pollutant: Pollutant) -> None:
        self._pollutant = pollutant
        self._ring, self._fits = Rows(np.full(MEMORY_HOURS, NO_READING, np.uint16)), Rows(NO_FITS)
        self._refitted: set[int] = set()

    @property
    def ring(self) -> Array:
        return self._ring.array

    @property
    def fits(self) -> Array:
        """FIT (slots, KEPT_FITS), the newest last."""
        return self._fits.array

    def grow(self, size: int) -> None:
        self._ring.grow(size)
        self._fits.grow(size)

    def write(self, slot: Array | slice, hour: Array, values: Array) -> None:
        self.ring[slot, hour % MEMORY_HOURS] = pack(values, self._pollutant)

    def differs(self, slot: Array, hour: Array, values: Array) -> Array:
        differs: Array = self.ring[slot, hour % MEMORY_HOURS] != pack(values, self._pollutant)
        return differs

    def erase(self, hours: Array) -> None:
        self.ring[:, hours % MEMORY_HOURS] = NO_READING

    def forget(self, slot: Array, before: Array, last_hour: int) -> None:
        """Drops the fits, and the readings before an hour. The ring ends with `last_hour`."""
        hours = last_hour - (last_hour - np.arange(MEMORY_HOURS)) % MEMORY_HOURS
        self.ring[slot] *= hours >= before[:, None]
        self.fits[slot] = NO_FITS

    def set_fits(self, slots: Array, fits: Array) -> None:
        self.fits[slots] = fits
        self._refitted.update(slots.tolist())

    def changes(self) -> Entry:
        """Apply them after the window's edits."""
        if not self._refitted:
            return {}
        slots, self._refitted = np.array(sorted(self._refitted)), set()
        return self.fits_entry(slots)

    def fits_entry(self, slots: Array) -> Entry:
        return {"fits/slots": slots, "fits": self.fits[slots]}

    def apply(self, entry: Entry) -> None:
        if "fits" in entry:
            self.fits[entry["fits/slots"]] = entry["fits"]
