"""When `airmend demo` shows its first fill and its result, as on a new install and then again.

python benchmarks/demo.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

with tempfile.TemporaryDirectory() as compiled:
    for run in ("new install", "second run"):
        command, began = [Path(sys.executable).with_name("airmend"), "demo"], time.monotonic()
        settings = os.environ | {"NUMBA_CACHE_DIR": compiled}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=settings) as demo:
            fills = [time.monotonic() - began for line in demo.stdout if " filled " in line]
        print(f"{run}: first fill after {fills[0]:.1f} s, ended after {time.monotonic() - began:.1f} s")
