"""airmend send"""

from pathlib import Path

import click

from airmend.cli.cluster import cluster_settings
from airmend.cli.reading import input_files, load, progress_bar, reading_settings
from airmend.cli.settings import Command
from airmend.inputs.options import ReadOptions
from airmend.kafka.cluster import Cluster


@click.command(cls=Command)
@input_files
@cluster_settings
@reading_settings
def send(files: tuple[Path, ...], stations: Path | None, cluster: Cluster, reading: ReadOptions) -> None:
    """Publish the files' stations to Kafka, then their readings in time order."""
    import asyncio

    from airmend.inputs.summary import counted
    from airmend.kafka.publisher import publisher

    async def publish_files() -> None:
        sent = 0
        async with publisher(cluster) as publish:
            dataset = await asyncio.to_thread(load, files, stations, reading, need_readings=False)
            await publish(dataset.stations)
            with progress_bar() as progress:
                bar = progress.add_task("Sending", total=dataset.rows)
                for readings in dataset.batches():
                    await publish(readings)
                    sent += len(readings.time)
                    progress.update(bar, completed=sent)
        click.echo(dataset.summary, err=True)
        both = f"{counted(len(dataset.stations), 'station')} and {counted(sent, 'reading')}"
        click.echo(f"Sent {both} to {cluster.topic('readings')}.")

    asyncio.run(publish_files())
