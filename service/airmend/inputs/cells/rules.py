"""What the cells of one reading mean. `rules_for` lists the rules, for messages and files alike.

Each takes text, "" where there is none, and returns the meaning or raises Fault.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache, partial
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from airmend.engine.averaging import MIN_COVERAGE
from airmend.engine.batches import HOUR_S
from airmend.inputs.cells import times
from airmend.inputs.cells.quantities import plain
from airmend.inputs.faults import Fault, Unsettled, quoted
from airmend.inputs.options import ReadOptions
from airmend_models.arrays import Array

MAX_MESSAGE_BYTES = 64 * 1024
MAX_NESTING = 32
MAX_ID_LENGTH = 256
CLOCK_SKEW_S = 15 * 60
SCALED_DECIMALS = 9  # so that 0.0124 mg/m³ is 12.4 µg/m³, and not a hair under

BARE_PERIODS = {"24": "h", "1440": "min", "3600": "s", "86400": "s"}  # numbers that make sense in one unit alone
FORMULA_START = r"[-=+@]"  # a spreadsheet runs a cell that starts so
BLANK = r"[-\u2010-\u2015]*|#?n[./]?a\.?|nan|nat|<na>|null|\\n|none|nil"
FAULTY = re.compile(
    r"missing|invalid\w*|invld|suspect|s \wgm-3.*|calib\w*|maint\w*|off(line|scan)?|down|err(or)?|fail\w*|faulty?|bad"
    r"|rejected|void",
    re.I,
)
MISSING = re.compile(
    rf"{BLANK}|{FAULTY.pattern}|[-?.*/\\_x]*|#?n[./]?[dr]\.?|-?inf(inity)?|#\w+[/0]*[!?]|m|no ?(data|value|reading)"
    r"|not? ?(available|measured|recorded)|<samp|blank|empty|unknown",
    re.I,
)
GOOD = re.compile(rf"{BLANK}|[vrp]|ok|good|valid(ated)?|observed|measured|ratified|verified|provisional", re.I)
ESTIMATED = re.compile(r"(un|gap.?)?filled|estimated?|interpolated|imputed|modell?ed|forecast|predicted", re.I)
UNIT = re.compile(
    r"(?P<mass>[uμm]|mc|micro|milli)g(?:rams?)?\.? ?(?:/|per|_)? ?(?:m\^?-?3|cubic met(?:er|re))"
    r"|(?<![a-z])(?:pp(?P<short>b|h?m)v?|parts per (?P<long>[bm])illion)(?![a-z])",
    re.I,
)
PPB = {"b": 1, "hm": 10, "m": 1000}  # in a ppb, a pphm and a ppm
LITRES_PER_MOLE_KELVIN = 0.0820574  # of a gas at 1 atmosphere
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I | re.A)
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # thousands or a fraction
VERDICT = re.compile(f"{GOOD.pattern}|{FAULTY.pattern}|{ESTIMATED.pattern}", re.I)


def text_of(cell: Any) -> str:
    """A typed cell as it would be written. No rule needs more of it than an id's length."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else repr(cell).removesuffix(".0")
    if isinstance(cell, timedelta):  # as a workbook holds 24:00
        return "{}:{:02}".format(*divmod(round(cell.total_seconds() / 60), 60))
    text = "" if cell is None else str(cell).strip()[: MAX_ID_LENGTH + 1]
    return text if text.isprintable() else re.sub(r"[\ud800-\udfff]", "\0", text)  # JSON can spell half a character


@lru_cache(maxsize=4096)
def is_among(text: str, codes: str | None) -> bool:
    """Whether a cell is one of the user's words, numbers or ranges, such as "ok,0,1..2.5"."""
    for code in map(str.strip, codes.split(",") if codes else ()):
        numbers = [text.replace(",", "."), *code.split("..")]
        if all(map(NUMBER.fullmatch, numbers)):
            if float(numbers[1]) <= float(numbers[0]) <= float(numbers[-1]):
                return True
        elif text.casefold() == code.casefold():
            return True
    return False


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


def wanted(options: ReadOptions, cells: str) -> None:
    for condition, cell in zip(options.where, cells.split("\n"), strict=False):
        column, _, values = condition.partition("=")
        if cell != values and not is_among(cell, values):
            raise Fault("unwanted", f"its {column} is {quoted(cell)}")


def pollutant(options: ReadOptions, text: str) -> None:
    names = options.names
    if not names.is_wanted(text) and (names.is_other(text) or not is_among(text, options.code)):
        hint = f" (if it is this source's code for {names.label}, choose it with --where COLUMN=CODE)" * text.isdigit()
        raise Fault("other_pollutant", f"{quoted(text)} is not hourly {names.label}{hint * (not options.code)}")


