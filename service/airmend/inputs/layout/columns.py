"""Which columns hold what, from a table's first rows or a message's keys."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise, product, takewhile
from typing import Any

from airmend.inputs.cells import rules, times
from airmend.inputs.faults import Absent, Fault, listed, quoted
from airmend.inputs.layout.formats import EVENT, FORMATS, NOT_LABELS, POSITION, STATION_LIST, TABLE, VAGUE_IDS, Format
from airmend.inputs.layout.series import Row, Series, cell_at, find_series, simple
from airmend.inputs.options import ReadOptions, column_option
from airmend_models.pollutants import POLLUTANTS, Pollutant

Columns = dict[str, tuple[int, ...]]
Likeness = tuple[bool, int, int]  # a known format, known columns, filled cells
TIMES = ("time", "end", "since", "until")  # the roles whose titles may name a zone
SURE = (False, 3, 0)
ZONE_WORD = re.compile(r"(?:utc|gmt)(?: ?[-+]\d\d?(?::?\d\d)?)?(?![a-z/]| ?[-+]|[.,]?\d)", re.I)
STATEMENT = re.compile(rf"(all )?(data|times?)( are)?( in|:)? {ZONE_WORD.pattern}(,? hour[ -]\w+)?\.?", re.I)
ZONE_AFFIX = re.compile(r"^(utc|gmt|local)|(utc|gmt|local|(?<=[ep])[lecmp]st)$")
STANDARD_TIME = re.compile(r"(?<![a-z])([lecmph]st|akst|aest|nzst|mez)(?![a-z])|standard[ _]?time", re.I)
START, END = re.compile("start|begin|from"), re.compile("^(end|to)|(end|to|until|stop)$")
# A column of periods is known by a name that has their unit in it, or by cells that can be nothing else.
PERIOD_TITLE = re.compile(r"(?:av\w+ ?)?(?:period|duration)[ _(\[]*(s|sec|min|h|hour|day)(?:ond|ute)?s?\W?", re.I)
PERIOD_CELL = re.compile(r"(hourly|daily|monthly|annual|(1|24)[ -]?h(ou)?r?s?)( (mean|average|avg))?", re.I)


@dataclass(frozen=True)
class Layout:
    format: Format
    header: Row
    columns: Columns  # by role, but for the values
    series: list[Series]  # the columns of values; none in a station list
    options: ReadOptions  # the user's, under what the source says about itself
    first_row: int = 0
    spare: list[int] = field(default_factory=list)  # the columns that may tell two series apart

    def cells(self, row: Sequence[Any] | Mapping[int, Any]) -> dict[str, str]:
        """A message's cells by role, or those of a row in a station list."""
        text = rules.text_of
        cells = {
            role: spell(role, [text(row[n]) for n in found], self.format) if found[1:] else text(row[found[0]])
            for role, found in self.columns.items()
        }
        for column, fixed, beside in self.series[:1]:
            cells = fixed | cells | {role: text(row[n]) for role, n in beside.items()} | {"value": text(row[column])}
        return cells


def spell(role: str, parts: Sequence[str], form: Format) -> str:
    """One cell from the columns that share a role."""
    if len(parts) == 1:
        return parts[0]
    if role == "station" and form.id_pattern.count("{") == len(parts) and all(parts):
        return form.id_pattern.format(*(part.removesuffix(".0") for part in parts))
    if role in ("time", "end", "local"):
        return times.joined(parts)
    if role in ("label", "where"):
        return "\n".join(part.replace("\n", " ") for part in parts)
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


def named(header: Row, wanted: str) -> tuple[int, ...]:
    """The columns that the user named: as typed, or else as loosely as any name is matched."""
    spellings: list[Callable[[str], str]] = [str.strip, simple]
    for spelling, parts in product(spellings, ([wanted], wanted.split(","))):
        titles, names = list(map(spelling, header)), list(map(spelling, parts))
        if all(name and name in titles for name in names):
            return tuple(map(titles.index, names))
    return ()


def _marks(form: Format, options: ReadOptions) -> set[str]:
    title = simple(options.names.codes.get(form.name, options.pollutant.name))
    return set(form.marks.format(pollutant=title).split())


@lru_cache(maxsize=256)
def _roles(header: tuple[str, ...], options: ReadOptions, stations: bool) -> tuple[Format, Columns]:
    names = [simple(title) for title in header]
    form = next((form for form in FORMATS if _marks(form, options) <= set(names)), TABLE)
    if form.wide and (_find(f"{TABLE.columns['station']} value", names) or any(map(options.names.is_wanted, header))):
        form = TABLE
    if stations and form is TABLE:
        form = STATION_LIST
    columns = {
        role: _find_time(candidates, header, names) if role in TIMES else _find(candidates, names)
        for role, candidates in form.columns.items()
    }
    chosen = {role: named(header, wanted) for role, wanted in options.named_columns().items()}
    columns = {role: found for source in (columns, chosen) for role, found in source.items() if found}
    if columns.get("name") == columns.get("station"):
        columns.pop("name", None)
    return form, {role: found for role, found in columns.items() if not stations or role in STATION_LIST.columns}


