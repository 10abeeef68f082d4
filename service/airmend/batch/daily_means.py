"""Daily means for a file: each station-day's last revision, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta

import polars as pl

from airmend.batch.replay import FINAL_AFTER_HOURS, FRAME_ROWS
from airmend.engine.batches import Records
from airmend.engine.engine import Engine
from airmend.outputs.pipeline import Pipeline


def _last_of_each(revisions: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(revisions, rechunk=True).unique(["date", "station"], keep="last").sort("date", "station")


def with_daily_means(
    pieces: Iterable[Records], engine: Engine, write: Callable[[pl.DataFrame], None]
) -> Iterator[Records]:
    """Passes the records on, and writes the means that follow from them."""
    pipeline, held, rows = Pipeline(engine), [], 0
    for records in pieces:
        held.append(pipeline.follow(records, 0.0).days.drop("key"))
        rows += held[-1].height
        if rows >= FRAME_ROWS:
            # Two more days allow for any zone.
            open_from = date(1970, 1, 1) + timedelta(hours=(engine.closed or 0) - FINAL_AFTER_HOURS - 48)
            days, is_open = _last_of_each(held), pl.col("date") >= str(open_from)
            write(days.filter(~is_open))
            held, rows = [days.filter(is_open)], 0
        yield records
    write(_last_of_each(held))
