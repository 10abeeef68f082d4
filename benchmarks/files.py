"""CPU and memory of reading and writing files, and of decoding messages.

python benchmarks/files.py formats [--rows N] [--only NAME...]  each format at N rows and ten times as many
python benchmarks/files.py fill [--stations N] [--days N]       `fill`, and the share of it that is not the engine
python benchmarks/files.py scaling [--stations N] [--days N]    `fill`, and with ten times the stations or days
python benchmarks/files.py large [--gigabytes N]                `fill` on a shuffled CSV, with its peak memory
python benchmarks/files.py decode                               beside parsing the same JSON into dicts
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import time
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import polars as pl
from polars import col, lit

import airmend
from airmend.batch.output_files import table_writer
from airmend.batch.replay import frames, replay
from airmend.batch.settled import engine_for
from airmend.cli.demo.network import SimulatedNetwork
from airmend.engine.engine import EngineSettings
from airmend.inputs.files import read_files
from airmend.inputs.messages import decode, encode
from airmend.inputs.options import ReadOptions
from airmend_models.profiles import load_profile

ISO = "%Y-%m-%dT%H:%M:%SZ"


def simulated(stations, hours):
    """The stations, and their readings a week at a time."""
    network = SimulatedNetwork(stations)
    places = pl.DataFrame([(s.id, s.latitude, s.longitude) for s in network.stations()], orient="row")
    places.columns = ["station", "latitude", "longitude"]
    weeks = (period.readings() for period in network.periods(hours, at_a_time=168))
    return places, (
        pl.DataFrame({"station": week.station.tolist(), "time": week.time * 1000, "pm25": week.value}).with_columns(
            col("time").cast(pl.Datetime("ms", "UTC"))
        )
        for week in weeks
    )


def cpu_s(work):
    """The least of three runs: libraries' threads spin for a moment after their import."""
    return min(timeit.repeat(work, "gc.enable()", time.process_time, repeat=3, number=1))


def written(folder, rows, only):
    """Writes the rows in each format, or only in some, and gives the paths."""

    def at(pattern):
        return col("time").dt.strftime(pattern)

    plain = rows.select("station", at(ISO), "pm25")
    kind = {"parameter": lit("pm25"), "value": "pm25"}
    us = {"ValidDate": at("%m/%d/%y"), "ValidTime": at("%H:%M"), "AQSID": col("number").cast(str).str.zfill(9)}
    archive = rows.select(
        location_id="number",
        sensors_id="number",
        datetime=at(ISO),
        lat="latitude",
        lon="longitude",
        units=lit("µg/m³"),
        **kind,
    )
    fetch = rows.select(
        date=pl.struct(utc=at(ISO)),
        location="station",
        country=lit("GB"),
        unit=lit("µg/m³"),
        coordinates=pl.struct("latitude", "longitude"),
        **kind,
    )
    v3 = rows.select(
        locationsId="number",
        value="pm25",
        parameter=pl.struct(name=lit("pm25")),
        period=pl.struct(datetimeFrom=pl.struct(utc=at(ISO))),
    )
    aqs = rows.select(
        State_Code=37,
        County_Code=63,
        Site_Num="number",
        Parameter_Code=88101,
        POC=1,
        Date_GMT=at("%F"),
        Time_GMT=at("%R"),
        Sample_Measurement="pm25",
    )
    explorer = archive.drop("sensors_id").rename({"datetime": "datetimeUtc", "units": "unit"})
    quarters = rows.select("station", col("time").min() + (col("time") - col("time").min()) / 4, "pm25")
    writers = {
        "long.parquet": rows.select("station", "time", "pm25").write_parquet,
        "long.csv": plain.write_csv,
        "shuffled.csv": plain.sample(fraction=1, shuffle=True, seed=0).write_csv,
        "wide.csv": plain.pivot("station", index="time").write_csv,
        "quarter-hours.csv": quarters.write_csv,
        "decimal-comma.csv": lambda path: plain.write_csv(path, separator=";", decimal_comma=True),
        "long.jsonl": plain.write_ndjson,
        "long.xlsx": plain.write_excel,
        "openaq-archive.csv.gz": lambda path: path.write_bytes(gzip.compress(archive.write_csv().encode(), 1)),
        "openaq-explorer.csv": explorer.with_columns(datetimeLocal="datetimeUtc").write_csv,
        "openaq-fetch.ndjson": fetch.write_ndjson,
        "openaq-v3.json": lambda path: path.write_text(f'{{"results": {v3.write_json()}}}'),
        "airnow-obs.dat": lambda path: rows.select("latitude", "longitude", **us, PM25="pm25").write_csv(
            path, quote_style="always"
        ),
        "airnow-data.dat": lambda path: rows.select(
            **us, a="station", b=0, c=lit("PM2.5"), d=lit("UG/M3"), e="pm25", f=0
        ).write_csv(path, separator="|", include_header=False),
        "epa-aqs.csv": aqs.write_csv,
    }
    for name in only or writers:
        writers[name](folder / name)
        yield folder / name
    if only:
        return
    (folder / "small-files").mkdir(exist_ok=True)
    for number, part in enumerate(archive.iter_slices(500)):
        part.write_csv(folder / "small-files" / f"{number}.csv")
    yield folder / "small-files"


