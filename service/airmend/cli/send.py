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
    """Publish the files' stations to Kafka, then their readings of every pollutant in time order."""
    import asyncio

    from airmend.inputs.dataset import in_steps
    from airmend.inputs.summary import counted
    from airmend.kafka.publisher import ROUND_MESSAGES, publisher

    async def publish_files() -> None:
        sent = 0
        async with publisher(cluster) as publish:
            dataset = await asyncio.to_thread(load, files, stations, reading, need_readings=False)
            await publish(dataset.stations)
            datasets = {dataset.pollutant: dataset, **dataset.companions}
            with progress_bar() as progress:
                bar = progress.add_task("Sending", total=sum(one.rows for one in datasets.values()))
                for step in in_steps({pollutant: one.batches() for pollutant, one in datasets.items()}, ROUND_MESSAGES):
                    await publish(step)
                    sent += sum(len(readings.time) for readings in step.values())
                    progress.update(bar, completed=sent)
        click.echo(dataset.summary, err=True)
        both = f"{counted(len(dataset.stations), 'station')} and {counted(sent, 'reading')}"
        click.echo(f"Sent {both} to {cluster.topic('readings')}.")

    asyncio.run(publish_files())
