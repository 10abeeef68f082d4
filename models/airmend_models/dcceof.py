"""DCCEOF: a day's gaps from the diurnal cycle that the most similar days share.

Bai et al. (2020), "Filling the gaps of in situ hourly PM2.5 concentration data with the aid of empirical orthogonal
function analysis constrained by diurnal cycles", section 3. A field is (series, 24), and row 0 is the target day.
docs/methods.md says how the choices that the paper leaves open were settled.
"""

import numpy as np

from airmend_models.arrays import Array, Gaps, Network
from airmend_models.compiled import kernel, part
from airmend_models.visible import Visible, copy_hours, visible_as_of

DAY = 24
DAYS_AROUND = 7
VALUES_PER_HOUR = 5
HOLD_OUT_EVERY = 5

MIN_READINGS = 6  # fewer say too little about a day's shape to rank by or to fit a line to
MAX_MODES = 3
MAX_ROUNDS = 4
MIN_GAIN = 0.05  # a round that lowers the held-out error by a smaller share has converged
MAX_SLOPE = 2.0
MAX_POWER_STEPS = 50
POWER_TOLERANCE = 1e-6
# Where each mode's power iteration starts. Any vector will do that is not orthogonal to the mode.
FIRST_GUESSES = 0.1 + np.cos(np.outer(np.arange(MAX_MODES), np.linspace(0, np.pi, DAY)))


def dcceof(network: Network, gaps: Gaps) -> Array:
    """The diurnal-cycle-constrained empirical orthogonal function (DCCEOF) estimate of each gap.

    Returns one float64 per gap in the pollutant's unit, or NaN if the gap's local standard day has fewer than
    MIN_READINGS, or too few days to compare with. DAYS_AROUND, VALUES_PER_HOUR and HOLD_OUT_EVERY are the paper's.
    """
    rows = 1 + network.neighbours.shape[1] + 2 * DAYS_AROUND
    estimates = np.empty(len(gaps.station))
    fields, modes = np.empty((5, rows, DAY)), np.empty((MAX_MODES + 2, DAY))
    room = fields, modes, np.empty(rows), np.empty(rows * DAY, np.int64)
    _dcceof(network.values, network.neighbours, network.midnight, *gaps, *room, estimates)
    return estimates


@kernel
def _dcceof(
    values: Array,
    neighbours: Array,
    midnight: Array,
    stations: Array,
    hours: Array,
    as_ofs: Array,
    fields: Array,
    modes: Array,
    scores: Array,
    unknown: Array,
    estimates: Array,
) -> None:
    candidates, field, filled, best, residual = fields[0], fields[1], fields[2], fields[3], fields[4]
    curve = modes[MAX_MODES]
    solved = (-1, 0, 0)
    for gap in range(len(stations)):
        station, as_of = stations[gap], as_ofs[gap]
        start = hours[gap] - (hours[gap] - midnight[station]) % DAY
        if solved != (station, start, as_of):
            solved = (station, start, as_of)
            rows = _neighbourhood(visible_as_of(values, as_of), neighbours[station], station, start, candidates)
            rows = _most_similar(candidates, rows, scores, field, curve)
            if rows:
                _diurnal_cycle(field, rows, filled, best, residual, modes, unknown, curve)
                _calibrate(field, rows, curve)
            else:
                for hour in range(DAY):
                    curve[hour] = np.nan
        estimates[gap] = curve[hours[gap] - start]


