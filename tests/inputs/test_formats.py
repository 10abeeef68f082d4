"""Each agency's format, in a sample with invented places and values: 12.4 µg/m³ from 09:00 UTC, and then 13.1."""

import json
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter
from sources import at, read, rows_of, write

from airmend.engine.batches import Station
from airmend_models.errors import AirmendError

HOURS = [(9, 12.4), (10, 13.1)]
NAMED = {"station_id": "X"}


def lines(header, *rows, shift=0):
    """Each row for each hour, which is `h` on the file's clock, and `e` at its end."""
    body = [row.format(h=f"{h + shift:02}", e=f"{h + shift + 1:02}", v=v) for row in rows for h, v in HOURS]
    return "\n".join([header, *body]).lstrip("\n") + "\n"


def day(row, cell, first):
    """A row with a cell for each hour, where the values start at the place `first`."""
    return row + "".join(cell.format(value) for value in [""] * first + [12.4, 13.1] + [""] * (22 - first)) + "\n"


UK_TITLES = "Data supplied by UK-AIR on 2/5/2024\nAll Data GMT hour ending \n"
UK_PM25 = "PM<sub>2.5</sub> particulate matter (Hourly measured)"
AQS = "State Code,County Code,Site Num,Parameter Code,POC,Latitude,Longitude,Date Local,Time Local,Date GMT,Time GMT,"
AQS += "Sample Measurement,Units of Measure"
AQS_ROW = "1,3,10,{code},2,30.5,-87.9,2024-03-14,03:00,2024-03-14,09:00,{v},Micrograms/cubic meter (LC)"
ARCHIVE = "location_id,sensors_id,location,datetime,lat,lon,parameter,units,value"
# The file, the options that it needs, and its station.
SAMPLES = {
    "OpenAQ archive": (
        lines(
            ARCHIVE,
            "55,1,Mill-55,2024-03-14T{e}:00:00+02:00,60.1,24.9,pm10,µg/m³,50",
            "55,2,Mill-55,2024-03-14T{e}:00:00+02:00,60.1,24.9,pm25,µg/m³,{v}",
            shift=2,
        ),
        {},
        "55",
    ),
    "OpenAQ Explorer": (
        lines(
            "location_id,location_name,parameter,value,unit,datetimeUtc,datetimeLocal,timezone,latitude,longitude",
            '55,"Mill","pm25",{v},"µg/m³","2024-03-14T{e}:00:00Z","2024-03-14T{e}:00:00+00:00",Europe/London,52,-1',
        ),
        {},
        "55",
    ),
    "OpenAQ download": (
        lines(
            "location,city,country,utc,local,parameter,value,unit,latitude,longitude,attribution",
            "Mill,Leam,GB,2024-03-14T{e}:00:00Z,2024-03-14T{e}:00:00+00:00,pm25,{v},µg/m³,52,-1,[]",
        ),
        {},
        "Mill",
    ),
    "OpenAQ fetch": (
        lines(
            "",
            '{{"date": {{"utc": "2024-03-14T{e}:00:00.000Z"}}, "parameter": "pm25", "value": {v}, "location": "Mill", '
            '"city": "Leam", "country": "GB", "averagingPeriod": {{"value": 1, "unit": "hours"}}}}',
        ),
        {},
        "GB/Leam/Mill",
    ),
    "OpenAQ v3 measurements": (
        json.dumps(
            {
                "results": [
                    {
                        "value": value,
                        "parameter": {"name": "pm25", "units": "µg/m³"},
                        "period": {"datetimeFrom": {"utc": at(hour)}, "datetimeTo": {"utc": at(hour + 1)}},
                    }
                    for hour, value in HOURS
                ]
            }
        ),
        NAMED,
        "X",
    ),
    "OpenAQ v3 latest": (
        lines(
            "", '{{"datetime": {{"utc": "2024-03-14T{e}:00:00Z"}}, "value": {v}, "sensorsId": 2, "locationsId": 55}}'
        ),
        {"value_column": "value"},
        "55",
    ),
    "AirNow HourlyAQObs": (
        lines(
            "AQSID,Status,Latitude,Longitude,GMTOffset,ValidDate,ValidTime,PM25_AQI,PM25_Measured,PM25,PM25_Unit,PM10",
            '"010030010","Active","30.5","-87.9","-5","03/14/2024","{h}:00","57","1","{v}","UG/M3","30"',
        ),
        {},
        "010030010",
    ),
    "AirNow HourlyData": (
        lines(
            "", "03/14/24|{h}:00|010030010|Mill|-5|OZONE|PPB|9|A", "03/14/24|{h}:00|010030010|Mill|-5|PM2.5|UG/M3|{v}|A"
        ),
        {},
        "010030010",
    ),
    "AirNow embassy": (
        lines(
            "Site,Parameter,Date (LT),Year,Month,Day,Hour,NowCast Conc.,AQI,Raw Conc.,Conc. Unit,Duration,QC Name",
            "Mill,PM2.5 - Principal,2024-03-14 {h}:00 AM,2024,03,14,{h},20,68,{v},UG/M3,1 Hr,Valid",
            shift=1,
        ),
        {"timezone": "+01:00"},
        "Mill",
    ),
    "EPA AQS hourly": (
        "\n".join(
            [
                AQS,
                *(
                    AQS_ROW.replace("09:", f"{h:02}:").replace("03:", f"0{h - 6}:").format(code=88101, v=v)
                    for h, v in HOURS
                ),
            ]
        ),
        {},
        "01-003-0010-2",
    ),
    "EEA time series": (
        lines(
            "AirQualityStationEoICode,AirPollutant,AveragingTime,Concentration,UnitOfMeasurement,DatetimeBegin,"
            "DatetimeEnd,Validity,Verification",
            "XX0001A,PM2.5,hour,{v},µg/m3,2024-03-14 {h}:00:00 +01:00,2024-03-14 {e}:00:00 +01:00,2,1",
            shift=1,
        ),
        {},
        "XX0001A",
    ),
    "UK-AIR data selector": (
        lines(
            f"{UK_TITLES}Site Name,,Mill,\nLatitude,,52,\nLongitude,,-1,\n"
            "Date,Time,PM2.5 particulate matter (Hourly measured),Status",
            "2024-03-14,{e}:00:00,{v},N ugm-3 (Ref.eq)",
        ),
        {},
        "Mill",
    ),
    "UK-AIR yearly file of a site": (
        lines(
            f"{UK_TITLES}Status: R =Ratified P=Provisional\n,,Mill,,,,,\n"
            f"Date,time,Carbon monoxide,status,unit,{UK_PM25},status,unit\n ",
            "14-03-2024,{e}:00,0.2,R,mgm-3,{v},P,ugm-3 (Ref.eq)",
        ),
        {},
        "Mill",
    ),
    "UK-AIR yearly file of a pollutant": (
        f"{UK_TITLES}Rows begining ## are Provisional\nMill {UK_PM25} ug/m-3\n"
        f"  Date ,{','.join(f' {hour:02}:00' for hour in range(1, 25))}\n" + day("##14-03-2024", ", {}", 9),
        {},
        "Mill",
    ),
    "Madrid": (
        f"PROVINCIA;MUNICIPIO;ESTACION;MAGNITUD;ANO;MES;DIA;{';'.join(f'H{h:02};V{h:02}' for h in range(1, 25))}\n"
        + day("28;79;1;9;2024;03;14", ";{};V", 10)
        + day("28;79;1;10;2024;03;14", ";{};V", 3),
        {"timezone": "+01:00"},
        "28079001",
    ),
    "SINCA": (
        "FECHA (YYMMDD);HORA (HHMM);Registros validados;Registros preliminares;Registros no validados;\n"
        "240314;0500;12,4;;;\n240314;0600;;13,1;;\n240314;0700;;;99;\n",
        NAMED
        | {"timezone": "-04:00", "date_order": "ymd", "value_column": "Registros validados,Registros preliminares"},
        "X",
    ),
    "CNEMC": (
        lines(
            "date,hour,type,9001A", "20240314,{e},AQI,50", "20240314,{e},PM2.5,{v}", "20240314,{e},PM2.5_24h,9", shift=8
        ),
        {"timezone": "Asia/Shanghai"},
        "9001A",
    ),
    "CPCB raw": (
        lines("Timestamp,PM2.5 (µg/m³),PM10 (µg/m³),CO (mg/m³),AT (°C)", "2024-03-14 {h}:30:00,{v},80,NA,21", shift=5),
        NAMED | {"timezone": "Asia/Kolkata"},
        "X",
    ),
    "GIOŚ": (
        lines(
            "Czas pomiaru,XxMill,XxIdle\nCzas pomiaru,PM2.5,PM2.5\nCzas pomiaru,1g,1g\nCzas pomiaru,ug/m3,ug/m3",
            "14/3/2024 {e}:00,{v}",
            shift=1,
        ),
        {"timezone": "+01:00", "stamps": "end"},
        "XxMill",
    ),
}


