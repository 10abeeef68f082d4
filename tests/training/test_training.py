import json
import shutil

import numpy as np
import polars as pl
import pytest
import torch
from click.testing import CliRunner
from replays import patchy

from airmend.cli import main as airmend
from airmend_models.arrays import Network
from airmend_models.features import INPUTS_VERSION
from airmend_models.runtime import SHIPPED, Model
from airmend_models.spatial import nearest
from airmend_training.cli import main as train
from airmend_training.examples import Source, draw
from airmend_training.export import restore
from airmend_training.fit import fit, pinball
from airmend_training.mixer import Mixer


@pytest.fixture(scope="module")
def network():
    rng = np.random.default_rng(0)
    latitude, longitude = rng.random((2, 12)) / 4
    region = 30 + 20 * np.sin(np.arange(900) / 9)
    pm25 = (region * rng.uniform(0.7, 1.3, (12, 1)) + rng.normal(0, 3, (12, 900))).astype(np.float32)
    return Network(pm25, *nearest(latitude, longitude, 16), latitude, longitude, np.zeros(12, int))


def history(folder, hours):
    stations, batch = patchy(0, stations=8, hours=hours)
    pl.DataFrame([vars(station) for station in stations]).select(
        station="id", latitude="latitude", longitude="longitude"
    ).write_csv(folder / "stations.csv")
    time = pl.from_epoch(pl.Series(batch.time)).dt.replace_time_zone("UTC")
    pl.DataFrame({"station": batch.station.tolist(), "time": time, "pm25": batch.pm25}).write_parquet(
        folder / "in.parquet"
    )
    return [str(folder / "in.parquet"), "--stations", str(folder / "stations.csv")]


def test_torch_and_onnx_agree(network):
    module = Mixer()
    restore(module, SHIPPED, "learned")
    inputs = draw([Source(network)], 1000, np.random.default_rng(0))[:3]
    exported = Model(SHIPPED, "learned", INPUTS_VERSION)(*(part.numpy() for part in inputs))
    assert np.abs(exported).mean() > 0.1
    np.testing.assert_allclose(exported, module(*inputs).detach().numpy(), atol=1e-3)


def test_training_lowers_the_loss_on_fresh_examples(network):
    torch.manual_seed(0)
    model, sources = Mixer(), [Source(network, vary=False)]
    fresh = draw(sources, 3000, np.random.default_rng(1))
    untrained = pinball(model, fresh).item()
    assert pinball(fit(model, sources, steps=80), fresh).item() < 0.95 * untrained


@pytest.mark.parametrize(
    ("options", "verdict"),
    [(["--steps", "80"], "is better"), (["--steps", "1", "--from-scratch"], "is not better")],
    ids=["tuned", "hardly trained"],
)
def test_a_trained_model_is_judged_and_loads(tmp_path, options, verdict):
    source, folder = history(tmp_path, 1500), str(tmp_path / "model")
    done = CliRunner().invoke(train, [*source, "-o", folder, *options])
    assert done.exit_code == 0, done.output
    assert verdict in done.output
    for profile, name in (("learned", "learned"), ("paper", "lstm")):
        out = tmp_path / f"{profile}.parquet"
        filled = CliRunner().invoke(airmend, ["fill", *source, "-o", str(out), "--model", folder, "--profile", profile])
        assert filled.exit_code == 0, filled.output
        checksum = json.loads((tmp_path / "model" / f"{name}.json").read_text())["sha256"]
        assert pl.read_parquet(out)["model"].drop_nulls().unique().to_list() == [f"{name}-{checksum[:8]}"]


def test_too_short_a_history_is_refused(tmp_path):
    done = CliRunner().invoke(train, [*history(tmp_path, 100), "-o", str(tmp_path / "model")])
    assert done.exit_code == 1
    assert "needs 336 hours" in done.output


def truncate(folder):
    (folder / "learned.onnx").write_bytes((folder / "learned.onnx").read_bytes()[:-100])


def from_the_future(folder):
    manifest = json.loads((folder / "learned.json").read_text())
    (folder / "learned.json").write_text(json.dumps(manifest | {"inputs_version": 99}))


def swap(folder):
    for suffix in ("onnx", "json"):
        shutil.copy(folder / f"lstm.{suffix}", folder / f"learned.{suffix}")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (truncate, "checksum"),
        (from_the_future, "inputs of version 99"),
        (swap, "another kind of model"),
        (lambda folder: (folder / "learned.onnx").unlink(), "cannot read"),
        (lambda folder: (folder / "learned.json").write_text("["), "not a model's manifest"),
    ],
)
def test_a_bad_model_is_refused_at_start(tmp_path, damage, reason):
    damage(shutil.copytree(SHIPPED, tmp_path / "model"))
    command = ["fill", *history(tmp_path, 40), "-o", str(tmp_path / "out.csv"), "--model", str(tmp_path / "model")]
    done = CliRunner().invoke(airmend, command)
    assert done.exit_code == 1
    assert reason in done.output
    assert not (tmp_path / "out.csv").exists()
