"""The JSON API, GeoJSON and the settings of maps."""

import gzip
import json
import urllib.error
import urllib.parse
import urllib.request

import pytest
from pages import MARKUP, OPENER, SCRIPT, at_work, get, series, serving, smoke_at_a_dead_monitor, with_places
from watches import ALERT, Watch, told

from airmend.engine.batches import Station
from airmend.outputs.monitoring import api
from airmend.outputs.monitoring.maps import MapSettings
from airmend.outputs.monitoring.metrics import Metrics
from airmend_models.errors import AirmendError
from airmend_models.pollutants import NO2

SITE = "https://maps.example.org"


@pytest.fixture(scope="module")
def smoke():
    with serving(at_work(smoke_at_a_dead_monitor())) as url:
        yield url


def refusal(url, body=None):
    with pytest.raises(urllib.error.HTTPError) as refused:
        get(urllib.request.Request(url, body))
    return refused.value.code


def properties(*watches):
    return {each["id"]: each["properties"] for each in json.loads(api.geojson(at_work(*watches)))["features"]}


def test_the_api_gives_a_stations_hours_and_the_readings_behind_its_fill(smoke):
    station = get(f"{smoke}/api/station?{urllib.parse.urlencode({'id': SCRIPT})}")
    assert (station["state"], station["band"], station["estimated"]) == ("silent", "unhealthy", True)
    assert [hour["status"] for hour in station["hours"]] == ["observed"] * 30 + ["filled"] * 4
    assert station["hours"][-1]["time"] == station["time"] == get(f"{smoke}/api/status")["closed_hour"]
    assert station["hours"][29]["time"] == station["last_heard"]
    assert {each["station"]: each["pm25"] for each in station["neighbours"]} == dict.fromkeys(
        (MARKUP, "park", "school"), station["pm25"]
    )


def test_the_api_lists_open_alerts_in_the_topics_form(smoke):
    everything, first = get(f"{smoke}/api/alerts"), get(f"{smoke}/api/alerts?limit=1")
    assert [alert["kind"] for alert in everything["alerts"]] == ["air_quality"] * 4 + ["silent"]
    assert (first["total"], len(first["alerts"])) == (5, 1)
    for alert in everything["alerts"]:
        ALERT.validate(alert)


def test_alerts_go_by_band_and_then_by_value_across_shards():
    """`a` is held in the highest band, though its value has fallen below that of `b`."""
    shards = [Watch("abcd", engine={"shard": at, "shards": 2, "checks": False}, scale="eea") for at in range(2)]
    for watch in shards:
        watch.hours(3, 5, a=150, b=100, c=60, d=70, wobble=0)
        watch.hours(1, 5, a=130, b=135, c=60, d=70, wobble=0)
    ranked = told(api.alerts(at_work(*shards), 9)["alerts"], "station", "band", "pm25")
    assert ranked == [("a", "extremely-poor", 130), ("b", "very-poor", 135), ("d", "poor", 70), ("c", "poor", 60)]
    assert told(api.alerts(at_work(*shards), 1)["alerts"], "station") == ["a"]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/api/station?id=nobody", None, 404),
        ("/api/station", None, 400),
        ("/api/alerts?limit=-1", None, 400),
        ("/api/stations", b"[]", 405),
        ("/api/stations.geojson?pollutant=no2", None, 404),
        ("/static/../routes.py", None, 404),
    ],
)
def test_bad_requests_are_refused(smoke, path, body, status):
    assert refusal(smoke + path, body) == status


@pytest.mark.parametrize("role", ["starting", "recovering", "standby"])
def test_a_worker_without_its_stations_neither_denies_one_nor_wipes_a_map(role):
    metrics = Metrics()
    metrics.role.state(role)
    with serving(metrics) as url:
        assert refusal(f"{url}/api/station?id=a") == refusal(f"{url}/api/stations.geojson") == 503


def test_a_request_is_about_pm25_unless_it_names_another_pollutant():
    gas, dust = Watch("ab", engine={"pollutant": NO2}), Watch("abc")
    gas.hours(3, 250)
    dust.hours(3, 5)
    with serving(at_work(gas, dust)) as url:
        assert [each["pm25"] for each in get(f"{url}/api/stations")] == [5, 5, 5]
        assert get(f"{url}/api/station?id=a&pollutant=no2")["no2"] == 250
        assert get(f"{url}/api/stations.geojson?pollutant=no2")["features"][0]["properties"]["no2"] == 250
        assert [get(f"{url}/api/alerts{query}")["total"] for query in ("", "?pollutant=no2")] == [0, 2]
        status = get(f"{url}/api/status")
    assert (status["stations"]["reporting"], status["held_shards"]) == (3, [0])
    assert told(status["pollutants"], "name", "open_alerts") == [("pm25", 0), ("no2", 2)]
    assert api.status(at_work(gas))["pollutant"]["name"] == "no2"