def label(options: ReadOptions, cells: str, kind: str = "", parameter: str = "") -> None:
    """Any cell beside a value with no name of its own may say what it is. "No" is a gas only as the row's `kind`."""
    names, texts = options.names, [kind, *(cell for cell in cells.split("\n") if cell.lower() != "no")]
    for text in filter(names.is_other, texts):
        raise Fault("other_pollutant", f"{quoted(text)} is not hourly {names.label}")
    if options.is_companion and not (parameter or any(map(names.word.fullmatch, texts))):
        raise Fault("other_pollutant", f"nothing says that it is {names.label}")


def _micrograms(unit: str, options: ReadOptions) -> float:
    """The µg/m³ in one of a unit."""
    match, molar_mass = UNIT.search(plain(unit)), options.pollutant.molar_mass
    if match and match["mass"]:
        return 1000.0 if match["mass"].lower() in ("m", "milli") else 1.0
    if match and molar_mass:
        litres = LITRES_PER_MOLE_KELVIN * (273.15 + options.celsius)
        return round(molar_mass / litres, 4) * PPB[(match["short"] or match["long"]).lower()]
    known = "none of µg/m³, mg/m³, ppb and ppm" if molar_mass else "neither µg/m³ nor mg/m³"
    raise Fault("unit", f"the unit {quoted(unit)} is {known}")


def scale(options: ReadOptions, text: str) -> float:
    """The factor from a unit to the pollutant's."""
    if not MISSING.fullmatch(text):
        return _micrograms(text, options) / _micrograms(options.pollutant.unit, options)
    if not options.is_companion:
        return scale(options, options.unit) if options.unit else 1.0
    if options.unit and options.pollutant.molar_mass and not re.search("g", options.unit, re.I):
        raise Fault("unit", f"it states no unit, and may or may not be in {options.unit} too")
    return 1.0


def scaled(values: Array, scales: Array | float) -> Array:
    """In the pollutant's unit, or NaN where that is too large to hold."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.where(scales == 1, values, np.round(values * scales, SCALED_DECIMALS))
    return np.where(np.isfinite(values), values, np.nan)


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


def concentration(options: ReadOptions, text: str) -> float:
    """A value, which may be followed by the pollutant's unit."""
    if options.missing and is_among(text, options.missing):
        return math.nan
    if options.decimal != "comma" and NUMBER.fullmatch(text):
        return float(text)
    unit = UNIT.search(plain(text))
    return number(plain(text)[: unit.start()].strip() if unit and scale(options, text) == 1 else text, options.decimal)


def coverage(complete: str, covered: str, observed: str, count: str) -> None:
    """OpenAQ labels running means as hours, but adds up the periods of the `count` values behind each."""
    values = max(float(count), 1) if NUMBER.fullmatch(count) else 1
    not_daily(round(times.period_s(observed) / values))
    if NUMBER.fullmatch(covered) and float(covered) / values >= 200:
        raise Fault("daily", f"a running mean, which covers {covered}% of its period, is not an hourly reading")
    if NUMBER.fullmatch(complete) and float(complete) < 100 * MIN_COVERAGE:
        raise Fault("coverage", f"the mean covers {complete}% of its period")


def _verdict(options: ReadOptions, text: str) -> bool:
    if options.valid_codes:
        return is_among(text, options.valid_codes) or text.lower() in ("", "true")
    if NUMBER.fullmatch(text):  # the EEA's codes are positive for a valid reading, but others' are not
        if options.valid_column and float(text) > 0 and float(text) != 1:
            raise Unsettled(
                "validity", f"the code {quoted(text)} may be good or bad: give the good ones as --valid-codes"
            )
        return float(text) > 0
    if GOOD.fullmatch(text) or text.lower() in ("true", "t", "yes", "y"):
        return True
    if MISSING.fullmatch(text) or text.lower() in ("false", "f", "no", "n"):
        return False
    raise Fault("validity", f"the validity {quoted(text)} is unknown: if it is good, list it in --valid-codes")


def validity(options: ReadOptions, valid: str, status: str, quality: str, flagged: str) -> tuple[bool, bool]:
    """The source's own verdict, and whether this is a record of ours. A status counts only if its word is known."""
    for text in filter(ESTIMATED.fullmatch, (valid, status, quality)):
        raise Fault("estimate", f"the record is {text}, not observed")
    is_faulty = flagged.lower() == "true" or any(map(FAULTY.fullmatch, (status, quality)))
    return _verdict(options, valid) and not is_faulty, status == "observed"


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
    at_midnight: bool  # in UTC or as it is written, which is how daily means are stamped


