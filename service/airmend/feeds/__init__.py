"""Live networks, polled into the readings topic."""
