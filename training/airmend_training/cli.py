"""The `airmend-train` command."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click

from airmend.cli.reading import input_files, load, progress_bar, reading_settings
from airmend.cli.settings import Command, setting
from airmend.inputs.options import ReadOptions
from airmend_models.errors import AirmendError

TRAINING_HOURS = 3 * 366 * 24
MOST_STATION_HOURS = 100_000_000


@click.command(cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@input_files
@click.option(
    "--output",
    "-o",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write, for airmend's --model.",
)
@setting("--steps", type=click.IntRange(1), default=6000, help="The most steps to train for, at about 40 a second.")
@setting("--seed", type=click.IntRange(0), default=0)
@setting("--from-scratch", is_flag=True, help="Train new models instead of tuning the shipped ones.")
@reading_settings
def main(
    files: tuple[Path, ...],
    stations: Path | None,
    folder: Path,
    steps: int,
    seed: int,
    from_scratch: bool,
    reading: ReadOptions,
) -> None:
    """Tune airmend's models on your own history, and see on held-back days whether they got better."""
    if not (find_spec("torch") and find_spec("onnx")):
        raise AirmendError("training needs torch and onnx: install airmend with its `train` extra")
    import numpy as np

    from airmend.batch.backtest.history import read_history
    from airmend.engine.quality import doubted
    from airmend_training.tuning import prepare_folder, tune

    prepare_folder(folder)
    dataset = load(files, stations, reading)
    network = read_history(dataset, min(TRAINING_HOURS, MOST_STATION_HOURS // dataset.summary.stations)).network
    click.echo(dataset.summary, err=True)
    network.values[doubted(network)] = np.nan
    with progress_bar() as bar:
        task = bar.add_task("Training", total=1)
        verdict = tune(network, folder, steps, seed, from_scratch=from_scratch, advance=partial(bar.advance, task))
    click.echo(verdict)
