"""Corrections reach the fills that rest on long memory or on companions, and those of virtual stations.

The profile `Attentive` shows any difference in a fit or a companion, which a trained model might round away.
"""

import numpy as np
import pytest
from replays import START, Attentive, patchy, with_companions
from restatements import Service, assert_same, at, joined, retracted

from airmend.batch.restatement.requests import Request
from airmend.engine.batches import Station, hour_of
from airmend.outputs.records import time_text
from airmend_models.profiles import load_profile

STATIONS, MONTHS = patchy(4, stations=4, hours=24 * 150 + 5, newcomer=False)
SCHOOL = Station("school", 51.53, -0.08, state="virtual")


def days(first, end, station=None, batch=MONTHS):
    day = (hour_of(batch.time) - START) / 24
    return batch.select((first <= day) & (day < end) & ((batch.station == station) | (station is None)))


def doubled(batch):
    return batch._replace(value=2 * batch.value)


def changed_days(before, after, station):
    """Counted from START."""
    times = [key[1] for key, one in after.items() if key[0] == station and one != before.get(key)]
    return sorted({int(np.datetime64(time[:10]).astype(int)) - START // 24 for time in times})


def test_a_correction_reaches_as_far_as_the_fits_that_hold_it_even_through_an_outage():
    history = joined(days(0, 90), *(days(90, 151, f"s{n}") for n in range(3)), days(140, 151, "s3"))
    correction = retracted(days(10, 12, "s1"))
    service = Service(Attentive(), STATIONS, shards=2).send(history)
    before = service.table()
    service.send(correction).restate(kill_after=(1,))
    assert_same(service, Service(Attentive(), STATIONS).send(joined(history, correction)))
    assert 100 < changed_days(before, service.table(), "s0")[-1] < 12 + 117
    assert changed_days(before, service.table(), "s3")[-1] >= 139  # it kept its fit while it was silent


NOTHING, WEEKS, LATER_WEEKS = days(0, 0), days(0, 45), days(45, 60.2)
COMPANIONS = {pollutant.name: batch for pollutant, batch in with_companions(days(0, 60.2), 1).items()}


def companions(first, end):
    return {name: days(first, end, batch=batch) for name, batch in COMPANIONS.items()}


def pm10(first, end, station):
    return days(first, end, station, COMPANIONS["pm10"])


@pytest.mark.parametrize(("shards", "kill_after"), [(1, (1,)), (2, ())])
def test_old_readings_and_companions_reach_past_fills_and_those_to_come(shards, kill_after):
    correction = doubled(days(2, 4, "s1"))
    # From beyond the engine's month, from within it, and from the days of its window that no day close redoes.
    others = joined(doubled(pm10(3, 5, "s0")), retracted(pm10(33, 35, "s2")), doubled(pm10(37, 38, "s3")))
    service = Service(Attentive(), [*STATIONS, SCHOOL], shards).send(WEEKS, **companions(0, 45))
    service.send(correction, pm10=others).restate(kill_after).send(LATER_WEEKS, **companions(45, 61))
    corrected = COMPANIONS | {"pm10": joined(COMPANIONS["pm10"], others)}
    expected = Service(Attentive(), [*STATIONS, SCHOOL]).send(joined(WEEKS, LATER_WEEKS, correction), **corrected)
    assert_same(service, expected)


def test_a_shard_that_reads_old_companions_after_another_has_logged_them_still_restates():
    others = joined(*(doubled(pm10(3, 5, station.id)) for station in STATIONS))
    service = Service(Attentive(), STATIONS, shards=2).send(WEEKS, **companions(0, 45))
    first, second = service.shards
    sent_at = service.now + 10
    service.send(NOTHING, [first], pm10=others).restate().send(NOTHING, [second], pm10=others)
    second.engine.state.corrections.note_sent(sent_at)
    corrected = companions(0, 45) | {"pm10": joined(pm10(0, 45, None), others)}
    assert_same(service.restate(), Service(Attentive(), STATIONS).send(WEEKS, **corrected))


def test_companions_that_come_long_after_the_readings_help_and_then_are_no_news():
    history, late = days(0, 20), companions(0, 10)
    service = Service(Attentive(), STATIONS).send(history).send(NOTHING, **late)
    service.shards[0].restart()
    assert_same(service.restate(), Service(Attentive(), STATIONS).send(history, **late))
    published, passes = (len(service.records), len(service.companions)), service.shards[0].pipeline.restated.passes
    service.send(NOTHING, **late).restate()
    assert (len(service.records), len(service.companions)) == published
    assert service.shards[0].pipeline.restated.passes == passes


def test_a_fill_that_companions_helped_stays_if_they_were_not_kept():
    history = days(0, 40)
    service = Service(load_profile(), STATIONS).send(history, **companions(0, 40))
    before, [shard] = service.table(), service.shards
    helped = [key for key, one in before.items() if "companions" in (one.get("method") or "")]
    helped = [key for key in helped if key[1] < time_text(at(24 * 5))]
    service.companions.clear()
    shard.restater.take(Request("id", "", at(0), at(24 * 5)))
    after = service.restate().table()
    assert helped and all(after[key] == before[key] for key in helped)
    assert shard.pipeline.restated.not_done == len(helped)


def test_a_virtual_station_follows_its_neighbours_corrections_and_its_own_old_reading():
    learned, history, correction = load_profile(), days(0, 16.2), doubled(days(2, 3, "s1"))
    service = Service(learned, [*STATIONS, SCHOOL]).send(history)
    before = service.table()
    expected = Service(learned, [*STATIONS, SCHOOL]).send(joined(history, correction))
    assert_same(service.send(correction).restate(), expected)
    assert 2 in changed_days(before, service.table(), "school")

    first = days(4, 5, "s2")._replace(station=np.full(len(days(4, 5, "s2").time), "school", object))
    service.send(first).restate().send(next_day := days(16.2, 17.2))
    assert_same(service, Service(learned, [*STATIONS, SCHOOL]).send(joined(history, correction, first, next_day)))
