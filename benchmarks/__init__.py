"""Timings beside the peers, and checks of exactness on real data."""
