"""AirNow's hourly files, which are rewritten as late readings come in."""

import logging
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from airmend.engine.batches import HOUR_S, Readings
from airmend.errors import AirmendError
from airmend.feeds.client import Client, Unavailable
from airmend.feeds.polling import LATE_S
from airmend.feeds.region import Box
from airmend.inputs.files import read_files

LIMITS = {60: 120}  # AirNow states none for its files
YOUNG_S = 3 * HOUR_S  # such an hour's file is looked at on every poll, and an older one hourly

log = logging.getLogger(__name__)


def _readings(name: str, body: bytes) -> list[Readings]:
    with TemporaryDirectory(prefix="airmend-") as folder:
        path = Path(folder, name)
        path.write_text(body.decode(errors="replace"), "utf-8")  # only the sites' names are ever not ASCII
        try:
            dataset = read_files([path])
        except AirmendError as error:
            log.warning("a file gave no readings", extra={"cause": str(error).replace(folder, "")})
            return []
        batches = list(dataset.batches())
    for refusal in dataset.summary.refusals():
        log.warning(refusal.replace(folder, ""))
    return batches


class AirNow:
    def __init__(self, client: Client, box: Box | None, history_s: float) -> None:
        self._client, self._box = client, box
        self._since = client.clock.now() - max(history_s, YOUNG_S)
        self._seen: dict[int, tuple[float, str]] = {}  # by hour: when its file was asked for, and its ETag
        self._has_found_any = False

    async def poll(self) -> AsyncIterator[Readings]:
        now = self._client.clock.now()
        for hour in range(int(self._since // HOUR_S * HOUR_S), int(now), HOUR_S):
            asked_at, etag = self._seen.get(hour, (0.0, ""))
            if now - hour > YOUNG_S and now - asked_at < HOUR_S:
                continue
            path = f"{datetime.fromtimestamp(hour, UTC):/%Y/%Y%m%d/HourlyAQObs_%Y%m%d%H.dat}"
            reply = await self._client.get(path, etag=etag)
            if reply.status == 200:
                self._has_found_any, etag = True, reply.etag
                for batch in _readings(Path(path).name, reply.body):
                    yield batch.select(self._box.holds(batch.latitude, batch.longitude)) if self._box else batch
            elif reply.status not in (304, 403, 404):  # a file that isn't there yet gives either of the last two
                raise Unavailable(f"AirNow answered {path} with HTTP {reply.status}")
            self._seen[hour] = now, etag
        if not self._has_found_any and now - self._since > YOUNG_S:
            raise Unavailable("AirNow has no file for any of these hours: check --airnow-url")
        self._since = max(self._since, now - LATE_S)
        self._seen = {hour: seen for hour, seen in self._seen.items() if hour + HOUR_S > self._since}
