"""Calibrated probabilities from held-out scores."""
