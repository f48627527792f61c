"""Finds the fastest right way to run a problem, and the changes to it that would pay."""
