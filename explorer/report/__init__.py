"""Draws an analysis, on the terminal, as figures and as a page. Computes no finding."""
