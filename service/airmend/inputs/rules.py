"""What the cells of one reading mean. Messages apply these rules one by one, and files once per distinct value.

Each takes text, "" where there is none, and returns the meaning or raises Fault.
"""

import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from airmend.engine.batches import HOUR_S, Station
from airmend.inputs import times
from airmend.inputs.faults import Fault, Unsettled, quoted
from airmend.inputs.options import ReadOptions

MAX_MESSAGE_BYTES = 64 * 1024
MAX_NESTING = 32
MAX_ID_LENGTH = 256
CLOCK_SKEW_S = 15 * 60
QUARTER_S = HOUR_S // 4  # every zone's hours start on a quarter of the UTC hour
MIN_COVERAGE = 0.75
SCALED_DECIMALS = 9  # so that 0.0124 mg/m³ is 12.4 µg/m³, and not a hair under

STATES = ("active", "muted", "retired")
FORMULA_START = r"[-=+@]"  # a spreadsheet runs a cell that starts so
MISSING = re.compile(
    r"[-\u2010-\u2015?.*/\\_x]*|#?n[./]?[adr]\.?|nan|nat|<na>|null|\\n|none|nil|-?inf(inity)?|#\w+[/0]*[!?]|m|missing"
    r"|no ?(data|value|reading)|not? ?(available|measured|recorded)|invalid|invld|calib\w*|maint\w*|off(line|scan)?"
    r"|down|err(or)?|<samp|blank|empty|unknown",
    re.I,
)
UNIT = re.compile(r"([uμm]|mc|micro|milli)g(?:rams?)?\.? ?(?:/|per|_)? ?(?:m\^?-?3|cubic met(?:er|re))", re.I)
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I | re.A)
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # thousands or a fraction
PM25 = re.compile(r"pm[ _.-]?2[ _.,p]?5(?!\d)|fine partic\w+|^88(101|502)(\.0)?$", re.I)
NOT_HOURLY_PM25 = re.compile(
    r"aqi|24 ?-?h|daily|nowcast|volatile|_measured|rolling|running|"
    r"(?<![a-z])(index|flag|units?|status|qc|valid|count|min|max|sd|std|ppm|ppb)(?![a-z])",
    re.I,
)
VALIDITY = dict.fromkeys(("", "true", "t", "yes", "y", "v", "ok", "valid", "observed"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "invalid", "missing", "suspect"), False
)


