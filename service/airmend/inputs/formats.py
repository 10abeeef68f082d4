"""Formats and the usual column names, as data.

A column plays a role: station, time, end, value, unit, parameter, period, stamps, valid, coverage, latitude,
longitude, timezone or state. Names are compared in lower case, without spaces, punctuation or brackets.
In `columns`, a role's candidates are separated by spaces, best first, and the columns of one candidate by "+".
"""

import re
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    marks: str  # the columns by which it is recognised
    columns: dict[str, str]
    says: dict[str, Any] = field(default_factory=dict)  # the ReadOptions that it settles
    id_widths: tuple[int, ...] = ()  # for the parts of a station id, which lose their zeros when re-saved
    wide: bool = False
    refusal: str = ""  # why it cannot be read unless a value column is named
    first_line: bytes = b""  # how a file with no header starts, as a pattern; `marks` is then its header
    encoding: str = ""


POSITION = {
    "latitude": "latitude lat coordinateslatitude stationlatitude sitelatitude latdeg wgs84n wgs84φn breitengrad",
    "longitude": "longitude lon long lng coordinateslongitude stationlongitude sitelongitude londeg wgs84e wgs84λe"
    " langengrad",
}
_IDS = (
    "station stationid stationcode siteid sitecode site locationid sensorid deviceid monitorid aqsid kodstacji"
    " airqualitystationeoicode stationno stationnumber sensorindex"
)
_NAMES = "stationname sitename location locationname sensor device monitor estacion stazione messstation"

TABLE = Format(
    "table",
    "",
    POSITION
    | {
        "station": f"{_IDS} {_NAMES} id code name",
        "time": "date+time datum+uhrzeit datum+zeit fecha+hora date+heure time datetime timestamp date+hour+minute"
        " date+hour year+month+day+hour+minute year+month+day+hour startdate+starttime datetimebegin datetimefrom"
        " fromdate starttime startdate start begin from dateandtime measurementtime measurementdate czaspomiaru"
        " date datum zeit fecha ts hour",
        "end": "enddate+endtime datetimeend datetimeto todate endtime enddate end to date+hourending hourending",
        "value": "value concentration conc measurement samplemeasurement reading wert valor valeur",
        "unit": "unit units pm25unit pm25units unitofmeasurement unitsofmeasure concunit",
        "parameter": "parameter parametername pollutant pollutantname airpollutant species variable",
        "period": "averagingperiodvalue+averagingperiodunit averagingperiod averagingtime avgperiod sampleduration",
        "stamps": "stamps",
        "valid": "valid validity isvalid qcname",
        "timezone": "timezone tz",
        "state": "state",
    },
)
STATION_LIST = Format(
    "station list",
    "",
    POSITION | {"station": f"{_IDS} id code {_NAMES} name", "timezone": "timezone tz", "state": "state"},
)
_UTC_STARTS = {"timezone": "UTC", "stamps": "start"}
_AIRNOW = _UTC_STARTS | {"date_order": "mdy"}

