"""A connection string, checked so that no part of its password can turn up in an error."""

import re
from contextlib import suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from airmend_models.errors import AirmendError

SECRETS = ("password", "sslpassword")
# Without these, a server that vanishes from the network would be waited for for hours.
DEFAULTS = {"application_name": "airmend", "connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
NOT_A_DSN = (
    "--dsn takes postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / or % in the password percent-encoded, "
    "or pairs such as 'host=HOST dbname=DATABASE'"
)


class Dsn:
    def __init__(self, text: str) -> None:
        parts = None
        with suppress(psycopg.Error, ValueError):  # their text quotes what could not be read
            parts = conninfo_to_dict(text)
        if not parts or any(_is_misread(name, str(value)) for name, value in parts.items()):
            raise AirmendError(NOT_A_DSN)
        self._secrets = [str(parts[name]) for name in SECRETS if parts.get(name)]
        self.conninfo = make_conninfo("", **DEFAULTS | parts | {"client_encoding": "UTF8"})  # type: ignore[arg-type]

    def explain(self, error: psycopg.Error) -> str:
        """In one line. The details of a server's error are left out, since they quote whole batches."""
        text = error.diag.message_primary or str(error).partition("\n")[0]
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())


def _is_misread(name: str, value: str) -> bool:
    """A stray sign in a password, or a wrong separator, moves some of it into a part that errors do quote."""
    if name == "port":
        return not re.fullmatch(r"[\d,]*", value)
    return ("@" in value and name in ("host", "dbname")) or ("=" in value and name not in (*SECRETS, "options"))
