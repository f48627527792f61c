"""A generated kernel for batches of small matrices."""
