"""Goes through the gaps, and fills in each one's row at every port."""

from typing import NamedTuple

import numpy as np

from airmend_models.arrays import Array, Companions, Gaps, Memory, Method, Network
from airmend_models.base import OBSERVATIONS, estimate_base
from airmend_models.companions import COMPANION_ROOM, COMPANION_STATISTICS, FEWEST_HOURS, learn_companion
from airmend_models.compiled import kernel, record_type
from airmend_models.dcceof import dcceof
from airmend_models.features.instruments import describe_companion
from airmend_models.features.lasting import lasting_neighbour, lasting_station
from airmend_models.features.local import (
    daily_corrections,
    describe_borders,
    kriged_corrections,
    neighbour_context,
    neighbour_corrections,
    other_estimates,
    station_context,
    station_corrections,
    time_of_day,
)
from airmend_models.features.region import REGION, region_neighbour, region_station, survey_region
from airmend_models.inputs import scale
from airmend_models.learned_inputs import BORDER, COMPANION, COMPANION_PLACES, NEIGHBOUR, PORTS, STATION
from airmend_models.local_statistics import LOCAL_STATISTICS, choose_neighbours, learn
from airmend_models.memory import FIT
from airmend_models.recall import RECALL, latest_fit, prepare_recall
from airmend_models.ses_idw import ses_idw
from airmend_models.span import Gap, find_gap, has_an_end
from airmend_models.transform import to_z
from airmend_models.visible import has_reading, visible_as_of

SES_IDW, DCCEOF, KRIGING, LSTM, COMPANIONS = (method.value for method in Method)
STATION_SCALES, NEIGHBOUR_SCALES, COMPANION_SCALES = STATION.scales, NEIGHBOUR.scales, COMPANION.scales
WORKSPACE = record_type(
    local=LOCAL_STATISTICS,
    observed=OBSERVATIONS,
    region=REGION,
    recall=RECALL,
    no_fit=FIT,
    companions=(COMPANION_STATISTICS, len(COMPANION_PLACES)),
    companion_room=COMPANION_ROOM,
    station=STATION.row_type,
    neighbour=NEIGHBOUR.row_type,
    border=BORDER.row_type,
    companion=COMPANION.row_type,
)


class Features(NamedTuple):
    """Each array has a row per gap. The first four are the model's ports."""

    station: Array
    neighbours: Array
    borders: Array
    companions: Array
    base: Array  # in z; NaN where there is nothing to go by
    spread: Array  # in z
    method: Array  # the estimators that had something to say, as bits of Method

    @property
    def ports(self) -> tuple[Array, ...]:
        return self[: len(PORTS)]


def features(network: Network, gaps: Gaps, *, daily: bool) -> Features:
    """DCCEOF needs most of a day, so only a `daily` fill asks it."""
    by_dcceof = dcceof(network, gaps) if daily else np.full(len(gaps.station), np.nan)
    return describe(network, gaps, ses_idw(network, gaps), by_dcceof)


def describe(network: Network, gaps: Gaps, by_ses_idw: Array, by_dcceof: Array) -> Features:
    """The features, given those two estimates of each gap in the pollutant's unit, or NaN."""
    count, stations = len(gaps.station), len(network.values)
    base, spread = np.empty((2, count), np.float32)
    made = Features._make([*(port.zeros(count) for port in PORTS), base, spread, np.zeros(count, np.uint8)])
    # numba types plain tuples several times faster than named ones.
    _describe(
        (network.values, network.neighbours, network.km, network.latitude, network.longitude, network.midnight),
        np.float32(network.pollutant.model_factor),
        tuple(network.memory or Memory(np.empty((stations, 0), FIT), np.zeros(stations, np.int64), 0)),
        _companion_rows(network),
        (*gaps, by_ses_idw.astype(np.float32), by_dcceof.astype(np.float32)),
        np.zeros(1, WORKSPACE),
        tuple(made),
        NEIGHBOUR.by_name(made.neighbours),
    )
    COMPANION.by_name(made.companions)["is_ours"] = [name == network.pollutant.name for name in COMPANION_PLACES]
    return made


