"""Structured logs: one event a line, as JSON for a collector or as text for a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def _event(record: logging.LogRecord) -> dict[str, Any]:
    time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    fields = {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
    return {"time": time, "level": record.levelname.lower(), "message": record.getMessage(), **fields}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = _event(record) | {"logger": record.name}
        if record.exc_info:
            event["exception"] = self.formatException(record.exc_info)
        return json.dumps(event, default=str)


class TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        time, level, message, *fields = _event(record).items()
        line = " ".join([time[1], level[1].ljust(7), message[1], *(f"{name}={value}" for name, value in fields)])
        # A station's id is the sender's text: it must not start a line or steer the terminal.
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def start_logging(log_format: str = "auto", log_level: str = "info") -> None:
    """Log to stderr. `extra` fields become keys. Libraries are heard only from warnings up, even when debugging,
    because their debug lines can hold credentials."""
    as_text = sys.stderr.isatty() if log_format == "auto" else log_format == "text"
    handler = logging.StreamHandler()
    handler.setFormatter(TextLines() if as_text else JsonLines())
    logging.getLogger("airmend").setLevel(log_level.upper())
    logging.basicConfig(level=max(logging.WARNING, logging.getLogger("airmend").level), handlers=[handler], force=True)
    logging.captureWarnings(True)
