import asyncio
import logging

import pytest
from polls import T0, hours, readings_in, run
from services import HOUR, OpenAQService, QuickClock

from airmend.feeds.client import Client
from airmend.feeds.openaq.api import LIMITS
from airmend_models.errors import AirmendError


@pytest.mark.parametrize("per_minute", [60, 7])
def test_the_rate_limit_is_never_hit(api, per_minute):
    api.per_minute = per_minute
    for n in range(2, 131):
        api.add(n, 51.5, n / 1000, {10 * n: hours(-1)})
    assert len(readings_in(run(api)[0])) == 131
    assert set(api.statuses) == {200}


def test_the_hourly_limit_is_kept_too():
    clock = QuickClock(T0)
    client = Client(None, "", clock, LIMITS)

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
