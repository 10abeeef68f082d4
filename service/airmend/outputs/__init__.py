"""What follows from the engine's work: records, daily means, alerts, metrics and the status page."""
