"""Where an Alertmanager is, with its credentials kept apart from what may be logged."""

from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from airmend_models.errors import AirmendError

API = "/api/v2/alerts"
NOT_A_URL = (
    "--alertmanager takes a URL such as http://127.0.0.1:9093 or https://USER:PASSWORD@HOST/PATH, "
    "with any / ? # or @ in the password percent-encoded"
)


@dataclass(frozen=True)
class Address:
    host: str  # with its port, if it has one
    url: str = field(repr=False)  # of the alerts API. Its path may hold a token
    headers: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "Address":
        with suppress(ValueError):  # its text may quote the password
            url = urlsplit(text.strip())
            login, _, host = url.netloc.rpartition("@")
            # A slash in the password ends the host too soon, and leaves the @ in the path.
            is_whole = url.hostname and url.port != 0 and "@" not in url.path and not url.query + url.fragment
            if url.scheme in ("http", "https") and is_whole:
                headers = {"Authorization": f"Basic {b64encode(unquote_to_bytes(login)).decode()}"} if login else {}
                return cls(host, f"{url.scheme}://{host}{url.path.rstrip('/').removesuffix(API)}{API}", headers)
        raise AirmendError(NOT_A_URL)