def values(dataset):
    return [row for row in rows_of(dataset) if row[2] is not None]


def expected(station):
    return [(station, at(hour), value) for hour, value in HOURS]


@pytest.mark.parametrize("name", SAMPLES)
def test_gives_the_right_values_and_hours(tmp_path, name):
    text, options, station = SAMPLES[name]
    path = write(tmp_path, text, "in.dat")
    assert values(read(path, **options)) == expected(station)
    if options:
        with pytest.raises(AirmendError, match="|".join(f"--{option.replace('_', '-')}" for option in options)):
            read(path)


def test_the_eeas_parquet(tmp_path):
    rows = [
        ("XX/SPO-1", code, datetime(2024, 3, 14, h + 1), datetime(2024, 3, 14, h + 2), Decimal(str(v * k)), "hour")
        for code, k in ((6001, 1), (5, 2))
        for h, v in HOURS
    ]
    rows.append(("XX/SPO-1", 6001, datetime(2024, 3, 14), datetime(2024, 3, 15), Decimal(30), "day"))
    frame = pl.DataFrame(rows, ["Samplingpoint", "Pollutant", "Start", "End", "Value", "AggType"], orient="row")
    frame.with_columns(Unit=pl.lit("ug.m-3"), Validity=1).write_parquet(tmp_path / "in.parquet")
    assert values(read(tmp_path / "in.parquet")) == expected("XX/SPO-1")


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("hours", [2, 120])
def test_cpcbs_workbook_with_pm25_in_any_block(tmp_path, place, hours):
    groups = [["RH", "WS"], ["Benzene", "CO"]]
    groups.insert(place, ["PM10", "PM2.5"])
    rows = [["Station", "Mill - XPCB"], ["Parameter", "RH,WS,PM2.5"], ["AvgPeriod", "1 Hours"]]
    for group in groups:
        rows += [[], ["Mill - XPCB"], ["Prescribed Standards", "", "NA"], ["From Date", "To Date", *group]]
        for hour in range(hours):
            span = [f"{14 + h // 24}-03-2024 {h % 24:02}:30" for h in (14 + hour, 15 + hour)]
            rows.append([*span, 77, {0: 12.4, 1: 13.1}.get(hour, "None") if "PM2.5" in group else 66])
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    assert values(read(tmp_path / "in.xlsx", timezone="Asia/Kolkata")) == expected("Mill - XPCB")


