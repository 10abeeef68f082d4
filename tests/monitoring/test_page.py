"""The status page in Chromium, and its API."""

import json
import urllib.error
import urllib.parse
import urllib.request

import pytest
from browser import browser  # noqa: F401
from pages import serving
from replays import START
from selenium.webdriver import ActionChains, Keys
from watches import ALERT, DUST, Watch

from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine.batches import Station
from airmend.engine.corrections import Span
from airmend.outputs.monitoring.metrics import Metrics

SCRIPT, MARKUP = "<script>", '"><img src=x onerror=alert(1)>/../?#&='


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return json.load(answer)


def text(name):
    return f"document.getElementById('{name}').textContent"


@pytest.fixture(scope="module")
def smoke():
    """Smoke has reached a dead monitor."""
    watch = Watch([SCRIPT, MARKUP, "park", "school"])
    watch.engine.describe([nowhere := Station("nowhere")])
    watch.stations.append(nowhere)
    watch.hours(30, 15)
    watch.hours(4, 80, nowhere=5, **{SCRIPT: None})
    with serving(Metrics(lambda: [watch.pipeline])) as url:
        yield url


@pytest.fixture
def page(browser):  # noqa: F811
    yield browser
    assert browser.errors() == []
    browser.get("about:blank")


def test_the_page_shows_a_station_named_script_as_text(page, smoke):
    page.get(smoke)
    page.until(f"{text('station-name')} === '<script>'")
    assert "estimated live" in page.until(text("station-note"))
    assert MARKUP in page.until(text("neighbours"))
    assert "<script>Unhealthy: estimated NowCast" in page.until(text("alerts"))
    assert page.until(text("map-note")) == "1 with no position"
    assert page.until("document.querySelectorAll('#chart circle.live').length") == 4
    assert page.execute_script("return [document.scripts.length, document.images.length]") == [1, 1]
    assert all(address.startswith(smoke) for address in page.loaded())


def test_a_station_is_picked_by_search_or_on_the_map(page, smoke):
    page.get(smoke)
    page.until(f"{text('station-name')} === '<script>'")
    page.find_element("css selector", "#search input").send_keys("ONERROR", Keys.ENTER)
    page.until(f"{text('station-name')} === {json.dumps(MARKUP)}")
    shown = page.execute_async_script("import('./static/main.js').then(({map}) => arguments[0](map.shown))")
    ((x, y),) = [(point["px"], point["py"]) for point in shown if point["station"] == "park"]
    canvas = page.find_element("id", "map")
    from_centre = x - canvas.size["width"] / 2, y - canvas.size["height"] / 2
    ActionChains(page).move_to_element_with_offset(canvas, *map(round, from_centre)).click().perform()
    page.until(f"{text('station-name')} === 'park'")


def test_the_page_gives_a_doubted_leap_no_band_and_says_when_alerts_are_paused(page):
    watch = Watch(late_h=100)
    watch.hours(12, 2)
    watch.hours(1, 2, a=320)
    with serving(Metrics(lambda: [watch.pipeline])) as url:
        page.get(f"{url}/#station=a")
        assert page.until(text("station-value")).startswith("320.0")
        assert page.until(text("station-band")) == "air quality unknown"
        assert "paused" in page.until(text("figures"))
        page.get("about:blank")


def test_the_page_shows_restatements_once_there_are_any(page):
    watch = Watch()
    watch.hours(3, 5)
    with serving(Metrics(lambda: [watch.pipeline])) as url:
        page.get(url)
        page.until(text("figures"))
        assert not page.find_element("id", "restatements").is_displayed()
        vars(watch.pipeline.restated).update(passes=1, records=1200, not_done=48, failures=2, waiting_for=MARKUP)
        watch.engine.state.corrections.add_spans([Span("a", START - 900, START - 800)])
        page.until(f"{text('restatements')}.includes('Pending')")
        assert page.find_element("id", "restatements").text.splitlines()[1:] == [
            "Pending: 1 span of hours",
            f"Held up: {MARKUP}",
            "Restated 1,200 records and 0 daily means in 1 pass",
            "48 hours not restated: the history has expired",
            "2 passes failed: see the log",
        ]
        page.get("about:blank")


def test_the_page_shows_another_pollutant_in_its_own_unit(page):
    watch = Watch(engine={"pollutant": DUST})
    watch.hours(5, 0.123, wobble=0.002)
    with serving(Metrics(lambda: [watch.pipeline])) as url:
        page.get(url)
        assert page.until(text("station-value")) == "0.123mg/m³"
        assert "0.15" in page.until(text("chart"))  # the top of its axis
        page.get("about:blank")


def test_the_page_shows_5000_stations_from_two_shards(page):
    network = SimulatedNetwork(5000, first_hour=START - 4)
    shards = [Watch(network.stations(), engine={"shard": shard, "shards": 2}) for shard in range(2)]
    readings = network.take(4).readings()
    for watch in shards:
        watch.take(readings)
    with serving(Metrics(lambda: [watch.pipeline for watch in shards])) as url:
        page.get(f"{url}/#station={network.ids[-1]}")
        page.until(f"{text('station-name')} === '{network.ids[-1]}' && {text('neighbours')}.includes('km')")
        assert "of 5,000" in page.until(text("figures"))
        page.get("about:blank")


def test_a_standby_says_so_and_a_worker_that_has_gone_is_not_shown_as_well(page):
    metrics = Metrics()
    metrics.role.state("standby")
    with serving(metrics) as url:
        page.get(url)
        page.until(f"{text('map-note')}.includes('stands by')")
        assert page.errors() == []
    page.until(f"{text('role')}.includes('not answering')")
    page.get("about:blank")
    assert all("ERR_CONNECTION" in error for error in page.errors())


def test_the_api_gives_a_stations_hours_and_the_readings_behind_its_fill(smoke):
    station = get(f"{smoke}/api/station?{urllib.parse.urlencode({'id': SCRIPT})}")
    assert (station["state"], station["band"], station["estimated"]) == ("silent", "unhealthy", True)
    assert [hour["status"] for hour in station["hours"]] == ["observed"] * 30 + ["filled"] * 4
    assert station["hours"][-1]["time"] == get(f"{smoke}/api/status")["closed_hour"] == "2015-08-21T09:00:00Z"
    assert {each["station"]: each["pm25"] for each in station["neighbours"]} == {
        MARKUP: 80.2,
        "park": 80.2,
        "school": 80.2,
    }


def test_the_api_lists_open_alerts_in_the_topics_form(smoke):
    everything, first = get(f"{smoke}/api/alerts"), get(f"{smoke}/api/alerts?limit=1")
    assert [alert["kind"] for alert in everything["alerts"]] == ["air_quality"] * 4 + ["silent"]
    assert (first["total"], len(first["alerts"])) == (5, 1)
    for alert in everything["alerts"]:
        ALERT.validate(alert)


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/api/station?id=nobody", None, 404),
        ("/api/station", None, 400),
        ("/api/alerts?limit=-1", None, 400),
        ("/api/stations", b"[]", 405),
        ("/static/../routes.py", None, 404),
    ],
)
def test_bad_requests_are_refused(smoke, path, body, status):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        get(urllib.request.Request(smoke + path, body))
    assert refusal.value.code == status
