import numpy as np
import polars as pl
import pytest
from browser import browser  # noqa: F401
from reports import open_page, unreadable

import airmend
from airmend.batch.backtest.plots import Plot


@pytest.fixture(scope="module")
def written(tables, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    return path, airmend.backtest(*tables, html=path)


def texts(browser, selector):  # noqa: F811
    return browser.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector)


def test_the_page_shows_the_figures_loads_nothing_and_keeps_names_as_text(written, browser):  # noqa: F811
    path, figures = written
    open_page(browser, path, 1280)
    assert any(name.startswith("<img") for name in texts(browser, "td.station"))
    assert texts(browser, "script, img") == []
    assert texts(browser, "h1, .note") == figures["verdict"]
    for stage in ("live", "settled"):
        assert texts(browser, f"#{stage} tr.airmend td")[2] == f"{figures[stage]['airmend']['all']['mae']:.2f}"
    assert texts(browser, "#virtual tr.idw td")[2] == f"{figures['virtual']['live']['IDW']['mae']:.2f}"
    widths = browser.until("[...document.querySelectorAll('svg path.airmend')].map(path => path.getBBox().width)")
    assert min(widths) > 0
    assert (browser.errors(), browser.loaded()) == ([], [])


def test_it_says_what_each_method_is_and_each_plots_unit(written, browser):  # noqa: F811
    open_page(browser, written[0], 1280)
    assert texts(browser, "#methods dt") == list(written[1]["settled"])
    assert all(texts(browser, "#methods dd"))
    assert len(units := texts(browser, ".plot .up")) == 12
    assert all(unit.endswith("µg/m³") for unit in units)


def test_no_station_is_judged_on_a_few_readings(written, browser):  # noqa: F811
    open_page(browser, written[0], 1280)
    readings = {one["station"]: one["readings"] for one in written[1]["stations"]}
    judged = [station for station, count in readings.items() if count >= 24]
    assert 0 < len(judged) < len(readings)
    assert sorted(texts(browser, "td.station")) == sorted(judged)


def test_points_beyond_the_axes_are_marked_and_counted(tables, tmp_path, browser):  # noqa: F811
    readings = tables[0].with_columns(pm25=pl.col("pm25") - pl.col("pm25").quantile(0.2))
    airmend.backtest(readings, tables[1], profile="paper", virtual=False, html=tmp_path / "report.html")
    open_page(browser, tmp_path / "report.html", 1280)
    marked = browser.until("[...document.querySelectorAll('path.beyond')].map(one => one.getAttribute('d'))")
    assert len(marked) == 4
    for points, note in zip(marked, texts(browser, "#scatters p"), strict=True):
        assert f"beyond the axes: {points.count('M')} of" in note


@pytest.mark.parametrize("width", [360, 390, 800, 1000, 1280])
def test_nothing_is_tiny_or_cut_at_any_width(written, browser, width):  # noqa: F811
    open_page(browser, written[0], width)
    browser.execute_script("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert unreadable(browser) == []


def test_a_plots_axis_reaches_below_zero_if_its_values_do():
    plot = Plot(1, 18, -3)
    assert plot.ticks.tolist() == [-5, 0, 5, 10, 15, 20]
    assert plot.y(np.array([-5, 0, 20])).tolist() == [100, 80, 0]
