"""From measurements to regions, switches, cliffs, steps, bands and findings. Needs no GPU."""
