"""Kernel functions, blocks of kernel values, and their cache."""
