"""The Python API: what the commands `fill`, `backtest` and `summarize` do, for data frames.

Each function takes a pandas or polars frame, a file or a folder, or a list of them. `stations` is a frame or a file.
Other keywords are the command's reading options, such as timezone="UTC". Input that cannot be read raises AirmendError.
"""

import warnings
from pathlib import Path
from typing import Any, Literal

import polars as pl

from airmend.batch.api_arguments import PathLike, check, in_kind_of, read_options, source_of, sources_of, whole_number
from airmend.batch.backtest import page as backtest_page
from airmend.batch.backtest.run import Backtest
from airmend.batch.daily_means import with_daily_means
from airmend.batch.output_files import check_target, write_text
from airmend.batch.replay import frames, replay
from airmend.batch.settled import engine_for
from airmend.batch.summary import annual
from airmend.batch.summary import page as summary_page
from airmend.engine.engine import EngineSettings
from airmend.engine.limits import MOST_RETIRE_DAYS, RETIRE_DAYS
from airmend.inputs.dataset import Dataset
from airmend.inputs.files.collector import Collector
from airmend.inputs.options import ReadOptions
from airmend_models.errors import AirmendError
from airmend_models.pollutants import DEFAULT_POLLUTANT, POLLUTANTS
from airmend_models.profiles import load_profile


def fill(
    readings: Any,
    stations: Any = None,
    *,
    pollutant: str = DEFAULT_POLLUTANT.name,
    profile: Literal["learned", "paper"] = "learned",
    model: PathLike | None = None,
    revisions: bool = False,
    daily_means: bool = False,
    checks: bool = True,
    retire_after: int = RETIRE_DAYS,
    **options: Any,
) -> Any:
    """Fill the gaps in a table of readings, exactly as the `airmend fill` command does.

    Args:
        readings: A frame or files, long (station, time, a column per pollutant) or wide (a column per station).
        stations: A frame or a file with station, latitude and longitude, and optionally timezone, state, from, until
            and reason. A station whose state is "virtual" is estimated in every hour.
        pollutant: The one to fill: "pm25", "pm10", "no2", "o3", "so2" or "co". The readings' others help.
        profile: "learned", or "paper" for the published cascade.
        model: A folder written by airmend-train, to use instead of the shipped model.
        revisions: Return every revision in order, not only each station-hour's last.
        daily_means: Return a pair: the records, and each station's daily means.
        checks: Flag stuck and miscalibrated sensors and lone spikes, and keep them out of fills.
        retire_after: For how many days a silent station is filled.
        **options: The command's reading options, such as timezone="UTC" or value_column="conc".

    Returns:
        A record for each station and hour, as pandas for pandas and otherwise as polars.

    Raises:
        AirmendError: The input cannot be read. Single rows that cannot are left out with a warning.
    """
    check(pollutant=pollutant, profile=profile, **options)
    reading = read_options(options | {"pollutant": pollutant})
    retire_hours = 24 * whole_number("retire_after", retire_after, range(1, MOST_RETIRE_DAYS + 1))
    settings = EngineSettings(checks=checks, retire_hours=retire_hours, pollutant=reading.pollutant)
    loaded = load_profile(profile, Path(model) if model else None)
    dataset, days = _read(readings, stations, reading), list[pl.DataFrame]()
    engine = engine_for(dataset, loaded, settings, last_only=not (revisions or daily_means))
    pieces = replay(dataset, engine)
    if daily_means:
        pieces = with_daily_means(pieces, engine, days.append)
    records = in_kind_of(readings, pl.concat(frames(pieces, engine, engine.profile.version, revisions)))
    _warn_of_trouble(dataset)
    return (records, in_kind_of(readings, pl.concat(days))) if daily_means else records


def backtest(
    readings: Any,
    stations: Any = None,
    *,
    pollutant: str = DEFAULT_POLLUTANT.name,
    last_days: int = 365,
    hide: float = 0.1,
    seed: int = 0,
    exceedance: float | None = None,
    virtual: bool = True,
    html: PathLike | None = None,
    profile: Literal["learned", "paper"] = "learned",
    model: PathLike | None = None,
    checks: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Measure accuracy on your own readings, exactly as the `airmend backtest` command does.

    Args:
        last_days: How much of the input's end to score.
        hide: The share of the readings to hide.
        seed: Another seed hides other readings.
        exceedance: An hour over this is an exceedance. Each pollutant has a default.
        virtual: Also hide whole stations, to score virtual ones.
        html: Also write the report, with plots, to this .html file.

        The other arguments are those of `fill`.

    Returns:
        Every figure, as the command's --json writes them. For example, `report["live"]["airmend"]["all"]["mae"]`.
    """
    check(pollutant=pollutant, profile=profile, **options)
    if not 0.001 <= hide <= 0.5:
        raise AirmendError(f"hide must be a share from 0.001 to 0.5, not {hide!r}")
    reading, page = read_options(options | {"pollutant": pollutant}), _page_path(html)
    planned = Backtest(
        reading.pollutant,
        profile=profile,
        model=Path(model) if model else None,
        checks=checks,
        last_days=whole_number("last_days", last_days, range(1, 36_501)),
        hide=hide,
        seed=seed,
        exceedance=exceedance,
        virtual=virtual,
    )
    dataset = _read(readings, stations, reading)
    trial, report = planned.run(dataset)
    if page:
        write_text(page, backtest_page.render(trial, report))
    _warn_of_trouble(dataset)
    return report


def summarize(
    records: Any,
    stations: Any = None,
    *,
    pollutant: str | None = None,
    limit: float | None = None,
    html: PathLike | None = None,
    **options: Any,
) -> Any:
    """Give each station's annual figures, exactly as the `airmend summarize` command does.

    Args:
        records: What `fill` returned, or files of records.
        stations: A frame or a file, whose timezone or position sets each station's days.
        pollutant: The one to take, if the records are of several.
        limit: Count the days whose mean is over this. Each pollutant has a default.
        html: Also write a page with a calendar for each station to this .html file.
        **options: timezone, date_order, decimal, encoding or sheet.

    Returns:
        A row for each station and year, as pandas for pandas and otherwise as polars.
    """
    check(pollutant=pollutant, **options)
    listed, page, wanted = source_of(stations), _page_path(html), POLLUTANTS[pollutant] if pollutant else None
    summary = annual.summarize(sources_of(records, listed), listed, read_options(options), wanted, limit)
    if page:
        write_text(page, summary_page.render(summary))
    for note in summary.notes:
        warnings.warn(note, stacklevel=2)
    return in_kind_of(records, summary.table)


def _page_path(html: PathLike | None) -> Path | None:
    if html is None:
        return None
    check_target(Path(html), [], (".html",))
    return Path(html)


def _read(readings: Any, stations: Any, options: ReadOptions) -> Dataset:
    listed = source_of(stations)
    return Collector(options).dataset(sources_of(readings, listed), listed)


def _warn_of_trouble(dataset: Dataset) -> None:
    summary = dataset.summary
    lost = summary.refused or summary.turned_away or summary.changed or summary.left_out
    if lost or summary.no_position or summary.unheard or summary.out_of_reach:
        warnings.warn(str(summary), stacklevel=3)
