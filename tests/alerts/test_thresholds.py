"""Each pollutant has its own thresholds, and its own alerts on the topic that they share."""

import click
import pytest
from watches import DUST, Watch, told

from airmend.cli.watching import alert_settings, take_alert_settings
from airmend_models.pollutants import CO, NO2, PM25


def bounds(options, *pollutants):
    command = click.command()(alert_settings(lambda **given: take_alert_settings(given, pollutants)))
    settings = command.main(options.split(), standalone_mode=False)
    return [settings.chosen_scale(pollutant).bounds for pollutant in pollutants]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [PM25.scales[0].bounds, (200,), (10,)]),
        ("--alert-scale eea --alert-from fair", [PM25.scales[1].bounds, (200,), (10,)]),
        ("--alert-threshold 25", [(25,), (200,), (10,)]),
        ("--alert-threshold NO2=400 --alert-threshold no2=100", [PM25.scales[0].bounds, (100, 400), (10,)]),
        ("--alert-threshold pm25=50 --alert-threshold co=4.5", [(50,), (200,), (4.5,)]),
    ],
)
def test_a_setting_applies_to_its_own_pollutant_alone(options, expected):
    assert bounds(options, PM25, NO2, CO) == expected


def test_a_bare_threshold_is_for_the_only_pollutant():
    assert bounds("--alert-threshold 100", NO2) == [(100,)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--alert-threshold 25", "give no2=25 or co=25"),
        ("--alert-threshold o3=120", "no pollutant that is filled"),
        ("--alert-threshold co=4000", "up to 90 mg/m³"),
        ("--alert-threshold no2=nan", "must be a number"),
        ("--alert-threshold no2=high", "must be a number"),
        ("--alert-scale eea", "are for PM2.5"),
    ],
)
def test_a_setting_that_fits_no_pollutant_is_refused(options, words):
    with pytest.raises(click.UsageError, match=words):
        bounds(options, NO2, CO)


def test_alerts_of_two_pollutants_never_share_a_key():
    watches = Watch(), Watch(engine={"pollutant": NO2})
    for watch in watches:
        watch.hours(12, 15)
        watch.hours(4, 600, a=None)
        watch.hours(4)
    pm25, no2 = (watch.alerts for watch in watches)
    assert set(told(no2, "kind")) == {"air_quality", "silent", "outage"}
    assert {f"no2|{key}" for key in told(pm25, "id")} == set(told(no2, "id", pollutant="no2"))
    assert not any({"pollutant", "virtual"} & alert.keys() for alert in pm25)


def test_a_threshold_alerts_in_the_pollutants_unit():
    watch = Watch(engine={"pollutant": DUST}, thresholds=(0.5,))
    watch.hours(12, 0.123, wobble=0.002)
    alerts = watch.hours(4, 0.876, wobble=0.002, a=None)
    assert told(alerts, "summary", station="b") == ["Dust: Above 0.5: measured hourly value 0.876 mg/m³"]
    assert told(alerts, "basis", station="a", kind="air_quality") == ["estimated"]
    assert told(alerts, "summary", kind="silent") == ["Dust: Silent for 3 h; last read 0.125 mg/m³"]