FORMATS = (
    Format(
        "OpenAQ archive",
        "locationid sensorsid datetime parameter units value",
        TABLE.columns | {"station": "locationid"},
        {"stamps": "end"},
    ),
    Format(
        "OpenAQ Explorer",
        "locationid parameter value unit datetimeutc datetimelocal",
        TABLE.columns | {"station": "locationid", "time": "datetimelocal"},
        {"stamps": "end"},
    ),
    Format(
        "OpenAQ fetch",
        "dateutc parameter value location",
        TABLE.columns | {"station": "country+city+location country+location location", "time": "dateutc"},
        {"stamps": "end", "timezone": "UTC"},
    ),
    Format(
        "OpenAQ v3 measurements",
        "perioddatetimefromutc value parametername",
        POSITION
        | {
            "station": "locationsid locationid",
            "time": "perioddatetimefromlocal perioddatetimefromutc",
            "end": "perioddatetimetoutc",
            "value": "value",
            "parameter": "parametername",
            "unit": "parameterunits",
            "complete": "coveragepercentcomplete",
            "covered": "coveragepercentcoverage",
            "observed": "coverageobservedinterval",
            "count": "coverageobservedcount",
            "flagged": "flaginfohasflags",
        },
        {"stamps": "start"},
    ),
    Format(
        "OpenAQ v3 latest",
        "datetimeutc value sensorsid locationsid",
        POSITION | {"station": "locationsid", "time": "datetimelocal datetimeutc", "value": "value"},
        {"stamps": "end"},
        refusal="OpenAQ's latest values do not name their pollutant: if all are PM2.5, give --value-column value",
    ),
    Format(
        "OpenAQ v3 sensors",
        "id parametername latestvalue",
        {},
        refusal="this is OpenAQ's list of sensors, with no station id or hourly readings: download /sensors/ID/hours",
    ),
    Format(
        "AirNow HourlyAQObs",
        "aqsid validdate validtime pm25",
        POSITION | {"station": "aqsid", "time": "validdate+validtime", "value": "pm25", "unit": "pm25unit"},
        _AIRNOW,
    ),
    Format(
        "AirNow HourlyData",
        "validdate validtime aqsid sitename gmtoffset parameter unit value datasource",
        TABLE.columns | {"station": "aqsid", "time": "validdate+validtime"},
        _AIRNOW,
        first_line=rb"\d\d/\d\d/\d\d\|\d\d:\d\d\|\w{9,12}(\|[^|\n]*){6}$",
    ),
    Format(
        "AirNow site list",
        "aqsid parameter sitecode sitename status agencyid agencyname region latitude longitude",
        POSITION | {"station": "aqsid"},
        first_line=rb"\w{9,12}(\|[^|\n]*){3}\|(Active|Inactive)\|",
        encoding="cp437",
    ),
    Format(
        "AirNow embassy",
        "site parameter rawconc qcname",
        TABLE.columns | {"time": "date", "value": "rawconc", "period": "duration"},
    ),
    Format(
        "EPA AQS hourly",
        "statecode countycode sitenum parametercode poc dategmt timegmt samplemeasurement",
        POSITION
        | {
            "station": "statecode+countycode+sitenum+poc",
            "time": "dategmt+timegmt",
            "value": "samplemeasurement",
            "parameter": "parametercode",
            "unit": "unitsofmeasure",
            "period": "sampleduration",
        },
        _UTC_STARTS,
        id_widths=(2, 3, 4, 1),
    ),
    Format(
        "UK-AIR",
        "date time pm25particulatematter status",
        {"time": "date+time"},
        {"timezone": "UTC", "stamps": "end"},
    ),
    Format("CNEMC", "date hour type", {"time": "date+hour", "parameter": "type"}, wide=True),
    Format(
        "airmend records",
        "station time pm25 status stage revision",
        {"station": "station", "time": "time", "value": "pm25", "valid": "status"},
        {"stamps": "start"},
    ),
)

# Rows around the header that say something about the columns beside them, by their first cell.
LABELS = {
    "station": "station sitename stationname site kodstacji",
    "latitude": "latitude lat",
    "longitude": "longitude lon",
    "period": "avgperiod averagingperiod",
}
# Beside a column per station, these are no station.
NOT_STATIONS = re.compile(
    r"unnamed\d+|index|row|remarks?|notes?|comments?|status|flags?|year|month|day|weekday|hour|total|mean|average"
    r"|(date|time|datetime|timestamp)(utc|gmt|local)?"
)
# A table with one of these columns has a column per quantity, and not per station.
OTHER_QUANTITIES = re.compile(
    r"(pm(1|4|10|25)\D*|no[2xy]?|o3|so2|co2?|nh3|bc|tsp|aqi|rh|ws|wd|temp(erature)?|(relative)?humidity|pressure|"
    r"wind(speed|dir(ection)?)?|ozone|nitr(ic|ogen).*|sul(ph|f)urdioxide|carbon(mon|di)oxide|benzene|blackcarbon)(ugm3|mgm3|pp[bm])?"
)
