"""Runs a page's examples as a reader would: saves its files, types its commands and compares what they print."""

import re
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from brokers import Process, wait_for

ROOT = Path(__file__).parents[1]
# A block of code, with the name that the text gives it, and the output that the page shows after it.
EXAMPLE = re.compile(r"(?:this\sas\s`(\S+)`[^`]*)?^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)


def follow(text, folder, env, is_ready=lambda shown, printed: True):
    """Returns each output as it is shown and as it was printed. Its commands are repeated until it `is_ready`."""

    def run(commands):
        done = subprocess.run(["bash", "-ec", commands], cwd=folder, env=env, capture_output=True, text=True)
        print(commands, done.stdout, done.stderr)
        assert done.returncode == 0
        return done.stdout

    def try_once(commands, shown):
        printed = run(commands)
        return is_ready(shown, printed) and (shown, printed)

    outputs = []
    with ExitStack() as servers:
        for name, language, code, shown in EXAMPLE.findall(text):
            assert name or language == "sh", f"the page does not say what to do with {code}"
            if name:
                (folder / name).write_text(code, "utf-8")
            elif shown:
                outputs.append(wait_for(partial(try_once, code, shown)))
            else:
                for line in code.splitlines():
                    if line.endswith("&"):
                        command = "bash", "-c", f"cd '{folder}' && exec {line[:-1]}"
                        servers.enter_context(Process(command, folder / "servers.log", env))
                    else:
                        run(line)
    return outputs
