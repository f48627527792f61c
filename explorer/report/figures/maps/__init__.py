"""The two heatmaps of grids with two or more axes."""
