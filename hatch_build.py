"""Compiles the kernels while a wheel is built, so that the first command after an install need not.

The wheel carries numba's cache where numba keeps it, in each __pycache__. With another processor, Python or numba it
is passed over, and kernels are compiled on first use. HATCH_BUILD_NO_HOOKS=true builds a wheel without it.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Precompile(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        self._copy = TemporaryDirectory()  # it must last until the wheel is written
        folder = Path(self._copy.name)
        for package in ("service/airmend", "models/airmend_models"):
            source = Path(self.root, package)
            shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__"))
        settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CACHE")}
        if subprocess.run([sys.executable, "-m", "airmend.batch.precompile"], cwd=folder, env=settings).returncode:
            self.app.display_warning("The kernels could not be compiled now, and will be on first use.")
            return
        build_data["force_include"] |= {str(file): str(file.relative_to(folder)) for file in folder.rglob("*.nb[ci]")}
