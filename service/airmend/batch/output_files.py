"""Output files, which appear whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from airmend.inputs.cells.rules import FORMULA_START
from airmend.outputs.records import json_lines, json_ready
from airmend_models.errors import AirmendError

SUFFIXES = (".csv", ".parquet", ".jsonl")


def check_target(path: Path, inputs: Sequence[Path], suffixes: Sequence[str] = SUFFIXES) -> None:
    if path.suffix.lower() not in suffixes:
        raise AirmendError(f"{path} must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise AirmendError(f"there is no folder {path.parent} to write {path.name} in")
    if path.exists() and any(map(path.samefile, inputs)):
        raise AirmendError(f"{path} is one of the inputs: choose another output")
    if path.exists() and not path.is_file():
        raise AirmendError(f"{path} is not a plain file")


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    """Lists as text, and ids that a spreadsheet would run as formulas behind an apostrophe."""
    station = pl.col("station").str.replace(f"^('*{FORMULA_START})", "'$1")
    return frame.with_columns(station, pl.col(pl.List(pl.String)).list.join("+").replace("", None))


def _append(frame: pl.DataFrame, path: Path) -> None:
    frame = json_ready(frame) if "time" in frame.columns else frame
    with path.open("ab") as file:
        if path.suffix.lower() == ".jsonl":
            file.write(json_lines(frame))
        else:
            _for_spreadsheets(frame).write_csv(file, include_header=not file.tell())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Blames a failure on this file, so it must hold no other work."""
    try:
        yield
    except (OSError, pl.exceptions.ComputeError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]  # without the draft's name
        raise AirmendError(f"cannot write {path}: {cause}") from error


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Where to write a file, in a folder of its own. It takes the place of `path` when the block succeeds."""
    target = path.resolve()  # a link keeps pointing at it
    with _writing(path):
        folder = TemporaryDirectory(prefix=".airmend-", dir=target.parent)
    with folder:
        draft = Path(folder.name, f"draft{path.suffix}")
        yield draft
        with _writing(path):
            with draft.open("rb+") as file:
                os.fsync(file)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def write_text(path: Path, text: str) -> None:
    with _draft_of(path) as draft, _writing(path):
        draft.write_text(text, "utf-8")


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Gives a function to call with each frame, at least once."""
    with _draft_of(path) as draft:
        parts: list[Path] = []  # Parquet can't be appended to

        def write(frame: pl.DataFrame) -> None:
            with _writing(path):
                if path.suffix.lower() == ".parquet":
                    parts.append(draft.with_name(str(len(parts))))
                    frame.write_ipc(parts[-1], compression="lz4")
                else:
                    _append(frame, draft)

        yield write
        if parts:
            with _writing(path):
                pl.scan_ipc(parts, glob=False).sink_parquet(draft, compression_level=1)
