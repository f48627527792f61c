"""PyTorch's profiler traces and TunableOp files."""
