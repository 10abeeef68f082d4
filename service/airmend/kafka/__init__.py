"""The worker, and whatever else speaks to Kafka."""
