"""State after 40 days, in which the station A fell silent on day 18. From version 3 on it has PM10 too.

Later versions must go on reading it. `PYTHONPATH=tests python tests/engine/test_stored_months.py` adds a new version's.
"""

from pathlib import Path

import msgspec
import numpy as np
import pytest
from replays import LATER, START, Attentive, Replay, event, steady, town
from sampled import every, samples_of

from airmend.engine.window import WINDOW_HOURS
from airmend.kafka.changelog import VERSION, Changelog, Checkpoint
from airmend_models.memory import MEMORY_HOURS, pack
from airmend_models.pollutants import PM10, PM25

HOURS, SILENT_FROM = 40 * 24, 18 * 24


def fixture(version):
    return Path(__file__).with_name(f"months-version-{version}.msgpack")


def restored(version):
    stored = dict(msgspec.msgpack.decode(fixture(version).read_bytes()))
    return Replay(Attentive()).restart(list(Changelog("", 0).replay(stored)))


def live():
    replay = Replay(Attentive(), town(*"ABCD"), checks=False).describe(event("B", HOURS - 5, HOURS - 3, state="muted"))
    replay.engine.accept_companions(PM10, steady("ABD", range(HOURS - 9, HOURS + 1)), LATER)
    replay.engine.accept_companions(PM10, samples_of(every(15, [1, 2], 60 * HOURS, "C")), LATER)
    return replay.send(steady("ABC", range(SILENT_FROM))).send(steady("BC", range(SILENT_FROM, HOURS)))


@pytest.mark.parametrize("version", [1, 2])
def test_a_station_that_was_out_before_the_upgrade_is_filled_from_the_history_that_was_kept(version):
    replay = restored(version)
    window, slot = replay.engine.state.window, replay.engine.state.stations.slots["A"]
    hours = np.arange(window.origin - START, SILENT_FROM)
    assert len(hours) > WINDOW_HOURS
    np.testing.assert_array_equal(window.past.ring[slot, (START + hours) % MEMORY_HOURS], pack(20.0 + hours % 3, PM25))
    replay.send(steady("BC", [HOURS]))
    assert replay.history("A", HOURS - 1)[0]["pm25"] > 160  # from a fit that knows its nearest neighbour


def test_memory_and_companions_are_carried_on_from_version_3():
    fits = {}
    for name, replay in ("stored", restored(3)), ("live", live()):
        replay.engine.accept_companions(PM10, samples_of(every(15, [3, 4], 60 * HOURS + 30, "C")), LATER)
        network = (
            replay.describe(event("B", HOURS - 5, state="active"))
            .send(steady("BCD", [HOURS, HOURS + 1]))
            .engine.network()
        )
        last = network.companions.values[:, 0, START + HOURS - 9 - network.memory.origin :][:, :10]
        usual = 20 + np.arange(HOURS - 9, HOURS + 1) % 3
        np.testing.assert_array_equal(last, [usual, usual + 1, [*[np.nan] * 9, 2.5], usual + 2])
        fits[name] = network.memory.fits[:3]
    for field in "made", "neighbours", "hours", "mean":
        assert fits["stored"][field] == pytest.approx(fits["live"][field])
    assert fits["stored"]["hours"].all()


if __name__ == "__main__":
    parts = Changelog("", 0).snapshot(live().engine.state.snapshot(), Checkpoint("", {}, 1))
    with fixture(VERSION).open("xb") as file:
        file.write(msgspec.msgpack.encode([one for part in parts for one in zip(part.keys, part.values, strict=True)]))
