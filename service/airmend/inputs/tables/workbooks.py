"""A workbook's sheets as tables."""

from collections.abc import Iterator
from pathlib import Path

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
            rows, first = found.to_python(), (found.start or (0, 0))[0] + 1
            yield listed_table(rows, range(first, first + len(rows)), sheet=name, may_repeat=bool)
    except CalamineError as error:
        raise Fault("unreadable", f"it is not a readable workbook: {error}") from error
