import polars as pl
import pytest
from browser import browser  # noqa: F401
from click.testing import CliRunner
from reports import open_page, unreadable
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

import airmend
from airmend.batch.summary import calendars
from airmend.cli import main

NAME = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def records(records_of):
    return pl.concat(
        [
            records_of([10.0] * 24 + [20.0] * 6),
            records_of([None] * 30 + [60.0] * 18, status="filled"),
            records_of([90.0] * 72, station="school", status="filled", flags=["virtual"]),
            *(records_of([5.0] * 24, station=f"S{number:02}") for number in range(30)),
        ]
    )


@pytest.fixture(scope="module")
def page(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("summary")
    records.write_parquet(folder / "records.parquet")
    (folder / "stations.csv").write_text(f"station,name,timezone\nA,{NAME},Europe/London\n")
    arguments = [folder / "records.parquet", "--stations", folder / "stations.csv", "-o", folder / "summary.html"]
    CliRunner().invoke(main, ["summarize", *map(str, arguments)], catch_exceptions=False)
    return folder / "summary.html"


def find(browser, selector):  # noqa: F811
    return browser.find_element("css selector", selector)


def test_figures_stand_side_by_side_and_names_stay_text(page, browser):  # noqa: F811
    open_page(browser, page, 1280)
    assert find(browser, ".station bdi").text == NAME
    assert find(browser, ".station table").text.splitlines()[1:] == [
        "Annual mean, µg/m³ 10.0 30.0",
        "98th percentile of days 10.0 50.0",
        "Days over 35.4 0 1",
        "Valid days 1 2",
    ]
    days = browser.until("[...document.querySelector('.calendar').querySelectorAll('.day')].map(day => day.className)")
    assert (len(days), days[:3]) == (365, ["day level-1", "day level-3 estimated", "day"])
    assert "not for regulatory use" in find(browser, "header").text
    assert (browser.errors(), browser.loaded()) == ([], [])


def test_a_day_is_read_by_mouse_keyboard_and_touch(page, browser):  # noqa: F811
    first = "1 January 2023: 10.0 µg/m³ measured (24 h)"
    second = "2 January 2023: no valid mean measured (6 h), 50.0 µg/m³ estimated (with 18 h filled)"
    open_page(browser, page, 1280)
    ActionChains(browser).move_to_element(find(browser, ".calendar .day")).perform()
    assert find(browser, ".readout").text.endswith(first)
    find(browser, ".calendar").send_keys(Keys.RIGHT)
    assert find(browser, ".readout").text.endswith(second)

    open_page(browser, page, 390)
    box = browser.execute_script(
        "arguments[0].scrollIntoView({block: 'center'}); return arguments[0].getBoundingClientRect()",
        find(browser, ".calendar .estimated"),
    )
    for kind, points in (("touchStart", [{"x": box["x"] + 5, "y": box["y"] + 5}]), ("touchEnd", [])):
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    browser.until(f"document.querySelector('.readout').textContent.endsWith('{second}')")


def test_every_station_can_be_reached(page, browser):  # noqa: F811
    open_page(browser, page, 1280)
    assert find(browser, "#count").text == "Showing 24 of 32 station-years."
    find(browser, "#more").click()
    assert (find(browser, "#count").text, find(browser, "#more").is_displayed()) == (
        "Showing 32 of 32 station-years.",
        False,
    )
    Select(find(browser, "#order")).select_by_value("days_over")
    assert find(browser, ".station bdi").text == "school"
    assert "Virtual station" in find(browser, ".station").text
    find(browser, "#search").send_keys("s1")
    assert find(browser, "#count").text == "Showing 10 of 10 station-years."
    find(browser, "#search").send_keys("x")
    assert find(browser, "#count").text == "No station matches."


@pytest.mark.parametrize("width", [360, 900])
def test_nothing_is_tiny_or_cut(page, browser, width):  # noqa: F811
    open_page(browser, page, width)
    assert unreadable(browser) == []


def test_past_its_limit_a_page_keeps_the_worst_calendars_and_says_so(records, tmp_path, browser, monkeypatch):  # noqa: F811
    monkeypatch.setattr(calendars, "MOST_DAYS", 5)
    airmend.summarize(records, timezone="UTC", html=tmp_path / "summary.html")
    open_page(browser, tmp_path / "summary.html", 1280)
    find(browser, "#more").click()
    drawn = browser.until("[...document.querySelectorAll('.station:has(.calendar) bdi')].map(one => one.textContent)")
    assert drawn == ["A", "school"]
    assert "30 station-years have figures here but no calendar" in find(browser, ".note").text