def _companion_rows(network: Network) -> tuple[Array, Array, Array]:
    """The companions' readings as one table, with a station's rows together, and the factor and place of each."""
    stations, hours = network.values.shape
    pollutants, values = network.companions or Companions((), np.empty((stations, 0, hours), np.float32))
    factors = np.array([each.model_factor for each in pollutants], np.float32)
    places = np.array([COMPANION_PLACES.index(each.name) for each in pollutants], np.int64)
    return values.reshape(stations * len(pollutants), hours), factors, places


@kernel
def _describe(
    network: tuple,
    factor: float,
    memory: tuple,
    companions: tuple,
    gaps: tuple,
    room: Array,
    results: tuple,
    named_neighbours: Array,
) -> None:
    values, candidates, km, latitude, longitude, midnight = network
    fits, identity, origin = memory
    companion_values, companion_factors, companion_places = companions
    stations, hours, as_ofs, by_ses_idw, by_dcceof = gaps
    work = room[0]
    local, observed, station, neighbour = work.local, work.observed, work.station, work.neighbour
    made = Features(*results)
    learned_for = (-1, -1, -1, -1)
    for at in range(len(stations)):
        gap = find_gap(visible_as_of(values, as_ofs[at]), factor, stations[at], hours[at])
        newest = latest_fit(fits, gap.station, origin + as_ofs[at])
        fit = fits[gap.station, newest] if newest >= 0 else work.no_fit
        # The hours of one outage share their statistics, for as long as they share their neighbours.
        new_neighbours = choose_neighbours(gap, candidates[gap.station], km[gap.station], local)
        if new_neighbours or learned_for != (gap.station, gap.before, gap.after, as_ofs[at]):
            learned_for = (gap.station, gap.before, gap.after, as_ofs[at])
            learn(gap, latitude, longitude, local)
            prepare_recall(gap, fit, candidates[gap.station], identity, midnight[gap.station], work.recall)
            for companion in work.companions:
                companion.learned = False
        base = estimate_base(gap, local, observed)
        made.base[at], made.spread[at] = base.z, base.spread
        if np.isnan(base.z):
            continue

        survey_region(gap, local, observed, base, not has_an_end(gap) and newest < 0, work.region)
        for place in range(local.count):
            if not np.isnan(observed.level[place]):
                neighbour_corrections(gap, place, local, observed, base, neighbour)
                neighbour_context(gap, place, local, observed, neighbour)
                region_neighbour(place, work.region, neighbour)
                lasting_neighbour(
                    local.relations[place].station, work.region.z[place], fit, work.recall, base, neighbour
                )
                scale(neighbour.quantities, NEIGHBOUR_SCALES, base.spread, made.neighbours[at, place])

        other_estimates(to_z(by_ses_idw[at], factor), to_z(by_dcceof[at], factor), base, station)
        station_corrections(gap, local, base, station)
        daily_corrections(gap, local, station)
        kriged_corrections(named_neighbours[at], station)
        station_context(gap, local, base, station)
        time_of_day(gap.hour - midnight[gap.station], station)
        region_station(gap, local, base, work.region, station)
        lasting_station(gap, fit, work.recall, base, station)
        scale(station.quantities, STATION_SCALES, base.spread, made.station[at])

        describe_borders(local, base.spread, work.border, made.borders[at])

        helped, stride, others = False, len(companion_places), visible_as_of(companion_values, as_ofs[at])
        for kind in range(stride):
            theirs = Gap(others, companion_factors[kind], gap.station * stride + kind, gap.hour, gap.before, gap.after)
            place = companion_places[kind]
            companion = work.companions[place]
            if not has_reading(others, theirs.station, gap.hour):
                continue
            if not companion.learned:
                learn_companion(theirs, stride, local, work.companion_room, companion)
                companion.learned = True
            if companion.hours >= FEWEST_HOURS:
                describe_companion(gap, theirs, stride, local, observed, base, companion, work.companion)
                scale(work.companion.quantities, COMPANION_SCALES, base.spread, made.companions[at, place])
                helped = True

        made.method[at] = (
            SES_IDW * station.has_ses_idw
            + DCCEOF * station.has_dcceof
            + KRIGING * (base.used > 0)
            + LSTM * has_an_end(gap)
            + COMPANIONS * helped
        )
