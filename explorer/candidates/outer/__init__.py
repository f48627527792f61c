"""A kernel for a large result from a very small k."""