@pytest.mark.parametrize(
    "text",
    [
        "010030010|PM2.5|0010|Mill|Active|AL1|An agency|R4|30.5|-87.9|37.2|-6.00|US\n",
        "Nr;Kod stacji;Nazwa stacji;WGS84 φ N;WGS84 λ E\n1;010030010;Mill;30,5;-87,9\n",
        '{"results": [{"id": "010030010", "name": "Mill", "coordinates": {"latitude": 30.5, "longitude": -87.9}}]}',
    ],
    ids=["AirNow", "GIOŚ", "OpenAQ"],
)
def test_station_lists(tmp_path, text):
    dataset = read(write(tmp_path, SAMPLES["AirNow HourlyData"][0]), stations=write(tmp_path, text, "sites.dat"))
    assert replace(dataset.stations[-1], name=None) == Station("010030010", 30.5, -87.9)


@pytest.mark.parametrize(
    ("name", "zone"),
    [("AirNow HourlyAQObs", "Etc/GMT+5"), ("AirNow HourlyData", "Etc/GMT+5"), ("EPA AQS hourly", "Etc/GMT+6")],
)
def test_an_agencys_offset_sets_midnight_unless_the_user_gives_a_zone(tmp_path, name, zone):
    text, _, station = SAMPLES[name]
    path = write(tmp_path, text)
    assert read(path).stations == [Station(station, timezone=zone)]
    own = write(tmp_path, f"station,timezone\n{station},America/Denver\n", "a.csv")
    assert read(own, path).stations[-1].timezone == read(path, stations=own).stations[-1].timezone == "America/Denver"


def test_an_offset_of_part_of_an_hour(tmp_path):
    path = write(tmp_path, "03/14/24|09:30|DS0000001|Mill|5.5|PM2.5|UG/M3|21|A\n")
    assert read(path).stations == [Station("DS0000001", timezone="Asia/Kolkata")]


def test_two_aqs_parameters_under_one_poc_are_two_stations(tmp_path):
    for code, value in ((88502, 20), (88101, 10)):
        write(tmp_path, f"{AQS}\n{AQS_ROW.format(code=code, v=value)}\n", f"hourly_{code}.csv")
    dataset = read(tmp_path)
    assert sorted(rows_of(dataset)) == [("01-003-0010-2", at(9), 10), ("01-003-0010-2-88502", at(9), 20)]
    assert [station.timezone for station in dataset.stations] == ["Etc/GMT+6"] * 2
    assert rows_of(read(tmp_path / "hourly_88502.csv")) == [("01-003-0010-2", at(9), 20)]


@pytest.mark.parametrize(("hour", "station"), [(1, "55-9"), (2, "55")])
def test_a_locations_second_sensor_keeps_its_id_only_if_it_follows_the_first(tmp_path, hour, station):
    text = f"{ARCHIVE}\n55,9,Mill,{at(hour)},52,-1,pm25,µg/m³,20\n55,2,Mill,{at(1)},52,-1,pm25,µg/m³,10\n"
    assert sorted(rows_of(read(write(tmp_path, text)))) == [("55", at(0), 10), (station, at(hour - 1), 20)]
