"""Stamps and averaging periods, as people and agencies write them. No zone or order is ever guessed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from airmend.inputs.faults import Fault, Unsettled, quoted

OFFSET = re.compile(r"(?:utc|gmt)? ?([-+])([01]?\d)(?::?([0-5]\d))?", re.I)
_PART = r"(?:\d{1,4}(?!\d)(?:st|nd|rd|th)?|[a-z]{3,9})"
STAMP = re.compile(
    rf"""\#*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+)?
    (?P<date>\d{{8}}|{_PART}[-/.,\s年]*{_PART}[-/.,\s月]*{_PART}[.日]?)
    (?:(?:[-T\s,_:]|at)*
       (?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:\.\d+)?))?)?
       \s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>[-+a-z][-+\w: /]*)?
    )?""",
    re.I | re.X,
)
# By the order that they need. Month names and four-digit years in front need none.
DATE_PATTERNS = {
    "": ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
DAY_S = 24 * 3600
EXCEL_EPOCH = datetime(1899, 12, 30)
PERIOD = re.compile(
    r"(?:pt?)?(\d{1,9}(?:\.\d+)?)?[ -]?(s(?=ec|$)|m(?=in|$)|h|g$|d(?=a|$)|w(?=eek|$)|mo(?=n)|y(?=e?a?r|$)|annual)", re.I
)
DAYS = {"d": 1, "w": 7, "mo": 30, "y": 365, "annual": 365}
SECONDS = {"s": 1, "m": 60, "h": 3600, "g": 3600} | {unit: DAY_S * n for unit, n in DAYS.items()}  # g: "godzina"
# The database has a name for every whole hour, such as Etc/GMT+5, but these offsets need a place's.
PART_HOUR_ZONES = {-3.5: "America/St_Johns", 3.5: "Asia/Tehran", 4.5: "Asia/Kabul", 5.5: "Asia/Kolkata"}
PART_HOUR_ZONES |= {5.75: "Asia/Kathmandu", 6.5: "Asia/Yangon", 9.5: "Australia/Darwin"}


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def zone_name(text: str) -> str | None:
    """The IANA name, however it is capitalised."""
    return _zone_names().get(text.lower())


def zone_at(hours: float) -> str | None:
    """The name of a zone whose standard time is so far ahead of UTC."""
    return PART_HOUR_ZONES.get(hours) or zone_name(f"Etc/GMT{-hours:+g}")


@lru_cache(maxsize=1024)
def zone(text: str) -> tzinfo | None:
    if text.lower() in ("z", "utc", "gmt"):
        return UTC
    if match := OFFSET.fullmatch(text):
        sign, hours, minutes = match.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    return ZoneInfo(name) if (name := zone_name(text)) else None


@lru_cache(maxsize=4096)
def dates(text: str) -> dict[str, datetime]:
    """What a date could mean, by the order that it would need."""
    if text.isdigit():
        text = f"{text[:4]} {text[4:6]} {text[6:]}"
    words = " ".join(word if word.isdigit() else word[:3] for word in re.findall(r"\d+|[A-Za-z]{3,}", text))
    found: dict[str, datetime] = {}
    for order, patterns in DATE_PATTERNS.items():
        for pattern in patterns:
            with suppress(ValueError):
                found.setdefault(order, datetime.strptime(words, pattern))
        if "" in found:
            break
    # Of a two-digit year's meanings, those that have not happened yet are none.
    return {order: day for order, day in found.items() if day.year <= date.today().year + 1} or found


def _day(text: str, order: str | None) -> datetime:
    meanings = dates(text)
    if not meanings:
        raise ValueError(text)
    if "" in meanings or order is None:
        if len(set(meanings.values())) > 1:
            choices = " or ".join(f"--date-order {name} ({day:%d %B %Y})" for name, day in meanings.items())
            raise Unsettled("ambiguous_time", f"the date {quoted(text)} is ambiguous: give {choices}")
        return next(iter(meanings.values()))
    if order not in meanings:
        raise Unsettled("time", f"{quoted(text)} is no date in the order {order}, and so the others are in doubt")
    return meanings[order]


def _from_number(text: str) -> datetime | None:
    """Seconds or milliseconds since 1970, or a spreadsheet's days since 1900."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return EXCEL_EPOCH + timedelta(minutes=round(float(text.replace(",", ".")) * 1440))
    if re.fullmatch(r"(1[0-8]\d{8}|\d{9})(\.\d+)?|1\d{12}", text):  # ten digits from 19 or 20 on are YYYYMMDDHH
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    return None


