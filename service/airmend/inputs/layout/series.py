"""Which columns hold the pollutant, and what the rows around the header say about each."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from airmend.inputs.cells import rules, times
from airmend.inputs.cells.quantities import Names, plain, pollutants_in
from airmend.inputs.faults import Absent, Fault, listed
from airmend.inputs.layout.formats import (
    HOUR_TITLE,
    LABELS,
    NOT_LABELS,
    NOT_STATIONS,
    QUALIFIERS,
    Format,
)
from airmend.inputs.options import ReadOptions
from airmend_models.pollutants import PM25

Row = Sequence[str]
BRACKETS = re.compile(r"\(.*?\)|\[.*?\]")
# In brackets, a word in lower case or with a slash is a unit, even if airmend does not know it.
ANY_UNIT = re.compile(r"(?<=[(\[])([^A-Z\d\s)\]][^\s)\]]*|[^)\]]*/[^)\]]*)(?=[)\]])|(?<![a-z])ppt(?![a-z])")
_WORDS = "|".join(sorted(QUALIFIERS.keys() - {"v"}, reverse=True))
QUALIFIER = re.compile(rf"^({_WORDS}|v(?=\d\d?$))|({_WORDS})$")


class Series(NamedTuple):
    column: int
    cells: dict[str, str]  # by role: what holds for the whole column, such as its station, unit or hour
    beside: dict[str, int]  # by role: the columns that are about this one alone, such as its flags


@lru_cache(maxsize=4096)
def simple(name: str) -> str:
    """A column's name without case, accents, punctuation or anything in brackets."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", BRACKETS.sub("", plain(name))).lower()))


