"""The whole service on an embedded broker, with a simulated network."""
