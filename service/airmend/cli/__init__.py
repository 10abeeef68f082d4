"""The `airmend` command. Each subcommand imports its machinery only when it runs, so that `--help` is quick."""

import os
from importlib import import_module

import click

from airmend.cli.endings import one_line_errors

COMMANDS = ("demo", "run", "send", "restate", "fill", "backtest", "summarize", "feed", "sink")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        with one_line_errors():  # memory may run out while the libraries load
            return getattr(import_module(f"airmend.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None


@click.group(
    cls=Commands,
    help="Fill the gaps in air quality monitoring networks, live on Kafka or in files.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="airmend")
def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here uses BLAS, whose idle threads spin at start
