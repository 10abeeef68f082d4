"""Commands that are stopped, or run out of memory."""

import os
import signal
import subprocess
import sys

import click
import numpy as np
import pytest
from click.testing import CliRunner

from airmend.cli import main
from airmend.cli.endings import LIKE_SIGTERM, OUT_OF_MEMORY
from airmend.cli.settings import Command
from airmend_models.errors import AirmendError
from airmend_training.cli import main as train

PROGRAM = """
import asyncio, click, os, sys, tempfile, time
from signal import *
from airmend.cli.settings import Command

class Finalized:
    def __del__(self):
        raise_signal(SIGTERM)

@click.command(cls=Command)
def command():
    kept = tempfile.TemporaryDirectory()  # as the sorted input is
    with tempfile.TemporaryDirectory():
        {body}

signal(SIGHUP, {hangup})
signal(SIGQUIT, SIG_DFL)  # a shell's background jobs ignore it
command()
"""


def status_of(body, folder, hangup="SIG_DFL"):
    """The exit status of a command with this body, which must leave nothing behind."""
    program = PROGRAM.format(body=body, hangup=hangup)
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | {"TMPDIR": folder}, capture_output=True)
    assert (done.stderr, list(folder.iterdir())) == (b"", [])
    return done.returncode


def failing(work):
    return CliRunner().invoke(click.command(cls=Command)(work))


@pytest.mark.parametrize("name", ["SIGTERM", *LIKE_SIGTERM])
def test_a_signal_removes_the_temporary_files(tmp_path, name):
    assert status_of(f"raise_signal({name})", tmp_path) == 128 + getattr(signal, name)


def test_a_second_signal_does_not_cut_the_cleanup_short(tmp_path):
    body = """
        try:
            open(mark := kept.name + ".mark", "w").close()
            raise_signal(SIGHUP)
        finally:
            raise_signal(SIGHUP)
            os.remove(mark)"""
    assert status_of(body, tmp_path) == 128 + signal.SIGHUP


def test_a_signal_that_lands_in_a_finalizer_still_stops_the_command(tmp_path):
    assert status_of("Finalized(); [time.sleep(0.01) for _ in range(900)]; print(file=sys.stderr)", tmp_path) == 143


def test_a_task_is_cancelled_and_not_cut_off(tmp_path):
    body = """
        async def work():
            raise_signal(SIGHUP)
            try:
                await asyncio.sleep(9)
            except asyncio.CancelledError:
                os.remove(mark)
        open(mark := kept.name + ".mark", "w").close()
        asyncio.run(work())"""
    assert status_of(body, tmp_path) == 128 + signal.SIGHUP


def test_a_hangup_is_ignored_under_nohup(tmp_path):
    assert status_of("raise_signal(SIGHUP)", tmp_path, "SIG_IGN") == 0


def test_a_command_that_stops_in_its_own_way_does_so_for_a_hangup_too(tmp_path):
    assert status_of("signal(SIGTERM, lambda *_: sys.exit(7)); raise_signal(SIGHUP)", tmp_path) == 7


def too_large():
    np.empty(1 << 60, np.uint8)


def in_a_task_group():
    raise ExceptionGroup("tasks", [MemoryError()])


def behind_another_error():
    raise AirmendError("the step failed") from MemoryError()


def in_onnxruntime():
    raise RuntimeError("[ONNXRuntimeError] : 6 : RUNTIME_EXCEPTION : std::bad_alloc")


@pytest.mark.parametrize("work", [too_large, in_a_task_group, behind_another_error, in_onnxruntime])
def test_running_out_of_memory_is_one_line(work):
    result = failing(work)
    assert (result.exit_code, result.output) == (1, f"Error: {OUT_OF_MEMORY}\n")


def test_a_bug_keeps_its_traceback():
    assert isinstance(failing(lambda: 1 / 0).exception, ZeroDivisionError)


def test_every_command_ends_this_way():
    def commands(command):
        if not isinstance(command, click.Group):
            return [command]
        return [one for name in command.list_commands(None) for one in commands(command.get_command(None, name))]

    assert {type(command) for command in [*commands(main), train]} == {Command}
