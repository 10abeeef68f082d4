"""What is measured is known only through a `Pollutant`."""

import ast
import json
import re
from pathlib import Path

import pytest
from watches import DUST, Watch, told

from airmend.engine.batches import Records
from airmend.outputs.monitoring import api
from airmend.outputs.monitoring.metrics import Metrics
from airmend.outputs.records import json_ready, records_frame
from airmend_models.profiles import load_profile

ROOT = Path(__file__).parents[1]
PM25 = re.compile(r"pm[ _]?2[._]?5|[uµμ]g/?m[3³]", re.I)
# Every file whose code may name PM2.5 or its unit, and why. Any comment may give it as an example.
MAY_KNOW = {
    "models/airmend_models/pollutants.py": "defines it",
    "models/airmend_models/arrays.py": "a default",
    "service/airmend/cli/demo/network.py": "simulates it",
    "service/airmend/cli/reading.py": "the help of the options for columns and units",
    "service/airmend/engine/engine.py": "a default",
    "service/airmend/engine/quality/distortions.py": "a table of index breakpoints",
    "service/airmend/feeds/airnow.py": "the source's table of codes",
    "service/airmend/feeds/openaq/api.py": "the source's table of codes",
    "service/airmend/inputs/cells/quantities.py": "the table of spellings",
    "service/airmend/inputs/cells/rules.py": "the units that can be converted",
    "service/airmend/inputs/dataset/running_means.py": "a default",
    "service/airmend/inputs/files/rows.py": "the units that can be converted",
    "service/airmend/inputs/layout/series.py": "the units that can be converted",
    "service/airmend/inputs/messages/codec.py": "a default",
    "service/airmend/inputs/options.py": "a default",
    "training/airmend_training/augment.py": "the pollutant for which its disturbances were sized",
}


class RecordingWatch(Watch):
    def __init__(self, **settings):
        self.published = []
        super().__init__(**settings)

    def follow(self, records):
        self.published.append(records)
        super().follow(records)


@pytest.fixture(scope="module")
def storm():
    """Two calm days with a gap at `a`, and then a dust storm while `a` is silent."""
    watch = RecordingWatch(profile=load_profile(), engine={"pollutant": DUST}, thresholds=(0.5,))
    watch.hours(30, 0.123, wobble=0.002)
    watch.hours(2, 0.123, wobble=0.002, a=None)
    watch.hours(20, 0.123, wobble=0.002)
    watch.hours(5, 0.876, wobble=0.002, a=None)
    watch.records = json_ready(records_frame(Records.join(watch.published), "model", DUST)).to_dicts()
    return watch


def test_nothing_that_is_published_for_another_pollutant_names_pm25(storm):
    metrics = Metrics(lambda: [storm.pipeline], per_station=True)
    pages = [api.status(metrics), json.loads(api.stations(metrics)), api.station(metrics, "a"), api.alerts(metrics, 9)]
    for output in (storm.records, storm.days, storm.alerts, *pages, metrics.text().decode()):
        text = json.dumps(output, ensure_ascii=False)
        assert "dust" in text and not PM25.search(text)
    assert 'airmend_station_dust_mgm3{shard="0",station="b"} 0.876' in metrics.text().decode()


def test_fills_and_daily_means_keep_the_pollutants_decimals(storm):
    for field in ("dust", "upper"):
        values = told(storm.records, field, status="filled")
        assert values == [round(value, 3) for value in values] != [round(value, 2) for value in values]
    whole_days = told(storm.days, "dust", "observed_dust", "reported_dust", station="b", hours=24)
    assert set(whole_days) == {(0.124, 0.124, 0.124)}


def test_an_alert_is_withdrawn_with_its_reading_however_small_the_values():
    watch = Watch(engine={"pollutant": DUST, "checks": False}, thresholds=(0.03,))
    watch.hours(4, 0.01, wobble=0)
    watch.hours(1, 0.01, wobble=0, a=0.06)
    assert told(watch.send(("a", watch.hour, 0.01)), "reason") == ["withdrawn"]


def code_of(path):
    """Python loses its comments and docstrings."""
    if path.suffix != ".py":
        return path.read_text("utf-8")
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)


def test_only_the_listed_files_know_pm25():
    files = (path for folder in ("models", "service", "training") for path in (ROOT / folder).rglob("*"))
    sources = (path for path in files if path.suffix in (".py", ".js", ".html"))
    knowing = {path.relative_to(ROOT).as_posix() for path in sources if PM25.search(code_of(path))}
    assert "models/airmend_models/pollutants.py" in knowing
    assert knowing - MAY_KNOW.keys() == set()
