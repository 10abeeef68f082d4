"""The estimators: arrays in, arrays out, and no memory between calls."""
