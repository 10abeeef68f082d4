"""airmend run"""

import os
import sys
from pathlib import Path
from typing import Any

import click

from airmend.cli.cluster import cluster_settings
from airmend.cli.maps import map_settings, take_map_settings
from airmend.cli.reading import message_settings
from airmend.cli.settings import Command, checks_setting, model_settings, pollutants_setting, retire_setting, setting
from airmend.cli.watching import alert_settings, log_settings, station_metrics_setting, take_alert_settings
from airmend.kafka.settings import WorkerSettings
from airmend_models.profiles import load_profile


def _seconds(flag: str, name: str, least: float, meaning: str) -> Any:
    default = getattr(WorkerSettings, name)
    return setting(flag, name, type=click.FloatRange(least, 1e9), default=default, metavar="SECONDS", help=meaning)


@click.command(cls=Command)
@cluster_settings
@pollutants_setting
@setting("--host", default=WorkerSettings.host, help="The address of the status page, metrics and probes.")
@setting("--port", type=click.IntRange(0, 65535), default=WorkerSettings.port, help="Their port.")
@setting("--shards", type=click.IntRange(1, 1024), default=WorkerSettings.shards, help="The same for every worker.")
@setting("--state-from", metavar="TOPIC", help="The state topic of another number of shards, to start from.")
@_seconds("--grace", "grace_s", 0, "How long an hour stays open when no later one is seen.")
@_seconds("--settle", "settle_s", 0.1, "How long a partition must be at its end before hours close without it.")
@_seconds("--session-timeout", "session_timeout_s", 1, "How long a worker may be silent before a standby takes over.")
@_seconds("--stuck-after", "stuck_after_s", 1, "How long a shard may finish no step before /healthz fails.")
@setting("--at-least-once", is_flag=True, help="For a broker without transactions. A crash may then repeat output.")
@setting(
    "--max-stations", type=click.IntRange(1, 10**7), default=WorkerSettings.max_stations, help="Others are rejected."
)
@checks_setting
@retire_setting
@model_settings
@message_settings
@alert_settings
@station_metrics_setting
@map_settings
@log_settings
def run(profile: str, model: Path | None, log_format: str, log_level: str, **options: Any) -> None:
    """Run one worker: readings in from Kafka, a complete record out.

    More workers with the same --name share the shards, or stand by.
    """
    import asyncio
    import signal

    from airmend.outputs.monitoring.logs import start_logging

    # Steps are too small to gain from thread pools or huge pages, which would only cost CPU and memory.
    for variable, value in {"POLARS_MAX_THREADS": 1, "NUMPY_MADVISE_HUGEPAGE": 0}.items():
        os.environ.setdefault(variable, str(value))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until there is a step to finish
    start_logging(log_format, log_level)
    alerts, maps = take_alert_settings(options, options["pollutants"]), take_map_settings(options)
    settings = WorkerSettings(alerts=alerts, maps=maps, **options)

    from airmend.kafka.worker import serve

    asyncio.run(serve(settings, load_profile(profile, model)))
