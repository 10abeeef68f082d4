"""A polite HTTP client: it keeps to a service's rate limits, and backs off when the service is in trouble."""

import asyncio
import logging
import random
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp

from airmend_models.errors import AirmendError

ATTEMPTS = 6
FIRST_BACKOFF_S = 2.0
LONGEST_WAIT_S = 3600.0
MAX_BODY_BYTES = 64 << 20
TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=20)

log = logging.getLogger(__name__)


class Unavailable(AirmendError):
    """The service gave no usable answer. A later poll may get one."""


class Reply(NamedTuple):
    status: int
    body: bytes
    etag: str


class WallClock:
    """Tests replace it with one that does not wait."""

    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


def _wait_s(headers: Mapping[str, str]) -> float | None:
    """The wait that the service asks for."""
    asked = headers.get("x-ratelimit-reset") or headers.get("retry-after") or ""
    return min(float(asked) + 1, LONGEST_WAIT_S) if asked.isdecimal() else None


class Client:
    def __init__(self, session: aiohttp.ClientSession, url: str, clock: WallClock, limits: Mapping[int, int]) -> None:
        """`limits` is the number of requests allowed, by the seconds that they are counted over."""
        self.clock = clock
        self._session, self._url, self._limits = session, url.rstrip("/"), limits
        self._sent: deque[float] = deque(maxlen=max(limits.values(), default=0))
        self._not_before = 0.0

    async def _pace(self) -> None:
        free_at = [self._sent[-count] + span + 1 for span, count in self._limits.items() if len(self._sent) >= count]
        await self.clock.sleep(max(0.0, max([self._not_before, *free_at]) - self.clock.now()))
        self._sent.append(self.clock.now())

    async def _request(self, path: str, query: Mapping[str, str | int], etag: str) -> tuple[Reply, float | None]:
        # A redirect would take the key to another host.
        request = self._session.get(
            self._url + path,
            params=query,
            headers={"If-None-Match": etag} if etag else {},
            allow_redirects=False,
            timeout=TIMEOUT,
        )
        async with request as response:
            body = bytearray()
            async for piece in response.content.iter_any():
                body += piece
                if len(body) > MAX_BODY_BYTES:
                    raise Unavailable(f"{path} is larger than {MAX_BODY_BYTES:,} bytes")
            is_spent = response.status in (429, 503) or response.headers.get("x-ratelimit-remaining") == "0"
            reply = Reply(response.status, bytes(body), response.headers.get("etag", ""))
            return reply, _wait_s(response.headers) if is_spent else None

    async def get(self, path: str, query: Mapping[str, str | int] | None = None, etag: str = "") -> Reply:
        """Any reply but a 429 or a server error, which are tried again. Raises Unavailable."""
        for attempt in range(ATTEMPTS):
            await self._pace()
            try:
                reply, wait_s = await self._request(path, query or {}, etag)
            except (aiohttp.ClientError, TimeoutError) as error:
                # Its own text may hold the request's headers or a password in the address.
                trouble, wait_s = type(error).__name__, None
            else:
                self._not_before = self.clock.now() + (wait_s or 0)
                if reply.status != 429 and reply.status < 500:
                    return reply
                trouble = f"HTTP {reply.status}"
            wait_s = wait_s or FIRST_BACKOFF_S * 2**attempt * random.uniform(1, 1.25)
            self._not_before = self.clock.now() + wait_s
            log.warning("a request failed", extra={"path": path, "cause": trouble, "wait_s": round(wait_s)})
        raise Unavailable(f"{path} failed {ATTEMPTS} times, lastly with {trouble}")
