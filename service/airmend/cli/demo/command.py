"""airmend demo"""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from airmend.cli.settings import Command, model_settings, setting
from airmend_models.profiles import load_profile


@click.command(cls=Command)
@setting("--keep-running", is_flag=True, help="Go on after the result, to explore the status page.")
@setting("--port", type=click.IntRange(0, 65535), default=0, help="The status page's port; 0 picks a free one.")
@setting("--simulated-days", "days", type=click.IntRange(1, 365), default=6, help="How many days are scored.")
@setting("--hour-seconds", "hour_s", type=click.FloatRange(0, 3600), default=0.2, help="How long an hour takes.")
@setting("--seed", type=click.IntRange(0), default=13, help="Another gives another network and other weather.")
@model_settings
def demo(profile: str, model: Path | None, **options: Any) -> None:
    """See the whole service work on a simulated network. It needs no Kafka, key or data."""
    click.echo("Starting an embedded Kafka broker and a worker. The first run also compiles the estimators.")
    # Should that process fail, this one compiles for itself, and reports why it cannot.
    precompile = [sys.executable, "-P", "-m", "airmend.batch.precompile"]
    with suppress(KeyboardInterrupt), subprocess.Popen(precompile, stderr=subprocess.DEVNULL) as compiler:
        import asyncio

        from airmend.cli.demo.service import DemoSettings, run_demo
        from airmend.outputs.monitoring.logs import start_logging

        start_logging("text", "warning")
        asyncio.run(run_demo(DemoSettings(**options), load_profile(profile, model), compiler.wait))
