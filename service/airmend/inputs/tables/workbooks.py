"""A workbook's sheets as tables."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from airmend.inputs.faults import Fault
from airmend.inputs.tables.table import Table, listed_table


def workbook_tables(path: Path, sheet: str | None) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet and sheet not in book.sheet_names:
            raise Fault("unreadable", f"it has no sheet {sheet!r}, only {', '.join(map(repr, book.sheet_names))}")
        for name in [sheet] if sheet else book.sheet_names:
            found = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = [[_clock(cell) for cell in row] for row in found.to_python()]
            first = (found.start or (0, 0))[0] + 1
            yield listed_table(rows, range(first, first + len(rows)), sheet=name, may_repeat=bool)
    except CalamineError as error:
        raise Fault("unreadable", f"it is not a readable workbook: {error}") from error


def _clock(cell: Any) -> Any:
    """A workbook holds 24:00 as a duration."""
    return "{}:{:02}".format(*divmod(round(cell.total_seconds() / 60), 60)) if type(cell) is timedelta else cell
