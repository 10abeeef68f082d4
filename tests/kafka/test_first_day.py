"""The examples of docs/first-day.md, on a real broker, database and Alertmanager."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from brokers import free_port
from databases import Postgres, find_postgres
from examples import ROOT, follow


def looks_as_shown(*outputs):
    """Times and estimates depend on the hour, so only the words of each line must be the same."""
    shown, printed = (set(re.sub(r"\d+(\.\d+)?", "0", output).splitlines()) for output in outputs)
    return shown <= printed


def test_the_first_day_goes_as_its_page_says(broker, tmp_path):
    if not find_postgres() or not shutil.which("prometheus-alertmanager"):
        pytest.skip("PostgreSQL's server or prometheus-alertmanager is not installed")
    ports = {"9092": broker.address.split(":")[1]} | {port: str(free_port()) for port in ("9093", "8080", "8000")}
    page = re.sub("|".join(ports), lambda port: ports[port[0]], (ROOT / "docs" / "first-day.md").read_text("utf-8"))
    with Postgres("fsync=off", "timezone=UTC") as database:
        path = os.pathsep.join([str(Path(sys.executable).parent), str(find_postgres()), os.environ["PATH"]])
        env = database.env | {"PATH": path, "AIRMEND_DSN": database.dsn()}
        *_, (_, smoke), (_, corrected) = follow(page, tmp_path, env, looks_as_shown)
    assert float(re.search(r",([\d.]+),filled", smoke)[1]) > 100
    fill, retracted = re.search(r",([\d.]+),filled,{retracted},([\d.]+)", corrected).groups()
    assert float(fill) == pytest.approx(float(retracted), abs=5)
