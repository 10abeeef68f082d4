"""The settings of alerts, metrics and logs."""

from typing import Any

import click

from airmend.cli.settings import setting, together
from airmend.outputs.alerts.settings import AlertSettings
from airmend_models.pollutants import DEFAULT_POLLUTANT

DEFAULT = AlertSettings()
SCALES = [scale.name for scale in DEFAULT_POLLUTANT.scales]

alert_settings = together(
    setting("--alert-scale", type=click.Choice(SCALES), default=SCALES[0], help="The air quality index."),
    setting(
        "--alert-from",
        metavar="BAND",
        help="The lowest band that raises an alert, such as unhealthy.  [default: the first that warns of harm]",
    ),
    setting(
        "--alert-threshold",
        "alert_thresholds",
        type=click.FloatRange(0, DEFAULT_POLLUTANT.highest, min_open=True),
        multiple=True,
        help=f"Alert when an hour is above this many {DEFAULT_POLLUTANT.unit}, instead of by an index. "
        "Repeat it for several levels.",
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


def take_alert_settings(options: dict[str, Any]) -> AlertSettings:
    """Remove what `alert_settings` added to a command's options."""
    settings = AlertSettings(
        scale=options.pop("alert_scale"),
        from_band=options.pop("alert_from"),
        thresholds=tuple(options.pop("alert_thresholds")),
        max_age_h=options.pop("alert_max_age"),
        silent_after_h=options.pop("silent_after"),
    )
    settings.chosen_scale(DEFAULT_POLLUTANT)  # a wrong band is refused now, and not when a shard starts
    return settings
