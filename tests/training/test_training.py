import json
import shutil

import numpy as np
import polars as pl
import pytest
import torch
from click.testing import CliRunner
from replays import patchy

from airmend.cli import main as airmend
from airmend_models.arrays import Network, at_own_hour
from airmend_models.learned import Learned
from airmend_models.learned_inputs import PORTS
from airmend_models.runtime import SHIPPED, Model
from airmend_models.spatial import nearest
from airmend_training.cli import main as train
from airmend_training.examples import Source, draw, examples
from airmend_training.export import export, restore
from airmend_training.fit import fit, pinball, predict
from airmend_training.mixer import Mixer


@pytest.fixture(scope="module")
def network():
    rng = np.random.default_rng(0)
    latitude, longitude = rng.random((2, 12)) / 4
    region = 30 + 20 * np.sin(np.arange(900) / 9)
    values = (region * rng.uniform(0.7, 1.3, (12, 1)) + rng.normal(0, 3, (12, 900))).astype(np.float32)
    return Network(values, *nearest(latitude, longitude, 16), latitude, longitude, np.zeros(12, int))


def history(folder, hours):
    stations, batch = patchy(0, stations=8, hours=hours)
    pl.DataFrame([vars(station) for station in stations]).select(
        station="id", latitude="latitude", longitude="longitude"
    ).write_csv(folder / "stations.csv")
    time = pl.from_epoch(pl.Series(batch.time)).dt.replace_time_zone("UTC")
    pl.DataFrame({"station": batch.station.tolist(), "time": time, "pm25": batch.value}).write_parquet(
        folder / "in.parquet"
    )
    return [str(folder / "in.parquet"), "--stations", str(folder / "stations.csv")]


def test_torch_and_onnx_agree(network):
    module = restore(Mixer, SHIPPED)
    inputs = draw([Source(network)], 1000, np.random.default_rng(0)).ports
    exported = Model(SHIPPED, "learned", PORTS)(*(part.numpy() for part in inputs))
    assert np.abs(exported).mean() > 0.1
    np.testing.assert_allclose(exported, module(*inputs).detach().numpy(), atol=1e-3)


def test_a_model_that_takes_other_inputs_gives_in_service_what_it_gave_in_training(network, tmp_path):
    names = {port.name: port.names[1:-2] if port.name != "borders" else ["residual", "known"] for port in PORTS}
    torch.manual_seed(0)
    export(fit(Mixer(names), [Source(network)], steps=30), tmp_path)
    assert json.loads((tmp_path / "learned.json").read_text())["inputs"] == names

    hidden = np.random.default_rng(0).random(network.values.shape) < 0.02
    station, hour = np.argwhere(hidden).T.copy()
    cases = examples(network.without(hidden), station, hour, network.values[station, hour], daily=False)
    trained, untrained = (predict(model, cases).detach()[:, 1] for model in (restore(Mixer, tmp_path), Mixer()))
    assert (trained - untrained).abs().mean() > 0.1
    served = Learned(tmp_path).live(network.without(hidden), at_own_hour(station, hour))
    np.testing.assert_allclose(served.value, trained, atol=1e-3)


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
    (folder / "learned.json").write_text(json.dumps({"sha256": manifest["sha256"], "inputs_version": 99}))


def listing(old, new):
    def edit(folder):
        (folder / "learned.json").write_text((folder / "learned.json").read_text().replace(old, new))

    return edit


def swap(folder):
    for suffix in ("onnx", "json"):
        shutil.copy(folder / f"lstm.{suffix}", folder / f"learned.{suffix}")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (truncate, "checksum"),
        (from_the_future, "inputs of version 99"),
        (listing('"memory"', '"humidity"'), "does not make (station.humidity)"),
        (listing('"memory",', ""), "number of inputs"),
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