def cell_at(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def _over(row: Row, column: int) -> str:
    """The cell that spans a column: its own, or the nearest to its left."""
    return next(filter(None, reversed(row[1 : column + 1])), "")


def _holds_numbers(sample: Sequence[Row], column: int) -> bool:
    cells = [cell for row in sample if not rules.MISSING.fullmatch(cell := cell_at(row, column))]
    return 2 * sum(bool(re.match(r"[-+\u2212]?[\d.,]+([eE][-+]?\d+)?(\s|$)", cell)) for cell in cells) >= len(cells)


def _named_columns(header: Row, free: list[int], options: ReadOptions) -> list[int]:
    found = [column for column in free if options.names.is_wanted(header[column])]
    exact = [column for column in found if re.fullmatch(f"{options.pollutant.name}([uμ]gm3)?", simple(header[column]))]
    return exact or found


def _is_wide(
    header: Row, free: list[int], columns: dict[str, tuple[int, ...]], sample: Sequence[Row], names: Names
) -> bool:
    """Nothing but a time and columns of numbers that name no quantity, with each time once."""
    stamps = [tuple(cell_at(row, column) for column in columns["time"]) for row in sample]
    return (
        bool(free and stamps)
        and (len(free) > 1 or not rules.UNIT.search(plain(header[free[0]])))  # that may be any quantity
        and ("parameter" in columns or len(set(stamps)) >= 0.75 * len(stamps))
        and not any(names.is_other(header[column]) for column in free)
        and all(_holds_numbers(sample, column) for column in free)
    )


def _hours(header: Row, free: list[int], time: tuple[int, ...], sample: Sequence[Row]) -> dict[int, int]:
    """The hour of each column, in a table with a row for each day."""
    hours = {column: int(match[1]) for column in free if (match := HOUR_TITLE.fullmatch(header[column]))}
    has_clock = any(re.search(r"[1-9]0?:\d\d", cell_at(row, time[-1])) for row in sample) or len(time) in (2, 4, 5)
    return hours if sorted(hours.values()) in (list(range(24)), list(range(1, 25))) and not has_clock else {}


def _qualifiers(header: Row, options: ReadOptions) -> defaultdict[int, dict[str, int]]:
    """Each column's own flags and unit, by role: those named after it, or that follow it under a name that repeats."""
    found: defaultdict[int, dict[str, int]] = defaultdict(dict)
    places, last = {simple(title): column for column, title in enumerate(header)}, 0
    for column, name in enumerate(map(simple, header)):
        word = QUALIFIER.search(name)
        rest = word and name.replace(word[0], "h" * (word[0] == "v"), 1)
        if word and (places.get(rest) is not None if rest else header.count(header[column]) > 1):
            role = QUALIFIERS[word[0]]
            has_codes = options.valid_codes and role == "quality"
            is_chosen = simple(options.valid_column) == name if options.valid_column else has_codes
            found[places[rest] if rest else last].setdefault("valid" if is_chosen else role, column)
        else:
            last = column
    return found


def _cells(
    column: int, titles: Sequence[Row], header: Row, headings: Sequence[Row], options: ReadOptions
) -> dict[str, str]:
    cells = {
        role: cell
        for role, labels in LABELS.items()
        for row in [*titles, *headings]
        if row and simple(row[0]) in labels.split() and (cell := _over(row, column))
    }
    if unit := rules.UNIT.search(plain(header[column])):
        cells["unit"] = unit[0]
    elif (unit := ANY_UNIT.search(header[column])) and options.pollutant != PM25:
        is_settled = options.unit and not options.is_companion
        cells |= {} if is_settled or options.names.is_wanted(unit[0]) else {"unit": unit[0]}
    around = [cell_at(row, column) for row in [*headings, *titles[::-1]]]
    for cell in around:
        if rules.UNIT.search(plain(cell)):
            cells.setdefault("unit", cell)
        elif re.fullmatch(r"\d+ ?\w+", cell) and times.period_s(cell):
            cells.setdefault("period", cell)
    # Unless its own title does, the nearest text above a column that names a quantity says what it holds.
    # A title about the whole table does not overrule the user.
    lines = [" ".join(filter(None, row)) for row in titles[::-1] if row and not NOT_LABELS.match(simple(row[0]))]
    if quantity := next(
        filter(
            options.names.is_quantity, [header[column], *around[: len(headings)], *lines * (not options.value_column)]
        ),
        "",
    ):
        cells |= {"parameter": quantity} if options.is_companion or not options.names.is_wanted(quantity) else {}
        station, uk_air_name, _ = plain(quantity).partition(f" {options.names.codes.get('UK-AIR')}")
        if uk_air_name:  # as it heads a column for each hour
            cells.setdefault("station", station)
    return cells


def _station_in(title: str, names: Names) -> str:
    """The station in a title such as "Park PM2.5 (µg/m³)"."""
    name = re.sub(rf"[(\[]?(?:{rules.UNIT.pattern}|µg/m[3³]|μg/m³)[)\]]?", "", title, flags=re.I)
    name = names.word_or_code.sub("", name)
    return title if name == title else re.sub(r"\(\s*\)", "", name).strip(" _-:.,") or title


def _station_names(found: list[int], rows: Sequence[Row]) -> list[str]:
    """The stations of several columns, from the last of the rows that tells them apart."""
    for row in reversed(rows):
        names = [_over(row, column) for column in found]
        if all(names) and len(set(names)) == len(names):
            return names
    return []


def _no_values(header: Row, titles: list[str], names: Names) -> Absent:
    """Suggests only the options that could give the pollutant, or another that is there."""
    others, unknown = list(filter(names.is_other, titles)), [title for title in titles if not names.is_other(title)]
    cause = (
        f"it holds {listed(others)}, and no {names.label}"
        if others
        else f"there is no {names.label} among {listed(header)}"
    )
    wide = ", or --wide if each column is a station" * (not others)
    advice = [f"if it is one of {listed(unknown)}, give --value-column{wide}"] * bool(unknown)
    advice += [f"for {one.label}, give --pollutant {one.name}" for title in others for one in pollutants_in(title)][:1]
    return Absent(": ".join(filter(None, [cause, "; ".join(advice)])))


def find_series(
    form: Format,
    columns: dict[str, tuple[int, ...]],
    titles: Sequence[Row],
    header: Row,
    headings: Sequence[Row],
    sample: Sequence[Row],
    options: ReadOptions,
) -> list[Series]:
    """Raises Fault where no column holds the pollutant, or more than one column could be a station's."""
    taken = {column for role, found in columns.items() for column in found}
    free = [column for column, title in enumerate(header) if title and column not in taken]
    free = [column for column in free if not NOT_STATIONS.fullmatch(simple(header[column]))]
    beside = _qualifiers(header, options)
    qualifiers = {column for found in beside.values() for column in found.values()}
    free = [column for column in free if column not in qualifiers]
    if options.is_companion and qualifiers.issuperset(columns.get("valid", ())):
        columns.pop("valid", None)  # the user has named another pollutant's flags
    named = _named_columns(header, free, options)
    if named and (options.is_companion or not (options.value_column or form.marks)):
        columns.pop("value", None)
    hours = {} if named or options.wide or "value" in columns else _hours(header, free, columns["time"], sample)
    found = list(columns.get("value", named or hours))
    labelled = [row for row in [*titles, header, *headings] if row and simple(row[0]) in LABELS["station"].split()]
    stations: list[str] = []
    if "value" not in columns and "station" not in columns and not hours:
        if options.wide or form.wide or (not named and _is_wide(header, free, columns, sample, options.names)):
            found = named or free
            stations = _station_names(found, labelled) or [
                _station_in(header[column], options.names) for column in found
            ]
        elif len(found) > 1 or form.marks:
            indented = [row for row in reversed(titles) if not cell_at(row, 0)]
            stations = _station_names(found, labelled) or _station_names(
                found, [*(titles[-1:] if found[1:] else ()), *indented]
            )
    series = [Series(column, _cells(column, titles, header, headings, options), beside[column]) for column in found]
    held = [one.cells.get("parameter", "") for one in series]
    if all(held) and not any(map(options.names.is_wanted, held)) and not (found and "parameter" in columns):
        raise _no_values(header, held or [header[column] for column in free], options.names)
    if len(found) > max(len(stations), len(hours), len(columns.get("value", "1"))):
        several = listed(header[column] for column in found)
        wide = ", or --wide if each is a station" * ("station" not in columns)
        advice = "keep one" if options.is_companion else f"give --value-column{wide}"
        raise Fault("columns", f"several columns hold {options.pollutant.label}, {several}: {advice}")
    for one, name in zip(series, stations, strict=False):
        one.cells["station"] = name
    for one, hour in zip(series, hours.values(), strict=False):
        one.cells["hour"] = str(hour)
    return series
