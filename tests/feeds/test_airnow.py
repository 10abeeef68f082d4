import pytest
from polls import RETRACTED, T0, nothing, readings, run
from services import HOUR
from sources import at

from airmend.engine.batches import Station
from airmend.feeds.published import Published
from airmend_models.errors import AirmendError

LAST = T0 - HOUR
SITES = [(f"00{n}", 51.5, n / 10) for n in range(8)]


@pytest.fixture
def town(files):
    files.hours = {T0 - n * HOUR: dict.fromkeys(SITES, 12.5) for n in (2, 1)}
    return files


def test_history_and_region(files):
    assert readings(files) == [[("001", at(-5), 2), ("001", at(-1), 6)]]
    assert len(readings(files, box=None)[0]) == 4


def test_a_site_gets_the_zone_of_its_offset_once_and_before_its_readings(files):
    first, second = run(files, lambda: files.hours[LAST].update({("001", 51.5, 0.1): 8}))
    assert first == [Station("001", timezone="Etc/GMT+7"), ("001", at(-5), 2), ("001", at(-1), 6)]
    assert second == [("001", at(-1), 8)]


def test_rewritten_files_are_read_again_and_unchanged_ones_are_not(files):
    def rewrite():
        files.hours[T0 - 5 * HOUR] |= {("003", 51.2, 0.2): 4}
        files.hours[T0] = {("001", 51.5, 0.1): 11}

    _, soon, within_the_hour = readings(files, rewrite, nothing, every_s=1900)
    assert (soon, within_the_hour) == ([("001", at(0), 11)], [("003", at(-5), 4)])
    assert files.statuses.count(200) == 4


def test_survives_a_broken_file_and_names_a_wrong_address(files):
    files.failures = [(200, {}, b"\x00\x01")]
    assert len(readings(files)[0]) == 2
    files.hours = {}
    with pytest.raises(AirmendError, match="--airnow-url"):
        run(files)


def after(town, change, restart):
    """What is published once the change has been made, with the feed running or down."""
    if not restart:
        return readings(town, change)[1]
    run(town, published=(published := Published()))
    change()
    return readings(town, published=published)[0]


WITHDRAWALS = {
    "blank": lambda sites, site: sites.update({site: ""}),
    "sentinel": lambda sites, site: sites.update({site: -999}),
    "deleted": dict.pop,
}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("site", [SITES[2], SITES[-1]])
@pytest.mark.parametrize("how", WITHDRAWALS)
def test_a_withdrawn_value_is_retracted(town, how, site, restart):
    assert after(town, lambda: WITHDRAWALS[how](town.hours[LAST], site), restart) == [(site[0], at(-1), RETRACTED)]


def test_a_retraction_is_sent_once_and_the_value_may_come_back(town):
    sites = town.hours[LAST]
    changes = [lambda: sites.pop(SITES[0]), lambda: sites.update({SITES[1]: 3}), lambda: sites.update({SITES[0]: 12.5})]
    assert readings(town, *changes)[1:] == [[("000", at(-1), RETRACTED)], [("001", at(-1), 3)], [("000", at(-1), 12.5)]]


ROW_BYTES = len('"007","Québec","51.5","0.7","-7","03/13/2024","23:00","1","12.5","UG/M3"\r\n')
TROUBLES = {
    "no file": lambda town: town.hours.pop(LAST),
    "no rows": lambda town: town.hours[LAST].clear(),
    "no values": lambda town: town.hours[LAST].update(dict.fromkeys(SITES, "")),
    "few values": lambda town: town.hours[LAST].update(dict.fromkeys(SITES[:5], "")),
    "cut in a value": lambda town: town.cut.update({LAST: len('2.5","UG/M3"\r\n')}),
    "cut in a row": lambda town: town.cut.update({LAST: ROW_BYTES + 30}),
    "cut between rows": lambda town: town.cut.update({LAST: 2 * ROW_BYTES}),
    "an unreadable value": lambda town: town.hours[LAST].update({SITES[2]: "high"}),
}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_an_outage_or_a_file_cut_short_changes_nothing(town, trouble, restart):
    assert after(town, lambda: TROUBLES[trouble](town), restart) == []
