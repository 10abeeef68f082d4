"""The whole service on an embedded broker, with a simulated network."""

from airmend.cli.demo.command import demo

__all__ = ["demo"]
