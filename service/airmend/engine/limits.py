"""Limits that the command line shows. It must start quickly, so they stand apart from the engine's imports."""

RETIRE_DAYS = 60
MOST_RETIRE_DAYS = 730
