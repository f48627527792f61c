"""A generated kernel for a large matrix times a few columns."""
