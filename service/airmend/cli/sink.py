"""airmend sink"""

import click

from airmend.cli.cluster import cluster_settings
from airmend.cli.settings import Command, setting
from airmend.cli.watching import log_settings
from airmend.kafka.cluster import Cluster


@click.group()
def sink() -> None:
    """Copy the records and daily means into a database."""


# click would quote an argument too many, which may be the password of a DSN that lacks its quotes.
@sink.command(cls=Command, context_settings={"allow_extra_args": True})
@cluster_settings
@setting(
    "--dsn",
    required=True,
    metavar="URL",
    help="Such as postgresql://USER@HOST/DATABASE. With a password, it is safer as AIRMEND_DSN.",
)
@setting("--schema", help="The schema of the tables.  [default: NAME]")
@setting("--once", is_flag=True, help="Stop at the topics' end.")
@log_settings
def postgres(cluster: Cluster, dsn: str, schema: str | None, once: bool, log_format: str, log_level: str) -> None:
    """Keep PostgreSQL's tables `records` and `daily_means` at each key's highest revision, for every pollutant."""
    import asyncio
    import signal

    from airmend.inputs.summary import counted
    from airmend.outputs.monitoring.logs import start_logging
    from airmend.sinks.dsn import Dsn
    from airmend.sinks.sink import Sink

    if click.get_current_context().args:
        raise click.UsageError("this command takes only options: give the database as --dsn, in quotes")
    start_logging(log_format, log_level)
    copier = Sink(cluster, Dsn(dsn), schema or cluster.name, once)

    async def copy_until_stopped() -> None:
        copying = asyncio.create_task(copier.run())
        for number in () if once else (signal.SIGTERM, signal.SIGINT):  # a run that has an end has failed if stopped
            asyncio.get_running_loop().add_signal_handler(number, copying.cancel)
        await asyncio.wait([copying])
        if not copying.cancelled():
            copying.result()

    asyncio.run(copy_until_stopped())
    both = f"{counted(copier.written['records'], 'record')} and {counted(copier.written['daily_means'], 'daily mean')}"
    skipped = f" Skipped {counted(copier.unreadable, 'unreadable message')}." if copier.unreadable else ""
    click.echo(f"Wrote {both}.{skipped}")
