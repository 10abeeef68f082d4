"""Rows with one station and time: revisions, an earlier output, two instruments, or a question for the user."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import polars as pl

from airmend.engine.batches import HOUR_S
from airmend.inputs.faults import Fault, listed, quoted
from airmend.inputs.layout import table_layout
from airmend.inputs.options import ReadOptions
from airmend.inputs.spool import Spool
from airmend.inputs.summary import LINE_BITS
from airmend.inputs.tables import Table

KEY = ["station", "stamp", "period_s"]
SOURCE, LINE = pl.col("origin") // (1 << LINE_BITS), pl.col("origin") % (1 << LINE_BITS)
DIFFERS = pl.col("pm25").min() < pl.col("pm25").max()
SAMPLE_ROWS = 50  # of a station, with a conflict and without, by which its other columns are judged
# What any revision may change: columns with these names, and cells that are measurements or times.
REVISING = re.compile(r"revis|version|correct|updat|modif|receiv|ingest|batch|verif|note|remark|comment|categ", re.I)
NO_LABEL = r"^\s*$|^[-+]?\d*[.,]\d*[1-9]|\d:\d\d|^\d+[-/.]\d+[-/.]\d+$|^1\d{9}(\d{3})?$"
HEADING = "the heading"


def rewritten(spool: Spool, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Spool:
    changed = Spool()
    for _, rows in spool.windows():
        changed.add(change(rows))
    return changed


def without_superseded(spool: Spool) -> Spool:
    """Drops the records of an earlier run for the hours in which their station has any other row."""
    moment = (pl.col("stamp") - pl.col("ends")).alias("moment")
    given = pl.concat(rows.filter(~pl.col("published")).select("station", moment) for _, rows in spool.windows())
    given = given.sort("moment")

    def kept(rows: pl.DataFrame) -> pl.DataFrame:
        within = rows.sort("stamp", maintain_order=True).join_asof(
            given, left_on="stamp", right_on="moment", by="station", strategy="forward", check_sortedness=False
        )
        superseded = pl.col("published") & (pl.col("moment") - pl.col("stamp") < HOUR_S).fill_null(False)
        return within.filter(~superseded).drop("moment")

    return rewritten(spool, kept)


def repeats(spool: Spool) -> tuple[int, list[tuple[int, int]], pl.DataFrame]:
    """How many rows change a value; each station's second instruments; and samples around each file's conflicts."""
    changes, seconds, samples = 0, set(), []
    for _, rows in spool.windows():
        if rows.select(pl.col("station").cast(pl.Int64) * (1 << 34) + pl.col("stamp")).n_unique() == rows.height:
            continue
        rows = rows.drop_nulls("pm25").with_columns(source=SOURCE).sort("origin")
        differing = rows.filter(DIFFERS.over(KEY))
        changes += differing.select((pl.col("pm25").diff().over(KEY) != 0).sum()).item()
        second = pl.col("instrument") > pl.col("instrument").min().over(KEY)
        seconds.update(differing.filter(second).select("station", "instrument").unique().rows())
        rows = rows.with_columns(conflict=DIFFERS.over("source", *KEY)).sort("stamp", maintain_order=True)
        early = pl.col("stamp").rank("dense").over("source", "station", "conflict") <= SAMPLE_ROWS
        samples.append(rows.filter(pl.col("conflict").any().over("source", "station"), early))
    return changes, sorted(seconds), pl.concat(samples) if samples else pl.DataFrame({"source": []})


def _other_cells(tables: Iterable[Table], options: ReadOptions, lines: pl.Series) -> Iterator[pl.DataFrame]:
    """The cells of these lines that the readings were not made of, as line, column and cell."""
    for table in tables:
        with suppress(Fault):  # such a table gave no rows
            layout = table_layout(table, options, stations=False)
            titles = {str(n): layout.header[n] for n in layout.spare if not REVISING.search(layout.header[n])}
            heading = None if table.keys else str(hash(str(table.head[: layout.first_row])))
            for chunk in table.body(layout.first_row, sorted({0, *map(int, titles)})):
                chunk = chunk.filter(pl.col("line").is_in(lines.implode()))
                yield chunk.select("line", column=pl.lit(HEADING), cell=pl.lit(heading, pl.String))
                for name, title in titles.items():
                    if not chunk[name].dtype.is_nested():
                        yield chunk.select("line", column=pl.lit(title), cell=pl.col(name).cast(pl.String))


def question(rows: pl.DataFrame, tables: Iterable[Table], options: ReadOptions) -> tuple[Fault, int] | None:
    """What tells one file's conflicting rows apart, and where. None if nothing does, so that they are revisions."""
    if (twice := rows.filter(DIFFERS.over("origin", *KEY))).height:
        return Fault("columns", "two columns give one station different values: rename one"), twice["origin"][0]
    rows = rows.with_columns(line=LINE, at_once=pl.len().over(KEY))
    cells = pl.concat(_other_cells(tables, options, rows["line"])).filter(~pl.col("cell").str.contains(NO_LABEL))
    # A label has about as many values as there are rows at one time. A counter or a message id has far more.
    at_once, cell = pl.col("at_once").max(), pl.col("cell")
    is_label = cell.n_unique() <= pl.max_horizontal(at_once, pl.min_horizontal(3 * at_once, pl.len() // 4))
    labels = rows.join(cells, "line").filter(is_label.over("station", "column"), "conflict")
    apart = labels.filter((cell.n_unique() > 1).over("column", *KEY)).sort("origin", "column")
    if apart.is_empty():
        return None
    first = apart.row(0, named=True)
    clash = apart.filter(**{name: first[name] for name in ("column", *KEY)})
    title, values = first["column"], clash["cell"].unique(maintain_order=True).to_list()
    cause = f"line {clash['line'][-1]} has another value for this station and time, "
    if title == HEADING:
        return Fault("columns", cause + "under another heading: save each block as a file of its own"), first["origin"]
    advice = (
        f"and {quoted(title)} tells them apart ({listed(values)}): give --where {quoted(f'{title}=VALUE')} to keep "
        "one, add it to --station-column if each is a station, or give it as --revision-column if the later is right"
    )
    return Fault("columns", cause + advice), first["origin"]
