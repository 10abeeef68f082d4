"""Keeps Alertmanagers in step with the open alerts of this worker's shards. No shard ever waits for it."""

import asyncio
import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import aiohttp
import msgspec

from airmend.outputs.alerts.address import Address
from airmend.outputs.alerts.notices import Labels, Notice, Watch
from airmend.outputs.pipeline import Pipeline

log = logging.getLogger(__name__)

LOOK_S, RETRY_S = 0.25, 2
TIMEOUT = aiohttp.ClientTimeout(total=10)
NOTICES_A_REQUEST = 500


class Refused(Exception):
    """An answer that is no success."""


class Held(msgspec.Struct, rename="camel"):
    """An alert that is firing in Alertmanager."""

    labels: dict[str, str]
    annotations: dict[str, str]
    starts_at: str


class Alertmanager:
    def __init__(self, addresses: Sequence[Address], service: str) -> None:
        self._addresses, self._service = addresses, service
        self._watches: list[Watch] = []

    @contextmanager
    def watch(self, pipelines: Sequence[Pipeline]) -> Iterator[Watch]:
        """For as long as a shard is ours. Its alerts stay open afterwards, for the next owner to carry on with."""
        self._watches.append(watch := Watch(pipelines if self._addresses else (), self._service))
        try:
            yield watch
        finally:
            self._watches.remove(watch)

    async def run(self) -> None:
        """Each Alertmanager has a loop of its own, so one that hangs holds up no other."""
        await asyncio.gather(*map(self._keep_in_step, self._addresses))

    async def _keep_in_step(self, address: Address) -> None:
        where, last_trouble = {"alertmanager": address.host}, None
        async with aiohttp.ClientSession(headers=address.headers, timeout=TIMEOUT) as session:
            client = Client(session, address.url, self._service)
            while True:
                try:
                    trouble = None if await client.catch_up(list(self._watches)) else last_trouble
                except (Refused, aiohttp.ClientError, OSError, ValueError) as error:
                    # The text of a library's error may quote the request.
                    trouble = str(error) if isinstance(error, Refused) else type(error).__name__
                if trouble and trouble != last_trouble:
                    log.warning("Alertmanager is not in step, and will be tried again: %s", trouble, extra=where)
                elif last_trouble and not trouble:
                    log.info("Alertmanager is in step again", extra=where)
                last_trouble = trouble
                await asyncio.sleep(RETRY_S if trouble else LOOK_S)


class Client:
    """What one Alertmanager has been told."""

    def __init__(self, session: aiohttp.ClientSession, url: str, service: str) -> None:
        self._session, self._url, self._service = session, url, service
        self._sent: dict[Labels, Notice] = {}
        self._refreshes: set[float | None] = set()  # those that it has been told in full

    async def catch_up(self, watches: list[Watch]) -> bool:
        """Sends what has changed. After a refresh or a failure it sends everything, since an Alertmanager that
        restarts forgets its alerts. False if there was nothing to send."""
        sent, told, self._sent, self._refreshes = self._sent, self._refreshes, {}, set()
        refreshes = {watch.refreshed_at for watch in watches}
        refreshed = [watch for watch in watches if watch.refreshed_at and watch.refreshed_at not in told]
        notices = {key: notice for watch in watches for key, notice in watch.notices.items()}
        news = [notice for key, notice in notices.items() if refreshed or sent.get(key) is not notice]
        await self._post(news)
        if refreshed:
            await self._end_leftovers(refreshed)
        self._sent, self._refreshes = notices, refreshes
        return bool(news or refreshed)

    async def _end_leftovers(self, watches: list[Watch]) -> None:
        """Ends the alerts whose resolution never arrived, as when a shard's last owner died before it could send it."""
        answer = await self._request("GET", params={"filter": f"service={json.dumps(self._service)}"})
        held = (Notice(*msgspec.structs.astuple(each)) for each in msgspec.json.decode(answer, type=list[Held]))
        await self._post(
            [
                notice.ended()
                for notice in held
                if any(watch.is_responsible_for(notice.labels) and notice.key not in watch.notices for watch in watches)
            ]
        )

    async def _post(self, notices: list[Notice]) -> None:
        for start in range(0, len(notices), NOTICES_A_REQUEST):
            now, some = time.time(), notices[start : start + NOTICES_A_REQUEST]
            await self._request("POST", json=[notice.as_posted(now) for notice in some])

    async def _request(self, method: str, **details: Any) -> bytes:
        # A redirect would take the password to another host.
        async with self._session.request(method, self._url, allow_redirects=False, **details) as response:
            if response.status >= 300:
                raise Refused(f"it answered a {method} with HTTP {response.status}")
            return await response.read()
