"""Corrects the past: runs the engine again over what the records topic holds, and publishes what differs.

Nothing here does I/O. docs/correcting.md explains the steps.
"""
