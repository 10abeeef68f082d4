"""airmend fill"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import click

from airmend.cli.reading import input_files, load, progress_bar, reading_settings
from airmend.cli.settings import TARGET_FILE, Command, checks_setting, model_settings, retire_setting, setting
from airmend.inputs.options import ReadOptions
from airmend_models.errors import AirmendError
from airmend_models.profiles import load_profile


@click.command(cls=Command)
@input_files
@setting("--output", "-o", type=TARGET_FILE, required=True, help="A .csv, .parquet or .jsonl file for the records.")
@setting("--revisions", is_flag=True, help="Write every revision in order, not only each station-hour's last.")
@setting("--daily-means", type=TARGET_FILE, help="Also write each station's daily means to this file.")
@model_settings
@checks_setting
@retire_setting
@reading_settings
def fill(
    files: tuple[Path, ...],
    stations: Path | None,
    output: Path,
    revisions: bool,
    daily_means: Path | None,
    profile: str,
    model: Path | None,
    checks: bool,
    retire_days: int,
    reading: ReadOptions,
) -> None:
    """Fill the gaps in files or folders of readings, with no Kafka."""
    from airmend.batch.daily_means import with_daily_means
    from airmend.batch.output_files import check_target, table_writer
    from airmend.batch.replay import frames, replay
    from airmend.batch.settled import engine_for
    from airmend.engine.batches import HOUR_S, Records
    from airmend.engine.engine import EngineSettings
    from airmend.inputs.files import list_files

    for target in filter(None, (output, daily_means)):
        check_target(target, [*list_files(files), *filter(None, [stations])])
    if daily_means and daily_means.resolve() == output.resolve():
        raise AirmendError("--daily-means and --output must be different files")
    statuses: Counter[str] = Counter()
    with ExitStack() as stack:
        dataset = load(files, stations, reading)
        settings = EngineSettings(checks=checks, retire_hours=24 * retire_days, pollutant=dataset.pollutant)
        engine = engine_for(dataset, load_profile(profile, model), settings, last_only=not (revisions or daily_means))
        bar, write = stack.enter_context(progress_bar()), stack.enter_context(table_writer(output))
        task = bar.add_task("Filling", total=dataset.last_time - dataset.first_time)

        def published() -> Iterator[Records]:
            for records in replay(dataset, engine):
                bar.update(task, completed=max(0, (engine.closed or 0) * HOUR_S - dataset.first_time))
                yield records

        pieces = published()
        if daily_means:
            pieces = with_daily_means(pieces, engine, stack.enter_context(table_writer(daily_means)))
        for frame in frames(pieces, engine, engine.profile.version, revisions):
            statuses.update(dict(frame["status"].value_counts().iter_rows()))
            write(frame)
    counts = ", ".join(f"{statuses[status]:,} {status}" for status in ("observed", "filled", "unfilled"))
    written = f"Wrote {statuses.total():,} {'revisions' if revisions else 'records'} to {output}: {counts}"
    click.echo(f"{dataset.summary}\n{written}", err=True)
