"""Formats and the usual column names, as data.

A column plays a role, such as station, time, value or unit: `rules_for` shows what each is for. Names are compared in
lower case, without spaces, punctuation or brackets.
In `columns`, a role's candidates are separated by spaces, best first, and the columns of one candidate by "+".
"""

import re
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    marks: str  # the columns by which it is recognised; {pollutant} is the title of the one that is read
    columns: dict[str, str]
    says: dict[str, Any] = field(default_factory=dict)  # the ReadOptions that it settles
    id_pattern: str = ""  # for the parts of a station id, which lose their zeros when re-saved
    wide: bool = False  # such a format has no column of stations or of values
    ends: bool = False  # its stamps end the hour unless the user says otherwise, as it does not say so itself
    ids_of_instruments: bool = False  # a site has another id for each pollutant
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
VAGUE_IDS = "id code name"
EVENT = {"since": "from", "until": "until", "to": "to", "reason": "reason"}

TABLE = Format(
    "table",
    "",
    POSITION
    | {
        "station": f"{_IDS} {_NAMES} {VAGUE_IDS}",
        "time": "date+time datum+uhrzeit datum+zeit fecha+hora date+heure time datetime timestamp date+hour+minute"
        " date+hour year+month+day+hour+minute year+month+day+hour startdate+starttime date+starttime datetimebegin"
        " datetimefrom fromdate starttime startdate datestart timestart datefrom periodstart start begin from"
        " dateandtime readingdatetime measurementtime measurementdate czaspomiaru fechahora date datum zeit fecha ts"
        " year+month+day hour",
        "end": "enddate+endtime date+endtime datetimeend datetimeto todate endtime enddate end to date+hourending"
        " hourending",
        "value": "value concentration conc measurement samplemeasurement reading wert valor valeur",
        "unit": "unit units unitofmeasurement unitsofmeasure concunit",
        "parameter": "parameter parametername param pollutant pollutantname airpollutant species variable metric"
        " measurand component quantity parametercode",
        "kind": "type kind",
        "period": "averagingperiodvalue+averagingperiodunit averagingperiod averagingtime avgperiod sampleduration"
        " duration period aggtype aggregation resolution",
        "stamps": "stamps",
        "valid": "valid validity isvalid qcname",
        "status": "status recordstatus datastatus",
        "quality": "qc qccode qcflag qaflag quality qualitycode qualityflag flag",
        "timezone": "timezone tz",
        "state": "state",
    },
)
STATION_LIST = Format(
    "station list",
    "",
    POSITION
    | {"station": f"{_IDS} id code {_NAMES} name", "timezone": "timezone tz", "state": "state"}
    | {"name": "name stationname sitename locationname", "alerts": "alerts"}
    | EVENT,
)
_UTC_STARTS = {"timezone": "UTC", "stamps": "start"}
_AIRNOW = _UTC_STARTS | {"date_order": "mdy"}
_HOURS = {"stamps": "start", "period_minutes": 60}
_ENDS = {"stamps": "end"}
_EUROPE = {"celsius": 20}


def _usual(**columns: str) -> dict[str, str]:
    """The usual names for the roles that a format does not name itself."""
    return TABLE.columns | columns


_V3 = _usual(
    station="locationsid locationid",
    time="perioddatetimefromlocal perioddatetimefromutc",
    end="perioddatetimetoutc",
    unit="parameterunits",
    flagged="flaginfohasflags",
    complete="coveragepercentcomplete",
    covered="coveragepercentcoverage",
    observed="coverageobservedinterval",
    count="coverageobservedcount",
)
_AQS = _usual(station="statecode+countycode+sitenum+poc", time="dategmt+timegmt", local="datelocal+timelocal")
_AIRNOW_COLUMNS = _usual(station="aqsid", time="validdate+validtime", offset="gmtoffset")

