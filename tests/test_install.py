"""The built package, away from the checkout and without torch."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
READINGS = "station,time,pm25\nA,2024-03-01T00:00:00Z,10\nA,2024-03-01T02:00:00Z,12\n"


def run(*command, cwd, check=True):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT, cwd=folder)
    run(sys.executable, "-m", "venv", folder / "venv", cwd=folder)
    run(folder / "venv/bin/pip", "install", "--no-compile", *folder.glob("*.whl"), cwd=folder)
    return folder / "venv/bin"


def test_fill_works_from_a_wheel(installed, tmp_path):
    assert run(installed / "python", "-c", "import torch", cwd=tmp_path, check=False).returncode
    (tmp_path / "in.csv").write_text(READINGS)
    run(installed / "airmend", "fill", "in.csv", "-o", "out.csv", cwd=tmp_path)
    assert [line.split(",")[5] for line in (tmp_path / "out.csv").read_text().split()[1:]] == [
        "observed",
        "filled",
        "observed",
    ]


def test_training_without_torch_says_what_to_install(installed, tmp_path):
    (tmp_path / "in.csv").write_text(READINGS)
    done = run(installed / "airmend-train", "in.csv", "-o", "model", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "`train` extra" in done.stderr
