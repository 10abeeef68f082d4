"""The hours in which a rerun knows less than the engine that made their records, so that its fills would be worse."""

import numpy as np

from airmend.batch.restatement.rerun import Rerun
from airmend.engine.batches import FOREVER, NEVER
from airmend.engine.past import REFIT_HOURS
from airmend.engine.window import WINDOW_HOURS, usable
from airmend_models.arrays import LOOKBACK_HOURS, Array, Method
from airmend_models.memory import MEMORY_HOURS


def expired_reach(rerun: Rerun, columns: Array, *, remembers: bool) -> Array:
    """For each of these stations, the last hour whose fill may rest on a record that has expired."""
    near = np.full(len(columns), rerun.expired_until + LOOKBACK_HOURS)
    if rerun.expired_until == NEVER or not remembers:
        return near
    # A fit is whole once its hours begin after the expired ones, and a silent station gets no new fit.
    whole_from, past = rerun.expired_until + MEMORY_HOURS, rerun.past
    hours = np.append(past.hours, rerun.hours)
    values = np.hstack([past.values[columns], usable(rerun.before[:, columns]).T])
    refitted = np.where(~np.isnan(values) & (hours >= whole_from), hours, FOREVER).min(axis=1)
    had_fit = (~np.isnan(values) & (hours < whole_from)).any(axis=1) | past.was_active(whole_from)[columns]
    return np.where(had_fit, refitted + WINDOW_HOURS + REFIT_HOURS, near)


def lacks_companions(rerun: Rerun, columns: Array) -> Array:
    """As (columns, hours): the fills that other instruments helped, whose readings have not been kept."""
    lacking: Array = rerun.before["method"][:, columns] & Method.COMPANIONS.value > 0
    if rerun.companions:
        lacking &= ~rerun.companions.known.reshape(rerun.before.shape)[:, columns]
    return lacking.T
