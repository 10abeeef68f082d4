"""Settings come from the command line, else an AIRMEND_* variable, else the TOML file of --config."""

import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from airmend.cli.endings import one_line_errors, orderly_signals
from airmend.engine.limits import MOST_RETIRE_DAYS, RETIRE_DAYS
from airmend_models.pollutants import DEFAULT_POLLUTANT, POLLUTANTS, Pollutant

Decorator = Callable[[Any], Any]
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
TARGET_FILE = click.Path(dir_okay=False, path_type=Path)
# The settings that only airmend-train has. The service may not import it to ask.
TRAINING_KEYS = {"steps", "from_scratch"}


def _key(flag: str) -> str:
    return flag.split("/")[0].removeprefix("--").replace("-", "_").lower()


def setting(flag: str, *aliases: str, **details: Any) -> Decorator:
    """An option such as --some-name, which is also AIRMEND_SOME_NAME, and some_name in the TOML file."""
    return click.option(flag, *aliases, envvar=f"AIRMEND_{_key(flag).upper()}", **{"show_default": True, **details})


def together(*options: Decorator) -> Decorator:
    """Several options as one decorator."""

    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def _known_keys(command: click.Command, context: click.Context) -> set[str]:
    keys = {_key(option.opts[0]) for option in command.params if isinstance(option, click.Option)}
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            keys |= _known_keys(command.get_command(context, name) or command, context)
    return keys


def _read_config(context: click.Context, _option: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        values = {_key(key): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except ValueError as error:
        raise click.BadParameter(f"{path} is not TOML: {error}") from error
    # One file serves every command, so a key is wrong only if no command has it.
    from airmend.cli import main

    if unknown := set(values) - _known_keys(main, context) - TRAINING_KEYS:
        raise click.BadParameter(f"{path} has no such setting as {', '.join(sorted(unknown))}")
    context.default_map = {}
    for option in context.command.params:
        if option.name and (value := values.get(key := _key(option.opts[0]))) is not None:
            several = option.multiple or option.nargs != 1
            if isinstance(value, dict) or (isinstance(value, list) and not several):
                raise click.BadParameter(f"{key} in {path} takes one value")
            # As text, a value is checked exactly as it is on the command line.
            items = [str(item) for item in (value if isinstance(value, list) else [value])]
            context.default_map[option.name] = items if several else items[0]


class Command(click.Command):
    """A command that takes --config, cleans up when it is stopped, and reports an error in one line."""

    def __init__(self, *args: Any, **details: Any) -> None:
        super().__init__(*args, **details)
        config = setting(
            "--config",
            type=EXISTING_FILE,
            is_eager=True,
            expose_value=False,
            callback=_read_config,
            help="A TOML file of settings.",
        )
        config(self)

    def invoke(self, ctx: click.Context) -> Any:
        with orderly_signals(), one_line_errors():
            return super().invoke(ctx)


model_settings = together(
    setting("--profile", type=click.Choice(["learned", "paper"]), default="learned", help="How gaps are filled."),
    setting(
        "--model",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="A folder written by airmend-train, to use instead of the shipped model.",
    ),
)
POLLUTANT_NAME = click.Choice(list(POLLUTANTS), case_sensitive=False)


def several_pollutants(default: Iterable[str], help: str) -> Decorator:
    """A repeatable --pollutant. The command gets `pollutants`, each once and in their usual order."""

    def chosen(_context: click.Context, _option: click.Parameter, names: tuple[str, ...]) -> tuple[Pollutant, ...]:
        return tuple(pollutant for name, pollutant in POLLUTANTS.items() if name in names)

    details = {"type": POLLUTANT_NAME, "multiple": True, "default": list(default), "callback": chosen}
    return setting("--pollutant", "pollutants", help=help, **details)


pollutants_setting = several_pollutants([DEFAULT_POLLUTANT.name], "What to fill. Repeat it for several.")
checks_setting = setting(
    "--checks/--no-checks",
    default=True,
    help="Flag stuck and miscalibrated sensors and lone spikes, and set them aside.",
)
retire_setting = setting(
    "--retire-after",
    "retire_days",
    type=click.IntRange(1, MOST_RETIRE_DAYS),
    default=RETIRE_DAYS,
    metavar="DAYS",
    help="How long a silent station is filled.",
)
