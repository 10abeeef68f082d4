"""From a file's rows to hourly readings, by the rules that the topic's samples follow too."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
import polars as pl

from airmend.engine import averaging
from airmend.engine.batches import HOUR_S
from airmend.inputs.dataset.external_sort import Window
from airmend.inputs.faults import Fault
from airmend.inputs.summary import Summary
from airmend_models.pollutants import Pollutant

HOURLY = ["station", "time", "value", "valid", "latitude", "longitude", "origin"]
STAMP = pl.col("stamp")
ORDER = 2 * STAMP + (pl.col("period_s") < HOUR_S)
STRAY = Fault("sub_hourly", "it is a lone sample, or off the hour of an hourly station (else give --period 60)")


def hourly(windows: Iterable[Window], unsteady: pl.Series, pollutant: Pollutant, summary: Summary) -> Iterator[Window]:
    """Each window as hourly readings. Stations that are not `unsteady` send nothing else."""
    is_unsteady = pl.col("station").is_in(unsteady.implode())
    earlier: list[pl.DataFrame] = []
    for (last_day, rows), (_, later) in pairwise(chain(windows, [(None, pl.DataFrame())])):
        steady = rows.filter(~is_unsteady) if len(unsteady) else rows
        parts = [steady.with_columns(time=STAMP - pl.col("ends").cast(pl.Int64) * HOUR_S).select(HOURLY)]
        if steady.height < rows.height:
            own = rows.filter(is_unsteady)
            context = [*earlier, *([] if later.is_empty() else [_nearest(later.filter(is_unsteady), last=False)])]
            parts += _averaged(own, context, pollutant, summary)
            earlier = [_nearest(pl.concat([*earlier, own]), last=True)]
        yield last_day, pl.concat(parts)


def _nearest(rows: pl.DataFrame, *, last: bool) -> pl.DataFrame:
    """The first or last few stamps of each station, which the hours next to them are judged among."""
    return rows.filter(ORDER.rank("dense", descending=last).over("station") <= averaging.CONTEXT)


def _averaged(
    own: pl.DataFrame, context: list[pl.DataFrame], pollutant: Pollutant, summary: Summary
) -> list[pl.DataFrame]:
    rows = pl.concat([own.with_columns(own=True), *(part.with_columns(own=False) for part in context)])
    rows = rows.sort(pl.col("station").cast(pl.Int64) * (1 << 35) + ORDER, "origin", maintain_order=True)
    station, samples = rows["station"].to_numpy(), np.empty(rows.height, averaging.SAMPLE)
    for field, column in zip(
        samples.dtype.names or (), ("stamp", "value", "period_s", "offset_s", "ends", "valid"), strict=True
    ):
        samples[field] = rows[column].to_numpy()
    counted, which = np.unique(averaging.standing(station, samples, pollutant), return_inverse=True)
    verdicts = averaging.judge(station[counted], samples[counted], pollutant)
    means = averaging.means(station[counted], samples[counted], verdicts, pollutant)
    mean = np.full(len(counted), np.nan)
    mean[means.last] = means.value

    share = pl.col("share")
    rows = rows.with_columns(time=verdicts.start[which], share=verdicts.share[which], mean=mean[which]).filter("own")
    summary.refuse_all(STRAY, rows.filter(share == averaging.STRAY)["origin"])
    sampled = rows.filter((share > 0) | (share == averaging.ABSURD))
    hours = sampled.group_by("station", "time", maintain_order=True).agg(
        pl.col("latitude", "longitude").drop_nans().last(),
        pl.col("origin").max(),
        value=pl.col("mean").last().fill_nan(None),
        valid=True,
    )
    summary.averaged += sampled.height
    summary.absurd += rows.filter(share == averaging.ABSURD).height
    summary.means += hours.height
    summary.thin_hours += hours["value"].null_count()
    return [rows.filter(share == averaging.WHOLE).select(HOURLY), hours.select(HOURLY)]
