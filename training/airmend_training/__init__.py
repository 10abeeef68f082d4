"""Trains the models and exports them. Only this needs torch."""
