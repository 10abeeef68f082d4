"""From files' tables to a dataset."""

from airmend.inputs.files.reader import read_files, read_frame
from airmend.inputs.tables.sources import list_files

__all__ = ["list_files", "read_files", "read_frame"]
