"""What an operator watches: metrics, logs and the status page."""
