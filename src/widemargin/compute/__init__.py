"""Compilation, SIMD lanes, dense and sparse rows, threads and memory."""
