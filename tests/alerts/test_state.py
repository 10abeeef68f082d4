"""However the work is interrupted or shared out, the messages are the same."""

import functools
import json

import pytest
from replays import START
from watches import Watch

from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine.batches import HOUR_S

HOURS = 80


def watches(shards):
    stations = SimulatedNetwork(24, city_size=12).stations()
    return [Watch(stations, engine={"shard": at, "shards": shards}, thresholds=(15, 25)) for at in range(shards)]


def feed(watch, hours, after_each=lambda: None):
    period = SimulatedNetwork(24, first_hour=START, missing=0.2, city_size=12).take(HOURS)
    period.reported[:, 38:45] = False
    sent = period.readings()
    for watch.hour in hours:
        # One station in eight reports four hours late.
        arrives = sent.time // HOUR_S - START + [4 * (int(station[-2:]) % 8 == 0) for station in sent.station]
        watch.take(sent.select(arrives == watch.hour))
        after_each()
    return watch


def said(*watches):
    messages = [message | {"revision": 0} for watch in watches for message in watch.alerts + watch.days]
    return sorted(map(json.dumps, messages))


@functools.cache
def undisturbed():
    watch = feed(*watches(1), range(HOURS))
    assert {(alert["kind"], alert["state"]) for alert in watch.alerts} >= {
        (kind, state) for kind in ("air_quality", "silent", "outage") for state in ("firing", "resolved")
    }
    return watch


def test_each_alert_fires_before_it_resolves_and_resolves_once():
    firing = set()
    for alert in undisturbed().alerts:
        (firing.add if alert["state"] == "firing" else firing.remove)(alert["id"])
    assert firing == {alert["id"] for alert in undisturbed().open_alerts()}


def test_a_restart_every_hour_neither_repeats_nor_loses_a_message():
    (watch,) = watches(1)

    def restart():
        watch.changelog = list(watch.engine.state.snapshot()) if watch.hour % 10 == 0 else watch.changelog
        watch.restart()

    assert said(feed(watch, range(HOURS), restart)) == said(undisturbed())


@pytest.mark.parametrize("merged_at", [HOURS, 42])
def test_three_shards_say_what_one_does_and_can_become_one(merged_at):
    shards, (whole,) = [feed(watch, range(merged_at)) for watch in watches(3)], watches(1)
    whole.changelog = list(shards[0].engine.state.snapshot())
    whole.restart()
    for other in shards[1:]:
        whole.engine.state.merge(other.engine.state)
    assert said(*shards, feed(whole, range(merged_at, HOURS))) == said(undisturbed())
