"""The status page in Chromium, by what a person can do with it. tests/kafka/test_page_health.py has its failures."""

import re
import urllib.parse
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web
from brokers import wait_for
from browser import browser  # noqa: F401
from pages import (
    MARKUP,
    PRESENT,
    SCRIPT,
    at_work,
    get,
    hosting,
    serving,
    smoke_at_a_dead_monitor,
    up_to_date,
    with_places,
)
from replays import START
from selenium.webdriver import ActionChains, Keys
from watches import DUST, NeighbourMean, Watch

from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine.batches import HOUR_S, Station
from airmend.engine.corrections import Span
from airmend.outputs.monitoring import api
from airmend.outputs.monitoring.maps import MapSettings
from airmend.outputs.monitoring.metrics import Metrics
from airmend_models.arrays import Method
from airmend_models.pollutants import NO2

PHONE, LAPTOP = 390, 1280
LONG_ID = "GB-London-Marylebone-Road-kerbside-rooftop-0000000000000001"
both_screens = pytest.mark.parametrize("page", [PHONE, LAPTOP], indirect=True)
# Text that is cut off, or that sticks out of the page.
CUT = """
return [...document.querySelectorAll('body *:not(svg, svg *, select, option)')]
  .filter(each => each.clientWidth && each.scrollWidth > each.clientWidth + 8
    || each.getBoundingClientRect().right > arguments[0])
  .map(each => each.outerHTML.slice(0, 80))"""
LOAD_IMAGE = "Object.assign(new Image(), {onerror: () => arguments[1](), src: arguments[0]})"
PICKED_COLOUR = """
import('./static/main.js').then(({map}) => {
  map.draw();
  const middle = map.view.onScreen(map.view.project(map.selected)).map(Math.round);
  arguments[0]([...map.canvas.getContext('2d').getImageData(...middle, 1, 1).data]);
})"""
COUNT_FEATURES = """
fetch(arguments[0]).then(answer => answer.json()).then(all => all.features.length, () => 'refused').then(arguments[1])
"""


@pytest.fixture(scope="module")
def smoke():
    with serving(at_work(smoke_at_a_dead_monitor())) as url:
        yield url


