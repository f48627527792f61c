"""Two runs side by side: A, the baseline, and B."""
