"""Which columns hold PM2.5, and what the rows around the header say about each."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from airmend.inputs import rules, times
from airmend.inputs.faults import Fault, quoted
from airmend.inputs.formats import LABELS, NOT_STATIONS, OTHER_QUANTITIES, Format
from airmend.inputs.options import ReadOptions

Row = Sequence[str]
BRACKETS = re.compile(r"\(.*?\)|\[.*?\]")


class Series(NamedTuple):
    column: int
    cells: dict[str, str]  # by role: what holds for the whole column, such as its station or unit


@lru_cache(maxsize=4096)
def simple(name: str) -> str:
    """A column's name without case, accents, punctuation or anything in brackets."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", BRACKETS.sub("", name)).lower()))


def _cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def _over(row: Row, column: int) -> str:
    """The cell that spans a column: its own, or the nearest to its left."""
    return next(filter(None, reversed(row[1 : column + 1])), "")


def _holds_numbers(sample: Sequence[Row], column: int) -> bool:
    cells = [cell for row in sample if not rules.MISSING.fullmatch(cell := _cell(row, column))]
    return 2 * sum(bool(re.match(r"[-+\u2212]?[\d.,]+([eE][-+]?\d+)?(\s|$)", cell)) for cell in cells) >= len(cells)


def _pm25_columns(header: Row, free: list[int]) -> list[int]:
    found = [column for column in free if rules.names_pm25(header[column])]
    exact = [column for column in found if re.fullmatch(r"pm25([uμ]gm3)?", simple(header[column]))]
    return exact or found


def _is_wide(header: Row, free: list[int], columns: dict[str, tuple[int, ...]], sample: Sequence[Row]) -> bool:
    """Nothing but a time and columns of numbers that name no quantity, with each time once."""
    stamps = [tuple(_cell(row, column) for column in columns["time"]) for row in sample if any(row)]
    return (
        bool(free and stamps)
        and "station" not in columns
        and ("parameter" in columns or len(set(stamps)) >= 0.75 * len(stamps))
        and not any(OTHER_QUANTITIES.fullmatch(simple(header[column])) for column in free)
        and all(_holds_numbers(sample, column) for column in free)
    )


def _cells(column: int, titles: Sequence[Row], header: Row, headings: Sequence[Row]) -> dict[str, str]:
    cells = {
        role: cell
        for role, labels in LABELS.items()
        for row in [*titles, *headings]
        if row and simple(row[0]) in labels.split() and (cell := _over(row, column))
    }
    if unit := rules.UNIT.search(rules.plain(header[column])):
        cells["unit"] = unit[0]
    for cell in (_cell(row, column) for row in [*headings, *titles]):
        if rules.UNIT.search(rules.plain(cell)) or cell.lower() in ("ppm", "ppb"):
            cells.setdefault("unit", cell)
        elif re.fullmatch(r"\d+ ?\w+", cell) and times.period_s(cell):
            cells.setdefault("period", cell)
        elif OTHER_QUANTITIES.fullmatch(simple(cell)) and not rules.names_pm25(header[column]):
            cells.setdefault("parameter", cell)
    return cells


def _station_in(title: str) -> str:
    """The station in a title such as "Park PM2.5 (µg/m³)"."""
    name = re.sub(rf"[(\[]?(?:{rules.UNIT.pattern}|µg/m[3³]|μg/m³)[)\]]?", "", title, flags=re.I)
    name = rules.PM25.sub("", name)
    return title if name == title else re.sub(r"\(\s*\)", "", name).strip(" _-:.,") or title


def _names(found: list[int], rows: Sequence[Row]) -> list[str]:
    """The stations of several columns, from the last of the rows that tells them apart."""
    for row in reversed(rows):
        names = [_over(row, column) for column in found]
        if all(names) and len(set(names)) == len(names):
            return names
    return []


def find_series(
    form: Format,
    columns: dict[str, tuple[int, ...]],
    titles: Sequence[Row],
    header: Row,
    headings: Sequence[Row],
    sample: Sequence[Row],
    options: ReadOptions,
) -> list[Series]:
    """Raises Fault where there is no PM2.5, or more than one column could be a station's."""
    taken = {column for role, found in columns.items() for column in found}
    free = [column for column, title in enumerate(header) if title and column not in taken]
    free = [column for column in free if not NOT_STATIONS.fullmatch(simple(header[column]))]
    pm25 = _pm25_columns(header, free)
    if pm25 and not options.value_column and not form.marks:
        columns.pop("value", None)
    found = list(columns.get("value", pm25))
    labelled = [row for row in [*titles, header, *headings] if row and simple(row[0]) in LABELS["station"].split()]
    names: list[str] = []
    if "value" not in columns and "station" not in columns:
        if options.wide or form.wide or (not pm25 and _is_wide(header, free, columns, sample)):
            found = pm25 or free
            names = _names(found, labelled) or [_station_in(header[column]) for column in found]
        elif len(found) > 1:
            names = _names(found, labelled) or _names(found, titles[-1:])
    if not found:
        raise Fault(
            "columns",
            f"there is no PM2.5 among {quoted(', '.join(filter(None, header)))}: "
            "give --value-column, or --wide if each column is a station",
        )
    if len(found) > max(len(names), 1):
        raise Fault(
            "columns",
            f"several columns hold PM2.5, {quoted(', '.join(header[column] for column in found))}: "
            "give --value-column, or --wide if each is a station",
        )
    series = [Series(column, _cells(column, titles, header, headings)) for column in found]
    for one, name in zip(series, names, strict=False):
        one.cells["station"] = name
    return series