@pytest.fixture(scope="module")
def outage():
    """Smoke over 160 stations, in pairs on the same spots. One of each of the first 54 pairs is down."""
    ids = [f"{'roof' if at % 2 or at >= 108 else 'kerb'}-{at}" for at in range(159)] + [LONG_ID]
    stations = [Station(id, 51 + at // 2 % 9 / 50, at // 18 / 30) for at, id in enumerate(ids)]
    watch = up_to_date(8, stations, engine={"checks": False})
    levels = {id: 60 + at for at, id in enumerate(ids)}
    watch.hours(4, **levels)
    watch.hours(4, **{id: level for id, level in levels.items() if "kerb-" not in id})
    with serving(at_work(watch)) as url:
        yield url


@pytest.fixture
def page(browser, request, monkeypatch):  # noqa: F811
    monkeypatch.setattr(api, "time", SimpleNamespace(time=lambda: (START + PRESENT) * HOUR_S))
    browser.screen(getattr(request, "param", LAPTOP))
    yield browser
    errors = browser.errors()
    browser.get("about:blank")
    browser.errors()
    assert [error for error in errors if "ERR_CONNECTION" not in error] == []  # a test's server ends before its page


def refresh(page):
    """As when the page's tab is shown again, which saves waiting for its timer."""
    page.execute_script("document.dispatchEvent(new Event('visibilitychange'))")


def on_map(page):
    """Where each station that the map shows is, from the map's middle, with the topmost last."""
    points = page.execute_async_script(
        "import('./static/main.js').then(({map}) => (map.draw(), arguments[0](map.shown)))"
    )
    size = page.find("#map").size
    return {
        one["station"]["station"]: (one["px"] - size["width"] / 2, one["py"] - size["height"] / 2) for one in points
    }


def estimate_at_the_dead_monitor(url):
    [station] = (each for each in get(f"{url}/api/stations") if each["station"] == SCRIPT)
    return "estimated {pm25:.1f} µg/m³\n90% interval {lower:.1f} to {upper:.1f}\n".format_map(station)


def focused(page):
    return page.switch_to.active_element.text


def test_ids_and_names_stay_text_and_nothing_comes_from_another_host(page, smoke):
    page.get(smoke)
    page.reads("#station-name", SCRIPT)
    assert page.reads("#role") == "active" and not page.find("#warning").is_displayed()
    assert f"Parc Hélène {MARKUP} park" in page.reads("#neighbours")
    assert "Unhealthy: estimated NowCast" in page.reads("#alerts", SCRIPT)
    assert "1 with no position" in page.reads("#map-note")
    assert page.until("document.querySelectorAll('#chart circle.live').length") == 4
    assert page.execute_script("return [document.scripts.length, document.images.length]") == [1, 1]
    assert all(address.startswith(smoke) for address in page.loaded())


@both_screens
def test_a_station_is_picked_on_the_map_or_from_an_alert_and_back_undoes_each(page, smoke):
    page.get(smoke)
    page.reads("#station-name", SCRIPT)
    page.press("#map", *on_map(page)["school"])
    page.reads("#station-name", "school")
    page.press("#alerts a[href*=park]")
    page.reads("#station-name", "Parc Hélène")
    assert page.in_view("#station-name") and page.in_view("#chart")
    page.press("#alerts a[href*=park]")  # again, which changes no address
    assert page.in_view("#station-name")
    for name in ("school", SCRIPT):
        page.back()
        page.reads("#station-name", name)


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_a_linked_station_is_on_screen_and_an_unknown_one_is_named(page, smoke):
    page.get(f"{smoke}/#{urllib.parse.urlencode({'station': MARKUP})}")
    page.reads("#station-value", "measured")
    assert page.reads("#station-name") == MARKUP and page.in_view("#station-name")
    page.get(f"{smoke}/#station=nobody")
    page.reads("#station-note", "no such station")
    assert all("404" in error for error in page.errors())


def test_the_maps_tooltip_says_estimated_with_the_interval(page, smoke):
    page.get(smoke)
    page.reads("#station-name", SCRIPT)
    for station, wanted in ((SCRIPT, estimate_at_the_dead_monitor(smoke)), ("school", "measured 80")):
        ActionChains(page, 0).move_to_element_with_offset(page.find("#map"), *on_map(page)[station]).perform()
        assert wanted in page.reads("#tip", station)


@both_screens
def test_the_chart_gives_a_value_under_a_finger_or_the_mouse_and_keeps_it(page, smoke):
    page.get(smoke)
    page.reads("#station-name", SCRIPT)
    page.press("#chart", page.find("#chart").size["width"] / 2 - 4)
    refresh(page)
    assert page.reads("#tip").startswith(f"{estimate_at_the_dead_monitor(smoke)}29 Aug 11:00 UTC")
    page.press("#chart")
    page.reads("#tip", "measured 15")
    page.press("#figures h3")
    assert not page.find("#tip").is_displayed()


def test_the_keyboard_finds_a_station_reads_its_chart_and_moves_the_map(page, smoke):
    page.get(smoke)
    page.reads("#station-name", SCRIPT)
    page.find("#search input").send_keys("helene", Keys.DOWN, Keys.ENTER)
    page.reads("#station-name", "Parc Hélène")
    page.find("#zoom-all").send_keys(Keys.TAB)
    before = on_map(page)["park"]
    page.keys(Keys.RIGHT)
    assert on_map(page)["park"] == pytest.approx((before[0] - 60, before[1]))
    page.keys(Keys.TAB)
    page.reads("#tip", "measured 80")
    page.keys(Keys.LEFT * 4)
    page.reads("#tip", "measured 15")


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_two_fingers_zoom_the_map(page, outage):
    def apart():
        places = on_map(page)
        return places["kerb-98"][1] - places["kerb-100"][1]

    page.get(outage)
    page.reads("#station-value")
    page.press("#zoom-out")
    before = apart()
    x, y = page.execute_script("const box = map.getBoundingClientRect(); return [box.x + box.width / 2, box.y + 190]")
    for kind, spread in (("touchStart", 40), ("touchMove", 60), ("touchMove", 80), ("touchEnd", None)):
        fingers = [{"x": x + side * spread, "y": y, "id": side + 1} for side in (-1, 1) if spread]
        page.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert apart() == pytest.approx(2 * before, rel=0.05)


@both_screens
def test_down_stations_are_on_top_and_listed_and_every_alert_can_be_read(page, outage):
    page.get(outage)
    page.reads("#alerts", "100 of 161")
    shown = list(on_map(page))
    assert sum(id.startswith("kerb-") for id in shown[-54:]) == 54
    page.press("#alerts [data-more]")
    page.until("document.querySelectorAll('#alerts .row').length === 161")
    assert page.reads("#alerts a").startswith(LONG_ID)  # the worst air
    page.press("#roster-choice")
    page.keys("all", Keys.ENTER)
    page.reads("#roster", "100 of 160")
    page.press("#alerts button.row")
    assert page.in_view("#roster .row")
    rows = page.reads("#roster")
    assert rows.count("kerb-") == rows.count("estimated") == rows.count("UTC") == 54 and "roof-" not in rows
    page.press("#alerts a")
    page.reads("#station-name", LONG_ID)
    assert page.execute_script(CUT, PHONE if page.is_phone else LAPTOP) == []
    assert re.findall(r"\d\d:\d\d(?!\sUTC)", page.reads("#alerts") + page.reads("#station-note")) == []


def test_a_search_says_when_nothing_matches_and_how_many_more_do(page, outage):
    page.get(outage)
    page.reads("#station-value")
    page.find("#search input").send_keys("nothing")
    page.reads("#matches", "No station matches")
    page.keys(Keys.ESCAPE, "KERB-")
    for shown in (8, 40):
        page.reads("#matches", f"{shown} of 54")
        page.press("#matches [data-more]")
    assert page.reads("#matches").count("kerb-") == 54


def test_a_refresh_keeps_the_focus_and_swallows_no_click_even_as_rows_move(page):
    watch = up_to_date(5, engine={"checks": False})
    watch.hours(3, 5, a=100, b=90, c=80)
    with serving(at_work(watch)) as url:
        page.get(url)
        page.find("#alerts a").send_keys(Keys.TAB, Keys.TAB)
        assert focused(page).startswith("c")
        watch.hours(1, 5, a=100, b=90, c=200)
        refresh(page)
        page.until("alerts.firstChild.innerText.startsWith('c')")
        assert focused(page).startswith("c")

        ActionChains(page, 0).click_and_hold(page.find("#alerts a .detail")).perform()
        watch.hours(1, 5, a=100, b=400, c=200)
        page.execute_script("performance.clearResourceTimings()")
        refresh(page)
        page.until("performance.getEntriesByType('resource').some(entry => entry.name.includes('station?'))")
        ActionChains(page, 0).release().perform()
        page.until("location.hash === '#station=c' && alerts.firstChild.innerText.startsWith('b')")


def test_a_gap_is_dated_from_the_last_reading_even_if_none_was_usable(page):
    watch = up_to_date(76)
    for _ in range(72):
        watch.hours(1, 20 + 3 * (watch.hour % 5), wobble=0, a=33)
    watch.hours(4, 20, a=None)
    with serving(at_work(watch)) as url:
        page.get(f"{url}/#station=a")
        now, heard = map(int, re.findall(r"(\d\d):00 UTC", page.reads("#station-note", "last heard")))
        assert (now - heard) % 24 == 4 and "504" not in page.reads("#station-note")
        assert "doubted reading" in page.reads("#keys")


def test_the_page_gives_a_doubted_leap_no_band_and_says_that_a_replay_is_history(page):
    watch = Watch(late_h=100)
    watch.hours(12, 2)
    watch.hours(1, 2, a=320)
    with serving(at_work(watch)) as url:
        page.get(f"{url}/#station=a")
        assert page.reads("#station-value").startswith("measured 320.0")
        assert page.reads("#station-band") == "air quality unknown"
        assert "paused" in page.reads("#figures") and "This is history" in page.reads("#warning")


def test_the_page_shows_restatements_once_there_are_any(page):
    watch = Watch()
    watch.hours(3, 5)
    with serving(at_work(watch)) as url:
        page.get(url)
        page.reads("#station-value")
        assert not page.find("#restatements").is_displayed()
        vars(watch.pipeline.restated).update(passes=1, records=1200, not_done=48, failures=2, waiting_for=MARKUP)
        watch.engine.state.corrections.add_spans([Span("a", START - 900, START - 800)])
        refresh(page)
        assert page.reads("#restatements", "Pending").splitlines()[1:] == [
            "Pending: 1 span of hours",
            f"Held up: {MARKUP}",
            "Restated 1,200 records and 0 daily means in 1 pass",
            "48 hours not restated: the history has expired",
            "2 passes failed: see the log",
        ]


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_each_pollutant_has_its_own_tab_unit_and_age(page):
    fine, dust, gas = up_to_date(5), up_to_date(5, engine={"pollutant": DUST}), Watch(engine={"pollutant": NO2})
    fine.hours(5, 7, wobble=0)
    dust.hours(5, 0.623, wobble=0)
    with serving(at_work(fine, dust, gas)) as url:
        page.get(f"{url}/#station=b")
        assert page.reads("#station-value") == "measured 7.0 µg/m³ PM2.5"
        assert "all quiet" in page.reads("#figures") and "Dust4" in page.reads("#pollutants")
        page.press("#pollutants a[href*=dust]")
        assert page.reads("#station-value", "Dust") == "measured 0.623 mg/m³ Dust"
        assert page.reads("#station-name") == "b" and "0.8" in page.find("#chart").text  # the top of its axis
        page.press("#pollutants a[href*=no2]")
        page.reads("#warning", "No NO2 reading has come")
        assert "all quiet" not in page.reads("#figures")


def test_a_virtual_station_cannot_be_taken_for_a_monitor_nor_a_listed_one_for_retired(page):
    with serving(at_work(with_places(5))) as url:
        page.get(f"{url}/#station=school")
        assert "no monitor here" in page.reads("#station-remark") and "virtual" in page.reads("#station-id")
        assert page.reads("#station-value").startswith("estimated") and "4 of 4" in page.reads("#figures")
        assert "virtual" in page.reads("#alerts a[href*=school] .name") and "virtual" in page.reads("#legend")
        page.press("#figures [data-list=awaited]")
        page.press("#roster a[href*=planned]")
        page.reads("#station-remark", "has sent no reading")
        assert "retired" not in page.reads("main")


def test_a_picked_virtual_station_is_not_hidden_under_a_monitor(page):
    def middle():
        page.reads("#station-value")
        return page.execute_async_script(PICKED_COLOUR)

    watch = up_to_date(3)
    watch.engine.describe([replace(watch.stations[0], id="school", state="virtual")])
    watch.hours(3, 80)
    with serving(at_work(watch)) as url:
        page.get(f"{url}/#station=a")
        disc = middle()
        page.get(f"{url}/#station=school")
        page.reads("#station-name", "school")
        assert middle() == [255, 255, 255, 255] != disc


def test_a_fill_that_other_instruments_helped_says_so(page):
    class Helped(NeighbourMean):
        def live(self, network, gaps):
            estimates = super().live(network, gaps)
            return estimates._replace(method=estimates.method | Method.COMPANIONS.value)

    watch = up_to_date(4, profile=Helped())
    watch.hours(3, 20)
    watch.hours(1, 20, a=None)
    with serving(at_work(watch)) as url:
        page.get(url)
        assert "helped by the station's other instruments" in page.reads("#station-note", "live fill")
        assert "helped by other instruments" in page.reads("#keys")


def test_the_page_shows_5000_stations_from_two_shards(page):
    network = SimulatedNetwork(5000, first_hour=START - 4)
    shards = [Watch(network.stations(), engine={"shard": shard, "shards": 2}) for shard in range(2)]
    readings = network.take(4).readings()
    for watch in shards:
        watch.take(readings)
    with serving(at_work(*shards)) as url:
        page.get(f"{url}/#station={network.ids[-1]}")
        page.reads("#neighbours", "km")
        assert "of 5,000" in page.reads("#figures") and network.ids[-1] in on_map(page)


@pytest.mark.parametrize(("role", "warning"), [("standby", "stands by"), ("recovering", "loading its state")])
def test_a_worker_without_stations_claims_nothing(page, role, warning):
    metrics = Metrics()
    metrics.role.state(role)
    with serving(metrics) as url:
        page.get(f"{url}/#station=a")
        page.reads("#warning", warning)
        assert not re.search(r"all quiet|no such|None|\b0\b", page.reads("main"))


def another_site(requests):
    """Its every address is a magenta picture."""

    async def answer(request):
        requests.append(request)
        picture = '<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1" style="background: #f0f"/>'
        return web.Response(text=picture, content_type="image/svg+xml")

    return hosting([web.get("/{path:.*}", answer)])


def test_tiles_come_from_the_operators_host_alone_with_their_attribution(page):
    watch, asked, leaked = up_to_date(2, [Station("greenwich", 51.4779, -0.0015)]), [], []
    watch.hours(2, 5)
    with another_site(asked) as tiles, another_site(leaked) as other:
        maps = MapSettings(tiles=f"{tiles}/{{z}}/{{x}}/{{y}}.svg?key=k", attribution=f"© {MARKUP}")
        with serving(at_work(watch), maps) as url:
            page.get(f"{url}/#station=greenwich")
            assert page.reads("#attribution") == f"© {MARKUP}"
            wait_for(lambda: "/13/4095/2725.svg?key=k" in [request.path_qs for request in asked], 30)
            assert {request.headers["Referer"] for request in asked} == {f"{url}/"}
            wait_for(lambda: page.colour_in("#map")[1] < 150, 30)  # magenta has no green
            page.execute_async_script(LOAD_IMAGE, other)
            assert leaked == [] and "Content Security Policy" in page.errors()[0]


def test_a_map_on_another_site_reads_the_geojson_only_if_allowed(page):
    watch = Watch()
    watch.hours(2, 5)
    with another_site([]) as site:
        page.get(site)
        for origins, outcome in (((site,), 4), ((), "refused")):
            with serving(at_work(watch), MapSettings(origins)) as url:
                assert page.execute_async_script(COUNT_FEATURES, f"{url}/api/stations.geojson") == outcome
        assert "CORS" in page.errors()[0]