def _has_time(row: Row) -> bool:
    return any(map(times.has_date, row[:4]))


def _is_heading(row: Row, time_column: int) -> bool:
    has_number = any(rules.NUMBER.fullmatch(cell.replace(",", ".")) for cell in row)
    return not has_number and not times.has_date(cell_at(row, time_column))


def header_of(head: Sequence[Row], options: ReadOptions, stations: bool) -> tuple[Likeness, int, int | None]:
    """The row that looks most like a header: how much, its number, and its first column of times."""
    best, at, time = (False, 0, 0), 0, None
    for number, row in enumerate(head):
        if number == 0 or not _has_time(row):
            form, columns = _roles(tuple(row), options, stations)
            likeness = form in FORMATS, len(columns) + any(map(options.names.is_quantity, row)), sum(map(bool, row))
            if likeness > best:
                best, at, time = likeness, number, columns.get("time", [None])[0]
        elif time is not None and best[1] > 1 and times.has_date(cell_at(row, time)):
            break  # the readings have begun, and a later header is another block's
        if best >= SURE:
            break
    return best, at, time


def _stated(form: Format, titles: list[str], notes: Sequence[Row], options: ReadOptions) -> ReadOptions:
    """The options under what the format, the time's column names or a title such as "GMT hour ending" says."""
    said: dict[str, Any] = {"stamps": options.stamps or "end"} if form.ends else {}
    for text in [*(row[0] for row in notes if row and STATEMENT.fullmatch(row[0])), *titles]:
        if zone := ZONE_WORD.search(text):
            said["timezone"] = zone[0].upper()
        if re.search(r"hour[ _-]?ending", text, re.I):
            said["stamps"] = "end"
    about_time = [" ".join(row) for row in notes if re.search(r"\btimes?\b", " ".join(row), re.I)]
    said["standard_time"] = any(map(STANDARD_TIME.search, titles + about_time))
    return replace(options, **said | form.says)


def _is_counter(column: int, time: tuple[int, ...], sample: Sequence[Row]) -> bool:
    """Whether a column goes up by one in each row, as the time moves on."""
    numbers = [int(cell) for row in sample if (cell := cell_at(row, column)).isdecimal()]
    stamps = {tuple(cell_at(row, part) for part in time) for row in sample}
    return 5 < len(numbers) <= len(stamps) and {b - a for a, b in pairwise(numbers)} == {1}


def _refine(columns: Columns, header: Row, sample: Sequence[Row], options: ReadOptions) -> None:
    """Settles the roles of a table of readings that its names alone leave open."""
    columns.pop("state", None)  # beside a reading, it is more likely a part of the address
    time = simple(header[columns["time"][-1]])
    if simple(header[columns.get("end", [0])[0]]) == "enddate" and not re.search("start|begin|from|date", time):
        columns.pop("end", None)  # more likely the station's last day than the reading's
    if "station" in columns and not options.station_column:
        is_vague = simple(header[columns["station"][0]]) in VAGUE_IDS.split()
        is_replaced = options.station_id and (is_vague or options.only_file)
        if is_replaced or (is_vague and _is_counter(columns["station"][0], columns["time"], sample)):
            del columns["station"]
    if options.valid_codes and "valid" not in columns and (codes := {"quality", "status"} & columns.keys()):
        columns["valid"] = columns.pop(min(codes))
    taken = {column for found in columns.values() for column in found} - {*columns.get("station", ())}
    for column, title in ((column, title) for column, title in enumerate(header) if column not in taken):
        words = {cell_at(row, column) for row in sample}
        if END.search(simple(title)) and END.sub("", simple(title)) in ("", START.sub("", time)):
            columns.setdefault("end", (*columns["time"][:-1], column))
        elif PERIOD_TITLE.fullmatch(title) or any(map(PERIOD_CELL.fullmatch, words)):
            columns.setdefault("period", (column,))
        elif any(map(options.names.word.fullmatch, words)):
            columns.setdefault("parameter", (column,))


def _lists_events(header: Row, columns: Columns, options: ReadOptions) -> bool:
    """Whether a table's `from` and `until` date descriptions. Beside a value, they are a reading's period."""
    _, described = _roles(tuple(header), options, stations=True)
    is_dated = "station" in described and ("since" in described or "until" in described)
    if not is_dated or "value" in columns or any(map(options.names.is_quantity, header)):
        return False
    # Beside a position alone, an unknown column may hold values that the user has yet to name.
    known = {column for found in described.values() for column in found}
    unknown = {simple(title) for column, title in enumerate(header) if column not in known} - {"", "name"}
    return not unknown or bool({"state", "reason"} & described.keys())


