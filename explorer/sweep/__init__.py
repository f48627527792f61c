"""Specs from options, the choice of points to time, and the probe-then-measure loop."""
