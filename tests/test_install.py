"""The built package, away from the checkout and without torch."""

import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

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
    in_tree = "env", "-u", "NUMBA_CACHE_DIR", "NUMBA_DEBUG_CACHE=1"
    cache_log = run(*in_tree, installed / "airmend", "fill", "in.csv", "-o", "out.csv", cwd=tmp_path).stdout
    assert "data loaded" in cache_log and "data saved" not in cache_log
    assert [line.split(",")[5] for line in (tmp_path / "out.csv").read_text().split()[1:]] == [
        "observed",
        "filled",
        "observed",
    ]


def test_the_wheel_has_every_kernel_compiled(installed):
    kernels = sum(path.read_text().count("\n@kernel\n") for path in ROOT.glob("*/airmend*/**/*.py"))
    (wheel,) = installed.parents[1].glob("*.whl")
    assert sum(name.endswith(".nbi") for name in ZipFile(wheel).namelist()) == kernels


def test_fill_works_from_a_read_only_install_with_no_home(installed, tmp_path):
    """Root may write anywhere, so a plain file stands where each cache folder would have to be made."""
    packages, home = tmp_path / "packages", tmp_path / "home"
    for package in installed.parent.glob("lib/*/site-packages/airmend*"):
        shutil.copytree(package, packages / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {module.parent for module in packages.rglob("*.py")}:
        (folder / "__pycache__").touch()
    home.touch()
    (tmp_path / "in.csv").write_text(READINGS)
    bare = "env", "-i", f"HOME={home}", f"PYTHONPATH={packages}"
    where = run(*bare, installed / "python", "-c", "import airmend_models as m; print(m.__file__)", cwd=tmp_path)
    assert where.stdout.startswith(str(packages))
    fewest_kernels = "--profile", "paper", "--no-checks"
    done = run(*bare, installed / "airmend", "fill", "in.csv", "-o", "out.csv", *fewest_kernels, cwd=tmp_path)
    assert "2 observed, 1 filled" in done.stderr and "Warning" not in done.stderr


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {Requirement(line).name for line in project["dependencies"] + project["optional-dependencies"]["train"]}
    sources = "\n".join(path.read_text() for path in ROOT.glob("*/airmend*/**/*.py"))
    imported = set(re.findall(r"^ *(?:from (?=\S+ import)|import )(?!airmend)(\w+)", sources, re.M))
    providers = packages_distributions()
    needed = {canonicalize_name(providers[name][0]) for name in imported - sys.stdlib_module_names}
    assert "numpy" in needed and needed <= declared


def test_training_without_torch_says_what_to_install(installed, tmp_path):
    (tmp_path / "in.csv").write_text(READINGS)
    done = run(installed / "airmend-train", "in.csv", "-o", "model", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "`train` extra" in done.stderr