def _layout(head: Sequence[Row], at: int, options: ReadOptions, stations: bool) -> Layout:
    header, below = tuple(head[at]), head[at + 1 :]
    form, known = _roles(header, options, stations)
    columns = dict(known)
    if form.refusal and not (options.value_column and form.columns):
        raise Fault("columns", form.refusal.format(pollutant=options.pollutant.label))
    if "end" in columns and set(columns.get("time", ())) <= set(columns["end"]):  # its only time ends the hour
        columns["time"], options = columns.pop("end"), replace(options, stamps="end")
    if "time" not in columns and not stations and any(_has_time(row[:1]) and not row[0].isdigit() for row in below):
        columns = {role: found for role, found in columns.items() if found != (0,)} | {"time": (0,)}
    if "time" not in columns or (not options.wide and _lists_events(header, columns, options)):
        form, columns = _roles(header, options, stations=True)
        has_values = not stations and any(map(options.names.is_wanted, header))
        says = columns.keys() - EVENT.keys() - {"station"}
        if sum(map(bool, header)) > len(columns):  # an unknown column may hold what the user has yet to name
            says -= {"name"}
        if "station" in columns and says and not has_values:
            titles = [header[columns[role][0]] for role in TIMES if role in columns]
            return Layout(form, header, columns, [], _stated(form, titles, head[:at], options), at + 1)
        need = "station with a latitude and longitude, timezone or state" if stations else "time"
        option = "--station-column, --latitude-column and --longitude-column" if stations else "--time-column"
        raise Fault("columns", f"there is no {need} among {listed(header)}: give {option}")
    headings = list(takewhile(lambda row: _is_heading(row, columns["time"][0]), below))
    sample = [row for row in below[len(headings) :] if times.may_be_time(cell_at(row, columns["time"][0]))]
    _refine(columns, header, sample, options)
    series = find_series(form, columns, head[:at], header, headings, sample, options)
    is_named = all(options.names.is_wanted(header[one.column]) for one in series)
    for role in ("value", *series[0].beside, *("parameter", "kind") * is_named):
        columns.pop(role, None)
    used = {column for role, found in columns.items() if role not in ("parameter", "kind") for column in found}
    used |= {column for one in series for column in (one.column, *one.beside.values())}
    spare = [
        column
        for column, title in enumerate(header)
        if title and column not in used and not options.names.is_other(title)
    ]
    if not (is_named or form.marks or "parameter" in columns):
        labels = [n for n in (*spare, *columns.get("station", ())) if not NOT_LABELS.search(simple(header[n]))]
        columns |= {"label": tuple(labels)} if labels else {}
    if options.is_companion and {"parameter", "kind", "label"}.isdisjoint(columns):
        series = [one for one in series if "parameter" in one.cells]
        if not series:
            raise Absent(f"nothing in it is called {options.pollutant.label}")
    if "period" in columns and (match := PERIOD_TITLE.fullmatch(header[columns["period"][0]])):
        series = [one._replace(cells=one.cells | {"period_unit": match[1]}) for one in series]
    options = replace(options, code=options.names.codes.get(form.name))
    for condition, column in zip(options.where, columns.get("where", ()), strict=False):
        if columns.get("parameter") == (column,) and not options.is_companion:
            options = replace(options, code=condition.partition("=")[2])
    options = _stated(form, [header[column] for column in columns["time"]], head[:at], options)
    return Layout(form, header, columns, series, options, at + 1 + len(headings), spare)


def table_layout(head: Sequence[Row], options: ReadOptions, stations: bool) -> Layout:
    """The layout of a table that may have titles above its header, from its first rows. Raises Fault."""
    (_, known, _), at, _ = header_of(head, options, stations)
    if not head or (known < 2 and _has_time(head[at]) and ":" in "".join(head[at])):
        raise Fault(
            "columns",
            f"it has no header: add a row that names the columns, such as station,time,{options.pollutant.name}",
        )
    layout = _layout(head, at, options, stations)
    for role, wanted in () if options.is_companion else options.named_columns().items():
        may_be_for_others = role in (*POSITION, "where", "revision") or (role == "station" and len(layout.series) > 1)
        if layout.format is TABLE and not may_be_for_others and not named(layout.header, wanted):
            raise Fault("columns", f"{column_option(role)} {quoted(wanted)} is not among {listed(layout.header)}")
    return layout


@lru_cache(maxsize=256)
def record_layout(keys: tuple[str, ...], options: ReadOptions, stations: bool = False) -> Layout:
    """The layout of a JSON object. Raises Fault."""
    return _layout([[rules.text_of(key) for key in keys]], 0, options, stations)


@lru_cache(maxsize=256)
def message_layouts(keys: tuple[str, ...], options: ReadOptions) -> tuple[dict[Pollutant, Layout], Fault | None]:
    """A layout for each pollutant that a message with these keys may hold, and what keeps out that of the options."""
    layouts, trouble = {}, None
    try:
        layouts[options.pollutant] = record_layout(keys, options)
    except Fault as fault:
        trouble = fault.with_traceback(None)
    for other in (other for other in POLLUTANTS.values() if other != options.pollutant):
        with suppress(Fault):  # keys that leave a companion in doubt are passed over, as unknown ones are
            if len((layout := record_layout(keys, options.for_companion(other))).series) == 1:
                layouts[other] = layout
    return layouts, None if layouts and isinstance(trouble, Absent) else trouble
