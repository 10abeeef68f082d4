"""Which columns hold what, from a table's first rows or a message's keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from typing import Any

from airmend.inputs import rules, times
from airmend.inputs.faults import Fault, quoted
from airmend.inputs.formats import FORMATS, POSITION, STATION_LIST, TABLE, Format
from airmend.inputs.options import ReadOptions
from airmend.inputs.series import Row, Series, find_series, simple

Columns = dict[str, tuple[int, ...]]
Likeness = tuple[bool, int, int]  # a known format, known columns, filled cells
SURE = (False, 3, 0)
ZONE_WORD = re.compile(r"(?:utc|gmt)(?: ?[-+]\d\d?(?::?\d\d)?)?(?![a-z/]| ?[-+]|[.,]?\d)", re.I)
STATEMENT = re.compile(rf"(all )?(data|times?)( are)?( in|:)? {ZONE_WORD.pattern}(,? hour[ -]\w+)?\.?", re.I)
ZONE_AFFIX = re.compile(r"^(utc|gmt|local)|(utc|gmt|local)$")


@dataclass(frozen=True)
class Layout:
    format: Format
    header: Row
    columns: Columns  # by role, but for the values
    series: list[Series]  # the columns of values; none in a station list
    options: ReadOptions  # the user's, under what the source says about itself
    first_row: int = 0


def spell(role: str, parts: Sequence[str], form: Format) -> str:
    """One cell from the columns that share a role."""
    if len(parts) == 1:
        return parts[0]
    if role == "station" and form.id_widths and all(parts):
        return "-".join(part.removesuffix(".0").zfill(n) for part, n in zip(parts, form.id_widths, strict=False))
    if role in ("time", "end"):
        return times.joined(parts)
    return ("/" if role == "station" else " ").join(parts) if parts[-1] else ""


def _find(candidates: str, names: list[str]) -> tuple[int, ...]:
    for candidate in candidates.split():
        if all(name in names for name in candidate.split("+")):
            return tuple(map(names.index, candidate.split("+")))
    return ()


def _find_time(candidates: str, header: Row, names: list[str]) -> tuple[int, ...]:
    """Columns marked as UTC come first, as they need no option."""
    bare = [ZONE_AFFIX.sub("", name) or "time" if name else "" for name in names]
    in_utc = [name if ZONE_WORD.search(title) else "" for name, title in zip(bare, header, strict=True)]
    choices = [found for among in (in_utc, names, bare) if (found := _find(candidates, among))]
    # A time of day marked as UTC still needs the date beside it.
    return max((found for found in choices if set(found) >= set(choices[0])), key=len, default=())


def _named(header: Row, wanted: Sequence[str]) -> tuple[int, ...]:
    """The columns that the user named: as typed, or else as loosely as any name is matched."""
    for spelling in (str.strip, simple):
        titles, names = list(map(spelling, header)), list(map(spelling, wanted))
        if all(name and name in titles for name in names):
            return tuple(map(titles.index, names))
    return ()


def _roles(header: Row, options: ReadOptions, stations: bool) -> tuple[Format, Columns]:
    names = [simple(title) for title in header]
    form = next((form for form in FORMATS if set(form.marks.split()) <= set(names)), TABLE)
    if stations and form is TABLE:
        form = STATION_LIST
    columns = {
        role: _find_time(candidates, header, names) if role in ("time", "end") else _find(candidates, names)
        for role, candidates in form.columns.items()
    }
    named = {role: _named(header, wanted) for role, wanted in options.named_columns().items()}
    columns = {role: found for source in (columns, named) for role, found in source.items() if found}
    return form, {role: found for role, found in columns.items() if not stations or role in STATION_LIST.columns}


def _likeness(row: Row, options: ReadOptions, stations: bool) -> Likeness:
    """How much a row looks like a header."""
    form, columns = _roles(row, options, stations)
    return form in FORMATS, len(columns) + any(map(rules.names_pm25, row)), sum(map(bool, row))


def _has_time(row: Row) -> bool:
    return any((match := times.STAMP.fullmatch(cell)) and times.dates(match["date"]) for cell in row[:4])


def _is_heading(row: Row, time_column: int) -> bool:
    has_number = any(rules.NUMBER.fullmatch(cell.replace(",", ".")) for cell in row)
    return not has_number and not _has_time(row[time_column : time_column + 1])


def header_of(head: Sequence[Row], options: ReadOptions, stations: bool) -> tuple[Likeness, int]:
    """The likeness and number of the row that is the header."""
    best, at = (False, 0, 0), 0
    for number, row in enumerate(head):
        if (number == 0 or not _has_time(row)) and (likeness := _likeness(row, options, stations)) > best:
            best, at = likeness, number
        if best >= SURE:
            break
    return best, at


def _stated(form: Format, titles: list[str], notes: Sequence[Row], options: ReadOptions) -> ReadOptions:
    """The options under what the format, the time's column names or a title such as "GMT hour ending" says."""
    said: dict[str, Any] = {}
    for text in [*(row[0] for row in notes if row and STATEMENT.fullmatch(row[0])), *titles]:
        if zone := ZONE_WORD.search(text):
            said["timezone"] = zone[0].upper()
        if re.search(r"hour[ _-]?ending", text, re.I):
            said["stamps"] = "end"
    return replace(options, **said | form.says)


