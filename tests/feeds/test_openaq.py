import numpy as np
import pytest
from polls import RETRACTED, T0, hours, nothing, readings, readings_in, run
from scipy.signal import lfilter
from services import HOUR
from sources import at

from airmend.engine.batches import Station
from airmend.feeds.published import Published
from airmend.feeds.region import Box


def test_history_comes_after_the_stations_in_time_order_and_from_the_region_alone(api):
    api.add(2, 51.6, -0.1, {20: hours(-30, -3, -1, value=8.0)})
    api.add(3, 48.8, 2.3, {30: hours(-1)}, "FR")
    api.add(4, 51.7, -0.1, {40: hours(-1)}, mobile=True)
    api.hours[10] |= hours(-4, value=None) | hours(-5, 0)
    api.thin.add((10, T0 - 5 * HOUR))
    expected = [
        Station("1", 51.5, -0.1, "Europe/London"),
        Station("2", 51.6, -0.1, "Europe/London"),
        *[("2", at(-3), 8), ("1", at(-2), 5), ("1", at(-1), 5), ("2", at(-1), 8)],
    ]
    assert run(api) == run(api, box=None, country="gb") == [expected]


def test_a_box_may_cross_the_date_line(api):
    api.add(2, -17, 179, {20: hours(-1)})
    api.add(3, -17, -179, {30: hours(-1)})
    assert {row[0] for row in readings_in(run(api, box=Box(170, -20, -170, -10))[0])} == {"2", "3"}


def test_later_polls_bring_new_late_and_revised_hours_and_nothing_twice(api):
    def next_hour():
        api.hours[10] |= hours(-9, 0) | hours(-1, value=6.0)

    _, quiet, news = run(api, nothing, next_hour, every_s=1700)
    assert (quiet, news) == ([], [("1", at(-9), 5), ("1", at(-1), 6), ("1", at(0), 5)])
    assert sum(path.endswith("hours") for _, path, _ in api.requests) == 2


def test_a_back_fill_that_the_latest_values_do_not_show_is_found(api):
    polls = run(api, lambda: api.hours[10].update(hours(-9)), every_s=7 * HOUR)
    assert readings_in(polls[1]) == [("1", at(-9), 5)]


def test_pages_are_followed_to_the_short_one(api):
    api.hours[10] = hours(*range(-2000, 0))
    assert len(readings_in(run(api, days=90)[0])) == 2000
    assert [query["page"] for _, path, query in api.requests if path.endswith("hours")] == ["1", "2", "3"]


def test_a_query_that_times_out_is_narrowed(api):
    api.hours[10], api.widest_s = hours(*range(-96, 0)), 30 * HOUR
    assert readings_in(run(api, days=4)[0]) == [("1", at(n), 5) for n in range(-96, 0)]


@pytest.mark.parametrize("failure", [(500, {}, b""), (200, {}, b"<html>"), (200, {}, b'{"results": [1]}')])
def test_an_outage_of_days_is_caught_up_afterwards(api, failure):
    def fail():
        api.failures = [failure] * 100

    def recover():
        api.failures = []
        api.hours[10] |= hours(*range(120))

    _, during, after = run(api, fail, recover, every_s=60 * HOUR)
    assert (during, readings_in(after)) == ([], [("1", at(n), 5) for n in range(120)])


def asked(api):
    return sum(path.endswith("hours") for _, path, _ in api.requests)


def air(first, last, window=1):
    """A town's air for these hours, as means over the `window` hours that end with each."""
    hourly = 15 * np.exp(lfilter([0.2], [1, -0.92], np.random.default_rng(1).normal(size=last - first + window)))
    means = np.convolve(hourly, np.ones(window) / window, "valid").round(1).tolist()
    return dict(zip(hours(*range(first, last + 1)), means, strict=True))


def test_running_means_are_told_by_their_coverage_and_then_seldom_asked_for(api, caplog):
    api.hours[10], api.averaged = hours(*range(-3, 9)), {10}
    assert readings(api, *[nothing] * 30) == [[]] * 31
    assert asked(api) == 1 and "running means" in caplog.text


def test_running_means_are_told_by_their_series_however_short_the_history(api):
    api.hours[10] = air(-200, -1, window=24)
    api.add(2, 51.6, -0.1, {20: air(-200, -1)})
    assert [row[:2] for row in readings(api, days=0)[0]] == [("2", at(n)) for n in (-3, -2, -1)]


def test_a_new_sensor_is_retracted_once_its_series_shows_running_means(api):
    api.hours[10] = air(-5, 200, window=24)
    api.rollup_s = 1
    rows = [row for poll in readings(api, *[nothing] * 16, every_s=12 * HOUR) for row in poll]
    assert rows[0][2] != RETRACTED
    assert set({time: value for _, time, value in rows}.values()) == {RETRACTED}


def test_a_second_sensor_is_a_station_of_its_own(api):
    api.add(1, 51.5, -0.1, {11: hours(-1, value=50.0), 10: hours(-2, -1)})
    assert run(api)[0] == [
        *[Station(name, 51.5, -0.1, "Europe/London") for name in ("1", "1-11")],
        *[("1", at(-2), 5), ("1", at(-1), 5), ("1-11", at(-1), 50)],
    ]


def test_sensors_keep_their_ids_when_the_first_falls_silent_and_through_a_restart(api):
    api.add(1, 51.5, -0.1, {10: hours(-2, -1, 30), 11: hours(*range(-2, 40), value=50.0)})
    api.rollup_s, published = 1, Published()
    polls = readings(api, nothing, nothing, every_s=10 * HOUR, published=published)
    polls += readings(api, nothing, nothing, every_s=10 * HOUR, published=published)
    rows = [row for poll in polls for row in poll]
    assert [row for row in rows if row[0] == "1"] == [("1", at(n), 5) for n in (-2, -1, 30)]
    assert [row for row in rows if row[0] != "1"] == [("1-11", at(n), 50) for n in range(-2, 40)]


