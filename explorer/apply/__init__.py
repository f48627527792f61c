"""Runs a plan inside the user's own process, on CuPy and PyTorch arrays."""
