"""Accuracy on the user's own data: hide readings, fill them with the real engine, and compare."""
