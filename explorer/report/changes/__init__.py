"""What changed between two runs: in words, in the terminal, as a heatmap and as a page."""
