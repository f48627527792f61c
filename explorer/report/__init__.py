"""Draws an analysis, on the terminal and as figures. Computes nothing."""
