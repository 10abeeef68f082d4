"""airmend restate"""

from datetime import UTC, datetime

import click

from airmend.cli.cluster import cluster_settings
from airmend.cli.reading import progress_bar
from airmend.cli.settings import Command
from airmend.kafka.cluster import Cluster
from airmend_models.errors import AirmendError
from airmend_models.pollutants import POLLUTANTS

PATIENCE_S = 15


def _seconds(_context: click.Context, _option: click.Parameter, text: str) -> int:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a date or time such as 2026-03-01 or 2026-03-01T05:00Z") from None
    return int(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


@click.command(cls=Command)
@click.option(
    "--from", "since", required=True, metavar="DATE", callback=_seconds, help="The first day or hour, in UTC."
)
@click.option("--until", required=True, metavar="DATE", callback=_seconds, help="The first one that is left as it is.")
@click.option("--station", "stations", multiple=True, metavar="ID", help="Only this one. Repeat it for several.")
@click.option(
    "--pollutant",
    "pollutants",
    multiple=True,
    type=click.Choice(list(POLLUTANTS)),
    help="Only this one, and not all that the workers fill. Repeat it for several.",
)
@cluster_settings
def restate(since: int, until: int, stations: tuple[str, ...], pollutants: tuple[str, ...], cluster: Cluster) -> None:
    """Have the workers estimate a past span again, as after a new model.

    Corrected readings and dated events need no command. The workers go on if this one is interrupted.
    """
    import asyncio
    import time
    import uuid

    from airmend.batch.restatement.requests import Request
    from airmend.engine.corrections import Progress
    from airmend.inputs.summary import counted
    from airmend.kafka.restating import request_restatement

    if until <= since:
        raise AirmendError("--until must be after --from: it names the first day or hour that is left as it is")
    request = Request(uuid.uuid4().hex, cluster.name, since, until, list(stations), list(pollutants))

    async def follow() -> list[Progress]:
        said: set[str] = set()
        started = time.monotonic()
        with progress_bar() as progress:
            bar = progress.add_task("Restating", total=None)
            async for answers in request_restatement(cluster, request):
                hours, left = sum(one.hours for one in answers), sum(one.hours_left for one in answers)
                progress.update(bar, total=hours or None, completed=hours - left)
                news = {f"Waiting: {one.waiting_for}" for one in answers if one.waiting_for}
                if not answers and time.monotonic() > started + PATIENCE_S:
                    news = {f"No worker of {cluster.name} has answered yet. The request waits for one in the topic."}
                if hours and not progress.console.is_terminal:
                    news.add(f"{(hours - left) * 10 // hours * 10}% done")
                for line in sorted(news - said):
                    click.echo(line, err=True)
                said |= news
        return answers

    answers = asyncio.run(follow())
    unknown = [station for station in answers[0].unknown if all(station in one.unknown for one in answers)]
    unfilled = sorted(set(pollutants).difference(one.pollutant for one in answers))
    if not unknown and not unfilled and not any(one.hours for one in answers):
        raise AirmendError("nothing was restated: the workers have closed no hour between --from and --until")
    records, days = sum(one.records for one in answers), sum(one.daily_means for one in answers)
    click.echo(f"Restated {counted(records, 'record')} and {counted(days, 'daily mean')}. The others were right.")
    if unfilled:
        raise AirmendError(f"the workers do not fill {' or '.join(unfilled)}: see `airmend run --pollutant`")
    if unknown:
        raise AirmendError(f"the workers know no station {', '.join(map(repr, unknown))}")
    if not_done := sum(one.not_done for one in answers):
        raise AirmendError(
            f"{counted(not_done, 'hour')} could not be restated, as what they rest on has expired or was never kept"
        )