def test_a_sensor_that_replaces_another_carries_on_its_id(api):
    api.add(1, 51.5, -0.1, {9: {}, 10: hours(-2, -1), 11: hours(*range(9), value=50.0)})
    api.rollup_s = 1
    expected = [("1", at(n), 5 if n < 0 else 50) for n in range(-2, 9)]
    assert [row for poll in readings(api, *[nothing] * 20, every_s=HOUR / 2) for row in poll] == expected
    assert readings(api) == [expected]


def test_a_replaced_sensor_that_returns_overwrites_nothing(api):
    api.add(1, 51.5, -0.1, {10: hours(-9), 11: hours(-8, -1, value=50.0)})
    _, later = readings(api, lambda: api.hours[10].update(hours(-8, 0)), every_s=HOUR)
    assert later == [("1-10", at(-8), 5), ("1-10", at(0), 5)]


def test_an_hourly_sensor_has_the_id_before_one_of_running_means(api):
    api.add(1, 51.5, -0.1, {10: air(-200, -1, window=24), 11: hours(-1)})
    assert readings(api) == [[("1", at(-1), 5)]]


def test_a_location_waits_until_all_its_sensors_have_answered(api):
    api.add(2, 51.6, -0.1, {20: hours(-1), 21: hours(-1, value=50.0)})
    answer = api.answer
    api.answer = lambda path, *rest: (404, {}, b"") if "/20/" in path else answer(path, *rest)
    first, second = readings(api, lambda: setattr(api, "answer", answer))
    assert ({row[0] for row in first}, second) == ({"1"}, [("2", at(-1), 5), ("2-21", at(-1), 50)])


def test_a_location_that_fell_silent_long_ago_costs_no_request(api):
    api.add(2, 51.6, -0.1, {20: hours(-1000, 8)})
    polls = readings(api, nothing, nothing, every_s=5 * HOUR)
    assert [poll for poll in polls[1:] if poll] == [[("2", at(8), 5)]]
    assert sum("/20/" in path for _, path, _ in api.requests) == 1


@pytest.mark.parametrize("trouble", [{"unlisted": {10}}, {"latest_status": 408}])
def test_no_hour_waits_for_the_latest_values(api, trouble):
    vars(api).update(trouble)
    first, second = readings(api, lambda: api.hours[10].update(hours(0)), every_s=HOUR)
    assert (len(first), second) == (2, [("1", at(0), 5)])


@pytest.mark.parametrize("rollup_min", [10, 19, 35, 60])
def test_a_late_mean_costs_about_one_request_and_comes_soon(api, rollup_min):
    api.hours[10], api.rollup_s = hours(*range(-2, 50)), 60 * rollup_min
    polls = readings(api, *[nothing] * 6 * 48)
    came_min = {row[1]: 20 + 10 * number for number, poll in enumerate(polls) for row in poll}
    assert max(came_min[at(n)] - 60 * (n + 1) - rollup_min for n in range(1, 46)) <= 20
    assert asked(api) <= 1.25 * 48


WITHDRAWALS = {
    "null": lambda api: api.hours[10].update(hours(-2, value=None)),
    "sentinel": lambda api: api.hours[10].update(hours(-2, value=-999)),
    "deleted": lambda api: api.hours[10].pop(T0 - 2 * HOUR),
    "flagged": lambda api: api.flagged.add((10, T0 - 2 * HOUR)),
}


@pytest.mark.parametrize("how", WITHDRAWALS)
def test_a_withdrawn_value_is_retracted_once_and_may_come_back(api, how):
    def restore():
        api.hours[10], api.flagged = hours(-2, -1), set()

    polls = readings(api, lambda: WITHDRAWALS[how](api), nothing, restore, every_s=7 * HOUR)
    assert polls[1:] == [[("1", at(-2), RETRACTED)], [], [("1", at(-2), 5)]]


@pytest.mark.parametrize("how", WITHDRAWALS)
def test_a_value_that_was_withdrawn_while_the_feed_was_down_is_retracted(api, how):
    run(api, published=(published := Published()))
    WITHDRAWALS[how](api)
    assert readings(api, published=published) == [[("1", at(-2), RETRACTED)]]


def test_a_withdrawal_is_of_that_sensor_alone(api):
    api.add(1, 51.5, -0.1, {10: hours(-2, -1), 11: hours(-2, -1)})
    assert readings(api, lambda: WITHDRAWALS["deleted"](api), every_s=7 * HOUR)[1] == [("1", at(-2), RETRACTED)]


@pytest.mark.parametrize("left", [(), (-1,)])
def test_an_answer_that_lacks_most_hours_retracts_none(api, left):
    api.hours[10], published = hours(*range(-9, 0)), Published()
    polls = readings(api, lambda: api.hours.update({10: hours(*left)}), every_s=7 * HOUR, published=published)
    assert (polls[1], readings(api, published=published)) == ([], [[]])


def test_hours_that_leave_the_three_days_are_not_taken_for_withdrawn(api):
    api.hours[10], api.rollup_s = hours(*range(-24, 240)), 1
    rows = [row for poll in readings(api, *[nothing] * 35, every_s=7 * HOUR) for row in poll]
    assert rows == [("1", at(n), 5) for n in range(-24, 240)]
