import os
import subprocess
import sys

import pytest

SOURCES = {
    "__init__": "",
    "loop": """
from airmend_models.compiled import kernel
from plant import steps

@kernel
def grow(height):
    return steps.step(height)
""",
    "steps": """
from airmend_models.compiled import part
from .rates import RATE

@part
def step(height):
    return height + RATE
""",
    "rates": "RATE = 1",
    "unrelated": "",
}


@pytest.fixture
def package(tmp_path):
    """A kernel, whose part is in a second file and takes a constant from a third."""
    (tmp_path / "plant").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / "plant" / f"{name}.py").write_text(source)
    return tmp_path / "plant"


def grow(package, **settings):
    """The kernel's result in a new process, and whether it came from the cache."""
    program = "from plant.loop import grow; print(grow(10), len(grow.stats.cache_hits))"
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | settings
    output = subprocess.check_output([sys.executable, "-B", "-c", program], cwd=package.parent, env=environment)
    result, hits = map(int, output.split())
    return result, bool(hits)


def test_the_cache_is_used_until_a_file_that_the_kernel_uses_changes(package):
    assert grow(package) == (11, False)
    (package / "unrelated.py").write_text("RATE = 5")
    assert grow(package) == (11, True)
    (package / "rates.py").write_text("RATE = 2")
    assert grow(package) == (12, False)
    (package / "steps.py").write_text(SOURCES["steps"].replace("+", "*"))
    assert grow(package) == (20, False)


def test_with_nowhere_of_its_own_to_write_a_kernel_runs_uncached(package, tmp_path):
    # A file in a folder's place stops root too, as permissions would not.
    blocked, temporary = package / "__pycache__", tmp_path / "temporary"
    blocked.touch()
    temporary.mkdir()
    assert grow(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked), TMPDIR=str(temporary)) == (11, False)
    assert not list(tmp_path.rglob("*.nb?"))
