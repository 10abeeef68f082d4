"""Copies of a part of the network in which some readings are hidden, for trials."""

import numpy as np

from airmend_models.arrays import LOOKBACK_HOURS, Array, Network


def around(network: Network, stations: Array) -> tuple[Network, Array]:
    """A copy of these stations and their neighbours, and the stations' rows in it."""
    kept = _with_neighbours(network, stations)
    return network.select(kept), kept.searchsorted(stations)


def as_virtual(network: Network, stations: Array) -> Network:
    """A copy whose first rows are virtual stations where these stand. Each has its original's neighbours.

    The originals stay, so each is hidden only from its own stand-in, and the network is no thinner than it is.
    """
    copy = network.select(np.append(stations, _with_neighbours(network, stations)))  # a neighbour is its last row
    rows = slice(len(stations))
    copy.values[rows] = np.nan
    if copy.companions:
        copy.companions.values[rows] = np.nan
    if copy.memory:
        copy.memory.fits[rows] = np.zeros(1, copy.memory.fits.dtype)
        copy.memory.identity[rows] = ~copy.memory.identity[rows]
    return copy


def lost_companions(network: Network, stations: Array, column: int, draw: Array) -> Array:
    """Which other instruments each station is to lose, as (stations, pollutants).

    Each loses those that were down in one hour, picked by its `draw`, of these stations' real gaps up to `column`. Two
    more hours, with all of them down and with none, stand in while there are few gaps.
    """
    assert network.companions
    hours = slice(column + 1 - LOOKBACK_HOURS, column + 1)
    measured, others = (
        np.isfinite(network.values[stations, hours]),
        np.isfinite(network.companions.values[stations, :, hours]),
    )
    has = others.any(axis=2)
    row, hour = np.nonzero(~measured & np.logical_or.accumulate(measured, axis=1) & has.any(axis=1, keepdims=True))
    lost = np.vstack([has[row] & ~others[row, :, hour], np.ones_like(has[0]), np.zeros_like(has[0])])
    picked: Array = lost[draw % len(lost)]
    return picked


def _with_neighbours(network: Network, stations: Array) -> Array:
    neighbours = network.neighbours[stations]
    return np.union1d(stations, neighbours[neighbours >= 0])
