"""What a reading or a sample of another pollutant does. It makes no record and moves no clock: it only helps fills."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from airmend.engine.averaging import HOURLY_RUN, QUARTER_S, WHOLE, judge, means
from airmend.engine.batches import FOREVER, HOUR_S, Readings, Samples, hour_of
from airmend.engine.companion_window import Companion
from airmend.engine.corrections import RECENT_HOURS
from airmend.engine.geography import Geography
from airmend.engine.intake import TOO_MANY_OLD
from airmend.engine.sample_window import as_rows
from airmend.engine.state import State
from airmend.engine.stations import stable_key
from airmend.engine.waiting import as_keyed, join
from airmend.engine.window import WINDOW_HOURS
from airmend_models.arrays import Array
from airmend_models.pollutants import Pollutant

CHANGED_FROM = "companions/changed_from"  # a column that only networks with late companions have
DAY_S = 24 * HOUR_S
KEPT_S = WINDOW_HOURS * HOUR_S

_known_key = lru_cache(2**18)(stable_key)


def keys_of(ids: Array) -> Array:
    return np.fromiter(map(_known_key, ids), np.int64, len(ids))


class CompanionIntake:
    """Samples are averaged when an hour closes, and at once if they are late."""

    def __init__(self, state: State, geography: Geography) -> None:
        self._geography = geography
        self._state, self._window, self._companions = state, state.window, state.companions
        self._unaveraged: dict[str, dict[int, int]] = {}  # by pollutant and key, the time of the earliest such sample

    def accept(self, pollutant: Pollutant, samples: Samples | Readings) -> dict[int, str]:
        """Returns the refusals."""
        refused = {}
        if not len(samples.time):
            return {}
        hour = hour_of(samples.time) if isinstance(samples, Readings) else samples.hours()
        if (old := hour < self._window.oldest).any() and not self._state.corrections.has_room():
            refused, samples = dict.fromkeys(np.flatnonzero(old).tolist(), TOO_MANY_OLD), samples.select(~old)
        companion, keys = self._companions.of(pollutant), keys_of(samples.station)
        self._note_positions(keys, Readings(*samples[:6]))
        if isinstance(samples, Readings):
            self._take_hours(companion, keys, samples)
        else:
            self._take_samples(companion, keys, samples)
        return refused

    def follow_events(self, ids: Iterable[str]) -> None:
        slots = self._state.stations.find(np.array(list(ids), object))
        if len(slots := slots[slots >= 0]):
            self._note_changes(*self._companions.follow_events(slots))

    def average_all(self) -> None:
        for companion in self._companions.by_name.values():
            if companion.samples:
                self._average(companion, list(self._unaveraged_of(companion)))

    def forget_silent(self) -> None:
        """Call after `average_all`."""
        for companion in self._companions.by_name.values():
            keys = companion.samples.slots()
            companion.samples.drop(keys[~companion.samples.heard_since(keys, (self._window.oldest - 1) * HOUR_S)])

    def take_changes(self) -> Array | None:
        """Each slot's earliest closed hour whose companions have changed since this was last asked, if any have."""
        column = self._state.store.columns.get(CHANGED_FROM)
        if column is None or (column == FOREVER).all():
            return None
        changed_from, column[:] = column.copy(), FOREVER
        return changed_from

    def _note_positions(self, keys: Array, readings: Readings) -> None:
        """They place a station that has reported and has no position, and move none."""
        stations = self._state.stations
        if np.isfinite(readings.latitude).any() and (unplaced := np.isnan(stations.latitude)).any():
            self._geography.note_first_positions(readings.select(np.isin(keys, stations.key[unplaced])))

    def _note_changes(self, slot: Array, hour: Array) -> None:
        if len(slot):
            self._state.store.add_column(CHANGED_FROM, FOREVER)
            np.minimum.at(self._state.store.columns[CHANGED_FROM], slot, hour)

    def _take_hours(self, companion: Companion, keys: Array, readings: Readings) -> None:
        hour, plausible = hour_of(readings.time), companion.pollutant.plausible(readings.value)
        tells, old = plausible | ~readings.valid, hour < self._window.oldest
        if old.any():
            self._state.corrections.add_companions(companion.pollutant, readings.select(old & tells))
        keyed = as_keyed(keys, hour, np.where(readings.valid, readings.value, np.nan))
        self._store(companion, keyed.compress(tells & ~old))

    def _store(self, companion: Companion, keyed: Array) -> None:
        slot, hour = self._companions.write(companion.pollutant, keyed)
        self._note_changes(slot, hour)
        if (overdue := hour <= self._window.closed - RECENT_HOURS).any():
            shown = self._companions.shown()
            assert shown is not None
            slot, hour = slot[overdue], hour[overdue]
            value = shown.values[slot, companion.place, hour - self._window.origin].astype(float)
            readings = _readings(self._state.stations.ids[slot], hour * HOUR_S, value, ~np.isnan(value))
            self._state.corrections.add_companions(companion.pollutant, readings, applied=True)

    def _take_samples(self, companion: Companion, keys: Array, samples: Samples) -> None:
        start, stated = samples.time - HOUR_S * samples.ends, samples.period_s == HOUR_S
        on_its_hour = (samples.period_s == 0) & ((start + samples.offset_s) % HOUR_S == 0)
        plain = (stated | on_its_hour) & (start % QUARTER_S == 0)
        self._companions.note_stating(companion, keys[stated])
        hourly = Readings(samples.station, start, *samples[2:6])
        if plain.all() and not companion.samples.holds(keys).any():
            self._take_hours(companion, keys, hourly)
            return
        # All that a sampling station sends is judged together.
        sampling = companion.samples.holds(keys) | np.isin(keys, keys[~plain])
        plain &= ~sampling | (stated & (hour_of(start) < self._window.oldest))
        self._take_hours(companion, keys[plain], hourly.select(plain))
        self._keep(companion, keys[~plain], samples.select(~plain))

    def _keep(self, companion: Companion, keys: Array, samples: Samples) -> None:
        rows, unaveraged = as_rows(samples), self._unaveraged_of(companion)
        newcomers, first = np.unique(keys[new := ~companion.samples.holds(keys)], return_index=True)
        if len(newcomers):
            companion.samples.add(*self._taken_for_hours(companion, newcomers, rows[new][first]))
        companion.samples.add(keys, rows)
        due = set(keys[samples.hours() <= self._window.closed].tolist())
        for key, time in zip(keys.tolist(), samples.time.tolist(), strict=True):
            unaveraged[key] = since = min(unaveraged.get(key, time), time)
            if time > since + DAY_S:  # no hour closes while nobody sends the filled pollutant
                due.add(key)
        self._average(companion, list(due), (keys, samples))

    def _taken_for_hours(self, companion: Companion, keys: Array, like: Array) -> tuple[Array, Array]:
        """What these stations have sent so far, as samples stamped `like` these: each may be its hour's first."""
        sent = self._companions.read(companion.pollutant, keys)
        earlier = like[keys.searchsorted(sent["key"])]
        stated = np.array([key in companion.stating for key in sent["key"].tolist()], bool) | (earlier["period_s"] > 0)
        earlier["period_s"], earlier["valid"] = HOUR_S * stated, True
        earlier["value"] = sent["value"].astype(str).astype(float)  # 12.3 as it was sent, and not a hair over
        earlier["ends"] &= ~stated
        earlier["time"] = (sent["hour"].astype(np.int64) + earlier["ends"]) * HOUR_S - earlier["offset_s"]
        return sent["key"], earlier

    def _unaveraged_of(self, companion: Companion) -> dict[int, int]:
        """It is not stored. After a restart all samples are averaged again, which changes no other hour."""
        if companion.name not in self._unaveraged:
            self._unaveraged[companion.name] = dict.fromkeys(companion.samples.slots().tolist(), 0)
        return self._unaveraged[companion.name]

    def _average(self, companion: Companion, due: list[int], just_sent: tuple[Array, Samples] | None = None) -> None:
        """Brings these stations' hours into line with their samples."""
        if not due:
            return
        due, unaveraged, pollutant = sorted(due), self._unaveraged_of(companion), companion.pollutant
        changed_from = np.array([unaveraged.pop(key) for key in due])
        key, samples, judged_from = companion.samples.around(np.array(due), changed_from, changed_from - KEPT_S - DAY_S)
        verdicts = judge(key, samples, pollutant)
        whole, mean, hour = verdicts.share == WHOLE, means(key, samples, verdicts, pollutant), hour_of(verdicts.start)
        value = np.where(whole & samples["valid"] & pollutant.plausible(samples["value"]), samples["value"], np.nan)
        value[mean.last] = mean.value
        stands = (verdicts.start >= judged_from) & ~np.isnan(value)

        # Where all of an hour's samples are still there, it has what they make, or else nothing.
        newest = samples["time"][key.searchsorted(key, "right") - 1]
        recent = hour >= np.maximum(self._window.oldest, hour_of(newest - KEPT_S))
        own_start = samples["time"] - HOUR_S * samples["ends"]  # if a sample was taken for an hour's own value
        mistaken = recent & ~whole & (own_start % QUARTER_S == 0) & (hour_of(own_start) > hour_of(judged_from))
        empty = as_keyed(key, hour, np.nan)[recent & (verdicts.start >= judged_from)]
        empty = np.unique(join([empty, as_keyed(key, hour_of(own_start), np.nan)[mistaken]])[["key", "hour"]])
        made = as_keyed(key, hour, value)[stands & recent]
        self._store(companion, join([as_keyed(empty["key"], empty["hour"], np.nan), made]))
        if just_sent and not recent.all():
            # A few stamps on the hour may be single samples, if their station sends samples.
            station = np.searchsorted(due, key)
            hourly = (np.bincount(station, whole) > HOURLY_RUN) | (np.bincount(station, verdicts.share > 0) == 0)
            stands &= ~recent & (~whole | hourly[station] | (samples["period_s"] == HOUR_S))
            self._take_old_means(companion, key[stands], verdicts.start[stands], value[stands], *just_sent)

    def _take_old_means(
        self, companion: Companion, key: Array, start: Array, value: Array, sent_keys: Array, sent: Samples
    ) -> None:
        """Of the hours that samples were just sent for. Their other samples are gone, so none is ever withdrawn."""
        ids = dict(zip(zip(sent_keys.tolist(), sent.hours().tolist(), strict=True), sent.station, strict=True))
        station = np.array([ids.get(one) for one in zip(key.tolist(), hour_of(start).tolist(), strict=True)], object)
        rows = np.flatnonzero(np.not_equal(station, np.array(None)))
        self._take_hours(companion, key[rows], _readings(station, start, value, np.ones(len(key), bool)).select(rows))


def _readings(ids: Array, time: Array, value: Array, valid: Array) -> Readings:
    nowhere = np.full(len(ids), np.nan)
    return Readings(ids, time, value, valid, nowhere, nowhere)
