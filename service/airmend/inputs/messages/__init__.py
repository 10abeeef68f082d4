"""The messages of the readings topic."""

from airmend.inputs.messages.codec import Decoded, Reject, decode, encode

__all__ = ["Decoded", "Reject", "decode", "encode"]
