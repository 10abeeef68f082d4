"""How every command ends when it is stopped or fails: with its temporary files removed, and no traceback."""

import asyncio
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from airmend_models.errors import AirmendError

# What a closed terminal, a CPU limit or a job scheduler sends. Windows has none of them.
LIKE_SIGTERM = ("SIGHUP", "SIGQUIT", "SIGXCPU", "SIGALRM", "SIGUSR1", "SIGUSR2")
OUT_OF_MEMORY = "out of memory: allow airmend more, or give it fewer stations or a shorter period"
# Native libraries and the loader say it in their own words, with no MemoryError.
NO_MEMORY = re.compile(
    r"bad_alloc|allocate memory|out of memory|failed to map segment|can't start new thread|spawn.* thread", re.I
)


def _exit_between_tasks(status: int) -> None:
    """In an event loop, an exit in the middle of a task would leave the others without their cleanup."""
    try:
        asyncio.get_running_loop().call_soon_threadsafe(sys.exit, status)
    except RuntimeError:
        sys.exit(status)


@contextmanager
def orderly_signals() -> Iterator[None]:
    """SIGTERM unwinds the command, unless it sets a handler of its own. The signals like it act as SIGTERM does."""
    received: list[int] = []
    is_unwinding = False

    def unwind(number: int, _frame: object) -> None:
        nonlocal is_unwinding
        received.append(number)
        if not is_unwinding:  # a closed terminal sends two signals, and the second must not cut the cleanup short
            is_unwinding = True
            _exit_between_tasks(128 + received[0])

    def forward(number: int, _frame: object) -> None:
        received.append(number)
        signal.raise_signal(signal.SIGTERM)

    def try_again(swallowed: "sys.UnraisableHookArgs") -> None:
        """Python drops an exit that is raised in a finalizer or a C library's callback, as while numba compiles."""
        nonlocal is_unwinding
        if swallowed.exc_type is not SystemExit:
            return report_unraisable(swallowed)
        is_unwinding = False
        return threading.Timer(0.05, signal.raise_signal, [signal.SIGTERM]).start()

    handlers = {getattr(signal, name): forward for name in LIKE_SIGTERM if hasattr(signal, name)}
    handlers[signal.SIGTERM] = unwind
    # A signal that is ignored, as under nohup, stays ignored.
    taken = [number for number in handlers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, handlers[number])
    report_unraisable, sys.unraisablehook = sys.unraisablehook, try_again
    try:
        yield
    finally:
        if is_unwinding:  # a library may have turned the exit into an error of its own
            sys.exit(128 + received[0])
        sys.unraisablehook = report_unraisable
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _is_out_of_memory(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_out_of_memory, error.exceptions))
    if error is None:
        return False
    says_so = not isinstance(error, AirmendError) and NO_MEMORY.search(str(error))
    return isinstance(error, MemoryError) or bool(says_so) or _is_out_of_memory(error.__cause__)


@contextmanager
def one_line_errors() -> Iterator[None]:
    """For what the user can put right. Anything else is a bug, and keeps its traceback."""
    try:
        yield
    except (click.ClickException, BrokenPipeError):
        raise  # click deals with both
    except BaseException as error:  # a panic in polars is no Exception
        if _is_out_of_memory(error):
            raise click.ClickException(OUT_OF_MEMORY) from error
        if isinstance(error, AirmendError | OSError):
            raise click.ClickException(str(error) or repr(error)) from error
        raise
