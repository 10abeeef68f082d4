"""What alerts remember. It is saved with the engine's state, so the names and layouts here are the stored format."""

import numpy as np

from airmend.engine.batches import NEVER
from airmend.engine.store import Column, Stored, Value
from airmend.engine.view import LONG_AGO
from airmend_models.arrays import Array

NOT_SEEN = -1
HELD = {
    "level": 0,  # a position in the scale's bands, or 0 for none that alerts
    "raised_at": LONG_AGO,  # the hour that raised it
    "raised_by": 0,  # that hour's own value, as `Pollutant.digits`
    "last_in": LONG_AGO,  # the last hour in that band
    "last_near": LONG_AGO,  # the last hour within the margin of it
}


class Fields(Column):
    """A column of several whole numbers for each station, which are read by name."""

    def __init__(self, name: str, **blanks: int) -> None:
        super().__init__(name, np.array(list(blanks.values()), np.int32))
        self._dtype = np.dtype([(field, np.int32) for field in blanks])

    def __get__(self, owner: Stored, cls: type) -> Array:
        return super().__get__(owner, cls).view(self._dtype)[:, 0]


class AirState(Stored):
    by_measured = Fields("air/measured", **HELD)
    by_newest = Fields("air/newest", **HELD)
    alert = Fields(
        "air/watch",
        level=0,  # the higher of the two
        since=LONG_AGO,
        last_high=LONG_AGO,  # the last hour with a value that could raise an alert
        waiting=False,  # to be judged again, even without a new record
    )
    rules = Value("air/rules", np.empty(0))  # the scale by which the levels were set


class DelayState(Stored):
    pace = Fields(
        "network/pace",
        behind=NOT_SEEN,  # how many closed hours the station owed at the last look
        lateness=NOT_SEEN,  # its last delay, in hours
        delay_min=0,  # its usual delay
    )


class NetworkState(Stored):
    # The hour that opened each kind of alert, or LONG_AGO.
    _opened = Fields("network/open", silent=LONG_AGO, stuck=LONG_AGO, outage=LONG_AGO)
    _doubted = Fields("network/doubted", miscalibrated=LONG_AGO, unconfirmed=LONG_AGO)
    last_reading = Column("network/last_reading", np.nan)  # of a quiet station, for when it has left the window
    # The last closed hour that was looked at, the open outage's start, and the last outage's end.
    hours = Value("network/hours", np.array([NEVER, LONG_AGO, LONG_AGO]))

    def since(self, kind: str) -> Array:
        return (self._doubted if kind in ("miscalibrated", "unconfirmed") else self._opened)[kind]


class FeedState(Stored):
    # The feed's newest hour, how many hours after its start it came, and whether the one before was about as late.
    arrival = Value("feed/arrival", np.array([NEVER, np.inf, False]))
