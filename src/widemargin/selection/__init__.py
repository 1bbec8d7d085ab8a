"""Choosing among models: search, thresholds and evaluation."""
