"""Alerts about the air and about the monitors."""
