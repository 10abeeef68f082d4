"""The settings of alerts, metrics and logs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import click

from airmend.cli.settings import setting, together
from airmend.outputs.alerts.address import Address
from airmend.outputs.alerts.settings import AlertSettings
from airmend_models.pollutants import DEFAULT_POLLUTANT, Pollutant

DEFAULT = AlertSettings()
SCALES = [scale.name for scale in DEFAULT_POLLUTANT.scales]

alert_settings = together(
    setting(
        "--alert-scale",
        type=click.Choice(SCALES),
        help=f"The air quality index for {DEFAULT_POLLUTANT.label}.  [default: {SCALES[0]}]",
    ),
    setting(
        "--alert-from",
        metavar="BAND",
        help="The lowest band that raises an alert, such as unhealthy.  [default: the first that warns of harm]",
    ),
    setting(
        "--alert-threshold",
        "alert_thresholds",
        multiple=True,
        metavar="[POLLUTANT=]VALUE",
        help=f"Alert when an hour is above this, as in 25 for {DEFAULT_POLLUTANT.label} or no2=200. "
        "Repeat it for several levels or pollutants.",
    ),
    setting(
        "--alert-max-age",
        type=click.FloatRange(0),
        default=DEFAULT.max_age_h,
        metavar="HOURS",
        help="Older hours raise no alert. Use inf to see the alerts of a replay.  "
        "[default: as old as a live feed's newest hours are]",
    ),
    setting(
        "--silent-after",
        type=click.IntRange(1, 168),
        default=DEFAULT.silent_after_h,
        metavar="HOURS",
        help="How long past its usual delay a station may be quiet before it is reported.",
    ),
    setting(
        "--alertmanager",
        "alertmanagers",
        multiple=True,
        metavar="URL",
        help="Send the alerts to this Alertmanager. Repeat it for each member of a cluster. "
        "With a password, it is safer as AIRMEND_ALERTMANAGER.",
    ),
)

log_settings = together(
    setting(
        "--log-format",
        type=click.Choice(["auto", "json", "text"]),
        default="auto",
        help="auto is text on a terminal and JSON elsewhere.",
    ),
    setting("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info"),
)

station_metrics_setting = setting("--station-metrics", is_flag=True, help="Export Prometheus series for each station.")


def _threshold(text: str, pollutants: Sequence[Pollutant]) -> tuple[str, float]:
    """A value that names no pollutant is for the only one that is filled, or else for the default."""
    name, _, number = text.rpartition("=")
    filled = {pollutant.name: pollutant for pollutant in pollutants}
    unnamed = pollutants[0] if len(filled) == 1 else DEFAULT_POLLUTANT
    if not (pollutant := filled.get(name.strip().lower() or unnamed.name)):
        choices = " or ".join(f"{each}={number}" for each in filled)
        raise click.UsageError(f"--alert-threshold {text} is for no pollutant that is filled: give {choices}")
    with suppress(ValueError):
        if 0 < (value := float(number)) <= pollutant.highest:
            return pollutant.name, value
    limits = f"above 0 and up to {pollutant.highest:g} {pollutant.unit}"
    raise click.UsageError(f"--alert-threshold for {pollutant.label} must be a number {limits}, not {number!r}")


def take_alert_settings(
    options: dict[str, Any], pollutants: Sequence[Pollutant] = (DEFAULT_POLLUTANT,)
) -> AlertSettings:
    """Remove what `alert_settings` added to a command's options."""
    thresholds: dict[str, tuple[float, ...]] = {}
    for name, value in (_threshold(text, pollutants) for text in options.pop("alert_thresholds")):
        thresholds[name] = (*thresholds.get(name, ()), value)
    settings = AlertSettings(
        scale=options.pop("alert_scale"),
        from_band=options.pop("alert_from"),
        thresholds=thresholds,
        max_age_h=options.pop("alert_max_age"),
        silent_after_h=options.pop("silent_after"),
        alertmanagers=tuple(map(Address.parse, options.pop("alertmanagers"))),
    )
    if (settings.scale or settings.from_band) and not any(pollutant.scales for pollutant in pollutants):
        raise click.UsageError(
            f"--alert-scale and --alert-from are for {DEFAULT_POLLUTANT.label}: give others an --alert-threshold"
        )
    for pollutant in pollutants:
        settings.chosen_scale(pollutant)  # a wrong band is refused now, and not when a shard starts
    return settings
