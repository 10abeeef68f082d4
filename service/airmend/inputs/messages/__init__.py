"""The messages of the readings topic."""

from airmend.inputs.messages.codec import Decoded, Items, Part, Reject, decode, encode, with_ids

__all__ = ["Decoded", "Items", "Part", "Reject", "decode", "encode", "with_ids"]
