"""`airmend feed` on Apache Kafka."""

import os
import subprocess
import sys

import pytest
from brokers import shared_broker
from services import HOUR, KEY, AirNowService, OpenAQService, QuickClock, iso


@pytest.fixture
def broker():
    return shared_broker()


def airmend(*arguments):
    command = [sys.executable, "-c", "from airmend.cli import main; main()", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"AIRMEND_OPENAQ_API_KEY": KEY})
    assert done.returncode == 0, done.stderr
    assert KEY not in done.stdout + done.stderr


@pytest.mark.parametrize("source", ["openaq", "airnow"])
def test_a_restarted_feed_retracts_what_it_published_and_nothing_else(broker, tmp_path, source):
    clock, cluster = QuickClock(), ("--broker", broker.address, "--name", f"feed-{source}")
    first, withdrawn, gap, last = (int(clock.now() // HOUR - back) * HOUR for back in (5, 4, 3, 2))

    def poll(*times):
        with (OpenAQService if source == "openaq" else AirNowService)(clock) as service:
            if source == "openaq":
                service.add(1, 51.5, -0.1, {10: dict.fromkeys(times, 12.4)})
            else:
                values = dict.fromkeys((first, withdrawn, gap, last), "") | dict.fromkeys(times, 12.4)
                service.hours = {time: {("1", 51.5, -0.1): value, ("2", 40, -70): 9} for time, value in values.items()}
            options = "--bbox", "-1,51,1,52", "--history-days", 0.5, "--log-level", "debug"
            airmend("feed", source, "--once", f"--{source}-url", service.url, *cluster, *options)

    poll(first, withdrawn, last)
    (tmp_path / "logger.csv").write_text(f"station,time,pm25\n1,{iso(gap)},7\n")
    airmend("send", tmp_path / "logger.csv", *cluster)
    poll(first, last)
    messages = [one for one in broker.read(f"feed-{source}.readings") if one["station"] == "1"]
    assert {(one["latitude"], one["longitude"]) for one in messages if "latitude" in one} == {(51.5, -0.1)}
    assert [(one["time"], one["pm25"], one.get("valid", True)) for one in messages if "time" in one] == [
        *[(iso(time), 12.4, True) for time in (first, withdrawn, last)],
        (iso(gap), 7, True),
        (iso(withdrawn), None, False),
    ]