def not_daily(period_s: int) -> None:
    if period_s > HOUR_S:
        kind = "daily mean" if abs(period_s - 24 * HOUR_S) <= HOUR_S else f"mean over {period_s / HOUR_S:g} hours"
        raise Fault("daily", f"a {kind} is not an hourly reading")


def when(options: ReadOptions, time: str, end: str, period: str, unit: str, stamps: str, timezone: str) -> When:
    """`unit` is that of a period which is a bare number."""
    if not time:
        raise Fault("time", "there is no time")
    length = times.period_s(f"{period} {unit or BARE_PERIODS.get(period, '')}" if NUMBER.fullmatch(period) else period)
    length = length or 60 * (options.period_minutes or 0)
    stamps = stamps.lower() or options.stamps or "start"
    if stamps not in ("start", "end"):
        raise Fault("time", f'stamps is {quoted(stamps)}, not "start" or "end"')
    not_daily(length)
    if times.is_date_alone(time) and (times.is_date_alone(end) or not (end or length or options.bare_midnights)):
        raise Fault("daily", f"{quoted(time)} has no time of day, and a daily mean is not an hourly reading")
    declared = timezone if times.zone(timezone) and options.timezone is None else options.timezone
    stamp, offset = times.stamp(time, declared, options.date_order, options.standard_time)
    span = 0
    with suppress(Fault):
        span = times.stamp(end, declared, options.date_order, options.standard_time)[0] - stamp if end else 0
    length = (HOUR_S if HOUR_S - 60 <= span <= HOUR_S else max(span, 0)) or length  # 09:00 to 09:59 is an hour
    not_daily(length)
    ends = stamps == "end" and not end
    at_midnight = 0 in (stamp % times.DAY_S, (stamp + offset) % times.DAY_S)
    return When(stamp - length * ends, length, ends and not length, offset % HOUR_S, at_midnight)


def in_future(time: str) -> Fault:
    return Fault("future", f"{quoted(time)} is in the future")


class Rule(NamedTuple):
    roles: tuple[str, ...]  # the cells that it takes
    apply: Callable[..., Any]
    gives: tuple[str, ...] = ()  # a rule that gives nothing applies only where it has a cell

    def results(self, *cells: Any) -> tuple[Any, ...]:
        found = self.apply(*cells)
        return found if isinstance(found, tuple) else (found,) * len(self.gives)


@lru_cache(maxsize=64)
def rules_for(options: ReadOptions) -> tuple[Rule, ...]:
    """All that a reading must pass, in order."""
    remembered = lru_cache(maxsize=4096)
    when_roles = "time", "end", "period", "period_unit", "stamps", "timezone"
    return (
        Rule(("where",), partial(wanted, options)),
        Rule(("parameter",), remembered(partial(pollutant, options))),
        Rule(("label", "kind", *["parameter"] * options.is_companion), partial(label, options)),
        Rule(("valid", "status", "quality", "flagged"), remembered(partial(validity, options)), ("valid", "published")),
        Rule(when_roles, remembered(partial(when, options)), When._fields),
        Rule(("complete", "covered", "observed", "count"), remembered(coverage)),
        Rule(("station",), station_id, ("station",)),
        Rule(("value",), partial(concentration, options), ("value",)),
        Rule(("unit",), remembered(partial(scale, options)), ("scale",)),
        Rule(("latitude", "longitude"), position, ("latitude", "longitude")),
    )


@lru_cache(maxsize=256)
def _plan(roles: tuple[str, ...], options: ReadOptions) -> tuple[list[Rule], dict[str, Any]]:
    """The rules that have a cell among these roles, and what the others always give."""
    idle = [rule for rule in rules_for(options) if {"station", *roles}.isdisjoint(rule.roles)]
    given = [zip(rule.gives, rule.results(*[""] * len(rule.roles)), strict=True) for rule in idle if rule.gives]
    return [rule for rule in rules_for(options) if rule not in idle], dict(chain(*given))


def meaning(cells: Mapping[str, str], options: ReadOptions) -> dict[str, Any]:
    """What the rules give for one reading's cells, by role."""
    rules, always = _plan(tuple(cells), options)
    found = always.copy()
    for rule in rules:
        found.update(zip(rule.gives, rule.results(*map(cells.get, rule.roles, repeat(""))), strict=False))
    return found
