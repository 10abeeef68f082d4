"""Rows with one station and time: revisions, an earlier output, two instruments, or a question for the user."""

import re
from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from airmend.engine.batches import HOUR_S
from airmend.inputs.dataset import rhythm
from airmend.inputs.dataset.external_sort import ExternalSort
from airmend.inputs.faults import Fault, listed, quoted
from airmend.inputs.files.rows import Interpreter
from airmend.inputs.options import ReadOptions
from airmend.inputs.summary import LINE_BITS
from airmend.inputs.tables.sources import Source, tables_of

KEY = ["station", "stamp", "period_s"]
STATION, LINE = pl.col("station").cast(pl.Int64), pl.col("origin") % (1 << LINE_BITS)
DIFFERS = pl.col("value").min() < pl.col("value").max()
SAMPLE_TIMES = 50  # of a station, with a conflict and without, by which its other columns are judged
# What any revision may change: columns with these names, and cells that are measurements or times.
REVISING = re.compile(r"revis|version|correct|updat|modif|receiv|ingest|batch|verif|note|remark|comment|categ", re.I)
NO_LABEL = r"^\s*$|^[-+]?\d*[.,]\d*[1-9]|\d:\d\d|^\d+[-/.]\d+[-/.]\d+$|^1\d{9}(\d{3})?$"


def _not_superseded(by_day: ExternalSort) -> Iterator[pl.DataFrame]:
    """Drops the records of an earlier run for the hours in which their station has any other row."""
    moment = pl.col("stamp") - pl.col("ends")
    given = pl.concat(rows.filter(~pl.col("published")).select("station", next=moment) for _, rows in by_day.windows())
    given, superseded = given.sort("next"), pl.col("published") & (pl.col("next") - pl.col("stamp") < HOUR_S)
    for _, rows in by_day.windows():
        joined = rows.sort("stamp", maintain_order=True).join_asof(
            given, left_on="stamp", right_on="next", by="station", strategy="forward", check_sortedness=False
        )
        yield joined.remove(superseded).drop("next")


class Repeats:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter, self._summary = interpreter, interpreter.summary
        self.sources: dict[int, tuple[Source, str, ReadOptions]] = {}  # by origin, with its sheet, to read it again
        self.published: set[bool] = set()  # whether rows were records of an earlier run

    def settled(self, by_day: ExternalSort) -> ExternalSort:
        """Leaves only revisions, and counts those that change a value. Raises AirmendError."""
        if len(self.published) > 1:
            by_day, self.published = ExternalSort(_not_superseded(by_day)), set()
            self._summary.notes.append("Records of an earlier run were used only for hours that the other input lacks")
        self._summary.changed, seconds, samples = 0, set(), []
        for _, rows in by_day.windows():
            if rows.select(rhythm.KEY).n_unique() < rows.height:
                rows = rows.drop_nulls("value").with_columns(source=pl.col("origin") - LINE).sort("origin")
                differing = rows.filter(DIFFERS.over(KEY))
                self._summary.changed += differing.select((pl.col("value").diff().over(KEY) != 0).sum()).item()
                is_second = pl.col("instrument") > pl.col("instrument").min().over(KEY)
                seconds.update(differing.filter(is_second).select("station", "instrument").unique().rows())
                rows = rows.with_columns(conflict=DIFFERS.over("source", *KEY))
                is_early = pl.col("stamp").rank("dense").over("source", "station", "conflict") <= SAMPLE_TIMES
                samples.append(rows.filter(pl.col("conflict").any().over("source", "station"), is_early))
        if seconds:
            return self.settled(self._separated(by_day, sorted(seconds)))
        for rows in pl.concat(samples).sort("origin").partition_by("source") if samples else ():
            self._ask(rows.with_columns(line=LINE, at_once=pl.len().over(KEY)))
        return by_day

    def _separated(self, by_day: ExternalSort, seconds: list[tuple[int, int]]) -> ExternalSort:
        """Makes a station of each instrument that reports beside its station's first."""
        codes, rows = self._interpreter.codes, self._interpreter.listed
        names, renamed = list(codes), {}
        for code, instrument in seconds:
            renamed[code << 32 | instrument] = codes.setdefault(name := f"{names[code]}-{instrument}", len(codes))
            own = [row for row in rows if row.cells.get("station") == names[code]]
            rows += [row._replace(cells=row.cells | {"station": name}) for row in own]
        self._summary.notes.append(f"Second instruments became stations: {listed(list(codes)[len(names) :], 5)}")
        moved = (STATION * (1 << 32) + pl.col("instrument")).replace_strict(renamed, default=STATION).cast(pl.UInt32)
        return ExternalSort(rows.with_columns(moved) for _, rows in by_day.windows())

    def _other_cells(self, origin: int, lines: pl.Series) -> Iterator[pl.DataFrame]:
        """These lines' cells that no reading was made of. The column "" stands for the titles over their block."""
        source, sheet, options = self.sources[origin]
        for table in (table for table in tables_of(source, options, False, lambda *_: None) if table.sheet == sheet):
            with suppress(Fault):  # such a table gave no rows
                layout = table.layout(options, stations=False)
                titles = {str(n): layout.header[n] for n in layout.spare if not REVISING.search(layout.header[n])}
                heading = "" if table.keys else str(hash(str(table.head[: layout.first_row])))
                for chunk in table.body(layout.first_row, sorted({0, *map(int, titles)})):
                    chunk = chunk.filter(pl.col("line").is_in(lines.implode()))
                    yield chunk.select("line", column=pl.lit(""), cell=pl.lit(heading))
                    for name in titles:
                        yield chunk.select("line", column=pl.lit(titles[name]), cell=pl.col(name).cast(pl.String))

    def _ask(self, rows: pl.DataFrame) -> None:
        """Stops if anything tells one file's conflicting rows apart. If nothing does, they are revisions."""
        is_far = (pl.col("latitude").max() - pl.col("latitude").min()).fill_nan(0) > 0.1
        for sign, cause in (
            (DIFFERS.over("origin", *KEY), "two columns give one station different values: rename one"),
            (is_far.over(KEY) & pl.col("conflict"), "two places share this station's id: give --station-column"),
        ):
            for origin in rows.filter(sign)["origin"]:
                raise self._summary.error(Fault("columns", cause), origin)
        cell, at_once = pl.col("cell"), pl.col("at_once").max()
        cells = pl.concat(self._other_cells(rows["source"][0], rows["line"])).remove(cell.str.contains(NO_LABEL))
        # A label has about as many values as there are rows at one time. A counter or a message id has far more.
        is_label = cell.n_unique() <= pl.max_horizontal(at_once, pl.min_horizontal(3 * at_once, pl.len() // 4))
        labels = rows.join(cells, "line").filter(is_label.over("station", "column"), "conflict")
        apart = labels.filter((cell.n_unique() > 1).over("column", *KEY)).sort("origin", "column")
        for (title, *_), clash in apart.group_by("column", *KEY, maintain_order=True):
            advice = (
                f"and {quoted(title)} tells them apart ({listed(clash['cell'])}): give --where '{title}=VALUE' "
                "to keep one, add it to --station-column if each is a station, or name it as --revision-column"
            )
            advice = advice if title else "under another heading: save each block as a file of its own"
            cause = f"line {clash['line'][-1]} has another value for this station and time, {advice}"
            raise self._summary.error(Fault("columns", cause), clash["origin"][0])