FORMATS = (
    Format(
        "OpenAQ archive", "locationid sensorsid datetime parameter units value", _usual(instrument="sensorsid"), _ENDS
    ),
    Format(
        "OpenAQ Explorer",
        "locationid parameter value unit datetimeutc datetimelocal",
        _usual(time="datetimelocal"),
        _ENDS,
    ),
    Format("OpenAQ download", "location utc local parameter value", _usual(time="local"), _ENDS),
    Format(
        "OpenAQ fetch",
        "dateutc parameter value location",
        _usual(station="country+city+location country+location location", time="dateutc"),
        {"stamps": "end", "timezone": "UTC"},
    ),
    Format("OpenAQ v3 measurements", "perioddatetimefromutc value parametername", _V3, {"stamps": "start"}),
    Format(
        "OpenAQ v3 latest",
        "datetimeutc value sensorsid locationsid",
        _usual(station="locationsid", time="datetimelocal datetimeutc", instrument="sensorsid"),
        _ENDS,
        refusal="OpenAQ's latest values do not name their pollutant: if all are {pollutant}, give --value-column value",
    ),
    Format(
        "OpenAQ v3 sensors",
        "id parametername latestvalue",
        {},
        refusal="this is OpenAQ's list of sensors, with no station id or hourly readings: download /sensors/ID/hours",
    ),
    Format(
        "AirNow HourlyAQObs",
        "aqsid validdate validtime {pollutant}",
        _AIRNOW_COLUMNS | {"value": "", "status": ""},
        _AIRNOW,
    ),
    Format(
        "AirNow HourlyData",
        "validdate validtime aqsid sitename gmtoffset parameter unit value datasource",
        _AIRNOW_COLUMNS,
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
    Format("AirNow embassy", "site parameter rawconc qcname", _usual(time="date", value="rawconc")),
    Format(
        "EPA AQS hourly",
        "statecode countycode sitenum parametercode poc dategmt timegmt samplemeasurement",
        _AQS | {"parameter": "parametercode", "instrument": "parametercode", "unit": "unitsofmeasure"},
        _UTC_STARTS,
        id_pattern="{:0>2}-{:0>3}-{:0>4}-{}",
        ids_of_instruments=True,
    ),
    Format("UK-AIR", "date time {pollutant} status", _usual(), _EUROPE | _ENDS | {"timezone": "UTC"}),
    Format(
        "EEA download",
        "samplingpoint pollutant start end value aggtype",
        _usual(station="samplingpoint"),
        _EUROPE | {"timezone": "+01:00"},
        ids_of_instruments=True,
    ),
    Format(
        "Madrid",
        "provincia municipio estacion magnitud ano mes dia h24",
        {"station": "provincia+municipio+estacion", "time": "ano+mes+dia", "parameter": "magnitud"},
        id_pattern="{:0>2}{:0>3}{:0>3}",
    ),
    Format(
        "SINCA",
        "fecha hora registrosvalidados",
        _usual(),
        refusal="SINCA's files do not name their pollutant: if it is {pollutant}, give --value-column "
        "'Registros validados,Registros preliminares'",
    ),
    Format("CNEMC", "date hour type", {"time": "date+hour", "parameter": "type"}, wide=True, ends=True),
    Format("airmend records", "station time {pollutant} status stage revision", _usual(), _HOURS | {"unit": None}),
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
# Nor do these say what a row's value is, whatever they hold.
NOT_LABELS = re.compile(r"site|station|location|address|street|city|state|province|region|country|note|remark|comment")
# A column about one column of values has one of these words beside that column's name, as in pm25_flag and V01.
QUALIFIERS = {"status": "status", "unit": "unit", "units": "unit", "valid": "valid", "v": "valid"}
QUALIFIERS |= dict.fromkeys(("flag", "qc", "quality", "calidad"), "quality")
HOUR_TITLE = re.compile(r"(?:h|hr|hour|hora)?[ _]?(\d\d?)(?::00(?::00)?| ?h)?", re.I)
