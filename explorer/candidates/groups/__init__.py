"""Candidates for a grouped call."""