def _layout(head: Sequence[Row], at: int, options: ReadOptions, stations: bool) -> Layout:
    header, below = head[at], head[at + 1 :]
    form, columns = _roles(header, options, stations)
    if form.refusal and not (options.value_column and form.columns):
        raise Fault("columns", form.refusal)
    if "end" in columns and set(columns.get("time", ())) <= set(columns["end"]):  # its only time ends the hour
        columns["time"], options = columns.pop("end"), replace(options, stamps="end")
    if not any(re.search("start|begin|from", header[column], re.I) for column in columns.get("time", ())):
        columns.pop("end", None)  # only a start has an end
    if "time" not in columns and not stations and any(_has_time(row[:1]) and not row[0].isdigit() for row in below):
        columns = {role: found for role, found in columns.items() if found != (0,)} | {"time": (0,)}
    if "time" not in columns:
        form, columns = _roles(header, options, stations=True)
        has_values = not stations and any(map(rules.names_pm25, header))
        if "station" in columns and len(columns) > 1 and not has_values:
            return Layout(form, header, columns, [], options, at + 1)
        need = "station with a latitude and longitude, timezone or state" if stations else "time"
        option = "--station-column, --latitude-column and --longitude-column" if stations else "--time-column"
        raise Fault("columns", f"there is no {need} among {quoted(', '.join(header))}: give {option}")
    columns.pop("state", None)  # beside a reading, it is more likely a part of the address
    headings = list(takewhile(lambda row: _is_heading(row, columns["time"][0]), below))
    series = find_series(form, columns, head[:at], header, headings, below[len(headings) :], options)
    if "value" not in columns and all(rules.names_pm25(header[one.column]) for one in series):
        columns.pop("parameter", None)
    columns.pop("value", None)
    options = _stated(form, [header[column] for column in columns["time"]], head[:at], options)
    return Layout(form, header, columns, series, options, at + 1 + len(headings))


def table_layout(head: Sequence[Row], options: ReadOptions, stations: bool) -> Layout:
    """The layout of a table that may have titles above its header. Raises Fault."""
    (_, known, _), at = header_of(head, options, stations)
    if not head or (known < 2 and _has_time(head[at]) and ":" in "".join(head[at])):
        raise Fault("columns", "it has no header: add a row that names the columns, such as station,time,pm25")
    layout = _layout(head, at, options, stations)
    for role, wanted in options.named_columns().items():
        may_be_for_stations = role in POSITION or (role == "station" and len(layout.series) > 1)
        if layout.format is TABLE and not may_be_for_stations and not _named(layout.header, wanted):
            among = quoted(", ".join(layout.header))
            raise Fault("columns", f"--{role}-column {quoted(','.join(wanted))} is not among {among}")
    return layout


@lru_cache(maxsize=256)
def record_layout(keys: tuple[str, ...], options: ReadOptions, stations: bool = False) -> Layout:
    """The layout of a JSON object. Raises Fault."""
    return _layout([[rules.text_of(key) for key in keys]], 0, options, stations)