def text_of(cell: Any) -> str:
    """A typed cell as it would be written. No rule needs more of it than an id's length."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else repr(cell).removesuffix(".0")
    text = "" if cell is None else str(cell).strip()[: MAX_ID_LENGTH + 1]
    return text if text.isascii() else re.sub(r"[\ud800-\udfff]", "\0", text)  # JSON can spell half a character


def plain(text: str) -> str:
    """Subscripts, the two mus, full-width digits and unusual spaces in their ordinary forms."""
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-")


@lru_cache(maxsize=1 << 18)
def station_id(text: str) -> str:
    if re.match(f"'+{FORMULA_START}", text):  # the guard that our own CSV puts there
        text = text[1:]
    if not text:
        raise Fault("station", "there is no station id")
    if len(text) > MAX_ID_LENGTH:
        raise Fault("station", f"the station id {quoted(text)} is longer than {MAX_ID_LENGTH} characters")
    if re.search(r"[\x00-\x1f\x7f-\x9f]", text):
        raise Fault("station", f"the station id {quoted(text)} has a control character")
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")  # ids that look the same are one station


def names_pm25(text: str) -> bool:
    return bool(PM25.search(plain(text))) and not NOT_HOURLY_PM25.search(text)


@lru_cache(maxsize=256)
def pollutant(text: str) -> None:
    if not names_pm25(text):
        raise Fault("other_pollutant", f"{quoted(text)} is not hourly PM2.5")


@lru_cache(maxsize=256)
def scale(text: str) -> float:
    """The factor from a unit to µg/m³."""
    if not text:
        return 1.0
    if not (match := UNIT.search(plain(text))):
        raise Fault("unit", f"the unit {quoted(text)} is neither µg/m³ nor mg/m³")
    return 1000.0 if match[1].lower() in ("m", "milli") else 1.0


def number(text: str, decimal: str | None) -> float:
    """NaN for any word for "missing". `decimal` decides only what is ambiguous, such as 1,234."""
    digits = re.sub(r"(?<=\d)[ '\u2019](?=\d{3})|^'", "", plain(text))
    if grouped := GROUPED.fullmatch(digits):
        if grouped[1] == "," and not decimal:
            raise Unsettled("value", f"{quoted(text)} is ambiguous: give --decimal comma or --decimal point")
        if (decimal, grouped[1]) in (("comma", "."), ("point", ",")):
            digits = digits.replace(grouped[1], "")
    digits = re.sub(r"^([-+]?\d{1,3})(?:,(\d{3}\.)|\.(\d{3},))", r"\1\2\3", digits).replace(",", ".")
    if NUMBER.fullmatch(digits):
        return float(digits)
    if MISSING.fullmatch(text):
        return math.nan
    raise Fault("value", f"{quoted(text)} is not a number")


def concentration(text: str, decimal: str | None) -> float:
    """A value, which may be followed by µg/m³."""
    unit = UNIT.search(plain(text))
    return number(plain(text)[: unit.start()].strip() if unit and scale(text) == 1 else text, decimal)


def coverage(complete: str, covered: str, observed: str, count: str) -> None:
    """OpenAQ labels running means as hours, but adds up the periods of the `count` values behind each."""
    values = max(float(count), 1) if NUMBER.fullmatch(count) else 1
    not_daily(round(times.period_s(observed) / values))
    if NUMBER.fullmatch(covered) and float(covered) / values >= 200:
        raise Fault("daily", f"a running mean, which covers {covered}% of its period, is not an hourly reading")
    if NUMBER.fullmatch(complete) and float(complete) < 100 * MIN_COVERAGE:
        raise Fault("coverage", f"the mean covers {complete}% of its period")


@lru_cache(maxsize=256)
def validity(text: str, flagged: str) -> bool:
    """The source's own verdict: a word, or a code that is positive for a valid reading, as the EEA's is."""
    if flagged.lower() == "true":
        return False
    if NUMBER.fullmatch(text):
        return float(text) > 0
    if text.lower() in ("filled", "unfilled"):
        raise Fault("estimate", f"the record is {text}, not observed")
    if text.lower() not in VALIDITY and not MISSING.fullmatch(text):
        raise Fault("validity", f"the validity {quoted(text)} is neither true nor false")
    return VALIDITY.get(text.lower(), True)


def _degrees(text: str, name: str, limit: int, hemispheres: str) -> float:
    match = re.fullmatch(rf"(.*?\d)\s*°?\s*([{hemispheres}]?)", text, re.I)
    digits, hemisphere = match.groups() if match else (text, "")
    try:
        degrees = number(digits.replace(",", "."), "point")
    except Fault:
        raise Fault("position", f"the {name} {quoted(text)} is not in decimal degrees") from None
    if abs(degrees) > limit:
        hint = "; are latitude and longitude swapped?" if abs(degrees) <= 180 else ""
        raise Fault("position", f"the {name} {quoted(text)} is not between -{limit} and {limit}{hint}")
    return -abs(degrees) if hemisphere.upper() == hemispheres[1] else degrees


@lru_cache(maxsize=1 << 17)
def position(latitude: str, longitude: str) -> tuple[float, float]:
    """NaN where it is unknown, which 0, 0 stands for too."""
    north, east = _degrees(latitude, "latitude", 90, "NS"), _degrees(longitude, "longitude", 180, "EW")
    if math.isnan(north) != math.isnan(east):
        raise Fault("position", "a position needs both a latitude and a longitude")
    return (math.nan, math.nan) if north == east == 0 else (north, east)


class When(NamedTuple):
    stamp: int  # seconds since 1970: the period's start, unless `ends`
    period_s: int  # 0 where the source does not say
    ends: bool  # the stamp ends a period of unknown length
    offset_s: int  # how far the source's hours lead UTC's, within an hour


def not_daily(period_s: int) -> None:
    if period_s > HOUR_S:
        kind = "daily mean" if abs(period_s - 24 * HOUR_S) <= HOUR_S else f"mean over {period_s / HOUR_S:g} hours"
        raise Fault("daily", f"a {kind} is not an hourly reading")


@lru_cache(maxsize=4096)
def when(time: str, end: str, period: str, stamps: str, timezone: str, options: ReadOptions) -> When:
    if not time:
        raise Fault("time", "there is no time")
    length = times.period_s(period) or 60 * (options.period_minutes or 0)
    stamps = stamps.lower() or options.stamps or "start"
    if stamps not in ("start", "end"):
        raise Fault("time", f'stamps is {quoted(stamps)}, not "start" or "end"')
    if length <= HOUR_S:
        own_zone = times.zone(timezone) and options.timezone is None
        declared = timezone if own_zone else options.timezone
        stamp, offset = times.stamp(time, declared, options.date_order)
        with suppress(Fault):
            span = times.stamp(end, declared, options.date_order)[0] - stamp if end else 0
            # 09:00 to 09:59 is an hour.
            length = (HOUR_S if HOUR_S - 60 <= span <= HOUR_S else max(span, 0)) or length
    not_daily(length)
    ends = stamps == "end" and not end
    return When(stamp - length * ends, length, ends and not length, offset % HOUR_S)


def message_time(cells: Mapping[str, str], options: ReadOptions) -> When:
    time, end, period, stamps, zone = (cells.get(role, "") for role in ("time", "end", "period", "stamps", "timezone"))
    if len(time) < 13 and times.is_date_alone(time):
        raise Fault("daily", f"{quoted(time)} has no time of day, and a daily mean is not an hourly reading")
    return when(time, end, period, stamps, zone, options)


def not_future(start: int, time: str, latest: float) -> None:
    if start > latest:
        raise Fault("future", f"{quoted(time)} is in the future")


def description(cells: Mapping[str, str]) -> Station:
    """The station that a row or message with no reading describes."""
    name, timezone = cells.get("station", ""), cells.get("timezone", "")
    state = plain(cells.get("state", "")).rstrip(".")
    latitude, longitude = position(cells.get("latitude", ""), cells.get("longitude", ""))
    if not any(cells.get(role) for role in ("latitude", "timezone", "state")):
        raise Fault("not_data", f"{quoted(name)} comes with no reading, position, timezone or state")
    if not MISSING.fullmatch(timezone) and not times.zone_name(timezone):
        raise Fault("timezone", f"{quoted(timezone)} is not a zone such as Europe/London")
    if state and state.lower() not in STATES:
        raise Fault("state", f"the state {quoted(state)} is not one of {', '.join(STATES)}")
    known = () if math.isnan(latitude) else (latitude, longitude)
    details: dict[str, Any] = {"timezone": times.zone_name(timezone), "state": state.lower() or None}
    return Station(station_id(name), *known, **details)
