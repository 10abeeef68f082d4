"""OpenAQ v3: its requests (api), when to make them (schedule), and what the answers mean (sensors, feed)."""
