"""The settings that say how to read a source, shared by every command that reads one."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from airmend.cli.settings import EXISTING_FILE, POLLUTANT_NAME, Decorator, setting, together
from airmend.inputs.options import ReadOptions
from airmend_models.pollutants import POLLUTANTS

if TYPE_CHECKING:
    from rich.progress import Progress

    from airmend.inputs.dataset import Dataset


def _zone(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    from airmend.inputs.cells.times import zone

    if name and not zone(name):
        raise click.BadParameter(f"{name!r} is not a zone such as UTC, Europe/London or +05:30")
    return name


def _unit(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    from airmend.inputs.cells.quantities import plain
    from airmend.inputs.cells.rules import UNIT

    if name and not UNIT.search(plain(name)):
        raise click.BadParameter(f"{name!r} is none of ug/m3, mg/m3, ppb and ppm")
    return name


def _conditions(_context: click.Context, _option: click.Parameter, conditions: tuple[str, ...]) -> tuple[str, ...]:
    if not all("=" in condition[1:] for condition in conditions):
        raise click.BadParameter("it takes COLUMN=VALUE, such as POC=1")
    return conditions


def _encoding(_context: click.Context, _option: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter(f"{name!r} is not an encoding such as utf-8, cp1252 or utf-16") from None


_TIMEZONE = setting(
    "--timezone", metavar="ZONE", callback=_zone, help="For times without one: UTC, Asia/Kolkata, +01:00."
)
_NOTATION = (
    setting("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="For dates such as 01/02/2024."),
    setting("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark, for numbers such as 1,234."),
)
_OPENING = (
    setting("--encoding", default=ReadOptions.encoding, callback=_encoding, help="Of text files."),
    setting("--sheet", metavar="NAME", help="Of workbooks.  [default: all]"),
)
_FOR_ANY_SOURCE = (
    setting("--station-column", metavar="NAME[,NAME]", help="The column or field of station ids."),
    setting("--time-column", metavar="NAME[,NAME]", help="That of times, or of dates and then times of day."),
    setting("--value-column", metavar="NAME", help="That of values."),
    setting("--latitude-column", metavar="NAME"),
    setting("--longitude-column", metavar="NAME"),
    setting("--valid-column", metavar="NAME", help="That of a flag which is false or at most 0 for a bad reading."),
    setting("--valid-codes", metavar="CODES", help="The flags of good readings, such as 0 or V,R or 1..2.5."),
    setting("--missing", metavar="CODES", help="Values that stand for no reading, such as 985,-1."),
    _TIMEZONE,
    setting("--stamps", type=click.Choice(["start", "end"]), help="Which end of its hour a time is.  [default: start]"),
    setting("--period", "period_minutes", type=click.IntRange(1, 60), help="The minutes that each value is a mean of."),
    *_NOTATION,
)
_FOR_FILES = (
    setting(
        "--pollutant",
        type=POLLUTANT_NAME,
        default=ReadOptions.pollutant.name,
        callback=lambda _context, _option, name: POLLUTANTS[name],
        help="The one to work on. Values with no name are taken to be of it.",
    ),
    setting("--companions/--no-companions", default=True, help="Read the files' other pollutants too."),
    setting("--station-id", metavar="ID", help="For files that name no station. {file} and {sheet} are filled in."),
    setting("--where", metavar="COLUMN=VALUE", multiple=True, callback=_conditions, help="Read only these rows."),
    setting("--revision-column", metavar="NAME", help="A column that differs between a value and its revision."),
    setting("--unit", metavar="UNIT", callback=_unit, help="The pollutant's, if unstated: ug/m3, mg/m3, ppb or ppm."),
    setting("--wide", is_flag=True, help="Each column is a station."),
    *_OPENING,
)


def _as_one_argument(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Any:
        @wraps(command)
        def with_reading(*args: Any, **given: Any) -> Any:
            own = {part.name: given.pop(part.name) for part in fields(ReadOptions) if part.name in given}
            return command(*args, reading=ReadOptions(**own), **given)

        return together(*options)(with_reading)

    return decorate


# Each hands the command one argument, `reading`.
message_settings = _as_one_argument(*_FOR_ANY_SOURCE)
reading_settings = _as_one_argument(*_FOR_ANY_SOURCE, *_FOR_FILES)
text_settings = _as_one_argument(_TIMEZONE, *_NOTATION, *_OPENING)

input_files = together(
    click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)),
    setting("--stations", type=EXISTING_FILE, help="A table of stations: position, timezone, state, from, until."),
)


def progress_bar() -> "Progress":
    """On standard error, and only in a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def counting_rows() -> Iterator[Callable[[int], None]]:
    """Gives a function that adds to the count of rows read, which a terminal shows."""
    with progress_bar() as bar:
        task, read = bar.add_task("Reading", total=None), 0

        def advance(rows: int) -> None:
            nonlocal read
            read += rows
            bar.update(task, description=f"Reading: {read:,} rows")

        yield advance


def load(files: tuple[Path, ...], stations: Path | None, reading: ReadOptions, need_readings: bool = True) -> "Dataset":
    from airmend.inputs.files import read_files

    with counting_rows() as advance:
        return read_files(files, stations, reading, need_readings, advance)
