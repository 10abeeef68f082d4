"""Places with no monitor."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from replays import LATER, START, Replay, event, patchy, readings, steady, story, town

from airmend.engine.batches import Station
from airmend.engine.corrections import Span
from airmend.engine.view import EngineView
from airmend.outputs.pipeline import Pipeline
from airmend_models.profiles import load_profile

IDS = "abc"
SCHOOL = Station("school", 51.51, -0.09, state="virtual")
ISLAND = Station("island", 60.0, -30.0, state="virtual")


@pytest.fixture(scope="module")
def learned():
    return load_profile()


def running(profile, hours, *stations, **settings):
    """A town whose last closed hour is `hours` - 2."""
    return Replay(profile, [*town(*IDS), *stations], **settings).hourly(steady(IDS, range(hours)))


def hours_of(replay, station="school", *, virtual=True):
    table = replay.table().filter(pl.col("flags").list.contains("virtual") == virtual, station=station)
    return table["hour"].to_list()


def test_each_hour_is_filled_live_and_at_day_close(profile):
    replay = running(profile, 30, SCHOOL)
    assert hours_of(replay) == list(range(29))
    fields = "status", "stage", "flags", "gap_hours", "neighbours"
    assert story(replay, "school", 0, *fields) == [
        ("filled", stage, ["virtual"], None, 3) for stage in ("live", "daily")
    ]
    assert replay.table().filter(station="school")["pm25"].is_between(17, 27).all()


def test_beyond_any_monitor_it_is_unfilled(profile):
    nowhere = Station("nowhere", state="virtual")
    table = running(profile, 4, ISLAND, nowhere).table().filter(pl.col("station").is_in(["island", "nowhere"]))
    assert table.select("status", "pm25", "flags").rows() == [("unfilled", None, ["no_data", "virtual"])] * 6


def test_it_is_never_retired_or_expected_to_report(learned):
    replay = running(learned, 3, SCHOOL, retire_hours=24).send(steady(IDS, range(3, 270)))
    assert hours_of(replay) == list(range(269))
    view = EngineView(replay.engine)
    slots = np.array([view.slot_of("school")])
    assert view.is_active(slots) and view.virtual[slots] and not view.never_heard(slots)
    assert sorted(view.ids[view.expected()]) == list(IDS)


def test_virtual_stations_change_no_real_record(profile):
    stations, batch = patchy(1, hours=100)
    crowd = [Station(f"v{n}", 51.5 + n / 4000, -0.1, state="virtual") for n in range(profile.max_neighbours + 2)][:40]
    alone, crowded = (Replay(profile, [*more, *stations]).hourly(batch).finish() for more in ([], crowd))
    assert_frame_equal(crowded.revisions().filter(pl.col("station").str.starts_with("s")), alone.revisions())


def test_batches_shards_and_restarts_agree(learned):
    stations, batch = patchy(2, hours=70)
    # s5 first reports in hour 23 or later.
    stations = [SCHOOL, ISLAND, *stations, Station("s5", state="virtual"), event("park", 30, 50, **PARK)]
    expected = Replay(learned, stations).send(batch).finish().revisions()
    assert expected.filter(station="park")["hour"].unique().sort().to_list() == list(range(30, 50))
    shards = [Replay(learned, stations, shard=shard, shards=2) for shard in range(2)]
    for replay in shards:
        hours = (batch.select(batch.time == time) for time in np.unique(batch.time))
        for hour in replay.restarting(hours, np.random.default_rng(0), 0.2):
            replay.send(hour)
    together = pl.concat([replay.finish().revisions() for replay in shards])
    assert_frame_equal(together.sort("station", "time", maintain_order=True), expected)


PARK = {"latitude": 51.53, "longitude": -0.08, "state": "virtual"}


@pytest.mark.parametrize("late", [0, 5, 30])
def test_its_first_reading_makes_it_ordinary_however_late(learned, late):
    def run(late):
        replay = running(learned, 11 + late, SCHOOL).send(readings(("school", 10, 40.0)))
        return replay.hourly(steady(IDS, range(11 + late, 130)))

    replay = run(late)
    assert hours_of(replay) == list(range(10))
    assert hours_of(replay, virtual=False) == list(range(10, 129))
    settled = pl.col("hour") < 24
    assert_frame_equal(replay.table().filter(settled), run(0).table().filter(settled))
    view = EngineView(replay.engine)
    assert view.slot_of("school") in view.expected()
    assert view.slot_of("school") in view.neighbours(view.slot_of("a"), 3)[0]


def test_a_list_that_is_sent_again_does_not_make_it_virtual_again(learned):
    replay = running(learned, 4, SCHOOL).send(readings(("school", 3, 40.0)))
    assert not EngineView(replay.engine).virtual.any()
    replay.hourly(steady(IDS, range(4, 6))).describe(SCHOOL, Station("school", state="virtual"))
    assert replay.refused == {}
    assert hours_of(replay.hourly(steady(IDS, range(6, 9)))) == [0, 1, 2]


def test_a_null_or_an_error_code_is_no_first_reading(learned):
    replay = running(learned, 4, SCHOOL).send(readings(("school", 1, -999.0), ("school", 3, np.nan)))
    assert hours_of(replay.hourly(steady(IDS, range(4, 7)))) == list(range(6))


def test_a_station_that_has_reported_cannot_become_virtual(learned):
    replay = running(learned, 4).describe(Station("a", state="virtual", name="Mill Lane"))
    assert list(replay.refused) == [0] and "has reported PM2.5" in replay.refused[0]
    assert hours_of(replay.hourly(steady("bc", range(4, 8))), "a") == []
    assert EngineView(replay.engine).description("a").name == "Mill Lane"


def test_without_a_date_it_starts_with_the_open_hour_and_ends_only_if_retired(learned):
    replay = running(learned, 4).describe(SCHOOL)
    view = EngineView(replay.engine)
    slots = np.array([view.slot_of("school")])
    assert view.is_active(slots)
    for hour, state in ((4, "muted"), (6, "active"), (8, "retired"), (10, "active"), (12, "virtual")):
        replay.hourly(steady(IDS, [hour, hour + 1])).describe(Station("school", state=state))
        assert view.is_active(slots) == (hour not in (8, 10))
    assert hours_of(replay.hourly(steady(IDS, [14, 15]))) == [*range(3, 9), 13, 14]


def test_a_date_in_the_past_gives_the_records_of_a_punctual_description(learned):
    described = event("park", 5, **PARK)
    punctual = running(learned, 52, described)
    late = running(learned, 31).describe(described).hourly(steady(IDS, range(31, 52)))
    assert hours_of(late, "park") == list(range(5, 51))
    assert_frame_equal(
        late.table().select("station", "time", "pm25"), punctual.table().select("station", "time", "pm25")
    )


def test_older_hours_are_restated_for_it_alone(learned):
    replay = running(learned, 2).send(steady(IDS, range(2, 260))).describe(event("park", 5, **PARK))
    spans = replay.engine.state.corrections.spans
    assert Span("park", START + 5, START + 258, spreads=False) in spans and not any(span.spreads for span in spans)


def test_a_date_far_ahead_is_waited_for(learned):
    assert hours_of(running(learned, 2, event("park", 50, **PARK)).send(steady(IDS, range(2, 54))), "park") == [
        50,
        51,
        52,
    ]


def test_its_hours_start_when_those_of_its_nearest_monitor_do(learned):
    replay = Replay(learned, [*town(*IDS), SCHOOL]).hourly(steady(IDS, [0.5, 1.5, 2.5]))
    assert hours_of(replay) == [0.5, 1.5]


def test_past_the_limit_of_stations_it_is_refused(learned):
    replay = Replay(learned, max_stations=3).hourly(steady(IDS, range(3))).describe(SCHOOL)
    assert "no room" in replay.refused[0]


def test_its_daily_means_are_marked(learned):
    replay = Replay(learned, [*town(*IDS), SCHOOL])
    pipeline = Pipeline(replay.engine)
    replay.send(steady(IDS, range(30)))
    days = pl.concat([pipeline.follow(records, LATER).days for records in replay.published])
    fields = "station", "virtual", "filled_hours", "observed_hours", "reported_hours"
    assert sorted(days.select(fields).rows()) == [*((one, False, 0, 24, 24) for one in IDS), ("school", True, 24, 0, 0)]


def test_a_listed_station_with_no_reading_is_awaited_until_it_is_retired(learned):
    listed = [Station(one, 51.5, 0.1, name=one.title()) for one in ("new", "cancelled", "broken")]
    replay = running(learned, 3, SCHOOL, *listed).send(readings(("broken", 2, np.nan)))
    view = EngineView(replay.describe(Station("cancelled", state="retired")).restart().engine)
    assert view.awaited() == listed[:1]
    assert view.ids[view.never_heard(np.arange(len(view.ids)))].tolist() == ["broken"]


def test_names_and_alert_switches_are_kept(learned):
    replay = running(learned, 3, Station("a", name="Mill Lane", alerts=False), Station("b", alerts=False))
    view = EngineView(replay.describe(Station("b", alerts=True), Station("a", timezone="UTC")).restart().engine)
    slots = np.array(list(map(view.slot_of, IDS)))
    assert (view.names(slots), view.alerts[slots].tolist()) == (["Mill Lane", None, None], [False, True, True])