def test_geojson_tells_an_estimate_from_a_measurement():
    watch = Watch()
    watch.engine.describe([Station("a", name=MARKUP), nowhere := Station("nowhere")])
    watch.stations.append(nowhere)
    watch.hours(13, 40, wobble=0)
    watch.hours(1, 40, wobble=0, b=None)
    with serving(at_work(watch)) as url, OPENER.open(f"{url}/api/stations.geojson") as answer:
        assert answer.headers["Content-Type"] == "application/geo+json"
        collection = json.load(answer)
    assert collection["type"] == "FeatureCollection"
    features = {each["id"]: each for each in collection["features"] if each["type"] == "Feature"}
    assert features["a"]["geometry"] == {"type": "Point", "coordinates": [-0.1, 51.5]}
    assert features["nowhere"]["geometry"] is None
    both = {"time": "2015-08-20T13:00:00Z", "pm25": 40, "band": "unhealthy-for-sensitive-groups", "index": 112}
    measured = {"station": "a", "name": MARKUP, "status": "observed", "basis": "measured", "lower": None}
    estimated = {"name": None, "status": "filled", "basis": "estimated", "estimated": True}
    assert (both | measured).items() <= features["a"]["properties"].items()
    assert (both | estimated).items() <= features["b"]["properties"].items()
    assert [features["b"]["properties"][side] for side in ("lower", "upper")] == pytest.approx([32, 48], abs=0.5)


def test_a_long_answer_is_compressed_for_those_who_ask():
    watch = Watch([f"station-{number}" for number in range(20)])
    watch.hours(2, 5)
    with serving(at_work(watch)) as url:
        request = urllib.request.Request(f"{url}/api/stations.geojson", headers={"Accept-Encoding": "gzip, br"})
        with OPENER.open(request) as answer:
            assert answer.headers["Content-Encoding"] == "gzip"
            assert answer.headers.get_all("Vary") == ["Accept-Encoding", "Origin"]
            assert json.loads(gzip.decompress(answer.read())) == get(request.full_url)


def test_a_virtual_station_is_marked_and_a_listed_one_is_not_retired():
    watch = with_places(5)
    found, metrics = properties(watch), at_work(watch, per_station=True)
    school = {"state": "virtual", "virtual": True, "status": "filled", "basis": "estimated", "last_heard": None}
    assert school.items() <= found["school"].items() and found["school"]["pm25"] == pytest.approx(80, abs=1)
    assert [(found[id]["state"], found[id]["pm25"]) for id in ("planned", "faulty")] == [("awaited", None)] * 2
    assert api.station(metrics, "planned")["hours"] == []
    states = {state: count for state, count in series(metrics, "stations", "state").items() if count}
    assert states == {"reporting": 4, "virtual": 1, "awaited": 2}
    assert series(metrics, "station_virtual", "station") == {"school": 1}


def test_geojson_says_when_the_band_of_a_measured_hour_rests_on_fills():
    watch = Watch()
    watch.hours(5, 20)
    watch.hours(2, 20, a=None)
    watch.hours(1, 20)
    assert {"status": "observed", "basis": "estimated"}.items() <= properties(watch)["a"].items()


def test_geojson_gives_a_retired_station_no_value_and_an_empty_network_no_features():
    watch = Watch()
    assert all(each["pm25"] is None for each in properties(watch).values())
    watch.hours(3, 20)
    watch.engine.describe([Station("a", state="retired")])
    watch.hours(2, 20, a=None)
    assert [properties(watch)["a"][name] for name in ("state", "time", "pm25", "band")] == ["retired", None, None, None]


@pytest.mark.parametrize(
    ("origins", "asking", "allowed"),
    [
        ((), SITE, False),
        ((SITE,), SITE, True),
        (("HTTPS://Maps.example.org:443/",), SITE, True),
        ((SITE,), f"{SITE}.other.example", False),
        ((SITE,), "http://maps.example.org", False),
        (("*",), SITE, True),
    ],
)
def test_only_allowed_sites_may_read_the_geojson_and_none_the_rest(origins, asking, allowed):
    def header(path):
        with OPENER.open(urllib.request.Request(url + path, headers={"Origin": asking})) as answer:
            return answer.headers["Access-Control-Allow-Origin"]

    with serving(at_work(Watch()), MapSettings(origins)) as url:
        assert header("/api/stations.geojson") == (asking if allowed else None)
        assert header("/api/status") is header("/metrics") is None


@pytest.mark.parametrize(
    "settings",
    [
        {"origins": ("maps.example.org",)},
        {"origins": (f"{SITE}/map.html",)},
        {"origins": ("null",)},
        {"tiles": f"{SITE}/{{z}}/{{x}}/{{y}}.png?key=secret"},
        {"attribution": "Somebody"},
        *(
            {"tiles": tiles, "attribution": "Somebody"}
            for tiles in (
                "https://{s}.example.org/{z}/{x}/{y}.png",
                "https://*.example.org/{z}/{x}/{y}.png",
                "https://me:secret@example.org/{z}/{x}/{y}.png",
                "https://example.org; script-src */{z}/{x}/{y}.png",
                "https://example.org/{z}/{x}/{y}{r}.png?key=secret",
                "https://example.org/tiles.png",
                "/{z}/{x}/{y}.png",
            )
        ),
    ],
)
def test_bad_map_settings_are_refused_without_repeating_a_key(settings):
    with pytest.raises(AirmendError, match="--map-") as refused:
        MapSettings(**settings)
    assert "secret" not in str(refused.value)
