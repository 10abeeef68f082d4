"""The estimators against slow, literal versions of the papers' equations."""

import numpy as np
import pytest
from cities import city, gaps_of, network_of

from airmend_models.arrays import Gaps, at_own_hour
from airmend_models.dcceof import dcceof
from airmend_models.ses_idw import idw, ses, ses_idw

nan = np.nan


def literal_ses(series, t, as_of, alpha=0.85, m=3):
    samples = [i for i in range(t - m, t + m + 1) if i != t and 0 <= i <= as_of and np.isfinite(series[i])]
    weights = [alpha * (1 - alpha) ** (abs(t - i) - 1) for i in samples]
    return np.dot(series[samples], weights) / sum(weights) if samples else nan


def haversine_km(network, p, j):
    lat, lon = np.radians(network.latitude[[p, j]]), np.radians(network.longitude[[p, j]])
    half = np.sin(np.diff(lat) / 2) ** 2 + np.cos(lat).prod() * np.sin(np.diff(lon) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(half[0]))


def sites_near(network, p):
    return [j for j in range(len(network.values)) if j != p and haversine_km(network, p, j) <= 100]


def literal_idw(network, p, t, beta=2):
    sites = [j for j in sites_near(network, p) if np.isfinite(network.values[j, t])]
    powers = {j: max(haversine_km(network, p, j), 0.1) ** -beta for j in sites}
    return sum(powers[j] / sum(powers.values()) * network.values[j, t] for j in sites) if sites else nan


def leading_modes(field, count):
    u, s, v = np.linalg.svd(field, full_matrices=False)
    return u[:, :count] * s[:count] @ v[:count]


def literal_dcceof(network, p, start, as_of):
    """The 24 hours from `start`."""

    def day(site, first):
        return np.array([network.values[site, t] if 0 <= t <= as_of else nan for t in range(first, first + 24)], float)

    def weighted_covariance(other):
        both = np.isfinite(target + other)
        return both.sum() * np.cov(target[both], other[both], bias=True)[0, 1]

    target = day(p, start)
    seen = np.isfinite(target)
    if seen.sum() < 6:
        return np.full(24, nan)
    # 1. The neighbourhood.
    series = [day(j, start) for j in sites_near(network, p)] + [day(p, start + 24 * n) for n in range(-7, 8) if n]
    # 2. The compact neighbourhood.
    series = sorted((x for x in series if np.isfinite(target + x).sum() > 1), key=weighted_covariance, reverse=True)
    enough = [k for k in range(1, len(series) + 1) if np.isfinite(series[:k]).sum(0).min() >= 5]
    if not enough:
        return np.full(24, nan)
    field = np.array([target, *series[: enough[0]]])
    # 3. The diurnal cycle.
    valid = np.isfinite(field)
    held_out = valid & (valid.cumsum().reshape(field.shape) % 5 == 0)
    known = valid & ~held_out
    guess = np.where(known, field, field.mean(1, where=known, keepdims=True))
    trials = []
    for modes in (1, 2, 3):
        errors = [np.inf]
        while len(errors) < 2 or (len(errors) <= 4 and errors[-1] < 0.95 * errors[-2]):
            guess = np.where(known, field, leading_modes(guess, modes))
            errors.append(np.mean((guess - field)[held_out] ** 2))
        if trials and errors[-1] >= trials[-1][0]:
            break
        trials.append((errors[-1], leading_modes(np.where(valid, field, guess), modes)[0]))
    shape = trials[-1][1]
    cycle = (shape - shape.mean()) / shape.std()
    # 4. The calibration.
    slope = np.clip(np.polyfit(cycle[seen], target[seen], 1)[0], 0, 2 * shape.std())
    return np.clip(target[seen].mean() + slope * (cycle - cycle[seen].mean()), np.nanmin(field), np.nanmax(field))


@pytest.mark.parametrize("days_later", [None, 0], ids=["live", "two-sided"])
def test_ses_and_idw_match_their_equations(days_later):
    network = city(days=6)
    gaps = gaps_of(network, days_later)
    in_time = [literal_ses(network.values[p], t, as_of) for p, t, as_of in zip(*gaps, strict=True)]
    in_space = [literal_idw(network, p, t) for p, t, _ in zip(*gaps, strict=True)]
    np.testing.assert_allclose(ses(network, gaps), in_time, rtol=1e-5)
    np.testing.assert_allclose(idw(network, gaps), in_space, rtol=1e-5)
    mean = np.ma.masked_invalid([in_time, in_space]).mean(0).filled(nan)
    np.testing.assert_allclose(ses_idw(network, gaps), mean, rtol=1e-5)


@pytest.mark.parametrize(("seed", "stations", "days_later"), [(0, 8, 0), (1, 8, 7), (2, 1, 7), (3, 14, 2)])
def test_dcceof_matches_its_four_steps(seed, stations, days_later):
    network = city(stations, seed=seed)
    gaps = gaps_of(network, days_later)
    days = [(p, t - (t - network.midnight[p]) % 24, as_of) for p, t, as_of in zip(*gaps, strict=True)]
    curves = {day: literal_dcceof(network, *day) for day in set(days)}
    expected = np.array([curves[day][t - day[1]] for day, t in zip(days, gaps.hour, strict=True)])
    assert np.isfinite(expected).mean() > 0.4
    # Power iteration stops a little short of the exact singular vectors.
    np.testing.assert_allclose(dcceof(network, gaps), expected, rtol=0.01)


def test_worked_example():
    # SES is (0.85 * 20 + 0.1275 * 10) / 0.9775. The neighbours are one and two steps north, so IDW weighs them 4 to 1.
    network = network_of([[10, 20, nan], [0, 0, 30], [0, 0, 80]], [0, 0.1, 0.2], [0, 0, 0])
    gap = at_own_hour([0], [2])
    assert ses(network, gap) == pytest.approx(18.696, abs=1e-3)
    assert idw(network, gap) == pytest.approx(40, abs=1e-3)
    assert ses_idw(network, gap) == pytest.approx(29.348, abs=1e-3)


def test_two_monitors_on_one_roof_count_as_100_m_apart():
    network = network_of([[nan], [10], [50]], [0, 0, 0.2 / 111.195], [0, 0, 0])
    assert idw(network, at_own_hour([0], [0])) == pytest.approx(18, abs=1e-3)


def test_dcceof_restores_a_peak_that_interpolation_cuts_off():
    peak = 20 + 60 * np.exp(-(((np.arange(29) - 17) / 2.5) ** 2))
    values = np.linspace(1.4, 0.8, 8)[:, None] * peak
    truth, values[3, 16:19] = values[3, 17], nan
    network = network_of(values, np.linspace(0, 0.1, 8), np.zeros(8))
    [estimate] = dcceof(network, Gaps(*np.array([[3], [17], [28]])))
    assert abs(estimate - truth) < abs(values[3, 15] - truth) / 3


def test_dcceof_declines_a_day_with_two_readings():
    network = city()
    network.values[1, 199:221] = nan
    assert np.isnan(dcceof(network, Gaps(*np.array([[1], [210], [223]])))).all()