@part
def _neighbourhood(readings: Visible, neighbours: Array, station: int, start: int, field: Array) -> int:
    """Step 1 (equation 1): the day, the station's days around it, and its neighbours' same day. Returns the rows."""
    own = 1 + 2 * DAYS_AROUND
    rows = 0
    for candidate in range(own + len(neighbours)):
        source, begin = station, start
        if candidate < own:  # today, yesterday, tomorrow, and so outwards
            begin += DAY * ((candidate + 1) // 2) * (-1 if candidate % 2 else 1)
        else:
            source = neighbours[candidate - own]
            if source < 0:
                break
        copy_hours(readings, source, begin, field[rows])
        present = 0
        for hour in range(DAY):
            present += not np.isnan(field[rows, hour])
        if candidate == 0 and present < MIN_READINGS:
            break
        rows += present > 0
    return rows


@part
def _most_similar(candidates: Array, count: int, scores: Array, field: Array, covered: Array) -> int:
    """Step 2 (equations 2 to 4): the day, then series by falling covariance until each hour has five values.

    Returns the rows of `field`, or 0 if the candidates run out first.
    """
    for row in range(1, count):
        pairs = sum_x = sum_y = sum_xy = 0.0
        for hour in range(field.shape[1]):
            x, y = candidates[0, hour], candidates[row, hour]
            both = not np.isnan(x + y)
            pairs += both
            sum_x += x if both else 0.0
            sum_y += y if both else 0.0
            sum_xy += x * y if both else 0.0
        scores[row] = sum_xy - sum_x * sum_y / pairs if pairs > 1 else -np.inf  # the covariance times its pairs
    for hour in range(DAY):
        field[0, hour], covered[hour] = candidates[0, hour], 0
    for rows in range(1, count):
        top = 1
        for row in range(2, count):
            if scores[row] > scores[top]:
                top = row
        if scores[top] == -np.inf:
            break
        scores[top] = -np.inf
        short = 0
        for hour in range(DAY):
            field[rows, hour] = candidates[top, hour]
            covered[hour] += not np.isnan(field[rows, hour])
            short += covered[hour] < VALUES_PER_HOUR
        if not short:
            return rows + 1
    return 0


@part
def _diurnal_cycle(
    field: Array, rows: int, filled: Array, best: Array, residual: Array, modes: Array, unknown: Array, curve: Array
) -> None:
    """Step 3: add EOF modes while they lower the error on held-out values. `curve` is the day in those modes."""
    # The cells to estimate: the missing ones, and every fifth valid one.
    unknowns = valid = 0
    for row in range(rows):
        first, total = unknowns, 0.0
        for hour in range(DAY):
            filled[row, hour] = field[row, hour]
            missing = np.isnan(field[row, hour])
            valid += not missing
            if missing or valid % HOLD_OUT_EVERY == 0:
                unknown[unknowns] = row * DAY + hour
                unknowns += 1
            else:
                total += field[row, hour]
        for at in range(first, unknowns):
            filled[row, unknown[at] % DAY] = total / (DAY - unknowns + first)

    kept, lowest = int(np.int64(0)), np.inf  # not a constant: see `part`
    for rank in range(1, MAX_MODES + 1):
        for hour in range(DAY):
            modes[rank - 1, hour] = FIRST_GUESSES[rank - 1, hour]
        error = np.inf
        for _ in range(MAX_ROUNDS):
            _remove_modes(filled, rows, modes, rank, residual)
            before, error = error, 0.0
            for at in range(unknowns):
                row, hour = unknown[at] // DAY, unknown[at] % DAY
                filled[row, hour] -= residual[row, hour]
                if not np.isnan(field[row, hour]):
                    error += (filled[row, hour] - field[row, hour]) ** 2
            if error >= before * (1 - MIN_GAIN):
                break
        if error >= lowest:
            break
        kept, lowest = rank, error
        for row in range(rows):
            for hour in range(DAY):  # the held-out values go back for the last decomposition
                best[row, hour] = filled[row, hour] if np.isnan(field[row, hour]) else field[row, hour]
    _remove_modes(best, rows, modes, kept, residual)
    for hour in range(DAY):
        curve[hour] = best[0, hour] - residual[0, hour]


@part
def _remove_modes(field: Array, rows: int, modes: Array, rank: int, residual: Array) -> None:
    """Equations 5 and 6: what the leading singular vectors leave over, by power iteration from those in `modes`."""
    hours = range(field.shape[1])  # not DAY: a loop of fixed length is unrolled instead of vectorised
    product = modes[MAX_MODES + 1]
    for row in range(rows):
        for hour in hours:
            residual[row, hour] = field[row, hour]
    for mode in range(rank):
        for _ in range(MAX_POWER_STEPS):
            for hour in hours:
                product[hour] = 0
            for row in range(rows):
                loading = 0.0
                for hour in hours:
                    loading += residual[row, hour] * modes[mode, hour]
                for hour in hours:
                    product[hour] += loading * residual[row, hour]
            square = moved = 0.0
            for hour in hours:
                square += product[hour] ** 2
            if square < 1e-18:  # the earlier modes hold the whole field
                return
            scale = 1 / np.sqrt(square)
            for hour in hours:
                moved += (product[hour] * scale - modes[mode, hour]) ** 2
                modes[mode, hour] = product[hour] * scale
            if moved < POWER_TOLERANCE:
                break
        for row in range(rows):
            loading = 0.0
            for hour in hours:
                loading += residual[row, hour] * modes[mode, hour]
            for hour in hours:
                residual[row, hour] -= loading * modes[mode, hour]


@part
def _calibrate(field: Array, rows: int, curve: Array) -> None:
    """Step 4: map the curve onto the day's readings by a straight line, within the range of the field."""
    count = sum_x = sum_y = sum_xx = sum_xy = 0.0
    for hour in range(DAY):
        x, y = curve[hour], field[0, hour]
        if not np.isnan(y):
            count, sum_x, sum_y, sum_xx, sum_xy = count + 1, sum_x + x, sum_y + y, sum_xx + x * x, sum_xy + x * y
    spread = sum_xx - sum_x * sum_x / count
    slope = min(max((sum_xy - sum_x * sum_y / count) / spread, 0.0), MAX_SLOPE) if spread > 1e-6 else 1.0
    low, high = np.inf, -np.inf
    for row in range(rows):
        for hour in range(DAY):
            low = field[row, hour] if field[row, hour] < low else low
            high = field[row, hour] if field[row, hour] > high else high
    for hour in range(DAY):
        curve[hour] = min(max((sum_y - slope * sum_x) / count + slope * curve[hour], low), high)
