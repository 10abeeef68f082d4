"""The band that a station is held in. It rises at once and falls reluctantly, so that alerts do not flap."""

import numpy as np

from airmend.engine.view import LONG_AGO
from airmend_models.arrays import Array
from airmend_models.pollutants import Scale

# A band is left after CLEAR_HOURS in a row under MARGIN of its lower bound, or LINGER_HOURS in a row just under it.
MARGIN = 0.9
CLEAR_HOURS = 2
LINGER_HOURS = 6


def level_of(scale: Scale, values: Array) -> Array:
    band = np.searchsorted(scale.bounds, np.fmax(values, 0))
    return band * (band >= scale.first_alerting)


def judge(scale: Scale, held: Array, hour: Array, average: Array, own_digits: Array, counts: Array) -> None:
    """Moves the levels in `held` where `counts`, given an hour's average and own value. Judging twice is harmless."""
    level, near = level_of(scale, average), level_of(scale, average / MARGIN)
    falls = (near < held["level"]) & (hour - held["last_near"] >= CLEAR_HOURS)
    falls |= (level < held["level"]) & (hour - held["last_in"] >= LINGER_HOURS)
    rises = counts & (level > held["level"])
    np.copyto(held["level"], level, where=rises | (counts & falls))
    np.copyto(held["raised_at"], np.where(np.isnan(own_digits), LONG_AGO, hour), where=rises)
    np.copyto(held["raised_by"], np.fmax(own_digits, 0), where=rises, casting="unsafe")
    holding = counts & (held["level"] > 0)
    np.copyto(held["last_in"], hour, where=holding & (level >= held["level"]))
    np.copyto(held["last_near"], hour, where=holding & (near >= held["level"]))


def overrule(scale: Scale, held: Array, average: Array, where: Array) -> None:
    """Lets go at once of levels that `average` does not come near."""
    np.copyto(held["level"], np.minimum(held["level"], level_of(scale, average / MARGIN)), where=where)
    np.copyto(held["raised_at"], LONG_AGO, where=where)