def formats(folder, args):
    def read(path):
        assert sum(len(batch.time) for batch in read_files([path], None, ReadOptions()).batches())

    places, weeks = simulated(200, args.rows // 17)
    rows = pl.concat(weeks).join(places.with_row_index("number"), "station", maintain_order="left")
    seconds = {}
    for count in (args.rows, 10 * args.rows):
        for path in written(folder, rows.head(count), args.only):
            seconds.setdefault(path.name, []).append(cpu_s(lambda path=path: read(path)))
    print(f"{'format':24}{args.rows:>12,}{10 * args.rows:>12,}   ratio  µs a row")
    for name, (small, large) in seconds.items():
        print(f"{name:24}{small:11.3f}s{large:11.3f}s{large / small:8.1f}{large / args.rows * 1e5:10.2f}")


def run_fill(*arguments):
    command = [sys.executable, "-c", "from airmend.cli import main; main()", "fill", *map(str, arguments)]
    began, process = time.perf_counter(), subprocess.Popen(command)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - began
    print(f"fill: {cpu:.1f} CPU s, {wall:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB at most")


def make(folder, args):
    """Runs in a process of its own, because a child's peak memory starts at its parent's."""
    places, weeks = simulated(args.stations, args.days * 24)
    places.write_csv(folder / "stations.csv")
    (folder / "in").mkdir()
    for number, week in enumerate(weeks):
        if args.gigabytes:  # a note on each row gives the size, and the shuffle makes every week reach back
            note = "x" * int(args.gigabytes * 1e9 / (args.stations * args.days * 24 * 0.9) - 45)
            week.with_columns(note=lit(note)).sample(fraction=1, shuffle=True).write_parquet(
                folder / "in" / f"{number}"
            )
        else:
            week.write_parquet(folder / "in" / f"{number:03}.parquet")
    if args.gigabytes:
        with (folder / "in.csv").open("wb") as file:
            for path in sorted((folder / "in").iterdir(), key=lambda path: int(path.name) * 7 % 11):
                pl.read_parquet(path).write_csv(file, include_header=not file.tell(), datetime_format=ISO)


def prepare(folder, args, gigabytes=0):
    options = ["--stations", args.stations, "--days", args.days, "--gigabytes", gigabytes, "--folder", folder]
    subprocess.run([sys.executable, __file__, "make", *map(str, options)], check=True)


def fill(folder, args):
    prepare(folder, args)
    run_fill(folder / "in", "--stations", folder / "stations.csv", "-o", folder / args.output)
    spent = {"engine": 0.0, "reading": 0.0}

    def timed(items, name):
        while True:
            began = time.process_time()
            item = next(items, None)
            spent[name] += time.process_time() - began
            if item is None:
                return
            yield item

    profile, began = load_profile(), time.process_time()
    dataset = read_files([folder / "in"], folder / "stations.csv")
    engine = engine_for(dataset, profile, EngineSettings(), last_only=True)
    opening, batches = time.process_time() - began, timed(dataset.batches(), "reading")
    dataset.batches = lambda: batches
    with table_writer(folder / args.output) as write:
        for frame in frames(timed(replay(dataset, engine), "engine"), engine, "benchmark", revisions=False):
            write(frame)
    writing = time.process_time() - began - opening - spent["engine"]
    parts = {"reading": opening + spent["reading"], "engine": spent["engine"] - spent["reading"], "writing": writing}
    for name, seconds in parts.items():
        print(f"{name:8}{seconds:8.2f} CPU s{seconds / dataset.rows * 1e6:8.2f} µs a row of {dataset.rows:,}")


def scaling(_folder, args):
    """In one process, since the command's start would flatter the ratios."""

    def cost(stations, days):
        places, weeks = simulated(stations, days * 24)
        readings, began = pl.concat(weeks), time.process_time()
        airmend.fill(readings, places)
        return time.process_time() - began

    cost(10, 20)  # loads the kernels
    base = cost(args.stations, args.days)
    print(f"{args.stations:,} stations for {args.days} days: {base:.2f} CPU s")
    print(f"ten times the stations: {cost(10 * args.stations, args.days) / base:.1f} times")
    print(f"ten times the days: {cost(args.stations, 10 * args.days) / base:.1f} times")


def large(folder, args):
    prepare(folder, args, args.gigabytes or 4)
    print(f"input: {(folder / 'in.csv').stat().st_size / 1e6:,.0f} MB")
    run_fill(folder / "in.csv", "--stations", folder / "stations.csv", "-o", folder / args.output)


def messages(_folder, _args):
    plain = encode(SimulatedNetwork(5000).take(2).readings())[:5000]
    cases = {
        "5,000 readings": plain,
        "3 readings": plain[:3],
        "5,000, one of them broken": [*plain[1:], b"{"],
        "5,000 in a frame": [b"\0\0\0\0\1" + one for one in plain],
        "5,000 with a field more": [json.dumps(json.loads(one) | {"humidity": 40}).encode() for one in plain],
        "5,000 with a nested field": [json.dumps(json.loads(one) | {"box": {"rh": 40}}).encode() for one in plain],
    }
    for name, values in cases.items():
        rounds, sound = range(100_000 // len(values)), [one[one.index(b"{") :] for one in values[:-1]]
        ours = cpu_s(lambda values=values, rounds=rounds: [len(decode(values, 2e9)) for _ in rounds])
        bare = cpu_s(lambda sound=sound, rounds=rounds: [len(list(map(msgspec.json.decode, sound))) for _ in rounds])
        print(f"{name:28}{ours * 10:6.2f} µs a message; parsing alone {bare * 10 * len(values) / len(sound):.2f}")


if __name__ == "__main__":
    commands = {"formats": formats, "fill": fill, "scaling": scaling, "large": large, "decode": messages, "make": make}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="such as long.xlsx")
    parser.add_argument("--stations", type=int, default=5000)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--gigabytes", type=float, default=0)
    parser.add_argument("--output", default="out.parquet")
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        commands[args.command](args.folder or Path(scratch), args)
