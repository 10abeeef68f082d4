"""airmend backtest"""

import json
from pathlib import Path
from typing import Any

import click

from airmend.cli.reading import input_files, load, progress_bar, reading_settings
from airmend.cli.settings import TARGET_FILE, Command, checks_setting, model_settings, setting
from airmend.inputs.options import ReadOptions


@click.command(cls=Command)
@input_files
@setting("--html", "html_path", type=TARGET_FILE, help="Also write the report, with plots, to this .html file.")
@setting("--json", "json_path", type=TARGET_FILE, help="Also write every figure to this .json file.")
@setting("--last-days", type=click.IntRange(1, 36_500), default=365, help="How much of the input's end to use.")
@setting("--hide", type=click.FloatRange(0.001, 0.5), default=0.1, help="The share of the readings to hide.")
@setting("--seed", type=click.IntRange(0), default=0, help="Another seed hides other readings.")
@setting("--exceedance", type=float, help="Count the hours over this value.  [default: the pollutant's own]")
@setting("--virtual/--no-virtual", default=True, help="Also hide whole stations, to score virtual ones.")
@model_settings
@checks_setting
@reading_settings
def backtest(
    files: tuple[Path, ...],
    stations: Path | None,
    html_path: Path | None,
    json_path: Path | None,
    reading: ReadOptions,
    **settings: Any,
) -> None:
    """Measure accuracy on your own data, beside the usual ways to fill gaps."""
    from airmend.batch.backtest import page, run, terminal
    from airmend.batch.output_files import check_target, write_text
    from airmend.inputs.files import list_files

    for target, suffix in ((html_path, ".html"), (json_path, ".json")):
        if target:
            check_target(target, [*list_files(files), *filter(None, [stations])], (suffix,))
    backtest = run.Backtest(reading.pollutant, **settings)
    dataset = load(files, stations, reading)
    with progress_bar() as bar:
        task = bar.add_task("Backtesting", total=1)
        trial, report = backtest.run(dataset, lambda part, done: bar.update(task, description=part, completed=done))
    click.echo(f"{dataset.summary}\n", err=True)
    terminal.show(report)
    if json_path:
        write_text(json_path, json.dumps(report, indent=2) + "\n")
    if html_path:
        write_text(html_path, page.render(trial, report))
    click.echo(f"Wrote {html_path}" if html_path else "For plots, add --html report.html", err=True)
