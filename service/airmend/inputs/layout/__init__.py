"""Which column or key holds what."""
