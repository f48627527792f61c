"""Checks whether a call's result is right."""
