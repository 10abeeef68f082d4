import asyncio
import logging
import os
import subprocess
import sys
from contextlib import suppress

import aiohttp
import pytest
from brokers import shared_broker
from services import HOUR, KEY, AirNowService, OpenAQService, QuickClock, iso
from sources import START, as_rows, at

from airmend.engine.batches import Readings, Station
from airmend.errors import AirmendError
from airmend.feeds import airnow, openaq
from airmend.feeds.client import Client
from airmend.feeds.polling import follow
from airmend.feeds.region import Box

T0 = int(START.timestamp())
LONDON = Box(-1, 51, 1, 52)


class Done(Exception):
    pass


def run(service, *changes, box=LONDON, country=None, days=1, key=KEY, every_s=600):
    """What each poll published. Each of the changes is made before one more poll."""
    polls, pending = [[]], list(changes)

    async def publish(items):
        polls[-1] += as_rows(items) if isinstance(items, Readings) else items

    class BetweenPolls:
        now = service.clock.now

        async def sleep(self, seconds):
            if not pending:
                raise Done
            await service.clock.sleep(seconds)
            pending.pop(0)()
            polls.append([])

    async def main():
        async with aiohttp.ClientSession(headers={"X-API-Key": key}) as session:
            kind = openaq if isinstance(service, OpenAQService) else airnow
            client = Client(session, service.url, service.clock, kind.LIMITS)
            history_s = days * 24 * HOUR
            feed = (
                openaq.OpenAQ(client, box, country, history_s)
                if kind is openaq
                else airnow.AirNow(client, box, history_s)
            )
            await follow(feed, publish, BetweenPolls(), every_s)

    with suppress(Done):
        asyncio.run(main())
    return polls


def readings_in(poll):
    return [item for item in poll if not isinstance(item, Station)]


def hours(*numbers, value=5.0):
    return {T0 + number * HOUR: value for number in numbers}


def nothing():
    pass


@pytest.fixture
def api():
    with OpenAQService(QuickClock(T0 + 20 * 60)) as service:
        service.add(1, 51.5, -0.1, {10: hours(-2, -1)})
        yield service


@pytest.fixture
def files():
    with AirNowService(QuickClock(T0 + 20 * 60)) as service:
        service.hours = {T0 + n * HOUR: {("001", 51.5, 0.1): 7 + n, ("002", 40, -70): 9} for n in (-5, -1)}
        yield service


def test_history_comes_after_the_stations_in_time_order_and_from_the_region_alone(api):
    api.add(2, 51.6, -0.1, {20: hours(-30, -3, -1, value=8.0), 21: hours(-1, value=99.0)})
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

    _, quiet, news = run(api, nothing, next_hour, every_s=1500)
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


@pytest.mark.parametrize("per_minute", [60, 7])
def test_the_rate_limit_is_never_hit(api, per_minute):
    api.per_minute = per_minute
    for n in range(2, 131):
        api.add(n, 51.5, n / 1000, {10 * n: hours(-1)})
    assert len(readings_in(run(api)[0])) == 131
    assert set(api.statuses) == {200}


def test_the_hourly_limit_is_kept_too():
    clock = QuickClock(T0)
    client = Client(None, "", clock, openaq.LIMITS)

    async def times():
        return [await client._pace() or clock.now() for _ in range(2100)]

    sent = asyncio.run(times())
    assert all(sent[n + 60] - sent[n] > 60 for n in range(2040))
    assert all(sent[n + 2000] - sent[n] > HOUR for n in range(100))


def test_a_429_waits_for_the_reset_and_server_errors_back_off(api):
    api.failures = [(429, {"x-ratelimit-reset": 42}, b""), *[(503, {}, b"")] * 3]
    assert len(readings_in(run(api)[0])) == 2
    first, *waits = (api.requests[n + 1][0] - api.requests[n][0] for n in range(4))
    assert first >= 42 and 2 <= waits[0] < waits[1] < waits[2]


@pytest.mark.parametrize("failure", [(500, {}, b""), (200, {}, b"<html>"), (200, {}, b'{"results": [1]}')])
def test_an_outage_of_days_is_caught_up_afterwards(api, failure):
    def fail():
        api.failures = [failure] * 100

    def recover():
        api.failures = []
        api.hours[10] |= hours(*range(120))

    _, during, after = run(api, fail, recover, every_s=60 * HOUR)
    assert (during, readings_in(after)) == ([], [("1", at(n), 5) for n in range(120)])


def test_a_redirect_is_not_followed_with_the_key(api):
    with OpenAQService(api.clock) as elsewhere:
        api.failures = [(302, {"Location": f"{elsewhere.url}/locations"}, b"")]
        with pytest.raises(AirmendError, match="HTTP 302"):
            run(api)
    assert not elsewhere.requests


def test_a_refused_key_stops_the_feed_and_is_not_shown(api, caplog):
    caplog.set_level(logging.DEBUG)
    api.failures = [(500, {}, b"")]
    with pytest.raises(AirmendError, match="refused the API key") as refusal:
        run(api, key="wrong-key")
    assert caplog.records and "wrong-key" not in str([refusal.value, *map(vars, caplog.records)])


def test_airnow_history_and_region(files):
    assert run(files) == [[("001", at(-5), 2), ("001", at(-1), 6)]]
    assert len(run(files, box=None)[0]) == 4


def test_airnow_rewritten_files_are_read_again_and_unchanged_ones_are_not(files):
    def rewrite():
        files.hours[T0 - 5 * HOUR] |= {("003", 51.2, 0.2): 4}
        files.hours[T0] = {("001", 51.5, 0.1): 11}

    _, soon, within_the_hour = run(files, rewrite, nothing, every_s=1900)
    assert (soon, within_the_hour) == ([("001", at(0), 11)], [("003", at(-5), 4)])
    assert files.statuses.count(200) == 4


def test_airnow_survives_a_broken_file_and_names_a_wrong_address(files):
    files.failures = [(200, {}, b"\x00\x01")]
    assert len(run(files)[0]) == 2
    files.hours = {}
    with pytest.raises(AirmendError, match="--airnow-url"):
        run(files)


@pytest.mark.parametrize("source", ["openaq", "airnow"])
def test_the_command_publishes_to_kafka(source):
    broker, clock = shared_broker(), QuickClock()
    hour = int(clock.now() // HOUR - 2) * HOUR
    with (OpenAQService if source == "openaq" else AirNowService)(clock) as service:
        if source == "openaq":
            service.add(1, 51.5, -0.1, {10: {hour: 12.4}})
        else:
            service.hours = {hour: {("1", 51.5, -0.1): 12.4}}
        command = [sys.executable, "-c", "from airmend.cli import main; main()", "feed", source, "--once"]
        command += [f"--{source}-url", service.url, "--broker", broker.address, "--name", f"feed-{source}"]
        command += ["--bbox", "-1,51,1,52", "--history-days", "0.5", "--log-level", "debug"]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"AIRMEND_OPENAQ_API_KEY": KEY})
    assert done.returncode == 0, done.stderr
    assert KEY not in done.stdout + done.stderr
    messages = broker.read(f"feed-{source}.readings")
    assert (messages[0]["latitude"], messages[0]["longitude"]) == (51.5, -0.1)
    assert [(one["station"], one["time"], one["pm25"]) for one in messages if "time" in one] == [("1", iso(hour), 12.4)]