def _written(text: str, order: str | None) -> tuple[datetime, str]:
    """The time as it stands, and any zone written after it."""
    if text[4:5] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(text), ""
    if moment := _from_number(text):
        return moment, ""
    if not (match := STAMP.fullmatch(text)):
        raise ValueError(text)
    hour, minute, second = (float(match[part] or 0) for part in ("hour", "minute", "second"))
    if match["half"] and hour <= 12:
        hour = hour % 12 + 12 * (match["half"] in "pP")
    clock = timedelta(hours=hour, minutes=minute, seconds=second)
    if max(minute, second) >= 60 or clock > timedelta(hours=24):
        raise ValueError(text)
    return _day(match["date"], order) + clock, (match["zone"] or "").strip()


def _in_zone(moment: datetime, text: str, label: str, declared: str | None, standard: bool) -> datetime:
    # An abbreviation such as CST means several things, so it only picks among the declared zone's times.
    abbreviation = label.upper() if label.isalpha() and zone(label) is not UTC else ""
    name = label if label and not abbreviation else declared
    if not name:
        raise Unsettled(
            "timezone", f"{quoted(text)} has no zone: give --timezone, such as UTC, Europe/London or +05:30"
        )
    if not (place := zone(name)):
        raise Fault("timezone", f"{quoted(name)} is not a zone such as Europe/London or +05:30")
    if standard and not abbreviation:
        place = timezone(min(place.utcoffset(datetime(moment.year, month, 1)) or timedelta() for month in (1, 7)))
    first, second = (moment.replace(tzinfo=place, fold=fold) for fold in (0, 1))
    if abbreviation and isinstance(place, ZoneInfo):
        if fitting := [aware for aware in (first, second) if aware.tzname() == abbreviation]:
            return fitting[0]
        raise Fault("timezone", f"{quoted(text)} is not a time in {name}")
    if first.utcoffset() != second.utcoffset():
        happens = "happens twice" if first.timestamp() < second.timestamp() else "does not exist"
        raise Fault(
            "ambiguous_time",
            f"{quoted(text)} {happens} in {name}, as the clocks change: write its offset, "
            "or give --timezone as a fixed offset if the source keeps standard time",
        )
    return first


def stamp(text: str, declared_zone: str | None, order: str | None, standard: bool = False) -> tuple[int, int]:
    """Seconds since 1970, and the offset from UTC in seconds. With `standard`, a zone has no daylight saving."""
    try:
        moment, label = _written(text, order)
        if moment.tzinfo is None:
            moment = _in_zone(moment, text, label, declared_zone, standard)
        seconds, offset = round(moment.timestamp()), moment.utcoffset() or timedelta()
    except (ValueError, OverflowError):
        raise Fault("time", f"{quoted(text)} is not a time such as 2026-03-01T09:00:00Z") from None
    if seconds < 0:
        raise Fault("time", f"{quoted(text)} is before 1970")
    return seconds, int(offset.total_seconds())


def has_date(text: str) -> bool:
    return bool((match := STAMP.fullmatch(text)) and dates(match["date"]))


def may_be_time(text: str) -> bool:
    return text[:1].isdigit() or has_date(text)


def is_date_alone(text: str) -> bool:
    match = len(text) <= 30 and ":" not in text and STAMP.fullmatch(text)
    return bool(match and not match["hour"] and dates(match["date"]))


def joined(parts: Sequence[str]) -> str:
    """One stamp from its columns: a date and a time of day, or year, month, day, hour and perhaps minute."""
    if len(parts) == 2 and re.fullmatch(r"\d+[-/]\d+[-/]\d+ \d\d:\d\d", usual := " ".join(parts)):
        return usual
    parts = [part.removesuffix(".0") if part[:-2].isdigit() else part for part in parts]  # as pandas saves numbers
    if len(parts) > 3 or (len(parts) == 3 and len(parts[0]) == 4):
        return f"{'-'.join(parts[:3])} {':'.join(part.zfill(2) for part in parts[3:])}".strip() if any(parts) else ""
    day, clock = parts[0], ":".join(part.zfill(2) for part in parts[1:] if part)
    clock = re.sub(r"^(\d\d?:00) ?[-\u2013] ?\d\d?:(00|59)$", r"\1", clock)  # 09:00-10:00 is an hour, not an offset
    if (whole := STAMP.fullmatch(clock)) and whole["hour"] and dates(whole["date"]):
        return clock
    if len(day) == 5 and (midnight := _from_number(day)):
        day = str(midnight)
    day = re.sub(r"^(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", day)
    match = STAMP.fullmatch(day)
    if match and (match["zone"] or any(float(match[part] or 0) for part in ("hour", "minute"))):
        return day
    return f"{match['date'] if match else day} {clock or '(no time of day)'}" if day else clock


def period_s(text: str) -> int:
    """The length of "1 Hr", "15 minutes", "day" or "00:30:00"; 0 where the text gives none."""
    if match := re.fullmatch(r"(\d{1,4}):(\d\d)(?::\d\d)?", text):
        return int(match[1]) * 3600 + int(match[2]) * 60
    match = PERIOD.match(text)
    return round(float(match[1] or 1) * SECONDS[match[2].casefold()]) if match else 0
