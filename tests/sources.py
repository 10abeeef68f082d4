"""Small inputs for the reader, `decode` and `fill`, and their results as plain values."""

import json
import math
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import polars as pl
from click.testing import CliRunner

from airmend.cli.fill import fill as fill_command
from airmend.inputs.files import read_files
from airmend.inputs.messages import decode
from airmend.inputs.options import ReadOptions

START = datetime(2024, 3, 14, tzinfo=UTC)
NOW = (START + timedelta(days=400)).timestamp()


def at(hours):
    return f"{START + timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"


def as_rows(readings):
    """(station, time, value) for each reading, with None for no value. A sample's end counts as that of an hour."""
    times = readings.time - 3600 * getattr(readings, "ends", 0)
    return [
        (name, f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}", None if math.isnan(value) else value)
        for name, time, value in zip(readings.station.tolist(), times.tolist(), readings.value.tolist(), strict=True)
    ]


def rows_of(dataset):
    return [row for batch in dataset.batches() for row in as_rows(batch)]


def read(*paths, stations=None, **options):
    return read_files(paths, stations, ReadOptions(**options))


def write(folder, text, name="in.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


def table(folder, rows, header="station,time,pm25", name="in.csv"):
    return write(folder, "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n", name)


def decoded(*messages, now=NOW, **options):
    """With the `readings` and `positions` of the options' pollutant."""
    values = [one if one is None or isinstance(one, bytes) else json.dumps(one).encode() for one in messages]
    result = decode(values, now, reading := ReadOptions(**options))
    samples, positions = result.of(reading.pollutant)
    return SimpleNamespace(**result._asdict(), runs=result.runs, readings=samples, positions=positions)


def run_fill(*arguments):
    return CliRunner().invoke(fill_command, [*map(str, arguments), "--profile", "paper"], catch_exceptions=False)


def filled(source, *options):
    """The records of `airmend fill` as dicts, and what it printed."""
    output = source.with_name("out.jsonl")
    result = run_fill(source, "-o", output, *options)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in output.read_text().splitlines()], result.output


def network_frame(stations, hours):
    """Smooth readings with every seventh missing."""
    rows = [
        (f"s{n}", START + timedelta(hours=h), round(20 + n + 9 * math.sin(h / 5), 1), 51 + n / 50, 0.1)
        for h in range(hours)
        for n in range(stations)
        if h == 0 or (h + 3 * n) % 7
    ]
    return pl.DataFrame(rows, ["station", "time", "pm25", "latitude", "longitude"], orient="row")
