"""Times, traces and the GPU's ceilings."""
