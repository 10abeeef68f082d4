"""How good virtual stations would be: real stations are listed as virtual, and none of their readings is sent."""

from collections.abc import Callable

import numpy as np

from airmend.batch.backtest.history import History
from airmend.batch.backtest.published import WithHidden, published_fills
from airmend.batch.backtest.scores import Scores, plain
from airmend.batch.backtest.trial import AIRMEND, IDW, Trial
from airmend.engine.batches import Station
from airmend.engine.engine import Engine
from airmend.inputs.dataset import Dataset
from airmend_models.arrays import Array, at_own_hour
from airmend_models.scoring import coverage, covered, errors
from airmend_models.ses_idw import idw

SCORED_HOURS = 28 * 24
WARM_UP_HOURS = 14 * 24  # in which the engine calibrates its intervals
# Each run of the engine hides one station in FOLDS, so that the others still have most of their neighbours.
FOLDS = 5
MOST_HIDDEN = 200


def _folds(candidates: Array, rng: np.random.Generator) -> list[Array]:
    """The stations to hide in each run."""
    size, chosen = -(-len(candidates) // FOLDS), rng.permutation(candidates)[:MOST_HIDDEN]
    return [np.sort(chosen[start : start + size]) for start in range(0, len(chosen), size)]


def _as_virtual(history: History, rows: Array) -> list[Station]:
    """The station list, in which these stations have only a place."""
    ids, network = history.stations.ids[rows], history.network
    places = zip(ids, network.latitude[rows].tolist(), network.longitude[rows].tolist(), strict=True)
    hidden = set(ids)
    others = [one for one in history.descriptions if one.id not in hidden]
    return others + [Station(*place, state="virtual") for place in places]


def virtual_scores(
    dataset: Dataset, trial: Trial, new_engine: Callable[[], Engine], seed: int, advance: Callable[[float], None]
) -> Scores | None:
    """None if no hidden station could be estimated. `advance` is told the share of the work that is done."""
    history, network, width = trial.history, trial.history.network, trial.hidden.shape[1]
    first_scored = max(width - SCORED_HOURS, trial.lead_in)
    scorable = np.isfinite(network.values) & ~trial.doubted
    scorable[:, :first_scored] = False
    candidates = np.flatnonzero(scorable.any(axis=1) & np.isfinite(network.latitude))
    if len(candidates) < 2:
        return None
    folds, results = _folds(candidates, np.random.default_rng(seed)), []
    for number, rows in enumerate(folds):
        advance(number / len(folds))
        hidden = np.broadcast_to(np.isin(np.arange(len(scorable)), rows)[:, None], scorable.shape)
        cells = np.nonzero(scorable & hidden)
        source = WithHidden(
            dataset, history, _as_virtual(history, rows), hidden, first_column=max(first_scored - WARM_UP_HOURS, 0)
        )
        live, settled = published_fills(source, new_engine(), np.ravel_multi_index(cells, hidden.shape))
        in_space = idw(network.without(hidden), at_own_hour(*map(np.ascontiguousarray, cells)))
        results.append((network.values[cells], in_space, live, settled))
    truth, in_space, first, last = (np.concatenate(part, axis=-1) for part in zip(*results, strict=True))
    if not (both := np.isfinite(in_space + first[0] + last[0])).any():
        return None
    return {
        "stations": sum(map(len, folds)),
        "days": -(-(width - first_scored) // 24),
        "readings": int(both.sum()),
        "filled": plain(np.isfinite(first[0]).mean()),
        "live": {AIRMEND: _measures(truth[both], *first[:3, both]), IDW: _measures(truth[both], in_space[both])},
        "settled": {AIRMEND: _measures(truth[both], *last[:3, both])},
    }


def _measures(truth: Array, value: Array, lower: Array | None = None, upper: Array | None = None) -> Scores:
    measures = errors(value, truth)._asdict() | {"coverage": np.nan, "width": np.nan}
    if lower is not None and upper is not None:
        measures |= {"coverage": coverage(covered(lower, upper, truth)), "width": (upper - lower).mean()}
    return {name: plain(measure) for name, measure in measures.items()}
