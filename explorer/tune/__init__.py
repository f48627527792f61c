"""Finds the fastest right candidate for a problem, and the changes to the problem that would pay."""
