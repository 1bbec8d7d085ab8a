"""Solvers that hold the weight vector itself."""
