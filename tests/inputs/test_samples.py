"""Real files as agencies publish them. The expected values were read off the files' own lines."""

import gzip

import pytest
from sources import as_rows, read, rows_of

from airmend.inputs.messages import decode
from airmend_models.errors import AirmendError
from airmend_models.pollutants import PM25

INDIA, CHINA, NAMED = {"timezone": "Asia/Kolkata"}, {"timezone": "Asia/Shanghai"}, {"station_id": "X"}
BENGALURU = "BWSSB Kadabesanahalli, Bengaluru - CPCB"
# The options that it needs, the number of values in it, and one of them.
READ = {
    "airnow-embassy-csv/Chennai_PM2.5_2020.csv": (INDIA, 2499, ("Chennai", "2019-12-31T20:30", 15)),
    "airnow-hourlyaqobs/HourlyAQObs_2026111901.dat": ({}, 5, ("040130019", "2026-11-19T01:00", 10.5)),
    "airnow-hourlydata/HourlyData_2020081306.dat": ({}, 1088, ("000010602", "2020-08-13T06:00", 4)),
    "cnemc-china-sites/china_sites_20140605.csv": (CHINA, 3349, ("1014A", "2014-06-04T15:00", 35)),
    "cnemc-china-sites/china_sites_20170101.csv": (CHINA, 4879, ("1001A", "2016-12-31T15:00", 417)),
    "cpcb-export/bengaluru_hourly_first14days_resaved.xlsx": (INDIA, 334, (BENGALURU, "2020-03-31T18:30", 9.46)),
    "cpcb-export/raw_data_hourly_ito_delhi_cpcb_1H.csv": (INDIA | NAMED, 5, ("X", "2026-01-04T05:30", 135)),
    "epa-aqs-hourly/hourly_88101_2020_resaved_by_R.csv": ({}, 6, ("37-063-0015-3", "2020-09-11T18:00", -1)),
    "gios/2016_PM2.5_1g.csv": (
        {"timezone": "+01:00", "stamps": "end"},
        13127,
        ("DsWrocAlWisn", "2015-12-31T23:00", 311.827),
    ),
    "openaq-explorer-csv/openaq_location_1275803_measurments.csv": ({}, 789, ("1275803", "2025-09-01T00:00", 8)),
    "openaq-explorer-csv/openaq_location_3145071_measurments.csv": (
        {},
        285,
        ("3145071", "2025-09-01T00:00", round((6.46 + 5.97 + 5.46) / 3, 9)),
    ),
    "openaq-fetch-ndjson/realtime_sample.ndjson": (
        {},
        272,
        ("AE/Dubai/US Diplomatic Post: Dubai", "2020-12-30T23:00", 12),
    ),
    "openaq-s3-csv/delhi_8118_quoted.csv": ({}, 1, ("8118", "2026-11-11T19:30", 276)),
    "openaq-s3-csv/sydney_7428_2020-01-01.csv": ({}, 23, ("7428", "2019-12-31T13:00", 33)),
    "openaq-v3-json/real_measurements.json": (NAMED, 2, ("X", "2023-10-16T12:00", 6)),
    "openaq-v3-json/testdb_sensor_measurements.json": (NAMED, 24, ("X", "2023-03-07T05:00", 7)),
    "openaq-v3-json/testdb_location_latest.json": ({"value_column": "value"}, 1, ("1", "2025-07-09T00:30", 8.15)),
    # The seventh is at longitude 185.
    "openaq-v3-json/testdb_parameter_latest.json": ({"value_column": "value"}, 6, ("1", "2025-07-09T00:30", 8.15)),
    "uk-air-csv/glasgow_pm25_title_rows_removed.csv": (NAMED, 717, ("X", "2020-01-30T23:00", 6.887)),
}
REFUSED = {
    "cpcb-export/karnataka_multistation_2015.xlsx": "daily mean",
    "eea-csv/BE_PM10_2013_timeseries.csv": "'PM10' is not hourly PM2.5",
    "openaq-v3-json/real_sensors.json": "list of sensors",
    "uk-air-csv/dundee_no2_with_title_rows.csv": "no PM2.5",
}
# The options that it needs, and one station with its position.
STATION_LISTS = {
    "airnow-hourlydata/monitoring_site_locations.dat": ({}, ("482011039", 29.670025, -95.128508)),
    "gios/Metadane_stacje.csv": ({"encoding": "cp852"}, ("DsBialka", 51.197783, 16.11739)),
    "openaq-v3-json/real_locations.json": ({}, ("2178", 35.1353, -106.584702)),
    "openaq-v3-json/testdb_locations.json": ({}, ("1", -16.51516, -151.76306)),
}


@pytest.fixture
def formats(shared):
    return shared / "data" / "formats"


def test_no_sample_is_left_out(formats):
    samples = {str(path.relative_to(formats)) for path in formats.glob("*/*") if path.suffix != ".md"}
    assert samples == {*READ, *REFUSED, *STATION_LISTS}


@pytest.mark.parametrize("name", READ)
def test_gives_the_right_values_and_hours(formats, name):
    options, count, (station, time, value) = READ[name]
    rows = rows_of(read(formats / name, **options))
    assert (station, f"{time}:00Z", value) in rows
    assert sum(row[2] is not None for row in rows) == count
    if options:
        with pytest.raises(AirmendError, match="|".join(f"--{option.replace('_', '-')}" for option in options)):
            read(formats / name)


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused_with_the_cause(formats, name):
    with pytest.raises(AirmendError, match=REFUSED[name]):
        read(formats / name)


@pytest.mark.parametrize("name", STATION_LISTS)
def test_station_lists(formats, name):
    options, place = STATION_LISTS[name]
    dataset = read(formats / "epa-aqs-hourly", stations=formats / name, **options)
    assert place in [(one.id, one.latitude, one.longitude) for one in dataset.stations]


def test_a_site_list_in_the_folder_places_its_stations(formats):
    summary = read(formats / "airnow-hourlydata").summary
    assert (summary.stations, len(summary.no_position)) == (1088, 4)


def test_the_embassys_invalid_rows_are_marked(formats):
    (readings,) = read(formats / "airnow-embassy-csv", **INDIA).batches()
    assert (~readings.valid).sum() == 8


def test_the_archive_as_it_is_served(formats, tmp_path):
    plain = formats / "openaq-s3-csv/sydney_7428_2020-01-01.csv"
    (tmp_path / "day.csv.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert rows_of(read(tmp_path)) == rows_of(read(plain))


def test_fetch_records_on_the_topic_are_those_of_the_file(formats):
    path = formats / "openaq-fetch-ndjson/realtime_sample.ndjson"
    samples = decode(path.read_bytes().splitlines(), 2e9).of(PM25).samples
    hours = set(as_rows(samples.select(samples.period_s == 3600)))
    assert len(hours) > 200 and hours <= set(rows_of(read(path)))


@pytest.mark.parametrize(
    ("name", "theirs", "first"),
    [
        ("eea-csv/BE_PM10_2013_timeseries.csv", "PM10", ("BETR740", "2013-01-30T00:00:00Z", 11.25)),
        (
            "uk-air-csv/dundee_no2_with_title_rows.csv",
            "Nitrogen dioxide",
            ("Dundee Mains Loan", "2024-01-01T00:00:00Z", 15.90871),
        ),
    ],
)
def test_the_same_export_of_pm25_needs_no_option(formats, tmp_path, name, theirs, first):
    (tmp_path / "in.csv").write_bytes((formats / name).read_bytes().replace(theirs.encode(), b"PM2.5"))
    assert first in rows_of(read(tmp_path))
